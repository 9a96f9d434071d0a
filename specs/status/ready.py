"""The Ready condition: one ranked, pure function of the state. The first diagnosis that fits wins."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from events.commands import CheckRunners, DeleteScaleSet, DeregisterRunner, GetScaleSet, ServiceCall
from events.failures import Cause
from events.settings import format_duration
from specs.capacity.advertised import limit_on_capacity
from specs.capacity.counts import Tag
from specs.capacity.phases import (
    DISRUPTIONS,
    HEALTH,
    IDLE_AUDIT,
    NARROWING,
    SCHEDULING,
    SPARES,
    DisruptionsPhase,
    HealthPhase,
    IdleAuditPhase,
    NarrowingPhase,
    SlowStartPhase,
    SparesPhase,
)
from specs.fold.state import Runner, Track
from specs.fold.views import Picture, once_per_picture, present
from specs.kube import names
from specs.kube.pods import blocks
from specs.listener.phases import LISTENER, SESSION, SessionPhase
from specs.runner.phases import RUNNER
from specs.runner_set.phases import RUNNER_SET
from specs.scale_set.drift import undone_writes
from specs.scale_set.options import annotation_problems, is_paused, switch, unknown_annotations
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
from specs.scale_set.validation import spec_problem, unsupported_version
from specs.status import reasons, sharing
from specs.status.diagnosis import Diagnosis, Reason, sentences, stored
from specs.status.fixes import Fix, Meanwhile, narrowed, resume
from specs.status.holdup import holdup
from specs.status.phases import INHERITANCE, PROGRESS, InheritancePhase, ProgressPhase
from specs.status.shown import inherited

# These pass by themselves, so they are reported only when they repeat.
_PASSING = (Cause.UNAVAILABLE, Cause.UNKNOWN_OUTCOME, Cause.NOT_STARTED, Cause.CONFLICT, Cause.SCALE_SET_GONE)
REPEATS_TO_REPORT = 3
_BY_ID_ALONE = (GetScaleSet, DeleteScaleSet, DeregisterRunner, CheckRunners)


@once_per_picture
def readiness(picture: Picture) -> Diagnosis:
    """The state must hold a set."""
    if found := next(diagnoses(picture), None):
        is_narrowed = picture.load.is_narrowed and not found.meanwhile
        return replace(found, meanwhile=narrowed(limit_on_capacity(picture) or 0)) if is_narrowed else found
    evidence = sentences("The scale set is listening for jobs", *_remarks(picture))
    return Diagnosis(Reason.SERVING, evidence, ok=True)


def own_diagnosis(picture: Picture) -> Diagnosis | None:
    """The gravest of those that name a cause which this epoch has found."""
    return next(_found(picture, (diagnose for diagnose in _RANKED if diagnose not in _NO_CAUSE)), None)


def diagnoses(picture: Picture) -> Iterator[Diagnosis]:
    """All that apply, the gravest first."""
    return _found(picture, _RANKED)


def _found(p: Picture, among: Iterable[Callable[[Picture], Diagnosis | None]]) -> Iterator[Diagnosis]:
    """A failure that should pass by itself is left to `reconciling`, which has a deadline."""
    for diagnose in among:
        if (found := diagnose(p)) and (found.reason != Reason.RECONCILING or diagnose is reconciling):
            yield found


def pod_trouble(picture: Picture) -> Diagnosis | None:
    return _pods(picture) or _narrowed(picture) or _inherited(picture)


def _remarks(p: Picture) -> Iterator[str]:
    """What is worth knowing of a set that serves."""
    if (runner := _first(p, Tag.GATED)) and runner.pod and runner.pod.obstacle:
        yield reasons.waits_for_gates(runner.pod.obstacle)
    if (runner := _first(p, Tag.SIDECAR_CRASHED)) and runner.pod and runner.pod.sidecar_crash:
        yield reasons.sidecar_crashed(runner.pod.sidecar_crash)
    if disrupted := _disrupted(p):
        yield disrupted.message
    if held := _held(p):
        yield held.message
    yield from sharing.remarks(p)
    for _, fields in undone_writes(p):
        yield reasons.write_undone(fields).evidence
    yield from unknown_annotations(present(p.state.set).meta.annotations).values()


def _failing_call(track: Track | None, what: str) -> Diagnosis | None:
    failure = track.last_failure if track and (track.failure or track.call) else None
    if not track or not failure or (failure.cause in _PASSING and track.failures < REPEATS_TO_REPORT):
        return None
    if isinstance(track.request, ServiceCall):
        return reasons.of_service_failure(failure, sends_spec=not isinstance(track.request, _BY_ID_ALONE))
    return reasons.of_refused_write(what, failure)


def _failing_child(p: Picture) -> Diagnosis | None:
    state = p.state
    for machine, records in ((RUNNER_SET, state.runner_sets), (LISTENER, state.listeners)):
        for name in sorted(records):
            if found := _failing_call(state.track(machine, name), f"{machine} {name}"):
                return found
    return None


def _first(p: Picture, tag: Tag) -> Runner | None:
    members = p.counts.members(tag)
    return p.state.runners[min(members)] if members else None


def _deleting(p: Picture) -> Diagnosis | None:
    state = p.state
    if not present(state.set).deleting:
        return None
    if cause := _failing_call(state.track(SET), "An object of the release") or _failing_child(p):
        return Diagnosis(Reason.DELETING, sentences("The deletion is held up", cause.evidence), cause.fix)
    if busy := p.counts.count(Tag.HAS_JOB):
        evidence, held_runner = f"Waiting for {busy} running job(s) to finish; none is interrupted", _held(p)
        if held_runner:
            return Diagnosis(Reason.DELETING, sentences(evidence, held_runner.evidence), held_runner.fix)
        return Diagnosis(Reason.DELETING, evidence)
    stuck = _first(p, Tag.CALL_FAILING)
    if stuck and (cause := _failing_call(state.track(RUNNER, stuck.name), "A runner")):
        evidence = sentences(f"Runner {stuck.name} cannot be removed yet", cause.evidence)
        return Diagnosis(Reason.DELETING, evidence, cause.fix)
    for machine, records in ((LISTENER, state.listeners), (RUNNER_SET, state.runner_sets)):
        for name in sorted(records):
            held = records[name].object
            if held and state.phase(machine, name) in (ChildPhase.LEAVING, ChildPhase.LOOKING):
                evidence = f"{machine} {name} is held by {', '.join(held.finalizers)}"
                return Diagnosis(Reason.DELETING, f"{evidence}; its owner must remove that")
    return Diagnosis(Reason.DELETING, "The listeners, the runners and the registration are being removed")


def _spec_held_back(p: Picture) -> Diagnosis | None:
    state, scale_set = p.state, present(p.state.set)
    phase, found = state.phase(ADMISSION), None
    if phase == AdmissionPhase.UNSUPPORTED:
        evidence = f"Label {names.VERSION_LABEL} says chart {unsupported_version(scale_set)}"
        found = Diagnosis(Reason.UNSUPPORTED_VERSION, f"{evidence}, which is not served", Fix.CHART)
    elif phase == AdmissionPhase.INVALID:
        found = Diagnosis(Reason.INVALID_SPEC, spec_problem(scale_set.spec))
    elif phase == AdmissionPhase.CHECKING:
        found = _failing_call(state.track(ADMISSION), "")
    return replace(found, meanwhile=Meanwhile.LAST_GOOD_SPEC) if found and state.accepted else found


def _paused(p: Picture) -> Diagnosis | None:
    state = p.state
    if not is_paused(state):
        return None
    drained = state.phase(PAUSE) == PausePhase.DRAINED
    progress = "It has drained" if drained else "Jobs that were assigned already are finishing"
    unproven = ["The new template is not proven, since no canary starts"] if p.context.candidate else []
    evidence = sentences("The set is paused, and takes no new jobs", progress, *unproven)
    counts_as_ready = switch(state, names.READY_WHEN_PAUSED) is True and not unproven
    return Diagnosis(Reason.PAUSED, evidence, resume(f"{state.namespace}/{state.name}"), ok=counts_as_ready)


def _registration(p: Picture) -> Diagnosis | None:
    state = p.state
    return _failing_call(state.track(SET), "The set") or _failing_call(state.track(REGISTRATION), "The set")


def _outdated(p: Picture) -> Diagnosis | None:
    if not p.current or not p.plan.parked:
        return None
    words = p.state.runner_sets[p.current.name].refusal_words
    return reasons.runner_outdated(p.current.spec.template.image, words)


def _session(p: Picture) -> Diagnosis | None:
    session = p.state.session
    if (
        session
        and session.failure
        and p.state.phase(SESSION) in (SessionPhase.FAILING, SessionPhase.CONFLICTED)
    ):
        return reasons.of_service_failure(session.failure, sends_spec=False)
    return None


def _backing_off(p: Picture) -> Diagnosis | None:
    streak = p.state.streak
    if streak and p.state.phase(HEALTH) in (HealthPhase.BACKING_OFF, HealthPhase.PROBING):
        return stored(streak.last.reason, streak.last.message)
    return None


def _narrowed(p: Picture) -> Diagnosis | None:
    """Between two probes, the cause stands."""
    if not p.load.is_narrowed or p.state.phase(NARROWING) == NarrowingPhase.BACKING_OFF:
        return None
    return stored(p.state.narrowed.reason, p.state.narrowed.message)


def _removal_failing(p: Picture) -> Diagnosis | None:
    in_the_way = p.load.waiting > 0 and p.load.free_slots <= 0
    runner = _first(p, Tag.NO_CREDENTIALS) or (_first(p, Tag.RETIREMENT_FAILING) if in_the_way else None)
    return _failing_call(p.state.track(RUNNER, runner.name), "A runner") if runner else None


def _held(p: Picture) -> Diagnosis | None:
    if not p.counts.count(Tag.HELD) or not p.load.held:
        return None
    return reasons.held_runner(p.state.namespace, min(p.counts.members(Tag.HELD)))


def _held_in_the_way(p: Picture) -> Diagnosis | None:
    return _held(p) if p.load.waiting > p.load.without_job and p.load.free_slots <= 0 else None


def _pods(p: Picture) -> Diagnosis | None:
    if runner := _first(p, Tag.QUOTA):
        return reasons.over_quota(runner.over_quota)
    overdue = p.state.phase(SCHEDULING) == SlowStartPhase.OVERDUE
    for tag in (Tag.STUCK, Tag.UNSCHEDULABLE, Tag.GATED) if overdue or p.load.is_narrowed else (Tag.STUCK,):
        if held_up := _still_held_up(p, tag):
            runner = _best_known(held_up)
            return reasons.pod_not_starting(present(runner.pod).obstacle, "cannot start", runner.warnings)
    if p.load.waiting > 0 and (disrupted := _disrupted(p)):
        return disrupted
    if overdue and (starting := [each for each in _runners(p, Tag.PENDING) if each.pod]):
        return reasons.pod_not_starting(None, "is slow to start", _best_known(starting).warnings)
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


def _disrupted(p: Picture) -> Diagnosis | None:
    repeating = p.state.phase(DISRUPTIONS) == DisruptionsPhase.REPEATING
    return reasons.pods_disrupted(present(p.state.disruptions).last) if repeating else None


def _jobs(p: Picture) -> Diagnosis | None:
    audit, load = p.state.phase(IDLE_AUDIT), p.load
    if audit == IdleAuditPhase.REPLACING:
        evidence = (
            "Jobs wait while idle runners are offline or unknown at GitHub, and those are being replaced"
        )
        return Diagnosis(Reason.JOBS_NOT_STARTING, evidence, Fix.OFFLINE)
    if audit in (IdleAuditPhase.STARVED, IdleAuditPhase.RECHECKING):
        evidence = (
            f"GitHub counts {load.waiting} waiting job(s), but gives the idle runners no work, "
            "so none is replaced"
        )
        return Diagnosis(Reason.JOBS_NOT_STARTING, evidence, Fix.STALE_COUNTER)
    if p.state.phase(SPARES) == SparesPhase.SPARING:
        evidence = (
            f"GitHub assigned {load.uncounted} job(s) that its statistics do not count, "
            f"so {load.spares} spare runner(s) were started"
        )
        return Diagnosis(Reason.JOBS_NOT_STARTING, evidence, Fix.RUN_AGAIN)
    return None


def _annotations(p: Picture) -> Diagnosis | None:
    problem = annotation_problems(p.state)
    return Diagnosis(Reason.INVALID_SPEC, problem, meanwhile=Meanwhile.DEFAULT) if problem else None


def _only_patches_its_listener(p: Picture) -> bool:
    """As at each edge of a schedule's window: nobody edited the spec, and the session stays open."""
    state, scale_set = p.state, present(p.state.set)
    phases = [state.phase(LISTENER, name) for name in state.listeners]
    unedited = scale_set.status.get("observedGeneration") == scale_set.generation
    return unedited and phases == [ChildPhase.UPDATING]


