"""Lets a person queue jobs, and see what became of them, with curl."""

import math
from collections import Counter
from collections.abc import Mapping

from sandbox.github import wire
from sandbox.github.core import Core
from sandbox.github.model import DEFAULT_SCOPE
from sandbox.github.wire import Response

PREFIX = "/_sandbox/"
JOBS = PREFIX + "jobs"
MAX_COUNT = 100_000
_USAGE = (
    f"GET {JOBS} counts the jobs. POST {JOBS}?runs_on=NAME queues one; "
    f"optional are count (1 to {MAX_COUNT}), duration_s (0 or more) and scope.\n"
)


def answer(core: Core, method: str, path: str, query: Mapping[str, str]) -> Response:
    if (method, path) == ("GET", JOBS):
        return wire.respond(200, Counter(job.result or job.state for job in core.jobs))
    if (method, path) != ("POST", JOBS):
        return wire.plain_text(404, _USAGE)
    try:
        count, duration_s = int(query.get("count", 1)), float(query.get("duration_s", 5))
    except ValueError:
        return wire.plain_text(400, _USAGE)
    if not (query.get("runs_on") and 1 <= count <= MAX_COUNT and 0 <= duration_s < math.inf):
        return wire.plain_text(400, _USAGE)
    for _ in range(count):
        core.queue_job(
            query["runs_on"].split(","), duration_s=duration_s, scope=query.get("scope", DEFAULT_SCOPE)
        )
    return wire.respond(201, {"queued": count})
