"""What the state of a folded log shows: its scene, and what only the controller knows."""

from collections.abc import Iterator

from msgspec.structs import replace

from arcfold.report.findings import Finding, note
from arcfold.report.objects import read_ready
from arcfold.report.scene import PARTS, Part, Runner, Scene, Seen, Source
from arcfold.report.words import counted, earliest, some
from specs.capacity.phases import (
    HEALTH,
    IDLE_AUDIT,
    SCALING,
    SPARES,
    HealthPhase,
    IdleAuditPhase,
    ScalingPhase,
    SparesPhase,
)
from specs.fold.engine import Fold
from specs.fold.state import State
from specs.fold.views import Picture
from specs.listener.phases import SESSION, SessionPhase
from specs.runner.phases import RUNNER, RunnerPhase
from specs.status.diagnosis import Diagnosis, Reason
from specs.status.ready import diagnoses

NOTABLE_WAIT_S = 5.0


def scene_of(state: State, now: float, deleted_at: dict[str, float]) -> Scene:
    """`deleted_at` is by UID."""
    shown = frozenset(PARTS[kind] for kind in state.listed if kind in PARTS and state.complete)
    scene = Scene(state.namespace, state.name, Source.LOG, now, shown)
    if found := state.set:
        scene.set = Seen(found, found.created_at, deleted_at.get(found.uid, 0.0))
        scene.ready = read_ready(found.status)
    for listener in state.listeners.values():
        if (one := listener.object) and not listener.vanished:
            scene.listeners.append(Seen(one, one.created_at, deleted_at.get(one.uid, 0.0)))
    for runner_set in state.runner_sets.values():
        if (other := runner_set.object) and not runner_set.vanished:
            scene.runner_sets.append(Seen(other, other.created_at, deleted_at.get(other.uid, 0.0)))
    for name, each in state.runners.items():
        runner = Runner(name, warnings=each.warnings)
        if each.object and not each.object_gone:
            created_at = each.object.created_at or each.first_seen
            runner.record = Seen(each.object, created_at, deleted_at.get(each.object.uid, 0.0))
        if each.pod and not each.pod_gone:
            runner.pod = Seen(each.pod, 0.0, each.pod_deleted_at, each.blocked_since)
        if name in state.listeners and runner.pod:
            scene.listener_pods[name] = runner.pod
            scene.shown |= {Part.LISTENER_PODS}
        elif runner.record or (runner.pod and runner.pod.object.owner_uid):
            scene.runners[name] = runner
    return scene


def has_decided(state: State) -> bool:
    return bool(state.complete and state.settings and state.set and state.tracks)


def all_unready(fold: Fold, since: dict[str, float]) -> list[Diagnosis]:
    """Every diagnosis that applies, of which the Ready condition shows only the first."""
    found = list(diagnoses(fold.picture()))
    # While it is deleted, or held up by something else, a set is of course not reconciled.
    if found and found[0].reason not in (Reason.DELETING, Reason.PAUSED):
        found[1:] = [each for each in found[1:] if each.reason != Reason.RECONCILING]
    else:
        del found[1:]
    return [replace(each, since=since.get(each.reason, 0.0)) for each in found if not each.ok]


def demand_summary(picture: Picture) -> str:
    statistics = picture.state.demand.statistics
    return f"{counted(picture.load.waiting, 'job')} waiting" if statistics else ""


def inner_notes(picture: Picture, now: float) -> Iterator[Finding]:
    """Repairs that are under way, or whose deadline has not come yet."""
    state, load = picture.state, picture.load

    def since(machine: str, phase: str) -> float:
        track = state.track(machine)
        return track.since if track and track.phase == phase else 0.0

    def lingering(phase: str) -> tuple[str, float]:
        tracks = state.tracks.get(RUNNER, {})
        late = {
            name: t.since
            for name, t in tracks.items()
            if t.phase == phase and now - t.since >= NOTABLE_WAIT_S
        }
        return some(sorted(late)), earliest(late.values())

    if (began := since(SESSION, SessionPhase.INTERRUPTED)) and state.session:
        why = state.session.failure.message if state.session.failure else "it was closed"
        yield note(
            "SessionInterrupted", f"The session is interrupted, and is being opened again: {why}", began
        )
    if (began := since(IDLE_AUDIT, IdleAuditPhase.WATCHING)) and now - began >= NOTABLE_WAIT_S:
        text = (
            "Jobs wait beside idle runners. If that lasts, GitHub is asked whether those runners are alive."
        )
        yield note("IdleRunnersUnused", text, began)
    if began := since(SPARES, SparesPhase.WATCHING):
        text = f"GitHub's counter misses {counted(load.uncounted, 'assigned job')}; spares will start."
        yield note("JobsUncounted", text, began)
    if began := since(SCALING, ScalingPhase.SURPLUS):
        yield note(
            "SurplusRunners", f"{counted(load.surplus, 'surplus runner')} will be retired shortly.", began
        )
    named, began = lingering(RunnerPhase.FINISHING)
    if named:
        yield note(
            "RunnersNotExiting", f"Still up after the job completed, and soon removed: {named}.", began
        )
    named, began = lingering(RunnerPhase.DEREGISTERING)
    if named:
        yield note("Deregistering", f"Dead, holding no slot, and still to be deregistered: {named}.", began)
    if state.streak and state.streak.count and state.phase(HEALTH) in ("", HealthPhase.HEALTHY):
        text = f"{counted(state.streak.count, 'runner')} failed just now. {state.streak.last.message}"
        yield note("RecentFailures", text, state.streak.since)
