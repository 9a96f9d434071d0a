"""What a runner's end means for its set. Messages lag behind pods, so the verdict can outlive the runner."""

from specs.machines import runner_actions as do
from specs.machines import runner_facts as f
from specs.phases import M, SessionPhase
from specs.phases import VerdictPhase as P
from specs.queries import statistics
from specs.tally import Tag
from specs.views import RunnerView
from statemachine import Machine, Phase, after, at, go

MESSAGE_LAG_S = 4.0
LONGEST_POLL_S = 100.0


def died_at_work(v: RunnerView) -> bool:
    if not (f.has_ended(v) and f.job_is_known(v)) or f.exited_with_0(v):
        return False
    if v.runner.pod is None:
        return False  # an earlier epoch may have removed it after the job
    return not (f.job_completed(v) and f.was_removed_from_outside(v))


def job_is_over(v: RunnerView) -> bool:
    return f.job_is_known(v) and (f.has_ended(v) or f.is_cleaned_up(v))


def counts_against_the_set(v: RunnerView) -> bool:
    blameless = f.was_removed_from_outside(v) or v.runner.dismissed != ""
    return f.has_ended(v) and f.is_of_current_revision(v) and not blameless


def was_still_registered(v: RunnerView) -> bool:
    return v.runner.outlived_by_registration


def no_job_can_have_been_missed(v: RunnerView) -> bool:
    listening = v.state.phase(M.SESSION) == SessionPhase.LISTENING
    return listening and f.was_planned(v) and counts_against_the_set(v) and not v.runner.held_busy


def no_job_is_assigned(v: RunnerView) -> bool:
    counted = statistics(v.state)
    return counted is not None and counted.assigned <= v.tally.count(Tag.BUSY)


def probe_worked_unheard(v: RunnerView) -> bool:
    """A parked set has no session to name its probe's job, but only a job ends a registration by itself."""
    runner = v.runner
    return v.context.parked and runner.trial_s > 0 and runner.unregistered and not was_still_registered(v)


def completion_may_predate_epoch(v: RunnerView) -> bool:
    return not v.runner.job_heard


def message_lag(v: RunnerView) -> float:
    return MESSAGE_LAG_S


def longest_poll(v: RunnerView) -> float:
    return LONGEST_POLL_S


def half_report_timeout(v: RunnerView) -> float:
    return v.deadlines.report_timeout / 2


def report_timeout(v: RunnerView) -> float | None:
    """Counted from the clean-up, since GitHub keeps a dead runner's job running for some minutes."""
    lifecycle = v.state.track(M.RUNNER, v.subject)
    return lifecycle.since + v.deadlines.report_timeout if lifecycle and f.is_cleaned_up(v) else None


VERDICT = Machine[RunnerView](
    M.VERDICT,
    "Tells a finished job from a lost one, and both from a runner that never worked.",
    Phase(
        P.OPEN,
        "The runner has not ended.",
        go(P.JOB_LOST, when=died_at_work, do=do.report_lost_job),
        go(P.SETTLED, when=(job_is_over, f.job_completed)),
        go(P.UNREPORTED, when=job_is_over),
        go(P.SETTLED, when=(f.refused_as_too_old, f.is_of_current_revision), do=do.record_refusal),
        go(P.SUSPECT, when=f.may_be_a_dud),
        go(P.CRASHED, when=counts_against_the_set, do=do.record_crash),
        go(P.CRASHED, when=f.has_ended, do=do.record_early_removal),
        go(P.SETTLED, when=f.is_cleaned_up),
        waits_for="the runner to end",
    ),
    Phase(
        P.UNREPORTED,
        "Its job is over, but GitHub may still count it, so it offsets demand.",
        go(P.SETTLED, when=f.job_completed),
        after(message_lag, go=P.SETTLED, when=completion_may_predate_epoch),
        at(report_timeout, go=P.SETTLED),
    ),
    Phase(
        P.SUSPECT,
        "It exited 0 with no job known. It keeps its place until a message shows whether it worked.",
        go(P.UNREPORTED, when=f.job_is_known, do=do.vouch_for_work),
        go(P.SETTLED, unless=counts_against_the_set),
        go(P.SETTLED, when=probe_worked_unheard, do=do.vouch_for_work),
        after(message_lag, go=P.SETTLED, when=was_still_registered, do=do.record_crash),
        go(P.SETTLED, when=f.is_cleaned_up, unless=(f.was_planned, was_still_registered)),
        after(
            half_report_timeout,
            go=P.SETTLED,
            when=(no_job_can_have_been_missed, no_job_is_assigned),
            do=do.record_crash,
        ),
        after(half_report_timeout, go=P.UNEXPLAINED),
    ),
    Phase(
        P.UNEXPLAINED,
        "Its place is free again, but a hung poll may still hold back the message about its job.",
        go(P.SETTLED, when=f.job_is_known, do=do.vouch_for_work),
        after(longest_poll, go=P.SETTLED, when=no_job_can_have_been_missed, do=do.record_crash),
        after(longest_poll, go=P.SETTLED),
    ),
    Phase(
        P.CRASHED,
        "It died with no job known, though a late message may yet name one.",
        go(P.JOB_LOST, when=f.job_is_known, do=(do.report_lost_job, do.vouch_for_work)),
        at(report_timeout, go=P.SETTLED),
    ),
    Phase(
        P.JOB_LOST,
        "It died during a job, which offsets demand until GitHub fails it.",
        go(P.SETTLED, when=f.job_completed),
        at(report_timeout, go=P.SETTLED),
    ),
    Phase(
        P.SETTLED,
        "Nothing more is to be learnt.",
        go(P.FORGOTTEN, when=f.is_cleaned_up, do=do.forget),
        waits_for="the clean-up",
    ),
    Phase(P.FORGOTTEN, "The runner is dropped from the state.", final=True),
)
