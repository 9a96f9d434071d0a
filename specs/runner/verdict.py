"""What a runner's end means for its set. Messages lag behind pods, so the verdict can outlive the runner."""

from specs.capacity.counts import Tag
from specs.fold.views import RunnerView, present
from specs.kube.names import RUNNER_CONTAINER
from specs.kube.pods import DISRUPTIONS
from specs.listener.phases import SESSION, SessionPhase
from specs.runner import actions as do
from specs.runner import guards
from specs.runner.phases import RUNNER, VERDICT
from specs.runner.phases import VerdictPhase as P
from specs.runner.queries import has_no_registration
from specs.scale_set.options import settings_of
from specs.scale_set.queries import statistics
from statemachine import Machine, Phase, after, at, go

MESSAGE_LAG_S = 4.0
LONGEST_POLL_S = 100.0
# GitHub may call a runner busy for a moment after it has reported its job.
SETTLING_S = 15.0
SETTLING_AFTER_OOM_S = 5.0
SHORTEST_LIFE_S = 5.0
CANCELLATION_REACH_S = 10.0


def died_during_job(v: RunnerView) -> bool:
    if not (guards.has_ended(v) and guards.job_is_known(v)) or guards.exited_with_0(v):
        return False
    if v.runner.pod is None:
        return False  # an earlier epoch may have removed it after the job
    return not (guards.job_completed(v) and guards.was_removed_from_outside(v))


def job_outlived_runner(v: RunnerView) -> bool:
    """`run.sh` exits 0 when its runner is killed, so only GitHub can tell that from a finished job."""
    runner = v.runner
    settling_s = SETTLING_AFTER_OOM_S if runner.ending and runner.ending.reason == "OOMKilled" else SETTLING_S
    return guards.has_ended(v) and runner.removal_refused_at >= runner.ended_at + settling_s


def github_still_runs_its_job(v: RunnerView) -> bool:
    return job_outlived_runner(v) and not is_deregistered(v) and not guards.is_cleaned_up(v)


def job_was_cut_short(v: RunnerView) -> bool:
    """A runner that is told to stop gives its job up, and may then exit 0."""
    runner = v.runner
    if not guards.has_ended(v) or not runner.result or runner.result.lower().startswith("succeeded"):
        return False
    stopped_at = min(runner.pod_deleted_at or runner.ended_at, runner.ended_at)
    return job_outlived_runner(v) or (_was_told_to_stop(v) and stopped_at <= runner.completed_at)


def _was_told_to_stop(v: RunnerView) -> bool:
    """A disruption that came before the exit is the ending's reason. Any other came too late to matter."""
    pod, reason = v.runner.pod, present(v.runner.ending).reason
    return (
        pod is not None
        and guards.was_removed_from_outside(v)
        and (not pod.disruption or reason in DISRUPTIONS)
    )


def job_may_have_ended(v: RunnerView) -> bool:
    return guards.job_is_known(v) and (guards.job_completed(v) or guards.exited_with_0(v))


def is_deregistered(v: RunnerView) -> bool:
    return has_no_registration(v.runner)


def was_disrupted(v: RunnerView) -> bool:
    return (
        (guards.has_ended(v) or guards.is_cleaned_up(v))
        and v.runner.pod is not None
        and guards.disruption(v) is not None
    )


def was_just_launched(v: RunnerView) -> bool:
    return guards.was_planned(v) and v.now < shortest_life(v)


def job_is_over(v: RunnerView) -> bool:
    return guards.job_is_known(v) and (guards.has_ended(v) or guards.is_cleaned_up(v))


def counts_as_failure(v: RunnerView) -> bool:
    blameless = guards.was_removed_from_outside(v) or v.runner.dismissed != ""
    return guards.has_ended(v) and guards.is_of_current_revision(v) and not blameless


def start_may_be_on_its_way(v: RunnerView) -> bool:
    """It ran, and neither a message nor the removal of its registration has shown whether it had a job."""
    runner, ending = v.runner, v.runner.ending
    if not ending or runner.job or v.now >= latest_start_message(v):
        return False
    ran = runner.up_at > 0 or (ending.container == RUNNER_CONTAINER and ending.code is not None)
    return ran and (runner.deregistered is None or runner.deregistered.existed is False)


