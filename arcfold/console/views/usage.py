"""The history's sums: by group for the table and the CSV, and over time for the charts."""

import io
import time
from collections import defaultdict
from dataclasses import replace

import click
from werkzeug.exceptions import BadRequest

from arcfold.console.sources.all import Visit
from arcfold.console.views.query import Data, Query, choice, period, text
from arcfold.explain.target import parse_target
from arcfold.history.selection import Selection
from arcfold.history.tables import write_csv
from arcfold.history.usage import GROUPINGS, Prices, Sums, usage_of
from arcfold.replay.times import DAY
from arcfold.report.words import timestamp
from arcfold.setting_types import PRICE
from events.history import Hour
from events.settings import HOUR

DEFAULT_SINCE = "24h"
_HOURLY_UP_TO_S = 3 * DAY + 60
_MOST_STEPS = 400


def usage(visit: Visit, query: Query) -> Data:
    by, target, prices = choice(query, "by", GROUPINGS), text(query, "set"), _prices(query)
    now, records = time.time(), visit.records
    given_since, given_until = period(query, records.began or now, DEFAULT_SINCE)
    since, until = given_since or 0.0, now if given_until is None else given_until
    # GitHub's clock may be ahead of ours, so a period with no end has none.
    end = None if given_until is None else lambda _: until
    step = "hour" if until - since <= _HOURLY_UP_TO_S else "day"
    # With no history, nobody can say that it lacks the set.
    wanted = parse_target(target if records.began else None)
    hours = list(
        Selection(replace(records, totals=visit.hours(since, until)), wanted, lambda _: since, end).hours()
    )

    def selected(group: str) -> Selection:
        totals = _merged(hours, by_set=group == "set")
        return Selection(replace(records, now=now, totals=totals), wanted, lambda _: since, end)

    selection = selected(by)
    rows, total = usage_of(selection, by, prices)
    in_time = rows if by == step else usage_of(selected(step), step, prices)[0]
    fields = selection.fields()
    return {
        "by": by,
        "set": target,
        "since": timestamp(since),
        "until": timestamp(until),
        "usage": rows,
        "total": total,
        "step": step,
        "whole": visit.glances is not None and not visit.is_partial,
        "series": _without_holes(in_time, step, since, min(until, now), prices),
        **fields,
        "notes": fields["notes"] if visit.glances is not None else [],
    }


def as_csv(data: Data) -> str:
    out = io.StringIO()
    write_csv(out, [data["by"], *data["total"]], (list(row.values()) for row in data["usage"]))
    return out.getvalue()


def _merged(hours: list[Hour], *, by_set: bool) -> list[Hour]:
    """One for each set, or for each hour. A large fleet has more of these than it has jobs."""
    groups: dict[object, list[Hour]] = defaultdict(list)
    for hour in hours:
        groups[hour.key if by_set else hour.at].append(hour)
    return [
        Hour(its[0].key, its[0].at, sum(each.idle_s for each in its), sum(each.starting_s for each in its))
        for its in groups.values()
    ]


def _prices(query: Query) -> Prices:
    try:
        return Prices(PRICE.convert(text(query, "price") or None, None, None))
    except click.BadParameter as error:
        raise BadRequest(f"`price`: {error.message}.") from None


def _without_holes(rows: list[Data], step: str, since: float, until: float, prices: Prices) -> list[Data]:
    size, length = (HOUR, None) if step == "hour" else (DAY, len("2026-03-01"))
    numbers = range(int(since // size), int(until // size) + 1)[-_MOST_STEPS:]
    found, nothing = {row[step]: row for row in rows}, Sums().fields(prices, with_idle=True)
    names = (timestamp(number * size)[:length] for number in numbers)
    return [found.get(name) or {step: name, **nothing} for name in names]
