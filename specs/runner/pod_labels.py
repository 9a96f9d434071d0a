"""Labels a busy pod with its job, which also protects it from drains. It needs an optional right."""

from events.commands import MarkPod
from events.notes import RetryMarks
from specs.capacity.counts import Tag
from specs.fold.calls import Effects, awaiting_answer, retry_time, right_is_missing, succeeded
from specs.fold.views import RunnerView, View, present
from specs.runner.phases import MARKS, MARKS_AUDIT, RUNNER, MarksAuditPhase, RunnerPhase
from specs.runner.phases import MarksPhase as P
from statemachine import Machine, Phase, at, go

RECHECK_S = 60.0
EXIT_TIME_S = 4.0  # a runner whose job is really over has exited by then


def is_busy_on_a_live_pod(v: RunnerView) -> bool:
    return _is_live_in(v, RunnerPhase.BUSY, RunnerPhase.HELD)


def is_finishing_on_a_live_pod(v: RunnerView) -> bool:
    return _is_live_in(v, RunnerPhase.FINISHING)


def _is_live_in(v: RunnerView, *phases: RunnerPhase) -> bool:
    return v.state.phase(RUNNER, v.subject) in phases and v.pod is not None and v.pod.live


def pod_shows_its_job(v: RunnerView) -> bool:
    return v.pod is not None and v.pod.shows_job and not v.runner.job_changed_at


def job_became_known(v: RunnerView) -> bool:
    """GitHub can refuse to remove a runner before the message names its job, and the job can change."""
    request = v.track.request
    return isinstance(request, MarkPod) and request.job != v.runner.job


def right_was_granted(v: RunnerView) -> bool:
    return right_is_missing(v) and v.context.marks_retry_at > v.track.answered_at


def marks_were_refused(v: View) -> bool:
    return v.counts.count(Tag.UNMARKED) > 0


def mark_retry_time(v: View) -> float | None:
    """The worker remembers a missing right for `retry_after_s`, so an earlier retry would be useless."""
    refused = present(v.state.track(MARKS, min(v.counts.members(Tag.UNMARKED))))
    pause = present(refused.failure).retry_after_s
    return max(refused.answered_at, v.track.answered_at) + pause if pause else None


def exit_time(v: RunnerView) -> float:
    return v.runner.completed_at + EXIT_TIME_S


def recheck_interval(v: View) -> float:
    return RECHECK_S


def mark_pod(v: RunnerView) -> Effects:
    yield MarkPod(v.pod_ref, v.runner.job, v.context.protected)


def mark_one_pod(v: View) -> Effects:
    runner = v.state.runners[min(v.counts.members(Tag.UNMARKED))]
    yield MarkPod(present(runner.pod).ref, runner.job, v.picture.context.protected)


def retry_marks(v: View) -> Effects:
    yield RetryMarks()


MARKS_MACHINE = Machine[RunnerView](
    MARKS,
    "Writes a job's identity and its drain protection to its pod, in one write.",
    Phase(
        P.UNMARKED,
        "The pod has no job, or shows it already.",
        go(P.MARKING, when=is_busy_on_a_live_pod, unless=pod_shows_its_job),
        at(exit_time, go=P.MARKING, when=is_finishing_on_a_live_pod, unless=pod_shows_its_job),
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

MARKS_AUDIT_MACHINE = Machine[View](
    MARKS_AUDIT,
    "Finds out, on one pod for the whole set, when the right to patch pods has been granted.",
    Phase(
        MarksAuditPhase.QUIET,
        "No busy pod is unmarked, or one was tried a moment ago.",
        at(mark_retry_time, go=MarksAuditPhase.CHECKING, when=marks_were_refused),
    ),
    Phase(
        MarksAuditPhase.CHECKING,
        "One unmarked pod is patched.",
        go(MarksAuditPhase.QUIET, when=succeeded, do=retry_marks),
        go(MarksAuditPhase.QUIET),
        call=mark_one_pod,
    ),
    awaiting=awaiting_answer,
)