def github_calls_it_busy(v: RunnerView) -> bool:
    return v.runner.reported_busy


def a_job_was_cancelled_as_it_left(v: RunnerView) -> bool:
    """A runner exits 0 if its job is cancelled before it has accepted it, and no message need name it."""
    return abs(v.context.last_withdrawal_at - v.runner.ended_at) <= CANCELLATION_REACH_S


def took_another_job(v: RunnerView) -> bool:
    return v.runner.job_changed_at > v.since


def was_still_registered(v: RunnerView) -> bool:
    return v.runner.deregistered is not None and bool(v.runner.deregistered.existed)


def no_message_was_missed(v: RunnerView) -> bool:
    listening = v.state.phase(SESSION) == SessionPhase.LISTENING
    return listening and guards.was_planned(v) and counts_as_failure(v) and not v.runner.reported_busy


def no_job_is_assigned(v: RunnerView) -> bool:
    counted = statistics(v.state)
    return counted is not None and counted.assigned <= v.counts.count(Tag.BUSY)


def probe_ran_a_job(v: RunnerView) -> bool:
    """A parked set has no session to name its probe's job, but only a job ends a registration by itself."""
    runner = v.runner
    return v.context.outdated and runner.trial_s > 0 and is_deregistered(v) and not was_still_registered(v)


def completion_may_be_lost(v: RunnerView) -> bool:
    return not v.runner.job_heard and (is_deregistered(v) or not v.runner.removal_refused_at)


def message_lag(v: RunnerView) -> float:
    return max(MESSAGE_LAG_S, settings_of(v.state).start_lag)


def latest_start_message(v: RunnerView) -> float:
    return v.runner.ended_at + settings_of(v.state).start_lag


def longest_poll(v: RunnerView) -> float:
    return LONGEST_POLL_S


def lost_job_time(v: RunnerView) -> float:
    return v.runner.ended_at + 2 * v.deadlines.report_timeout


def shortest_life(v: RunnerView) -> float:
    return v.runner.first_seen + SHORTEST_LIFE_S


def half_report_timeout(v: RunnerView) -> float:
    return v.deadlines.report_timeout / 2


def report_timeout(v: RunnerView) -> float | None:
    """Counted from the clean-up, since GitHub keeps a dead runner's job running for some minutes."""
    lifecycle = v.state.track(RUNNER, v.subject)
    return lifecycle.since + v.deadlines.report_timeout if lifecycle and guards.is_cleaned_up(v) else None


