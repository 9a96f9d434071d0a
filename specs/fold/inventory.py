"""Keeps the state's picture of the cluster. Watches skip, repeat and lag, so nothing here trusts order."""

from collections.abc import Iterator
from typing import Any

from events.jobs import Job
from events.notes import ApplySchedule, Purpose
from events.objects import (
    AnyObject,
    Kind,
    ListenerObject,
    PodObject,
    Ref,
    RunnerObject,
    RunnerSetObject,
    SetObject,
)
from specs.fold.state import Listener, Registration, Runner, RunnerSet, State
from specs.kube import chart, names
from specs.kube.pods import is_gated
from specs.machines import MACHINES_OF

TOMBSTONE_LIFETIME_S = 600.0


def see(state: State, seen: AnyObject, *, direct: bool = False) -> None:
    """`direct` marks a command's answer, which may be older than a list that has come since."""
    known = held(state, seen.kind, seen.name)
    if known and known.version >= seen.version and not _is_unwatched(seen):
        return
    if not _is_unwatched(seen) and not (known and known.uid == seen.uid):
        outlived = direct and seen.version <= state.listed.get(seen.kind, 0)
        if outlived or seen.uid in state.tombstones:
            return
    if known and known.uid != seen.uid:
        lose(state, known.ref)
        if seen.kind in (Kind.LISTENER, Kind.RUNNER_SET):
            forget(state, seen.kind, seen.name)
    match seen:
        case PodObject():
            _see_pod(state, seen)
        case RunnerObject():
            _see_runner(state, seen)
        case RunnerSetObject():
            record = state.runner_sets.setdefault(seen.name, RunnerSet(seen.name, state.now))
            record.object, record.vanished = seen, False
            state.known_access.setdefault(seen.spec.access.url, seen.spec.access)
        case ListenerObject():
            listener = state.listeners.setdefault(seen.name, Listener(seen.name, state.now))
            listener.object, listener.vanished = seen, False
            state.recorded_session = seen.status.get("sessionId") or state.recorded_session
        case SetObject():
            if not state.set:
                state.set_seen_at = state.last_runner_at = state.now
                state.first_status = seen.status
            elif seen.meta.annotations.get(names.RETRY) not in (
                None,
                state.set.meta.annotations.get(names.RETRY),
            ):
                state.retry_at = state.now
            once_named = dict.fromkeys((*state.disowned, *chart.named_by(state.set))) if state.set else ()
            state.disowned = tuple(ref for ref in once_named if ref not in chart.named_by(seen))
            state.set = seen


def lose(state: State, ref: Ref) -> None:
    _bury(state, ref.uid)
    known = held(state, ref.kind, ref.name)
    if not known or known.uid != ref.uid:
        return
    if ref.kind == Kind.SET:
        _start_afresh(state)
        return
    if ref.kind in (Kind.POD, Kind.RUNNER):
        runner = state.runners[ref.name]
        if ref.kind == Kind.POD:
            runner.pod_gone, state.room_freed_at = True, state.now
        else:
            runner.object_gone = True
        kind, left = Kind.RUNNER, held(state, Kind.POD, ref.name) or held(state, Kind.RUNNER, ref.name)
    else:
        (state.listeners if ref.kind == Kind.LISTENER else state.runner_sets)[ref.name].vanished = True
        kind, left = Kind(ref.kind), None
    # In a recording of ARC no machine runs, so none would ever ask to forget it.
    if not left and not state.track(kind, ref.name):
        forget(state, kind, ref.name)


def reconcile_list(state: State, kind: Kind, version: int, uids: tuple[str, ...]) -> list[str]:
    """Drops what the list lacks, unless it is newer than the list. Gives the names that went."""
    state.listed[kind] = version
    present = set(uids)
    missing = [
        known
        for known in objects_of(state, kind)
        if known.uid not in present and known.version <= version and not _is_unwatched(known)
    ]
    for known in missing:
        lose(state, known.ref)
    return [known.name for known in missing]


def forget(state: State, kind: Kind, name: str) -> None:
    for machine in MACHINES_OF[kind]:
        track = state.tracks.get(machine, {}).pop(name, None)
        if track:
            state.calls.pop(track.call, None)
    if kind == Kind.LISTENER:
        state.listeners.pop(name, None)
        state.registration.confirmed_id = 0
    elif kind == Kind.RUNNER_SET:
        state.runner_sets.pop(name, None)
    elif kind == Kind.RUNNER and (runner := state.runners.pop(name, None)):
        state.last_runner_at = state.now
        for remnant in (runner.object, runner.pod):
            if remnant:
                _bury(state, remnant.uid)


def store_template(state: State, digest: str, body: dict[str, Any]) -> None:
    """A template is logged before the object that uses it, so the newest four are kept even if unused."""
    state.templates.pop(digest, None)
    state.templates[digest] = body
    used = set(_referenced_templates(state))
    for old in list(state.templates)[:-4]:
        if old not in used:
            del state.templates[old]


