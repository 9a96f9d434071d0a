"""The life of one runner: its object, its registration, its one pod and its one job.

A pod whose runner may be alive is deleted only once GitHub has removed its registration, or in a teardown
without credentials: see gate.py.
"""

from specs.fold.calls import (
    awaiting_answer,
    credentials_given_up,
    retry_requested,
    retry_time,
    right_is_missing,
    succeeded,
)
from specs.fold.views import RunnerView
from specs.runner import actions as do
from specs.runner import guards
from specs.runner.gate import POD_GATE
from specs.runner.phases import RUNNER
from specs.runner.phases import RunnerPhase as P
from statemachine import Machine, Phase, after, at, go

_WATCH_POD = (
    go(P.ENDED, when=guards.pod_has_ended, do=do.record_ending),
    go(P.LOCATING, unless=guards.pod_exists),
)
_RETIRE_IF_UNWANTED = go(P.RETIRING, when=guards.is_unwanted, do=do.record_early_removal)
_EXAMINE = go(P.EXAMINING, when=guards.failed_without_saying_why, unless=guards.has_a_job)
_AWAIT_START = (
    _EXAMINE,
    *_WATCH_POD,
    go(P.IDLE, when=guards.pod_is_up, do=do.record_start_success),
    go(P.BUSY, when=guards.has_a_job, do=do.record_success),
    _RETIRE_IF_UNWANTED,
    at(guards.start_timeout, go=P.RETIRING, do=do.record_start_failure),
)
_GIVE_UP_ON_ITS_NODE = at(
    guards.termination_overdue, go=P.ENDED, when=guards.pod_is_terminating, do=do.record_ending
)
_LOOK_IF_UNWATCHED = after(guards.unwatched_interval, go=P.LOCATING, when=guards.pod_is_unwatched)

_LAUNCH: tuple[Phase[RunnerView], ...] = (
    Phase(
        P.NEW,
        "It was just planned, or just found.",
        go(P.CREATING, when=guards.was_planned),
        go(P.GONE, unless=guards.object_exists),
        go(P.STARTING, when=guards.pod_exists),
        go(P.LOCATING, when=guards.has_had_a_pod),
        go(P.IN_DOUBT),
    ),
    Phase(
        P.CREATING,
        "Its object is created, with its finalizers.",
        go(P.REGISTERING, when=guards.object_exists, unless=guards.is_unwanted),
        go(P.RELEASING, when=guards.object_exists, do=do.record_early_removal),
        go(P.GONE, do=do.record_launch_failure),
        call=do.create_runner,
    ),
    Phase(
        P.REGISTERING,
        "Its JIT config is fetched and stored in its Secret. A repeat could register it twice.",
        go(P.CREATING_POD, when=(succeeded, guards.may_have_a_pod)),
        go(P.REMOVING_POD, do=do.record_launch_failure),
        call=do.register,
    ),
    Phase(
        P.CREATING_POD,
        "Its pod is created.",
        go(P.STARTING, when=guards.has_had_a_pod, do=do.record_launch_success),
        go(P.LOCATING, when=succeeded),
        go(P.IN_DOUBT, when=guards.outcome_is_unknown, do=do.record_launch_failure),
        go(P.CONTENDED, when=guards.quota_was_contended),
        go(P.REMOVING_POD, when=(guards.quota_is_full, guards.has_a_next_shape), do=do.rule_out_shape),
        go(P.REMOVING_POD, when=guards.is_canary_of_a_rollout, do=do.record_launch_failure),
        go(P.REMOVING_POD, when=guards.its_shape_is_invalid, do=do.refuse_shape),
        go(P.WAITING_FOR_QUOTA, when=guards.quota_is_full, unless=guards.another_waits_for_quota),
        go(P.REMOVING_POD, when=guards.quota_is_full),
        go(P.REMOVING_POD, do=do.record_launch_failure),
        call=do.create_pod,
    ),
    Phase(
        P.WAITING_FOR_QUOTA,
        "A ResourceQuota refused its pod. No other runner tries meanwhile; Ready says PodsRefused.",
        go(P.REMOVING_POD, when=guards.is_unwanted),
        at(guards.start_timeout, go=P.REMOVING_POD),
        at(guards.quota_retry_time, go=P.CREATING_POD, when=guards.may_have_a_pod),
    ),
    Phase(
        P.CONTENDED,
        "Its pod lost a race for a quota that has room, and is asked for again.",
        after(guards.contention_pause, go=P.CREATING_POD, when=guards.may_have_a_pod),
        after(guards.contention_pause, go=P.REMOVING_POD),
    ),
    Phase(
        P.IN_DOUBT,
        "A request for its pod may still land, so it keeps its place below maxRunners.",
        go(P.STARTING, when=guards.has_had_a_pod),
        after(guards.pod_create_timeout, go=P.LOCATING),
    ),
    Phase(
        P.LOCATING,
        "Its pod is read directly before it is called lost. A lost pod is never built again.",
        go(P.STARTING, when=guards.pod_exists),
        go(P.LOCATING, when=guards.read_found_the_pod),
        go(P.ENDED, when=succeeded, do=do.record_ending),
        at(retry_time, go=P.LOCATING),
        call=do.look_for_pod,
    ),
)

