"""The Ready condition: one ranked, pure function of the state. The first diagnosis that fits wins."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from events.commands import ServiceCall
from events.failures import Cause
from specs.capacity.counts import Tag
from specs.capacity.phases import (
    DISRUPTIONS,
    HEALTH,
    IDLE_AUDIT,
    SCHEDULING,
    SPARES,
    DisruptionsPhase,
    HealthPhase,
    IdleAuditPhase,
    SlowStartPhase,
    SparesPhase,
)
from specs.fold.state import Runner, Track
from specs.fold.views import Picture, present
from specs.kube import names
from specs.kube.pods import blocks
from specs.listener.phases import LISTENER, SESSION, SessionPhase
from specs.runner.phases import RUNNER
from specs.runner_set.phases import RUNNER_SET
from specs.scale_set.options import annotation_problems, is_paused, switch
from specs.scale_set.phases import (
    ADMISSION,
    PAUSE,
    REGISTRATION,
    SET,
    AdmissionPhase,
    ChildPhase,
    PausePhase,
    RegistrationPhase,
    SetPhase,
)
from specs.scale_set.validation import SERVED_CHARTS, spec_problem, unsupported_version
from specs.status import reasons
from specs.status.reasons import Reason, sentences

# These pass by themselves, so they are reported only when they repeat.
_PASSING = (Cause.UNAVAILABLE, Cause.UNKNOWN_OUTCOME, Cause.NOT_STARTED, Cause.CONFLICT, Cause.SCALE_SET_GONE)
REPEATS_TO_REPORT = 3

Diagnosis = tuple[Reason, str] | None


class Readiness(NamedTuple):
    reason: Reason
    message: str
    ok: bool = False


def readiness(picture: Picture) -> Readiness:
    """The state must hold a set."""
    found = next(_diagnosed(picture), None)
    return found or Readiness(
        Reason.SERVING, sentences("The scale set is listening for jobs", *_remarks(picture)), ok=True
    )


def diagnoses(picture: Picture) -> list[Readiness]:
    """All that apply, the gravest first."""
    return list(_diagnosed(picture))


def _diagnosed(p: Picture) -> Iterator[Readiness]:
    for reason, message in filter(None, (diagnose(p) for diagnose in _RANKED)):
        on_purpose = reason == Reason.PAUSED and switch(p.state, names.READY_WHEN_PAUSED) is True
        yield Readiness(reason, message, ok=on_purpose)


def _remarks(p: Picture) -> Iterator[str]:
    """What is worth knowing of a set that serves."""
    if (runner := _first(p, Tag.GATED)) and runner.pod and runner.pod.obstacle:
        yield reasons.waits_for_gates(runner.pod.obstacle)
    if (runner := _first(p, Tag.SIDECAR_CRASHED)) and runner.pod and runner.pod.sidecar_crash:
        yield reasons.sidecar_crashed(runner.pod.sidecar_crash)
    yield _disrupted(p)


def _failing_call(track: Track | None, what: str) -> Diagnosis:
    failure = track.last_failure if track and (track.failure or track.call) else None
    if not track or not failure or (failure.cause in _PASSING and track.failures < REPEATS_TO_REPORT):
        return None
    if isinstance(track.request, ServiceCall):
        return reasons.of_service_failure(failure)
    return reasons.of_refused_write(what, failure)


def _failing_child(p: Picture) -> Diagnosis:
    state = p.state
    for machine, records in ((RUNNER_SET, state.runner_sets), (LISTENER, state.listeners)):
        for name in sorted(records):
            if found := _failing_call(state.track(machine, name), f"{machine} {name}"):
                return found
    return None


def _first(p: Picture, tag: Tag) -> Runner | None:
    members = p.counts.members(tag)
    return p.state.runners[min(members)] if members else None


def _deleting(p: Picture) -> Diagnosis:
    state = p.state
    if not present(state.set).deleting:
        return None
    trouble = _failing_call(state.track(SET), "An object of the release") or _failing_child(p)
    if trouble:
        return Reason.DELETING, f"The deletion is held up. {trouble[1]}"
    if busy := p.counts.count(Tag.HAS_JOB):
        return Reason.DELETING, f"Waiting for {busy} running job(s) to finish; none is interrupted."
    if stuck := _first(p, Tag.CALL_FAILING):
        found = _failing_call(state.track(RUNNER, stuck.name), "A runner")
        if found:
            return Reason.DELETING, f"Runner {stuck.name} cannot be removed yet. {found[1]}"
    for machine, records in ((LISTENER, state.listeners), (RUNNER_SET, state.runner_sets)):
        for name in sorted(records):
            held = records[name].object
            if held and state.phase(machine, name) in (ChildPhase.LEAVING, ChildPhase.LOOKING):
                holders = ", ".join(held.finalizers)
                return Reason.DELETING, f"{machine} {name} is held by {holders}; its owner must remove that."
    return Reason.DELETING, "The listeners, the runners and the registration are being removed."


def _spec_held_back(p: Picture) -> Diagnosis:
    state, scale_set = p.state, present(p.state.set)
    phase = state.phase(ADMISSION)
    found: Diagnosis = None
    if phase == AdmissionPhase.UNSUPPORTED:
        evidence = f"Label {names.VERSION_LABEL} says chart {unsupported_version(scale_set)}"
        advice = f"Install a chart from {SERVED_CHARTS}, or upgrade arcfold"
        found = Reason.UNSUPPORTED_VERSION, sentences(f"{evidence}, which is not served", advice)
    elif phase == AdmissionPhase.INVALID:
        found = Reason.INVALID_SPEC, sentences(spec_problem(scale_set.spec))
    elif phase == AdmissionPhase.CHECKING:
        found = _failing_call(state.track(ADMISSION), "")
    if found and state.accepted:
        return found[0], f"{found[1]} Until then the set keeps serving on its last good spec."
    return found


def _paused(p: Picture) -> Diagnosis:
    if not is_paused(p.state):
        return None
    drained = p.state.phase(PAUSE) == PausePhase.DRAINED
    progress = "It has drained" if drained else "Jobs that were assigned already are finishing"
    resume = f"`arcfold resume {p.state.namespace}/{p.state.name}` ends the pause"
    return Reason.PAUSED, sentences("The set is paused, and takes no new jobs", progress, resume)


def _registration(p: Picture) -> Diagnosis:
    state = p.state
    return _failing_call(state.track(SET), "The set") or _failing_call(state.track(REGISTRATION), "The set")


def _outdated(p: Picture) -> Diagnosis:
    if not p.current or not p.plan.parked:
        return None
    words = p.state.runner_sets[p.current.name].refusal_words
    return Reason.RUNNER_OUTDATED, reasons.runner_outdated(p.current.spec.template.image, words)


def _session(p: Picture) -> Diagnosis:
    session = p.state.session
    if (
        session
        and session.failure
        and p.state.phase(SESSION) in (SessionPhase.FAILING, SessionPhase.CONFLICTED)
    ):
        return reasons.of_service_failure(session.failure)
    return None


def _backing_off(p: Picture) -> Diagnosis:
    streak = p.state.streak
    if streak and p.state.phase(HEALTH) in (HealthPhase.BACKING_OFF, HealthPhase.PROBING):
        return Reason(streak.last.reason), streak.last.message
    return None


def _removal_failing(p: Picture) -> Diagnosis:
    in_the_way = p.load.waiting > 0 and p.load.free_slots <= 0
    runner = _first(p, Tag.NO_CREDENTIALS) or (_first(p, Tag.RETIREMENT_FAILING) if in_the_way else None)
    return _failing_call(p.state.track(RUNNER, runner.name), "A runner") if runner else None


def _pods(p: Picture) -> Diagnosis:
    if runner := _first(p, Tag.QUOTA):
        return Reason.PODS_REFUSED, reasons.over_quota(runner.over_quota)
    overdue = p.state.phase(SCHEDULING) == SlowStartPhase.OVERDUE
    for tag in (Tag.STUCK, Tag.UNSCHEDULABLE, Tag.GATED) if overdue else (Tag.STUCK,):
        if held_up := _still_held_up(p, tag):
            runner = _best_known(held_up)
            message = reasons.pod_not_starting(present(runner.pod).obstacle, warnings=runner.warnings)
            return Reason.PODS_NOT_STARTING, message
    if p.load.waiting > 0 and (disrupted := _disrupted(p)):
        return Reason.PODS_NOT_STARTING, disrupted
    if overdue:
        warnings = _best_known(pending).warnings if (pending := _runners(p, Tag.PENDING)) else ()
        return Reason.PODS_NOT_STARTING, reasons.pod_not_starting(None, "is slow to start", warnings)
    return None


def _runners(p: Picture, tag: Tag) -> list[Runner]:
    return [p.state.runners[name] for name in p.counts.members(tag)]


def _best_known(runners: list[Runner]) -> Runner:
    return min(runners, key=lambda each: (not each.warnings, each.name))


def _still_held_up(p: Picture, tag: Tag) -> list[Runner]:
    """Few pods' Events are read at a time, so a cause that a later reading shows as overcome is dropped."""
    if not p.counts.count(tag):
        return []
    read = sorted(_runners(p, Tag.PENDING), key=lambda runner: runner.warnings_read_at)
    overcome_at = {
        each.reason: runner.warnings_read_at for runner in read for each in runner.warnings if each.overcome
    }
    return [
        runner
        for runner in _runners(p, tag)
        if present(runner.pod).obstacle
        or any(
            blocks(each) and overcome_at.get(each.reason, 0) <= runner.warnings_read_at
            for each in runner.warnings
        )
    ]


