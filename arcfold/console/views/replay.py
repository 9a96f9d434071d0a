"""A span of one set's log, redacted: as the replay page, or as the log itself."""

import html
import io
import math
import re
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from werkzeug.exceptions import NotFound

from arcfold.console.sources.all import Visit
from arcfold.console.sources.logs import base_within
from arcfold.console.views.query import Data, Query, missing, period, set_key
from arcfold.inputs import Input
from arcfold.replay.page import write_page
from arcfold.replay.timeline import Selection
from arcfold.replay.times import stamp
from arcfold.replay.walk import Log
from events.log.browsing import Base

# Of the log's end, where no span is given.
LATEST_BYTES = 2**20
# A longer span is offered in parts, so that no request holds a thread for minutes.
MOST_BYTES = 16 * 2**20

_OWN_POLICY = re.compile(r'<meta http-equiv="Content-Security-Policy" content="([^"]*)"')


class Span(NamedTuple):
    data: Data
    log: bytes  # empty if the span is too long, and the data lists its parts


def span(visit: Visit, query: Query, namespace: str, name: str) -> Span:
    key = set_key(f"{namespace}/{name}")
    bases, logs = visit.bases(key), visit.sources.logs
    if not (bases and logs):
        raise missing(visit, f"There is no log of {key}. Only a set that arcfold runs has one, in Redis.")
    first = bases[0].at
    since, until = period(query, first)
    if until is not None and until < first:
        raise NotFound(f"The log of {key} begins at {stamp(first)}, and what is older has been trimmed.")
    if since is None:
        before = [each for each in bases if until is None or each.at <= until]
        after = bases[len(before)].to_end if len(before) < len(bases) else 0
        since = base_within(before, after + LATEST_BYTES).at
    since, end = max(since, first), math.inf if until is None else until
    parts = _parts(bases, since, end)
    data = {
        "namespace": namespace,
        "name": name,
        "since": stamp(since),
        "until": stamp(max(since, min(end, time.time()))),
        "parts": parts if len(parts) > 1 else [],
    }
    if data["parts"]:
        return Span(data, b"")
    visit.glance_now(key)  # learns the values to hide, should this log not have had its turn yet
    return Span(data, logs.redacted(key, bases, since, end))


def page_of(log: bytes, home: str) -> tuple[str, str]:
    """The page, and the policy that it gives itself.

    That allows the page's own script and style by their hashes. Hashing what we find in the page would
    also allow a script that had been slipped into it.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "page.html")
        write_page(Log(Input("the log", io.BytesIO(log))), Selection(), math.inf, str(path), home)
        page = path.read_text("utf-8")
    found = _OWN_POLICY.search(page)
    return page, html.unescape(found[1]) if found else "default-src 'none'"


def _parts(bases: list[Base], since: float, until: float) -> list[Data]:
    """Sizes are known only between checkpoints, so the span's two ends are not counted."""
    inner = [each for each in bases if since < each.at < until]
    if not inner:
        return []
    cuts, counted_from = [], inner[0]
    for each in inner:
        if counted_from.to_end - each.to_end > MOST_BYTES:
            cuts.append(each.at)
            counted_from = each
    times = [stamp(each) for each in (since, *cuts)]
    ends = [*times[1:], stamp(until) if until < math.inf else None]
    return [{"since": first, "until": last} for first, last in zip(times, ends, strict=True)]
