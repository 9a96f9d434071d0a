import re
import sys
from contextlib import closing
from typing import Any

import click

from arcfold import __version__
from arcfold.cleanup import Teardown
from arcfold.controls import name_cluster, problem_at
from arcfold.errors import BadInput, Problem
from arcfold.setting_types import duration
from arcfold.settings import CLUSTER_SETTINGS, controller_namespace, with_settings
from events.failures import CallFailed
from events.settings import Settings
from workers.kube import Cluster, ClusterError
from workers.process import logs


@click.command("cleanup")
@click.argument("scale_set", metavar="NS/NAME")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option(
    "--assume-idle",
    is_flag=True,
    help="If the credentials are lost, remove runners that show no job without asking GitHub.",
)
@click.option(
    "--patience",
    type=duration(),
    default="2m",
    help="Give up after this long without progress. Waiting for a job counts as progress.  [default: 2m]",
)
@with_settings(setting for setting in CLUSTER_SETTINGS if setting.name != "watch-single-namespace")
def command(scale_set: str, yes: bool, assume_idle: bool, patience: float, **values: Any) -> None:
    """Finish a stuck deletion, with no controller and no Redis. Shows its plan, and asks first.

    Running jobs are waited for. Exit code 0 means that nothing of the scale set is left in the cluster.
    """
    if not (parts := re.fullmatch(r"([a-z0-9][-a-z0-9]*)/([a-z0-9][-.a-z0-9]*)", scale_set)):
        raise BadInput(f"{scale_set[:100]!r} names no scale set: write it like arc-runners/linux")
    logs.configure(logs.LogStyle("error"), "cleanup")
    settings = Settings(namespace=controller_namespace(values), version=__version__)
    try:
        with closing(Cluster.connect(kubeconfig=values["kubeconfig"])) as cluster:
            try:
                teardown = Teardown(cluster, parts[1], parts[2], settings)
                steps = teardown.plan()
            except (CallFailed, Problem) as problem:
                raise problem_at(cluster, problem) from None
            name_cluster(cluster)
            if not steps:
                _say(f"Nothing of {scale_set} is left at {cluster.host}.")
                return
            _say(f"To finish the deletion of {scale_set} at {cluster.host}:")
            for number, step in enumerate(steps, 1):
                _say(f"{number:3}. {step}")
            if not yes and not _confirmed():
                raise Problem("nothing was changed: answer y, or give --yes")
            teardown.run(_say, patience_s=patience, assume_idle=assume_idle)
    except (ClusterError, CallFailed) as problem:
        raise Problem(str(problem)) from None
    _say(f"{scale_set} is gone.")


def _say(line: str) -> None:
    click.echo(logs.escaped(line))


def _confirmed() -> bool:
    """Not `click.confirm`, which takes the end of a script's input for an interruption."""
    click.echo("Go ahead? [y/N] ", nl=False)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