_SERVICE: tuple[Phase[RunnerView], ...] = (
    Phase(
        P.STARTING,
        "The pod exists; the runner is not up yet.",
        *_AWAIT_START,
        go(P.GATED, when=guards.pod_is_gated),
        go(P.UNSCHEDULABLE, when=guards.pod_is_unschedulable),
        at(guards.stuck_pod_delay, go=P.STUCK, when=guards.pod_is_blocked),
        _LOOK_IF_UNWATCHED,
    ),
    Phase(
        P.GATED,
        "A scheduling gate holds the pod. It has no start timeout, so that it keeps its place in the queue.",
        go(P.STARTING, unless=guards.pod_is_gated),
        _RETIRE_IF_UNWANTED,
        waits_for="the gate to be lifted; Ready names it",
    ),
    Phase(
        P.UNSCHEDULABLE,
        "The pod has no node, which an autoscaler may yet provide.",
        go(P.STARTING, unless=guards.pod_is_unschedulable),
        _RETIRE_IF_UNWANTED,
        at(guards.fallback_time, go=P.RETIRING, when=guards.has_a_next_shape, do=do.rule_out_shape),
        at(guards.start_timeout, go=P.RETIRING, do=do.record_start_failure),
    ),
    Phase(
        P.STUCK,
        "A container, a volume or the pod's network cannot start; Ready says PodsNotStarting.",
        go(P.STARTING, unless=guards.pod_is_blocked),
        go(P.RETIRING, when=retry_requested),
        _RETIRE_IF_UNWANTED,
        at(guards.start_timeout, go=P.RETIRING, do=do.record_start_failure),
    ),
    Phase(
        P.IDLE,
        "The runner is up, and has no job.",
        go(P.BUSY, when=guards.has_a_job, do=do.record_success),
        _EXAMINE,
        *_WATCH_POD,
        _RETIRE_IF_UNWANTED,
        at(guards.trial_end, do=do.record_success),
        _LOOK_IF_UNWATCHED,
        waits_for="a job",
    ),
    Phase(
        P.BUSY,
        "The runner has a job, and is left alone whatever else changes.",
        *_WATCH_POD,
        go(P.FINISHING, when=guards.job_completed),
        after(guards.start_message_timeout, go=P.HELD, unless=guards.job_is_known),
        _GIVE_UP_ON_ITS_NODE,
        _LOOK_IF_UNWATCHED,
        waits_for="its job to end",
    ),
    Phase(
        P.FINISHING,
        "GitHub says that its job has completed. It should exit, but may run on or take another job.",
        *_WATCH_POD,
        go(P.BUSY, unless=guards.job_completed),
        after(guards.exit_grace, go=P.RETIRING),
    ),
)

_DEPARTURE: tuple[Phase[RunnerView], ...] = (
    Phase(
        P.RETIRING,
        "It is deregistered while its pod lives: the only test for idleness that has no race.",
        go(P.REMOVING_POD, when=succeeded),
        *_WATCH_POD,
        go(P.HELD, when=(guards.removal_was_refused, guards.job_completed)),
        go(P.BUSY, when=guards.took_a_job),
        at(guards.teardown_grace, go=P.REMOVING_POD, when=guards.set_is_winding_down, do=do.abandon),
        at(retry_time, go=P.RETIRING),
        call=do.deregister,
    ),
    Phase(
        P.HELD,
        "GitHub calls it busy, but names no job. It cannot serve, and is deregistered until that works.",
        go(P.REMOVING_POD, when=succeeded),
        *_WATCH_POD,
        go(P.BUSY, when=guards.job_is_known, unless=guards.job_completed),
        _GIVE_UP_ON_ITS_NODE,
        _LOOK_IF_UNWATCHED,
        at(guards.next_removal_time, go=P.HELD),
        call=do.deregister,
    ),
    Phase(
        P.EXAMINING,
        "Its pod failed and the status does not say why, so its log and Events are read.",
        go(P.ENDED, do=do.record_ending),
        call=do.read_log,
    ),
    Phase(
        P.ENDED,
        "The runner has exited, or its pod is lost.",
        go(P.REMOVING_POD, unless=guards.exited_0_without_a_job),
        after(guards.message_grace, go=P.READING_LOG),
    ),
    Phase(
        P.READING_LOG,
        "It exited 0 and no job is known, so its last words are kept.",
        go(P.REMOVING_POD),
        call=do.read_log,
    ),
    Phase(
        P.REMOVING_POD,
        "Its pod and Secret are deleted; without the right to, the garbage collector does it.",
        at(retry_time, go=P.REMOVING_POD, unless=right_is_missing),
        go(P.DEREGISTERING, when=guards.removal_is_done, unless=guards.needs_no_deregistration),
        go(P.RELEASING, when=guards.removal_is_done),
        call=do.remove_pod,
    ),
    Phase(
        P.DEREGISTERING,
        "Its registration is removed in the background; it holds no place meanwhile.",
        go(P.RELEASING, when=guards.needs_no_deregistration),
        # A registration that GitHub did not answer may be carried out after its removal.
        at(guards.recheck_time, go=P.DEREGISTERING, when=succeeded),
        at(credentials_given_up, go=P.RELEASING, when=guards.set_is_winding_down, do=do.report_orphan),
        after(guards.deregister_timeout, go=P.RELEASING, unless=succeeded, do=do.report_orphan),
        at(retry_time, go=P.DEREGISTERING),
        call=do.deregister,
    ),
    Phase(
        P.RELEASING,
        "Its object loses our finalizers, and is deleted.",
        go(P.GONE, when=succeeded),
        at(retry_time, go=P.RELEASING),
        call=do.release,
    ),
    Phase(P.GONE, "Nothing of it is left.", final=True),
)

RUNNER_MACHINE = Machine[RunnerView](
    RUNNER,
    "Launches one runner, watches it work, and cleans up after it.",
    *_LAUNCH,
    *_SERVICE,
    *_DEPARTURE,
    awaiting=awaiting_answer,
    deletion=(guards.is_unwanted,),
    gate=POD_GATE,
)
