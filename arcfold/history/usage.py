"""What `usage` prints: the history's sums, by group."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import click

from arcfold.explain.render import to_json
from arcfold.history.selection import Selection
from arcfold.history.tables import Cell, print_csv, print_table
from arcfold.report.words import timestamp
from events.history import JobRecord
from events.settings import HOUR

_MINUTE_MS, _HOUR_MS = 60_000, 3_600_000


class Prices(NamedTuple):
    runner_minute: float | None = None
    cpu_hour: float | None = None
    gpu_hour: float | None = None


class Sums:
    __slots__ = ("cpu", "failures", "gpu", "idle_s", "jobs", "lost", "run_ms", "starting_s", "waits")

    def __init__(self) -> None:
        self.jobs = self.failures = self.lost = self.run_ms = 0
        self.cpu = self.gpu = 0  # millicores and GPUs, times milliseconds
        self.idle_s = self.starting_s = 0.0
        self.waits = array("q")

    def add(self, job: JobRecord) -> None:
        ms = job.run_ms or 0
        self.jobs += 1
        self.failures += job.has_failed
        self.lost += bool(job.lost)
        self.run_ms += ms
        self.cpu += ms * job.millicores
        self.gpu += ms * job.gpus
        if job.wait_ms is not None:
            self.waits.append(job.wait_ms)

    def fields(self, prices: Prices, *, with_idle: bool) -> dict[str, Cell]:
        minutes, cpu, gpu = self.run_ms / _MINUTE_MS, self.cpu / 1000 / _HOUR_MS, self.gpu / _HOUR_MS
        waits = sorted(self.waits)
        fields: dict[str, Cell] = {
            "jobs": self.jobs,
            "failures": self.failures,
            "lost": self.lost,
            "runnerMinutes": round(minutes, 3),
            "cpuHours": round(cpu, 4),
            "gpuHours": round(gpu, 4),
            "p50WaitSeconds": percentile(waits, 50) / 1000 if waits else None,
            "p95WaitSeconds": percentile(waits, 95) / 1000 if waits else None,
            "idleMinutes": round(self.idle_s / 60, 3) if with_idle else None,
            "startingMinutes": round(self.starting_s / 60, 3) if with_idle else None,
        }
        if any(price is not None for price in prices):
            amounts = zip((minutes, cpu, gpu), prices, strict=True)
            fields["cost"] = round(sum(amount * (price or 0.0) for amount, price in amounts), 4)
        if prices.runner_minute is not None:
            unused = (self.idle_s + self.starting_s) / 60
            fields["idleCost"] = round(unused * prices.runner_minute, 4) if with_idle else None
        return fields


def percentile(ordered: Sequence[float], percent: float) -> float:
    """By nearest rank."""
    return ordered[max(0, math.ceil(len(ordered) * percent / 100) - 1)]


@lru_cache(maxsize=64)
def _hour(number: int) -> str:
    return timestamp(number * HOUR)


_OF_JOB: dict[str, Callable[[JobRecord], str]] = {
    "repository": lambda job: job.repository,
    "workflow": lambda job: f"{job.repository}/{job.workflow}",
    "set": lambda job: job.key,
    "hour": lambda job: _hour(job.at // _HOUR_MS),
    "day": lambda job: _hour(job.at // _HOUR_MS)[:10],
}
GROUPINGS = tuple(_OF_JOB)
_OF_JOBS_ONLY = ("repository", "workflow")  # an idle runner belongs to neither

_HEADINGS = {
    "jobs": "JOBS",
    "failures": "FAILED",
    "lost": "LOST",
    "runnerMinutes": "RUNNER MIN",
    "cpuHours": "CPU H",
    "gpuHours": "GPU H",
    "p50WaitSeconds": "P50 WAIT S",
    "p95WaitSeconds": "P95 WAIT S",
    "idleMinutes": "IDLE MIN",
    "startingMinutes": "STARTING MIN",
    "cost": "COST",
    "idleCost": "IDLE COST",
}


def usage_of(selection: Selection, by: str, prices: Prices) -> tuple[list[dict[str, Cell]], dict[str, Cell]]:
    """A row for each group, and the total."""
    groups, total = _sums(selection, by)
    selection.check_target()
    in_time = by in ("hour", "day")
    order = sorted(groups, key=lambda name: (0 if in_time else -groups[name].run_ms, name))
    rows = [{by: name, **groups[name].fields(prices, with_idle=by not in _OF_JOBS_ONLY)} for name in order]
    return rows, total.fields(prices, with_idle=True)


def show_usage(selection: Selection, by: str, prices: Prices, output: str) -> None:
    rows, whole = usage_of(selection, by, prices)
    if output == "json":
        click.echo(to_json({"by": by, "usage": rows, "total": whole, **selection.fields()}))
    elif output == "csv":
        print_csv([by, *whole], (list(row.values()) for row in rows), selection.notes())
    else:
        shown = ([_money(key, cell) for key, cell in row.items()] for row in (*rows, {by: "Total", **whole}))
        print_table([by.upper(), *(_HEADINGS[key] for key in whole)], shown, selection.notes())


def _money(key: str, cell: Cell) -> Cell:
    return f"{cell:,.2f}" if key in ("cost", "idleCost") and cell is not None else cell


def _sums(selection: Selection, by: str) -> tuple[dict[str, Sums], Sums]:
    groups: dict[str, Sums] = defaultdict(Sums)
    total, group_of = Sums(), _OF_JOB[by]
    for job in selection.jobs():
        groups[group_of(job)].add(job)
        total.add(job)
    for hour in selection.hours():
        group = () if by in _OF_JOBS_ONLY else (groups[group_of(JobRecord(hour.key, "", hour.at * 1000))],)
        for sums in (total, *group):
            sums.idle_s += hour.idle_s
            sums.starting_s += hour.starting_s
    return groups, total