def objects_of(state: State, kind: Kind) -> list[AnyObject]:
    records = {Kind.SET: [state.name], Kind.LISTENER: state.listeners, Kind.RUNNER_SET: state.runner_sets}
    return [known for name in records.get(kind, state.runners) if (known := held(state, kind, name))]


def runner_named(state: State, name: str) -> Runner:
    runner = state.runners.get(name)
    if not runner:
        runner = state.runners[name] = Runner(name, state.now)
    return runner


def held(state: State, kind: str, name: str) -> AnyObject | None:
    if kind in (Kind.POD, Kind.RUNNER):
        runner = state.runners.get(name)
        if not runner:
            return None
        if kind == Kind.POD:
            return None if runner.pod_gone else runner.pod
        return None if runner.object_gone else runner.object
    if kind == Kind.SET:
        return state.set
    record = (state.listeners if kind == Kind.LISTENER else state.runner_sets).get(name)
    return record.object if record and not record.vanished else None


def _is_unwatched(seen: AnyObject) -> bool:
    """A pod that lost its label has left the watch, which reports that as a deletion."""
    return isinstance(seen, PodObject) and seen.unwatched


def _see_pod(state: State, pod: PodObject) -> None:
    if pod.deleting and pod.name not in state.runners and state.complete:
        return
    runner = runner_named(state, pod.name)
    if runner.object and runner.object.uid != pod.owner_uid and not _lost_its_owner(pod, runner):
        return
    if runner.pod and runner.pod.live and not pod.live:
        state.room_freed_at = state.now
    if is_gated(runner.pod) and not is_gated(pod):
        runner.ungated_at, runner.blocked_since = state.now, 0.0
    runner.pod, runner.pod_gone = pod, False
    runner.pod_seen_at = runner.pod_seen_at or state.now
    runner.scheduled_at = runner.scheduled_at or (state.now if pod.node else 0.0)
    if pod.up and not runner.up_at:
        runner.up_at = state.now
        state.last_up_at = state.last_up_at if runner.candidate else state.now
    runner.pod_deleted_at = runner.pod_deleted_at or (state.now if pod.deleting else 0.0)
    runner.blocked_since = (runner.blocked_since or state.now) if pod.obstacle else 0.0


def _lost_its_owner(pod: PodObject, runner: Runner) -> bool:
    """Otherwise a pod without an owner is a stranger's namesake."""
    return not pod.owner_uid and (pod.uid == runner.pod.uid if runner.pod else not runner.planned)


def _see_runner(state: State, seen: RunnerObject) -> None:
    runner = runner_named(state, seen.name)
    first_sight = runner.object is None
    runner.object, runner.object_gone = seen, False
    if runner.planned:  # its pod is built from the plan, whatever a policy has made of its object
        return
    runner.owner_uid, runner.revision = seen.owner_uid, seen.revision
    runner.url, runner.scale_set_id = seen.url, seen.scale_set_id
    runner.shape, runner.candidate = seen.shape, seen.candidate
    if first_sight and not seen.probe:  # all that tells of an earlier epoch's jobs: each had a runner made
        state.last_assigned_at = max(state.last_assigned_at, min(seen.created_at, state.now))
    status = seen.status
    runner.runner_id = runner.runner_id or status.get("runnerId", 0)
    if first_sight and seen.probe and state.settings:
        runner.purpose, runner.trial_s = Purpose.PROBE, state.settings.deadlines.probe_uptime
    if not runner.job and (job_id := status.get("jobId") or status.get("jobRequestId")):
        runner.job = Job(
            id=str(job_id),
            request_id=status.get("jobRequestId", 0),
            repository=status.get("jobRepositoryName", ""),
            workflow_ref=status.get("jobWorkflowRef", ""),
            name=status.get("jobDisplayName", ""),
            run_id=status.get("workflowRunId", 0),
        )


def _start_afresh(state: State) -> None:
    """The set is gone. Its children stay known, since they may still have to be cleaned up."""
    forget(state, Kind.SET, state.name)
    state.set = state.accepted = state.streak = state.shapes = state.rollout = None
    state.registration, state.schedule = Registration(), ApplySchedule()
    state.quota_was_hit, state.pods_accepted = False, 0
    state.repeats, state.rewrites, state.reported_typos = {}, {}, ()


def _bury(state: State, uid: str) -> None:
    tombstones = state.tombstones
    if uid:
        tombstones.setdefault(uid, state.now)
    while tombstones:
        oldest = next(iter(tombstones))
        if tombstones[oldest] > state.now - TOMBSTONE_LIFETIME_S:
            break
        del tombstones[oldest]


def _referenced_templates(state: State) -> Iterator[str]:
    for holder in (state.set, state.accepted):
        if holder:
            yield from (holder.spec.template.digest, holder.spec.listener_extras, holder.spec.fallback.digest)
    yield from (each.object.spec.template.digest for each in state.runner_sets.values() if each.object)
    yield from (each.object.spec.extras for each in state.listeners.values() if each.object)
