"""One scale set: its diagnosis, its runners and their jobs."""

import time
from collections import Counter

from arcfold.console.sources.all import Visit
from arcfold.console.sources.logs import Tail
from arcfold.console.views.fleet import waiting_fields
from arcfold.console.views.jobs import job_row
from arcfold.console.views.query import Data, Query, missing, set_key
from arcfold.explain.diagnose import report_on
from arcfold.explain.render import set_fields
from arcfold.report.findings import SetReport
from arcfold.report.scene import RunnerState, Scene
from arcfold.report.words import timestamp
from arcfold.status.views import Status, fields
from events.history import JobRecord
from events.settings import HOUR

# Of the log's end, for what went wrong earlier.
TAIL_BYTES = 2 * 2**20
MOST_RECENT_JOBS = 15
HOURS_CHARTED = 24

_CALM = (RunnerState.BUSY, RunnerState.STARTING, RunnerState.IDLE, RunnerState.FINISHED, RunnerState.LEAVING)


def scale_set(visit: Visit, query: Query, namespace: str, name: str) -> Data:
    key = set_key(f"{namespace}/{name}")
    tail = visit.tail(key, TAIL_BYTES)
    scene, report, is_whole = _judged(visit, key, tail)
    glance = visit.glance_now(key)
    going = glance.jobs if report.controller == "arcfold" else ()
    data = {**fields(Status(scene, report), with_runners=True), **set_fields(report)}
    data["runners"].sort(key=lambda each: _CALM.index(each["state"]) if each["state"] in _CALM else -1)
    if scene.is_empty:
        data |= {"ready": False, "ok": False, "reason": "Deleted"}
    bases = visit.bases(key)
    data |= {
        **waiting_fields(glance, report.controller),
        "url": scene.set.object.spec.access.url if scene.set else "",
        "image": scene.image,
        "stillLooking": not is_whole,
        "earlierSince": timestamp(tail.since) if tail else None,
        "log": {"since": timestamp(bases[0].at), "bytes": bases[0].to_end} if bases else None,
        "waitingJobs": [job_row(each, is_going=True) for each in going if not (each.runner or each.result)],
        **_past_jobs(visit, key),
    }
    return dict(visit.sources.env.hide(key, data))


def _judged(visit: Visit, key: str, tail: Tail | None) -> tuple[Scene, SetReport, bool]:
    """The last is false while `explain` takes its longer look at stock ARC."""
    scene, cluster = visit.look.scenes.get(key), visit.sources.cluster
    history = tail.history if tail else None
    if scene and visit.sees_cluster:
        if not scene.run_by_arcfold:
            explained = cluster.explained(scene)
            report = explained or report_on(scene)
            visit.as_of = min(visit.as_of, report.as_of)
            return scene, report, explained is not None
        scene = cluster.closer(scene)
    elif history:
        scene = history.scene(time.time())
    if not scene:
        raise missing(visit, f"There is no scale set {key}. The fleet page lists those that there are.")
    return scene, report_on(scene, history), True


def _past_jobs(visit: Visit, key: str) -> Data:
    records = visit.records
    if records.began is None:
        return {"recentJobs": [], "hours": []}
    jobs = [each for each in records.kept if each.key == key and isinstance(each, JobRecord)]
    last = int(time.time() // HOUR)
    numbers = range(last - HOURS_CHARTED + 1, last + 1)
    first_ms = numbers[0] * HOUR * 1000
    ended = Counter((each.at // 1000 // HOUR, each.has_failed) for each in jobs if each.at >= first_ms)
    return {
        "recentJobs": [job_row(each) for each in reversed(jobs[-MOST_RECENT_JOBS:])],
        "hours": [
            {
                "since": timestamp(number * HOUR),
                "until": timestamp((number + 1) * HOUR),
                "jobs": ended[number, False] + ended[number, True],
                "failures": ended[number, True],
            }
            for number in numbers
        ],
    }
