import sys
from typing import Any

import click

from arcfold.explain.diagnose import report_on
from arcfold.explain.heartbeat import reading_heartbeats
from arcfold.explain.render import to_json
from arcfold.explain.target import Target, one_set, parse_target
from arcfold.report.from_cluster import Reader
from arcfold.settings import CLUSTER_SETTINGS, with_settings
from arcfold.status import views


@click.command("status")
@click.argument("name", metavar="[NS/NAME]", required=False)
@click.option("-o", "--output", type=click.Choice(["text", "json"], case_sensitive=False), default="text")
@click.option("-w", "--watch", is_flag=True, help="Show it again as it changes, until Ctrl-C.")
@with_settings(CLUSTER_SETTINGS)
def command(name: str | None, output: str, watch: bool, **values: Any) -> None:
    """Show every scale set as a table, or one as a tree. It works on stock ARC too, and only reads.

    NS/ alone shows the sets of one namespace.
    """
    target = parse_target(name)
    with reading_heartbeats(values) as reader:
        if not watch:
            click.echo(_view(reader, target, output, indent=2))
            return
        from arcfold.status import watching

        in_place = output == "text" and sys.stdout.isatty()
        watching.watch(lambda: _view(reader, target, output, indent=None), in_place=in_place)


def _view(reader: Reader, target: Target, output: str, indent: int | None) -> str:
    scenes = reader.scenes(target.namespace)
    if target.name:
        scenes = [one_set(scenes, target)]
        reader.add_holders(scenes[0])
    reader.check_secrets(scenes)
    statuses = [views.Status(scene, report_on(scene)) for scene in scenes]
    if output == "json":
        found = [views.fields(each, with_runners=bool(target.name)) for each in statuses]
        return to_json(found[0] if target.name else found, indent)
    if target.name:
        return views.tree(statuses[0])
    where = target.namespace or reader.watched or "the cluster"
    return views.table(statuses) if statuses else f"No scale sets in {where}."
