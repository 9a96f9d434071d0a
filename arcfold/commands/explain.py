import shutil
import sys
from contextlib import closing, suppress
from functools import partial
from typing import Any

import click

from arcfold.errors import BadInput, Problem, warn
from arcfold.explain.render import as_json, as_text
from arcfold.explain.target import Target, parse_target
from arcfold.report.findings import Answer
from arcfold.setting_types import REDIS_URL, text
from arcfold.settings import CLUSTER_SETTINGS, REDIS_SETTING, with_settings

_WIDEST = 120
# Checked only on a cluster, since a file needs no Redis.
_REDIS = REDIS_SETTING._replace(type=text("URL"), help="Adds history, from the logs.", unset="none")


@click.command("explain")
@click.argument("name", metavar="[NS/NAME | RUN_URL]", required=False)
@click.option("-f", "--file", metavar="FILE", help="A log or a `kubectl get` dump; - is standard input.")
@click.option("-o", "--output", type=click.Choice(["text", "json"], case_sensitive=False), default="text")
@with_settings([*CLUSTER_SETTINGS, _REDIS])
def command(name: str | None, file: str | None, output: str, **values: Any) -> int:
    """Say what is wrong, since when, the evidence and the fix. It works on stock ARC too, and only reads.

    NAME is a scale set; or a runner, a pod or a job (by its id, run id or name), whose story is told.
    The URL of a workflow run, or of one of its jobs, is looked up in the job history in Redis.
    Without either, every set is explained. Exits 1 when something is wrong.

    \b
      arcfold explain arc-runners/linux
      arcfold explain -f incident.jsonl linux-x7k2p-runner-b4q9z
      arcfold explain https://github.com/octo/app/actions/runs/123
      arcfold explain -f dump.yaml
    """
    from arcfold.history.runs import answer_for_name, answer_for_run, answer_in_export, parse_run_url
    from arcfold.history.sources import opened

    run = parse_run_url(name)
    target = parse_target(str(run.id) if run else name)
    if run and file is None and (url := _redis_url(values)):
        with opened((), url) as history:
            answer, source = answer_for_run(history, run), "Redis"
    elif file is None:
        if run:
            warn("REDIS_URL is not set, so only jobs that are running can be found")
        answer, source = _with_history(target, values)
    else:
        from arcfold.explain.from_file import answer_from_file

        of_export = partial(answer_in_export, run) if run else partial(answer_for_name, target)
        answer = answer_from_file(file, target, of_export)
        source = "standard input" if file == "-" else file
    width = min(max(shutil.get_terminal_size().columns, 60), _WIDEST) if sys.stdout.isatty() else None
    if shown := as_json(answer, source) if output == "json" else as_text(answer, source, width):
        click.echo(shown)
    if answer.missing:
        raise BadInput(answer.missing)
    return 1 if answer.faults else 0


def _with_history(target: Target, values: dict[str, Any]) -> tuple[Answer, str]:
    """The history adds to a job's story, and outlives it. A Redis that fails has been warned of by then."""
    from arcfold.history.runs import add_waits, stories_by_id
    from arcfold.history.sources import opened

    url = _redis_url(values)
    try:
        answer = _from_cluster(target, values)
    except BadInput:
        if url and target.name:
            with suppress(Problem, BadInput), opened((), url) as history:
                if stories := stories_by_id(history, target):
                    return Answer(stories=stories), "Redis"
        raise
    if url and answer.stories:
        with suppress(Problem, BadInput), opened((), url) as history:
            add_waits(history, answer.stories)
    return answer, "the cluster"


def _from_cluster(target: Target, values: dict[str, Any]) -> Answer:
    from arcfold.explain.from_cluster import answer_from_cluster
    from arcfold.explain.heartbeat import reading_heartbeats
    from arcfold.explain.logs import Logs

    url = _redis_url(values)
    with reading_heartbeats(values) as reader, closing(Logs(url if target.name else None)) as logs:
        return answer_from_cluster(reader, logs, target)


def _redis_url(values: dict[str, Any]) -> str | None:
    try:
        url: str | None = REDIS_URL.convert(values["redis_url"], None, None)
    except click.BadParameter as error:
        raise BadInput(f"REDIS_URL is not valid: {error.message}") from None
    return url
