"""`Serving` is earned: these end it, or keep it from coming back, when no diagnosis fits."""

from events.notes import RecordFailure, RestoreFailure, RunnerStep
from specs.capacity.counts import Tag
from specs.capacity.demand import wait_began
from specs.capacity.phases import BUSY_AUDIT, BusyAuditPhase
from specs.fold.calls import Effects
from specs.fold.views import View, present
from specs.status import ready
from specs.status.diagnosis import Reason
from specs.status.phases import INHERITANCE, PROGRESS, InheritancePhase
from specs.status.phases import ProgressPhase as P
from specs.status.shown import covered_condition, inherited, shows_outage, since_of
from statemachine import Machine, Phase, after, at, go

RECONCILING_LIMIT_S = 120.0
RECOVERY_TIME_S = 30.0
JUDGING_TIME_S = 5.0
LONGEST_CARRY_S = 150.0  # a conflict takes longest to find again
_FAILING_STEP: dict[str, RunnerStep] = {
    Reason.PODS_REFUSED: RunnerStep.LAUNCH,
    Reason.PODS_NOT_STARTING: RunnerStep.START,
    Reason.RUNNERS_FAILING: RunnerStep.WORK,
}


def jobs_wait_below_the_maximum(v: View) -> bool:
    return v.load.waiting > 0 and v.counts.count(Tag.BUSY) < v.load.maximum


def is_reconciling(v: View) -> bool:
    return not v.set.deleting and ready.reconciling(v.picture) is not None


def is_unexplained(v: View) -> bool:
    return ready.own_diagnosis(v.picture) is None


def oldest_job_is_overdue(v: View) -> bool:
    return job_wait_limit(v) <= v.now


def job_wait_limit(v: View) -> float:
    return wait_began(v.state, v.counts, v.load) + v.deadlines.job_wait_limit


def stall_time(v: View) -> float | None:
    """Jobs are old when some trouble ends, so a set that has just recovered gets time to start them."""
    due, shown = job_wait_limit(v), covered_condition(v.set.status).get("reason")
    if due > v.now:
        return due
    if not is_unexplained(v):
        return None
    if (serving_since := since_of(v.set.status, Reason.SERVING)) is not None:
        return max(due, serving_since + min(RECOVERY_TIME_S, v.deadlines.job_wait_limit))
    is_held_up = is_reconciling(v) and not shows_outage(v.set.status)
    return due if shown in (Reason.STALLED, Reason.ROLLOUT_FAILING) or is_held_up else None


def reconciling_limit(v: View) -> float | None:
    """Counted from the condition, so that a new epoch does not begin again."""
    began = since_of(v.set.status, Reason.RECONCILING)
    return None if began is None else began + RECONCILING_LIMIT_S


PROGRESS_MACHINE = Machine[View](
    PROGRESS,
    "Notices a set that gets nowhere for a cause that no diagnosis knows.",
    Phase(
        P.MOVING,
        "Jobs start in time, or a diagnosis says why not.",
        at(stall_time, go=P.JOBS_STALLED, when=jobs_wait_below_the_maximum),
        at(reconciling_limit, go=P.SET_UP_STALLED, when=(is_reconciling, is_unexplained)),
    ),
    Phase(
        P.JOBS_STALLED,
        "A job has waited past its limit, with room below the maximum.",
        go(P.MOVING, unless=jobs_wait_below_the_maximum),
        go(P.MOVING, unless=oldest_job_is_overdue),
        waits_for="that job to start; Ready says Stalled, and names what holds it up",
    ),
    Phase(
        P.SET_UP_STALLED,
        "It has been reconciling for two minutes.",
        go(P.MOVING, unless=is_reconciling),
        waits_for="the set-up to end; Ready says Stalled, and names what holds it up",
    ),
)


def was_in_trouble(v: View) -> bool:
    return inherited(v.state) is not None


def runners_were_failing(v: View) -> bool:
    """Pods that are still starting show their trouble themselves."""
    was, is_built = present(inherited(v.state)), v.picture.current is not None
    return was.reason in _FAILING_STEP and is_built and not v.counts.count(Tag.PENDING)


def was_stalled(v: View) -> bool:
    return present(inherited(v.state)).reason == Reason.STALLED


def a_job_started(v: View) -> bool:
    return v.state.demand.last_start_at > v.since


def trouble_may_go_on(v: View) -> bool:
    unserved = v.load.waiting > 0 or v.load.shortfall > 0 or v.counts.count(Tag.PENDING) > 0
    return unserved or is_reconciling(v) or v.state.phase(BUSY_AUDIT) not in ("", BusyAuditPhase.QUIET)


def stall_was_noticed(v: View) -> bool:
    return v.state.phase(PROGRESS) not in ("", P.MOVING)


def judging_time(v: View) -> float:
    return JUDGING_TIME_S


def longest_carry(v: View) -> float:
    return LONGEST_CARRY_S


def go_on_backing_off(v: View) -> Effects:
    was = present(inherited(v.state))
    failure = RecordFailure(_FAILING_STEP[was.reason], was.reason, was.message, conclusive=True)
    yield RestoreFailure(failure, was.since)


INHERITANCE_MACHINE = Machine[View](
    INHERITANCE,
    "Carries the diagnosis of an earlier epoch on, so that losing the log forgets no trouble.",
    Phase(
        InheritancePhase.UNREAD,
        "The set showed no trouble when this epoch first saw it.",
        go(InheritancePhase.OVER, when=(was_in_trouble, runners_were_failing), do=go_on_backing_off),
        go(InheritancePhase.CARRYING, when=was_in_trouble),
        waits_for="nothing",
    ),
    Phase(
        InheritancePhase.CARRYING,
        "Ready stays as it was, until this epoch has a diagnosis of its own or sees the set work.",
        go(InheritancePhase.OVER, unless=is_unexplained),
        go(InheritancePhase.OVER, unless=was_in_trouble),
        go(InheritancePhase.OVER, when=a_job_started),
        go(InheritancePhase.OVER, when=stall_was_noticed),
        after(judging_time, go=InheritancePhase.OVER, unless=trouble_may_go_on),
        after(longest_carry, go=InheritancePhase.OVER, unless=was_stalled),
    ),
    Phase(InheritancePhase.OVER, "This epoch judges by itself.", final=True),
)
