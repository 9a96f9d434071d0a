from typing import Any

import click

from arcfold.history.jobs import show_jobs
from arcfold.history.options import history_options, selected


@click.command("jobs")
@history_options
def command(output: str, **values: Any) -> None:
    """List the jobs that have ended: how long each waited, for what, and how it ended.

    It reads every scale set, or the one named, also if it has been deleted. -f may be repeated.

    \b
      arcfold jobs arc-runners/linux --since 2h
      arcfold jobs -f incident.jsonl -o csv
    """
    with selected(values) as selection:
        show_jobs(selection, output)
