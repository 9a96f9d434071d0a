import shutil
import sys
from contextlib import closing
from typing import Any

import click

from arcfold.errors import BadInput
from arcfold.explain.render import as_json, as_text
from arcfold.explain.target import Target, parse_target
from arcfold.report.findings import Answer
from arcfold.setting_types import REDIS_URL, text
from arcfold.settings import CLUSTER_SETTINGS, REDIS_SETTING, with_settings

_WIDEST = 120
# Checked only on a cluster, since a file needs no Redis.
_REDIS = REDIS_SETTING._replace(type=text("URL"), help="Adds history, from the logs.", unset="none")


@click.command("explain")
@click.argument("name", metavar="[NS/NAME]", required=False)
@click.option("-f", "--file", metavar="FILE", help="A log or a `kubectl get` dump; - is standard input.")
@click.option("-o", "--output", type=click.Choice(["text", "json"], case_sensitive=False), default="text")
@with_settings([*CLUSTER_SETTINGS, _REDIS])
def command(name: str | None, file: str | None, output: str, **values: Any) -> int:
    """Say what is wrong, since when, the evidence and the fix. It works on stock ARC too, and only reads.

    NAME is a scale set; or a runner, a pod or a job (by its id, run id or name), whose story is told.
    Without it, every set is explained. Exits 1 when something is wrong.

    \b
      arcfold explain arc-runners/linux
      arcfold explain -f incident.jsonl linux-x7k2p-runner-b4q9z
      arcfold explain -f dump.yaml
    """
    target = parse_target(name)
    if file is None:
        answer, source = _from_cluster(target, values), "the cluster"
    else:
        from arcfold.explain.from_file import answer_from_file

        answer, source = answer_from_file(file, target), "standard input" if file == "-" else file
    width = min(max(shutil.get_terminal_size().columns, 60), _WIDEST) if sys.stdout.isatty() else None
    click.echo(as_json(answer, source) if output == "json" else as_text(answer, source, width))
    return 1 if answer.faults else 0


def _from_cluster(target: Target, values: dict[str, Any]) -> Answer:
    from arcfold.explain.from_cluster import answer_from_cluster
    from arcfold.explain.logs import Logs
    from arcfold.report.from_cluster import reading

    try:
        url = REDIS_URL.convert(values["redis_url"], None, None)
    except click.BadParameter as error:
        raise BadInput(f"REDIS_URL is not valid: {error.message}") from None
    with reading(values) as reader, closing(Logs(url if target.name else None)) as logs:
        return answer_from_cluster(reader, logs, target)
