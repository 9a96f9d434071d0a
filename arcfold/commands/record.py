import sys
from typing import Any

import click

from arcfold import __version__
from arcfold.errors import BadInput, warn
from arcfold.explain.target import one_set, parse_target
from arcfold.record import Recorder
from arcfold.report.from_cluster import reading
from arcfold.report.words import plain
from arcfold.settings import CLUSTER_SETTINGS, with_settings
from events.logfile import Header, write_log
from workers.process.signals import stop_on_signal


@click.command("record")
@click.argument("name", metavar="NS/NAME")
@with_settings(CLUSTER_SETTINGS)
def command(name: str, **values: Any) -> None:
    """Record a scale set to standard output, until Ctrl-C. `replay` and `explain -f` read the result.

    It only watches the cluster: it needs no Redis and never talks to GitHub, so it is safe beside stock ARC.
    """
    target = parse_target(name)
    if not target.name:
        raise BadInput("name one scale set, as NS/NAME; `arcfold status` lists them")
    stop = stop_on_signal()
    with reading(values) as reader:
        scene = one_set(reader.scenes(target.namespace), target)
        recorder = Recorder(reader, scene.namespace, scene.name)
        for kind in sorted(recorder.refused):
            warn(f"this account may not list {kind}s, so they are left out")
        click.echo(plain(f"arcfold: recording {scene.key}; Ctrl-C ends it"), err=True)
        header = Header(
            product_version=__version__, namespace=scene.namespace, name=scene.name, source="record"
        )
        write_log(sys.stdout.buffer, header, recorder.entries(stop.is_set), flush=True)