def _undone(p: Picture) -> Diagnosis | None:
    undone = next(undone_writes(p), None)
    return reasons.write_undone(undone[1]) if undone and p.state.phase(SET) != SetPhase.RUNNING else None


def _inherited(p: Picture) -> Diagnosis | None:
    return inherited(p.state) if p.state.phase(INHERITANCE) == InheritancePhase.CARRYING else None


def _stalled(p: Picture) -> Diagnosis | None:
    phase = p.state.phase(PROGRESS)
    if phase == ProgressPhase.JOBS_STALLED:
        limit = format_duration(p.context.deadlines.job_wait_limit)
        what = f"A job has waited for more than {limit}, with room below the maximum"
    elif phase == ProgressPhase.SET_UP_STALLED and (waiting := reconciling(p)):
        what = sentences("The set has been reconciling for more than two minutes", waiting.evidence)
    else:
        return None
    return Diagnosis(Reason.STALLED, sentences(what, holdup(p)), Fix.STALLED)


def reconciling(p: Picture) -> Diagnosis | None:
    for diagnose in (_registration, _session, _backing_off, _narrowed):
        if (found := diagnose(p)) and found.reason == Reason.RECONCILING:
            return found
    state = p.state
    failure = state.session.failure if state.session else None
    if state.phase(REGISTRATION) in (RegistrationPhase.DRAINING, RegistrationPhase.RELEASING):
        return Diagnosis(Reason.RECONCILING, "githubConfigUrl changed: the jobs of the old URL finish first")
    held = sorted(name for name, record in state.runner_sets.items() if record.object)
    if held and not p.current and state.accepted and not p.plan.runner_set_in_step:
        evidence = f"EphemeralRunnerSet {held[0]} must drain and go before a new one is made"
        return Diagnosis(Reason.RECONCILING, evidence)
    if state.phase(SET) != SetPhase.RUNNING and not _only_patches_its_listener(p):
        evidence = "The registration, the runner set and the listener are being brought up to date"
        return Diagnosis(Reason.RECONCILING, evidence)
    if failure and failure.cause == Cause.SESSION_CONFLICT:
        return Diagnosis(Reason.RECONCILING, failure.message, Fix.SESSION_LAPSES)
    if state.phase(SESSION) not in (SessionPhase.LISTENING, SessionPhase.INTERRUPTED):
        return Diagnosis(Reason.RECONCILING, "The session is not open yet", Fix.NO_LISTENER)
    return sharing.rollout_under_way(p)


_RANKED: tuple[Callable[[Picture], Diagnosis | None], ...] = (
    *(_deleting, _spec_held_back, _paused, _registration, _outdated, _failing_child, _session),
    *(sharing.unknown_pool, _pods, _backing_off, _narrowed, sharing.pool_is_full, _removal_failing),
    *(
        _held_in_the_way,
        _jobs,
        _undone,
        _stalled,
        sharing.rollout_failing,
        _inherited,
        _annotations,
        reconciling,
    ),
)
# A bad annotation or a failing canary is a cause of nothing, since the set serves on.
_NO_CAUSE = (_stalled, sharing.rollout_failing, _inherited, _annotations, reconciling)
