"""The guards and deadlines of a runner's machines."""

from events.failures import MAY_HAVE_TAKEN_EFFECT, Cause
from events.objects import Exit
from specs.capacity.counts import Tag
from specs.capacity.scaling import can_build_runners
from specs.fold.calls import cause, credentials_given_up, right_is_missing, succeeded
from specs.fold.views import RunnerView
from specs.kube import names
from specs.kube.pods import DISRUPTIONS, blocks, is_gated, waits_for_node
from specs.runner.phases import RUNNER, RunnerPhase
from specs.runner.queries import has_no_registration, is_current, is_wanted, registered_by, started_at
from specs.scale_set.options import bounds, settings_of

POD_LOST = "PodLost"
POD_DELETED = "PodDeleted"
ABANDONED = "Abandoned"
TOO_OLD_EXIT_CODE = 7

QUOTA_RETRY_S = 5.0
QUOTA_LAG_S = 0.5
CONTENTION_PAUSE_S = 1.0
MOST_CONTENTIONS = 10
MESSAGE_GRACE_S = 1.0
TERMINATION_SLACK_S = 30.0
UNWATCHED_LOOK_S = 120.0
FENCE_SLACK_S = 0.5
START_MESSAGE_TIMEOUT_S = 10.0
REMOVAL_INTERVAL_S = 30.0


def was_planned(v: RunnerView) -> bool:
    return v.runner.planned


def object_exists(v: RunnerView) -> bool:
    return v.runner.object is not None and not v.runner.object_gone


def is_unwanted(v: RunnerView) -> bool:
    """Deleted, dismissed, of an earlier revision, on a cordoned node, or on a pod that is terminating."""
    return not is_wanted(v.runner, v.context) or pod_is_terminating(v)


def is_of_current_revision(v: RunnerView) -> bool:
    return is_current(v.runner, v.context)


def is_canary_of_a_rollout(v: RunnerView) -> bool:
    return v.runner.candidate != ""


def has_a_next_shape(v: RunnerView) -> bool:
    return v.runner.shape < v.context.last_shape and not is_unwanted(v)


def its_shape_is_invalid(v: RunnerView) -> bool:
    return cause(v) == Cause.INVALID and v.runner.shape > 0 and not is_unwanted(v) and not v.runner.candidate


def may_have_a_pod(v: RunnerView) -> bool:
    return not is_unwanted(v) and can_build_runners(v) and v.counts.count(Tag.POD) < bounds(v.state)[1]


def has_had_a_pod(v: RunnerView) -> bool:
    published = v.runner.object.status.get("phase") if v.runner.object else None
    return v.runner.pod is not None or v.runner.job is not None or published not in (None, "Pending")


def outcome_is_unknown(v: RunnerView) -> bool:
    return cause(v) in (*MAY_HAVE_TAKEN_EFFECT, Cause.ALREADY_EXISTS)


def quota_is_full(v: RunnerView) -> bool:
    return cause(v) == Cause.QUOTA_EXCEEDED


def quota_was_contended(v: RunnerView) -> bool:
    return cause(v) == Cause.CONFLICT and v.track.failures < MOST_CONTENTIONS


def another_waits_for_quota(v: RunnerView) -> bool:
    return any(name != v.subject for name in v.counts.members(Tag.QUOTA))


def pod_exists(v: RunnerView) -> bool:
    return v.pod is not None


def read_found_the_pod(v: RunnerView) -> bool:
    """If the watch has called it gone since, that may be an old event, or the loss of its label."""
    return succeeded(v) and v.runner.pod_was_found


def pod_is_up(v: RunnerView) -> bool:
    return v.pod is not None and v.pod.up


def pod_is_terminating(v: RunnerView) -> bool:
    return v.pod is not None and v.pod.deleting


def pod_has_ended(v: RunnerView) -> bool:
    return v.pod is not None and v.pod.exit is not None


def failed_without_saying_why(v: RunnerView) -> bool:
    """A failed hook, for one, shows only as a signal to a runner that was never up."""
    ending = v.pod.exit if v.pod and not v.pod.deleting and not v.pod.disruption else None
    if not ending or not ending.code:
        return False
    if ending.container != names.RUNNER_CONTAINER:
        return ending.cut or not ending.message
    return ending.cut or (ending.code > 128 and ending.reason == "Error" and not v.runner.up_at)


def pod_is_gated(v: RunnerView) -> bool:
    return is_gated(v.pod)


def pod_is_unwatched(v: RunnerView) -> bool:
    return v.pod is not None and v.pod.unwatched


def pod_is_unschedulable(v: RunnerView) -> bool:
    return v.pod is not None and v.pod.obstacle is not None and waits_for_node(v.pod.obstacle)


def pod_is_blocked(v: RunnerView) -> bool:
    if not v.pod or v.pod.up or v.pod.exit or pod_is_unschedulable(v):
        return False
    return v.pod.obstacle is not None or any(map(blocks, v.runner.warnings))


def has_a_job(v: RunnerView) -> bool:
    return v.runner.job is not None or v.runner.reported_busy


