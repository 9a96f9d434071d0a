"""`arcfold pause`."""

import time

import click

from arcfold.controls import CONTROL_SETTINGS, ScaleSet
from arcfold.errors import Problem
from arcfold.setting_types import duration
from arcfold.settings import with_settings
from events.settings import format_duration
from specs.kube import names

POLL_S = 1.0


@click.command("pause")
@click.argument("target", metavar="NS/NAME")
@click.option("--wait", is_flag=True, help="Return only when the set has no job and no pod left.")
@click.option("--timeout", type=duration(), help="With --wait, exit 1 after this long.  [default: never]")
@with_settings(CONTROL_SETTINGS)
def command(target: str, wait: bool, timeout: float | None, kubeconfig: str | None) -> None:
    """Take no new jobs, finish those already assigned, and release idle runners. The registration stays."""
    if timeout and not wait:
        raise click.UsageError("--timeout needs --wait")
    scale_set = ScaleSet(target, kubeconfig)
    scale_set.annotate(names.PAUSED, "true")
    click.echo(f"{scale_set} is paused; `arcfold resume {scale_set}` ends that.")
    if wait:
        _await_drain(scale_set, timeout)
        click.echo(f"{scale_set} has drained.")


def _await_drain(scale_set: ScaleSet, timeout: float | None) -> None:
    started, said = time.monotonic(), ""
    while True:
        # The pause comes first, so that the status of an earlier pause has been taken back.
        time.sleep(POLL_S)
        seen = scale_set.read()
        status = seen.get("status") or {}
        if names.PAUSED not in (seen["metadata"].get("annotations") or {}):
            raise Problem(f"somebody resumed {scale_set} before it had drained: pause it again")
        if status.get("drained"):
            return
        if timeout and time.monotonic() - started >= timeout:
            raise Problem(
                f"{scale_set} has not drained after {format_duration(timeout)}, and stays paused: "
                f"`arcfold status {scale_set}` shows what is left"
            )
        noticed = any(each.get("reason") == "Paused" for each in status.get("conditions") or ())
        news = (
            f"Waiting for {status.get('currentRunners', 0)} runner(s)."
            if noticed
            else "Waiting for the controller."
        )
        if news != said:
            click.echo(said := news, err=True)
