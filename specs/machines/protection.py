"""Keeps node drains and foreground deletions away from running jobs, and shows each job on its pod."""

from events.commands import AddAnchor, KeepBudget, MarkPod
from events.failures import Cause
from events.notes import RetryMarks
from specs.machines.common import Effects, awaiting_answer, cause, retry_time, set_is_active, succeeded
from specs.phases import AuditPhase, M, RunnerPhase
from specs.phases import ProtectionPhase as P
from specs.tally import Tag
from specs.views import RunnerSetView, RunnerView, View, present
from statemachine import Machine, Phase, after, at, go

RECHECK_S = 60.0
LISTING_PAUSE_S = 1.0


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


def right_was_granted(v: RunnerView) -> bool:
    return right_is_missing(v) and v.context.marks_retry_at > v.track.answered_at


def marks_were_refused(v: View) -> bool:
    return v.tally.count(Tag.UNMARKED) > 0


def mark_retry_time(v: View) -> float | None:
    """The refusal says how long the worker would refuse without asking again."""
    refused = present(v.state.track(M.MARKS, min(v.tally.members(Tag.UNMARKED))))
    pause = present(refused.failure).retry_after_s
    return max(refused.answered_at, v.track.answered_at) + pause if pause else None


def hook_runners_were_added(v: View) -> bool:
    request, refused = v.track.request, v.track.last_failure is not None
    return isinstance(request, KeepBudget) and request.runners_made != _runners_made(v) and not refused


def lacks_anchor(v: RunnerSetView) -> bool:
    current = v.picture.current
    return (
        current is not None and current.name == v.subject and current.anchored is False and set_is_active(v)
    )


def server_was_unavailable(v: View) -> bool:
    return cause(v) not in (None, Cause.FORBIDDEN, Cause.NOT_FOUND, Cause.INVALID)


def protection_was_switched(v: View) -> bool:
    request = v.track.request
    return isinstance(request, KeepBudget) and request.wanted != v.picture.context.protected


def has_busy_runners(v: View) -> bool:
    return v.tally.count(Tag.WORKING) > 0


def recheck_interval(v: View) -> float:
    return RECHECK_S


def listing_pause(v: View) -> float:
    return LISTING_PAUSE_S


def mark_pod(v: RunnerView) -> Effects:
    yield MarkPod(v.pod_ref, v.runner.job, v.context.protected)


def keep_budget(v: View) -> Effects:
    yield KeepBudget(v.set.ref, v.picture.context.protected, _runners_made(v))


def mark_one_pod(v: View) -> Effects:
    runner = v.state.runners[min(v.tally.members(Tag.UNMARKED))]
    yield MarkPod(present(runner.pod).ref, runner.job, v.picture.context.protected)


def retry_marks(v: View) -> Effects:
    yield RetryMarks()


def add_anchor(v: RunnerSetView) -> Effects:
    yield AddAnchor(v.object.ref)


def _runners_made(v: View) -> int | None:
    current = v.picture.current
    listed = current and current.spec.template.uses_hooks and v.picture.context.protected
    return v.state.names_made if listed else None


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
        go(P.MARKING, when=(right_was_granted, is_busy_on_a_live_pod)),
        at(retry_time, go=P.MARKING, when=is_busy_on_a_live_pod, unless=right_is_missing),
        call=mark_pod,
    ),
    awaiting=awaiting_answer,
)

MARKS_AUDIT = Machine[View](
    M.MARKS_AUDIT,
    "Finds out, on one pod for the whole set, when the right to patch pods has been granted.",
    Phase(
        AuditPhase.QUIET,
        "No busy pod is unmarked, or one was tried a moment ago.",
        at(mark_retry_time, go=AuditPhase.CHECKING, when=marks_were_refused),
    ),
    Phase(
        AuditPhase.CHECKING,
        "One unmarked pod is patched.",
        go(AuditPhase.QUIET, when=succeeded, do=retry_marks),
        go(AuditPhase.QUIET),
        call=mark_one_pod,
    ),
    awaiting=awaiting_answer,
)

BUDGET = Machine[View](
    M.BUDGET,
    "Keeps PodDisruptionBudgets over busy pods and their jobs' own pods, unless the set turns that off.",
    Phase(
        P.UNCHECKED,
        "They have not been looked at in this epoch.",
        go(P.KEEPING, when=set_is_active),
        waits_for="an accepted spec",
    ),
    Phase(
        P.KEEPING,
        "They are created, updated or deleted, if that is needed and allowed.",
        go(P.KEPT, when=succeeded),
        go(P.KEPT, when=right_is_missing),
        at(retry_time, go=P.KEEPING, when=set_is_active),
        call=keep_budget,
    ),
    Phase(
        P.KEPT,
        "They are not watched, so they are read again while it matters.",
        go(P.KEEPING, when=protection_was_switched),
        after(listing_pause, go=P.KEEPING, when=(hook_runners_were_added, set_is_active)),
        after(recheck_interval, go=P.KEEPING, when=(has_busy_runners, set_is_active)),
    ),
    awaiting=awaiting_answer,
)

ANCHOR = Machine[RunnerSetView](
    M.ANCHOR,
    "Gives a runner set a second owner, so that deleting its set in the foreground does not reach its pods.",
    Phase(
        P.UNCHECKED,
        "It has that owner, or is not the set's current one.",
        go(P.KEEPING, when=lacks_anchor),
        waits_for="a runner set without one",
    ),
    Phase(
        P.KEEPING,
        "The namespace's default ServiceAccount is added as an owner. Jobs run without that too.",
        at(retry_time, go=P.KEEPING, when=(lacks_anchor, server_was_unavailable)),
        after(recheck_interval, go=P.KEEPING, when=lacks_anchor),
        call=add_anchor,
    ),
    awaiting=awaiting_answer,
)