def job_is_known(v: RunnerView) -> bool:
    return v.runner.job is not None


def job_completed(v: RunnerView) -> bool:
    return v.runner.completed


def removal_was_refused(v: RunnerView) -> bool:
    return cause(v) == Cause.JOB_STILL_RUNNING


def took_a_job(v: RunnerView) -> bool:
    return removal_was_refused(v) or (job_is_known(v) and not job_completed(v))


def has_ended(v: RunnerView) -> bool:
    return v.runner.ending is not None


def exited_with_0(v: RunnerView) -> bool:
    return v.runner.ending is not None and v.runner.ending.code == 0


def exited_0_without_a_job(v: RunnerView) -> bool:
    """`run.sh` exits 0 after most fatal errors too, so that code alone does not show that a job ran."""
    return exited_with_0(v) and not job_is_known(v) and not was_removed_from_outside(v)


def refused_as_too_old(v: RunnerView) -> bool:
    ending = v.runner.ending
    return ending is not None and (ending.container, ending.code) == ("runner", TOO_OLD_EXIT_CODE)


def disruption(v: RunnerView) -> Exit | None:
    """A runner that exits 0 when the kubelet evicts it shows that only in an Event."""
    runner = v.runner
    evictions = (Exit(reason=each.reason, message=each.message) for each in runner.warnings)
    said = (runner.ending, runner.pod.disruption if runner.pod else None, *evictions)
    return next((each for each in said if each and each.reason in DISRUPTIONS), None)


def was_up_for_long(v: RunnerView) -> bool:
    runner = v.runner
    return runner.up_at > 0 and (runner.ended_at or v.now) - runner.up_at >= v.deadlines.probe_uptime


def was_removed_from_outside(v: RunnerView) -> bool:
    """A drained node says nothing about whether new runners work."""
    ending = v.runner.ending
    if not ending:
        return False
    aged_out = ending.reason == "DeadlineExceeded" and was_up_for_long(v)
    return ending.reason in (POD_LOST, POD_DELETED, ABANDONED) or aged_out or disruption(v) is not None


def needs_no_deregistration(v: RunnerView) -> bool:
    """GitHub removes the registration of a runner that finished its job, unless that was cancelled."""
    runner = v.runner
    abandoned = runner.ending is not None and runner.ending.reason == ABANDONED
    finished = runner.completed and not runner.result.lower().startswith("cancel") and exited_with_0(v)
    return has_no_registration(runner) or abandoned or finished


def removal_is_done(v: RunnerView) -> bool:
    return cause(v) is None or right_is_missing(v)


def set_is_winding_down(v: RunnerView) -> bool:
    return v.context.winding_down


def is_cleaned_up(v: RunnerView) -> bool:
    return v.state.phase(RUNNER, v.subject) == RunnerPhase.GONE


def start_timeout(v: RunnerView) -> float | None:
    return None if pod_is_gated(v) else started_at(v.runner) + v.deadlines.start_timeout


def fallback_time(v: RunnerView) -> float:
    return started_at(v.runner) + v.deadlines.fallback_after


def stuck_pod_delay(v: RunnerView) -> float:
    return v.runner.blocked_since + v.deadlines.stuck_pod_delay


def trial_end(v: RunnerView) -> float | None:
    return v.runner.up_at + v.runner.trial_s if v.runner.trial_s else None


def exit_grace(v: RunnerView) -> float:
    return v.deadlines.exit_grace


def start_message_timeout(v: RunnerView) -> float:
    return START_MESSAGE_TIMEOUT_S


def next_removal_time(v: RunnerView) -> float:
    failure = v.track.failure
    return v.track.answered_at + max(REMOVAL_INTERVAL_S, failure.retry_after_s if failure else 0.0)


def termination_overdue(v: RunnerView) -> float | None:
    return v.runner.pod_deleted_at + v.pod.grace_s + TERMINATION_SLACK_S if v.pod and v.pod.deleting else None


def unwatched_interval(v: RunnerView) -> float:
    return UNWATCHED_LOOK_S


def pod_create_timeout(v: RunnerView) -> float:
    """By then the API server has given up on any request that was sent before our claim to it ended."""
    return settings_of(v.state).pod_create_timeout + FENCE_SLACK_S


def quota_retry_time(v: RunnerView) -> float:
    """The quota's usage follows a pod's end with a short delay."""
    room_at = v.state.room_freed_at + QUOTA_LAG_S
    return min(v.since + QUOTA_RETRY_S, room_at) if room_at > v.since else v.since + QUOTA_RETRY_S


def contention_pause(v: RunnerView) -> float:
    return CONTENTION_PAUSE_S


def message_grace(v: RunnerView) -> float:
    return MESSAGE_GRACE_S


def teardown_grace(v: RunnerView) -> float | None:
    given_up = credentials_given_up(v)
    return None if given_up is None else max(given_up, v.since + v.deadlines.teardown_grace)


def recheck_time(v: RunnerView) -> float:
    return registered_by(v.runner)


def deregister_timeout(v: RunnerView) -> float:
    return v.deadlines.deregister_timeout