VERDICT_MACHINE = Machine[RunnerView](
    VERDICT,
    "Tells a finished job from a lost one, and both from a runner that never worked.",
    Phase(
        P.OPEN,
        "The runner has not ended.",
        go(P.JOB_LOST, when=died_during_job, do=do.report_lost_job),
        go(P.JOB_LOST, when=job_was_cut_short, do=do.report_lost_job),
        go(P.SETTLED, when=(job_is_over, guards.job_completed)),
        go(P.UNREPORTED, when=job_is_over),
        go(P.CRASHED, when=(guards.refused_as_too_old, guards.is_canary_of_a_rollout), do=do.record_crash),
        go(P.SETTLED, when=(guards.refused_as_too_old, guards.is_of_current_revision), do=do.record_refusal),
        go(P.DIED, when=start_may_be_on_its_way, unless=guards.exited_0_without_a_job),
        go(P.TURNED_AWAY, when=(was_disrupted, was_just_launched), do=do.report_disruption),
        go(P.DISRUPTED, when=was_disrupted, do=do.report_disruption),
        go(P.SUSPECT, when=guards.exited_0_without_a_job),
        go(P.CRASHED, when=(guards.has_ended, github_calls_it_busy)),
        go(P.CRASHED, when=counts_as_failure, do=do.record_crash),
        go(P.CRASHED, when=guards.has_ended, do=do.record_early_removal),
        go(P.SETTLED, when=guards.is_cleaned_up),
        waits_for="the runner to end",
    ),
    Phase(
        P.UNREPORTED,
        "Its job is over, but GitHub may still count it, so it offsets demand.",
        go(P.JOB_LOST, when=job_was_cut_short, do=do.report_lost_job),
        go(P.SETTLED, when=guards.job_completed),
        at(
            lost_job_time,
            go=P.JOB_LOST,
            when=job_outlived_runner,
            unless=is_deregistered,
            do=do.report_lost_job,
        ),
        after(message_lag, go=P.SETTLED, when=completion_may_be_lost),
        at(report_timeout, go=P.SETTLED),
    ),
    Phase(
        P.SUSPECT,
        "It exited 0 with no job known. It keeps its place until a message shows whether it worked.",
        go(P.UNREPORTED, when=guards.job_is_known, do=do.record_success),
        go(P.DISRUPTED, when=was_disrupted, do=do.report_disruption),
        go(P.SETTLED, unless=counts_as_failure),
        go(P.SETTLED, when=probe_ran_a_job, do=do.record_success),
        after(message_lag, go=P.SETTLED, when=a_job_was_cancelled_as_it_left, unless=github_calls_it_busy),
        # An eviction can look like this too. If new runners cannot work, its successor will show that.
        after(message_lag, go=P.SETTLED, when=(was_still_registered, guards.was_up_for_long)),
        after(message_lag, go=P.SETTLED, when=was_still_registered, do=do.record_crash),
        go(P.SETTLED, when=guards.is_cleaned_up, unless=(guards.was_planned, was_still_registered)),
        after(
            half_report_timeout,
            go=P.SETTLED,
            when=(no_message_was_missed, no_job_is_assigned),
            do=do.record_crash,
        ),
        after(half_report_timeout, go=P.UNEXPLAINED),
    ),
    Phase(
        P.UNEXPLAINED,
        "Its place is free again, but a hung poll may still hold back the message about its job.",
        go(P.UNREPORTED, when=(guards.job_is_known, job_outlived_runner), do=do.record_success),
        go(P.SETTLED, when=guards.job_is_known, do=do.record_success),
        after(longest_poll, go=P.SETTLED, when=no_message_was_missed, do=do.record_crash),
        after(longest_poll, go=P.SETTLED, unless=github_still_runs_its_job),
    ),
    Phase(
        P.DIED,
        "It died with no job known. A start comes only with the next poll, so it keeps its place till then.",
        at(latest_start_message, go=P.OPEN),
        go(P.OPEN, unless=start_may_be_on_its_way),
    ),
    Phase(
        P.CRASHED,
        "It died with no job known, though a late message may yet name one.",
        go(P.JOB_LOST, when=guards.job_is_known, do=(do.report_lost_job, do.record_success)),
        at(report_timeout, go=P.SETTLED),
    ),
    Phase(
        P.TURNED_AWAY,
        "Its node stopped it at once. A short pause keeps such a node from using up registrations.",
        at(shortest_life, go=P.DISRUPTED),
    ),
    Phase(
        P.DISRUPTED,
        "The cluster stopped it, which counts against nobody. A late message may yet name a job.",
        go(P.UNREPORTED, when=job_may_have_ended),
        go(P.JOB_LOST, when=(guards.job_is_known, guards.has_ended), do=do.report_lost_job),
        at(report_timeout, go=P.SETTLED),
    ),
    Phase(
        P.JOB_LOST,
        "It died during a job, which offsets demand until GitHub fails it.",
        go(P.SETTLED, when=guards.job_completed),
        at(report_timeout, go=P.SETTLED),
    ),
    Phase(
        P.SETTLED,
        "Nothing more is to be learnt.",
        go(P.OPEN, when=took_another_job),
        go(P.FORGOTTEN, when=guards.is_cleaned_up, do=do.forget),
        waits_for="the clean-up",
    ),
    Phase(P.FORGOTTEN, "The runner is dropped from the state.", final=True),
)