def _disrupted(p: Picture) -> str:
    repeating = p.state.phase(DISRUPTIONS) == DisruptionsPhase.REPEATING
    return reasons.pods_disrupted(present(p.state.disruptions).last) if repeating else ""


def _jobs(p: Picture) -> Diagnosis:
    state = p.state
    audit = state.track(IDLE_AUDIT)
    if audit and audit.phase == IdleAuditPhase.REPLACING:
        return Reason.JOBS_NOT_STARTING, (
            "Jobs wait while idle runners are offline or unknown at GitHub, and those are being replaced. "
            "If this lasts, check that runner pods can reach GitHub."
        )
    if audit and audit.phase in (IdleAuditPhase.STARVED, IdleAuditPhase.RECHECKING):
        return Reason.JOBS_NOT_STARTING, (
            f"GitHub counts {p.load.waiting} waiting job(s), but gives the idle runners no work, so none is "
            "replaced. If no job is really queued, GitHub's counter is stale and does no harm; otherwise "
            "check the runner group's repository access, and GitHub's status."
        )
    if state.phase(SPARES) == SparesPhase.SPARING:
        return Reason.JOBS_NOT_STARTING, (
            f"GitHub assigned {p.load.uncounted} job(s) that its statistics do not count, so {p.load.spares} "
            "spare runner(s) were started. If a job still waits after that, run it again."
        )
    return None


