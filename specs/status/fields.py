"""The status that each object should show."""

from datetime import UTC, datetime
from typing import Any

from events.failures import say_the_same
from events.objects import ListenerObject, RunnerSetObject
from events.scrub import scrub
from specs.capacity.advertised import limit_on_capacity
from specs.capacity.counts import Tag
from specs.fold.state import Runner, State
from specs.fold.views import Picture, present
from specs.kube.names import UNBOUNDED
from specs.kube.pods import describe_exit
from specs.pool.queries import membership
from specs.runner.phases import RUNNER, VERDICT, VerdictPhase
from specs.runner.phases import RunnerPhase as R
from specs.runner_set.queries import is_outdated
from specs.scale_set.options import bounds
from specs.scale_set.phases import PAUSE, SET, PausePhase, SetPhase
from specs.scale_set.windows import parse_schedule
from specs.status.ready import readiness
from specs.status.shown import covered_condition

Status = dict[str, Any]

_SHOWN_AS: dict[str, str] = {
    **dict.fromkeys((R.WAITING_FOR_QUOTA, R.STARTING, R.GATED, R.UNSCHEDULABLE, R.STUCK), "Pending"),
    **dict.fromkeys((R.IDLE, R.BUSY, R.HELD), "Running"),
}


def of_runner(state: State, runner: Runner) -> Status | None:
    """None while the runner is passing through a phase too quickly for a write to be worth it."""
    track = state.track(RUNNER, runner.name)
    if not track:
        return None
    pod, job, ending = runner.pod, runner.job, runner.ending
    status: Status = {"runnerId": runner.runner_id, "runnerName": runner.name if runner.runner_id else ""}
    if track.phase == R.DEREGISTERING and track.failure:
        lost = state.phase(VERDICT, runner.name) == VerdictPhase.JOB_LOST
        status["phase"] = "Succeeded" if ending and ending.code == 0 and not lost else "Failed"
        status |= {"reason": ending.reason, "message": describe_exit(ending)} if ending else {}
    elif track.phase in _SHOWN_AS:
        status |= {"phase": _SHOWN_AS[track.phase], "ready": pod is not None and pod.ready}
        if track.phase == R.WAITING_FOR_QUOTA:
            status |= {"reason": "QuotaExceeded", "message": runner.over_quota}
        elif pod and pod.obstacle:
            status |= {"reason": pod.obstacle.reason, "message": pod.obstacle.message}
    else:
        return None
    if job:
        status |= {
            "jobId": job.id,
            "jobRequestId": job.request_id,
            "workflowRunId": job.run_id,
            "jobRepositoryName": job.repository,
            "jobWorkflowRef": job.workflow_ref,
            "jobDisplayName": job.name,
        }
    # The message is read back scrubbed, and must then compare equal.
    if "message" in status:
        status["message"] = scrub(status["message"])
    return {key: value for key, value in status.items() if value}


def of_listener(state: State, listener: ListenerObject) -> Status:
    session = state.session
    if not session or session.scale_set_id != listener.spec.scale_set_id or listener.stopped:
        return {}
    return {"sessionId": open_id} if (open_id := session.id or session.left_open) else {}


def of_runner_set(picture: Picture, runner_set: RunnerSetObject, shown: Status) -> Status:
    outdated = runner_set is picture.current and is_outdated(picture.state)
    applied = outdated or not picture.counts.count(Tag.STALE, runner_set.uid)
    current, counts = _counts(picture, runner_set.uid)
    return {
        "phase": "Outdated" if outdated else "Running",
        "appliedActionableRevision": runner_set.revision
        if applied
        else shown.get("appliedActionableRevision", 0),
        "currentReplicas": current,
        **counts,
    }


def of_set(picture: Picture, shown: Status) -> Status:
    state = picture.state
    generation, phase = present(state.set).generation, state.phase(SET)
    current, counts = _counts(picture, "")
    ready, before = readiness(picture), covered_condition(shown)
    since = before.get("lastTransitionTime") if before.get("reason") == ready.reason else None
    said = before.get("message", "")
    condition = {
        "type": "Ready",
        "status": "True" if ready.ok else "False",
        "reason": str(ready.reason),
        "message": said if say_the_same(said, ready.message) else ready.message,
        "observedGeneration": generation,
        "lastTransitionTime": since or format_timestamp(state.now),
    }
    status = {
        "phase": phase if phase in (SetPhase.RUNNING, SetPhase.OUTDATED) else "Pending",
        "currentRunners": current,
        **counts,
        "conditions": [condition],
    }
    if state.phase(PAUSE) == PausePhase.DRAINED:
        status["drained"] = True
    if state.accepted and parse_schedule(state.schedule.text)[0]:
        status["schedule"] = _schedule(state)
    if picture.load.is_narrowed:
        status["capacity"] = {"advertised": limit_on_capacity(picture), "reason": str(ready.reason)}
    if (member := membership(state)) and (claim := state.claims.get(member.pool)):
        status["pool"] = {"name": member.pool, "size": member.size, "priority": member.priority}
        status["pool"] |= {"held": claim.held * member.units, "waiting": max(0, claim.needed - claim.serving)}
    observed = generation if phase == SetPhase.RUNNING else shown.get("observedGeneration")
    return {**status, "observedGeneration": observed} if observed else status


def _schedule(state: State) -> Status:
    (minimum, maximum), until = bounds(state), state.schedule.until
    shown = {"minRunners": minimum, "maxRunners": maximum, "nextChange": until and format_timestamp(until)}
    return {key: value for key, value in shown.items() if value not in (None, UNBOUNDED)}


def format_timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _counts(picture: Picture, owner_uid: str) -> tuple[int, Status]:
    """Failed runners are shown, but are never part of the current count."""
    pending, running, failed = (
        picture.counts.count(tag, owner_uid) for tag in (Tag.PENDING, Tag.RUNNING, Tag.FAILED)
    )
    counts = {
        "pendingEphemeralRunners": pending,
        "runningEphemeralRunners": running,
        "failedEphemeralRunners": failed,
    }
    return pending + running, counts
