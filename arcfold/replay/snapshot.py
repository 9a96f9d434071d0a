"""The whole state of a scale set at one time."""

from collections.abc import Iterator
from typing import Any

from arcfold.replay.describe import of_job, one_line
from arcfold.replay.jobs import COUNTS, Jobs
from arcfold.replay.printing import title
from arcfold.replay.times import stamp
from arcfold.replay.walk import Log
from arcfold.report.looks import look
from arcfold.report.words import columns
from events.objects import Kind
from events.settings import format_duration
from specs.fold.inventory import objects_of
from specs.fold.state import State, Track
from specs.machines import display_order
from specs.status.ready import readiness


def state_as_data(log: Log, jobs: Jobs, at: float) -> dict[str, Any]:
    state = log.fold.state
    data: dict[str, Any] = {"log": log.header, "time": stamp(at), "ready": None, "counts": None}
    # Where no machine has run, as in a recording of ARC, there are only the objects.
    if state.set and state.tracks:
        picture = log.fold.picture()
        ready = readiness(picture)
        data["ready"] = {"ready": ready.ok, "reason": ready.reason, "message": ready.message}
        data["counts"] = dict(zip(COUNTS, jobs.counts(picture), strict=True)) | {
            "target": picture.load.target
        }
    waiting = [
        {
            "id": job.id,
            "name": job.name,
            "repository": job.repository,
            "runId": job.run_id,
            "waitSeconds": round(min(at, log.last_at if log.ended else at) - since, 3),
        }
        for job, since in jobs.waiting()
    ]
    return data | {"waitingJobs": waiting, "state": state}


def state_as_text(log: Log, jobs: Jobs, at: float) -> Iterator[str]:
    state, data = log.fold.state, state_as_data(log, jobs, at)
    yield title(log)
    late = f", where the log ends; {stamp(at)} is later" if log.ended and at > log.last_at + 0.001 else ""
    at = log.last_at if late else at
    yield f"State at {stamp(at)}{late}"
    if data["ready"]:
        yield one_line("Ready={ready} {reason}: {message}".format(**data["ready"]))
        yield (
            "Jobs: {waiting} waiting. Runners: {starting} starting, {ready} ready, {busy} busy; "
            "the target is {target}."
        ).format(**data["counts"])
    elif not state.set:
        yield "The scale set does not exist." if state.complete else "The scale set has not been listed yet."
    waiting = [
        (f"{job.id} {of_job(job)}", str(job.run_id or ""), format_duration(max(0, round(at - since))))
        for job, since in jobs.waiting()
    ]
    yield from _table(("WAITING JOB", "RUN", "FOR"), waiting)
    yield from _table(("OBJECT", "NAME", "SEEN AS", "JOB"), list(_objects(state)))
    tracks = [
        (machine, subject, track.phase, format_duration(max(0, round(at - track.since))), _call(track))
        for machine in sorted(state.tracks, key=display_order)
        for subject, track in sorted(state.tracks[machine].items())
    ]
    yield from _table(("MACHINE", "NAME", "PHASE", "FOR", "CALL"), tracks)


def _objects(state: State) -> Iterator[tuple[str, ...]]:
    for kind in Kind:
        for each in sorted(objects_of(state, kind), key=lambda each: each.name):
            job = state.runners[each.name].job if kind == Kind.RUNNER else None
            yield kind, each.name, look(each), f"{job.id} {of_job(job)}" if job else ""


def _call(track: Track) -> str:
    call = type(track.request).__name__
    if track.failure:
        return f"{call} failed, {track.failure.cause}: {track.failure.message}"
    return f"{call} is unanswered" if track.call else ""


def _table(heads: tuple[str, ...], rows: list[Any]) -> Iterator[str]:
    if rows:
        yield ""
        yield from columns([[one_line(cell) for cell in row] for row in (heads, *rows)])
