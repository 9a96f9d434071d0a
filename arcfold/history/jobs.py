"""What `jobs` prints."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from arcfold.explain.render import to_json
from arcfold.history.selection import Selection
from arcfold.history.tables import Cell, print_csv, print_table
from arcfold.report.words import CAUSE_WORDS, span, timestamp
from events.history import JobRecord, Wait, job_fields

_HEADER = ("ENDED", "SET", "REPOSITORY", "JOB", "RUN", "RESULT", "WAITED", "MOSTLY FOR", "RAN")


def show_jobs(selection: Selection, output: str) -> None:
    jobs = sorted(selection.jobs(), key=lambda job: job.at)
    selection.check_target()
    if output == "json":
        # One record at a time, since a month's worth as one object would fill the memory.
        sys.stdout.write('{"jobs": [')
        for number, job in enumerate(jobs):
            sys.stdout.write(f"{',' * bool(number)}\n  {to_json(job_fields(job), None)}")
        rest = (f"{json.dumps(key)}: {to_json(value, None)}" for key, value in selection.fields().items())
        sys.stdout.write(f"\n], {', '.join(rest)}}}\n")
    elif output == "csv":
        whole = JobRecord("", "", 0, wait_by_cause=(0,) * len(Wait), github_times=(None,) * 4)
        header = [name for name, _ in _flat(job_fields(whole))]
        flat = (dict(_flat(job_fields(job))) for job in jobs)
        print_csv(header, ([each.get(name) for name in header] for each in flat), selection.notes())
    else:
        print_table(_HEADER, map(_row, jobs), selection.notes())


def causes_of(job: JobRecord) -> list[tuple[int, str]]:
    """In milliseconds, the longest first."""
    parts = zip(job.wait_by_cause, CAUSE_WORDS.values(), strict=False)
    return sorted((part for part in parts if part[0]), reverse=True)


def _row(job: JobRecord) -> tuple[Cell, ...]:
    waited, ran = (None if ms is None else span(round(ms / 1000)) for ms in (job.wait_ms, job.run_ms))
    return (
        *(timestamp(job.at / 1000), job.key, job.repository, job.name or job.id, str(job.run_id or "")),
        "lost" if job.lost else job.result or "unknown",
        waited,
        next((words for _, words in causes_of(job)), None),
        ran if job.runner else None,
    )


def _flat(fields: dict[str, Any]) -> Iterator[tuple[str, Cell]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", cell) for inner, cell in value.items())
        elif isinstance(value, list):
            yield name, " ".join(value)
        else:
            yield name, str(value).lower() if isinstance(value, bool) else value