def _annotations(p: Picture) -> Diagnosis:
    problem = annotation_problems(p.state)
    return (Reason.INVALID_SPEC, sentences(problem, "Until then the default applies")) if problem else None


def _only_patches_its_listener(p: Picture) -> bool:
    """As at each edge of a schedule's window: nobody edited the spec, and the session stays open."""
    state, scale_set = p.state, present(p.state.set)
    phases = [state.phase(LISTENER, name) for name in state.listeners]
    unedited = scale_set.status.get("observedGeneration") == scale_set.generation
    return unedited and phases == [ChildPhase.UPDATING]


def _reconciling(p: Picture) -> Diagnosis:
    state = p.state
    failure = state.session.failure if state.session else None
    if state.phase(REGISTRATION) in (RegistrationPhase.DRAINING, RegistrationPhase.RELEASING):
        return Reason.RECONCILING, "githubConfigUrl changed: the jobs of the old URL finish first."
    if not p.current and state.runner_sets and state.accepted and not p.plan.runner_set_in_step:
        held = sorted(name for name, record in state.runner_sets.items() if record.object)
        if held:
            return (
                Reason.RECONCILING,
                f"EphemeralRunnerSet {held[0]} must drain and go before a new one is made.",
            )
    if state.phase(SET) != SetPhase.RUNNING and not _only_patches_its_listener(p):
        return (
            Reason.RECONCILING,
            "The registration, the runner set and the listener are being brought up to date.",
        )
    if failure and failure.cause == Cause.SESSION_CONFLICT:
        return Reason.RECONCILING, sentences(failure.message, "An abandoned session lapses after about 90 s")
    if state.phase(SESSION) not in (SessionPhase.LISTENING, SessionPhase.INTERRUPTED):
        return (
            Reason.RECONCILING,
            "The session is not open yet. If this lasts, check that `arcfold listen` runs.",
        )
    return None


_RANKED: tuple[Callable[[Picture], Diagnosis], ...] = (
    *(_deleting, _spec_held_back, _paused, _registration, _outdated, _failing_child, _session),
    *(_pods, _backing_off, _removal_failing, _jobs, _annotations, _reconciling),
)
