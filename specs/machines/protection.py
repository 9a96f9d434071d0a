"""Shows each job on its pod, and keeps node drains away from busy pods. Both need optional rights."""

from events.commands import KeepBudget, MarkPod
from events.failures import Cause
from specs.machines.common import Effects, awaiting_answer, cause, retry_time, set_is_active, succeeded
from specs.phases import M, RunnerPhase
from specs.phases import ProtectionPhase as P
from specs.tally import Tag
from specs.views import RunnerView, View
from statemachine import Machine, Phase, after, at, go

BUDGET_RECHECK_S = 60.0


def is_busy_on_a_live_pod(v: RunnerView) -> bool:
    return v.state.phase(M.RUNNER, v.subject) == RunnerPhase.BUSY and v.pod is not None and v.pod.live


def pod_shows_its_job(v: RunnerView) -> bool:
    return v.pod is not None and v.pod.shows_job


def job_became_known(v: RunnerView) -> bool:
    """GitHub can refuse to remove a runner before the message that names its job arrives."""
    request = v.track.request
    return isinstance(request, MarkPod) and request.job != v.runner.job


def right_is_missing(v: View) -> bool:
    return cause(v) == Cause.FORBIDDEN


def protection_was_switched(v: View) -> bool:
    request = v.track.request
    return isinstance(request, KeepBudget) and request.wanted != v.picture.context.protected


def has_busy_runners(v: View) -> bool:
    return v.tally.count(Tag.WORKING) > 0


def recheck_interval(v: View) -> float:
    return BUDGET_RECHECK_S


def mark_pod(v: RunnerView) -> Effects:
    yield MarkPod(v.pod_ref, v.runner.job, v.context.protected)


def keep_budget(v: View) -> Effects:
    yield KeepBudget(v.set.ref, v.picture.context.protected)


MARKS = Machine[RunnerView](
    M.MARKS,
    "Writes a job's identity and its drain protection to its pod, in one write.",
    Phase(
        P.UNMARKED,
        "The pod has no job, or shows it already.",
        go(P.MARKING, when=is_busy_on_a_live_pod, unless=pod_shows_its_job),
        waits_for="a job",
    ),
    Phase(
        P.MARKING,
        "The pod is patched; without the right to, the job runs unmarked.",
        go(P.MARKING, when=(job_became_known, is_busy_on_a_live_pod)),
        at(retry_time, go=P.MARKING, when=is_busy_on_a_live_pod, unless=right_is_missing),
        call=mark_pod,
    ),
    awaiting=awaiting_answer,
)

BUDGET = Machine[View](
    M.BUDGET,
    "Keeps a PodDisruptionBudget over the set's busy pods, unless the set turns it off.",
    Phase(
        P.UNCHECKED,
        "It has not been looked at in this epoch.",
        go(P.KEEPING, when=set_is_active),
        waits_for="an accepted spec",
    ),
    Phase(
        P.KEEPING,
        "It is created or deleted, if that is needed and allowed.",
        go(P.KEPT, when=succeeded),
        go(P.KEPT, when=right_is_missing),
        at(retry_time, go=P.KEEPING, when=set_is_active),
        call=keep_budget,
    ),
    Phase(
        P.KEPT,
        "It is not watched, so it is read again while it matters.",
        go(P.KEEPING, when=protection_was_switched),
        after(recheck_interval, go=P.KEEPING, when=(has_busy_runners, set_is_active)),
    ),
    awaiting=awaiting_answer,
)
