"""What the logs of earlier releases mean to today's machines."""

import re
from typing import Any

import msgspec

from events.commands import GetScaleSet
from events.facts import Step
from events.failures import Cause, Failure
from events.notes import MarkAged
from events.results import RunnerDeregistered
from specs.fold.state import State
from specs.scale_set.phases import REGISTRATION

# Steps record their guards and deadlines by name. Enter the old name here whenever one is renamed.
RENAMED = {
    "access_is_proven": "access_was_checked",
    "all_is_quiet": "session_and_registration_are_idle",
    "an_edit_may_be_half_made": "edit_may_be_partly_applied",
    "another_holds_it": "another_client_has_session",
    "at_once": "immediately",
    "busy_runners_are_in_doubt": "busy_counts_disagree",
    "children_hold_a_spec": "children_have_a_spec",
    "completion_may_predate_epoch": "completion_may_be_lost",
    "counter_pause": "next_write_time",
    "counts_against_the_set": "counts_as_failure",
    "died_at_work": "died_during_job",
    "has_pod_of_arc": "has_arc_listener_pod",
    "is_outdated": "runner_is_outdated",
    "is_settled": "is_up_to_date",
    "launches_are_open": "launching_is_allowed",
    "may_be_a_dud": "exited_0_without_a_job",
    "no_job_can_have_been_missed": "no_message_was_missed",
    "once_had_a_pod": "has_had_a_pod",
    "outcome_is_unclear": "outcome_is_unknown",
    "pool_is_whole": "pool_is_full",
    "probe_is_out": "probe_is_running",
    "probe_worked_unheard": "probe_ran_a_job",
    "removal_is_over": "removal_is_done",
    "rights_are_gone": "right_is_missing",
    "runner_has_settled": "runner_status_time",
    "runner_set_has_settled": "runner_set_status_time",
    "runners_are_short": "has_shortfall",
    "runners_are_spare": "has_surplus",
    "second_look": "recheck_time",
    "session_is_its_own": "session_is_still_open",
    "set_has_settled": "set_status_time",
    "set_is_claimed": "set_has_finalizer",
    "set_is_leaving": "set_is_winding_down",
    "some_are_dead": "some_runners_are_dead",
    "version_calls_for_deletion": "version_requires_deletion",
}
LAYOUT = 1

_PAUSED_WHEN_REPEATED = {
    "not set_has_finalizer": "next_claim",
    "is_current and lacks_finalizer": "next_claim",
    "set_is_active and lacks_finalizer": "next_claim",
    "is_current and has_drifted": "next_update",
    "set_is_active and needs_update": "next_update",
    "runner_set_is_missing": "next_runner_set",
    "listener_is_missing": "next_listener",
}
_REWORDED = {
    **{guard: f"{guard} and at {time}" for guard, time in _PAUSED_WHEN_REPEATED.items()},
    "after credentials_patience": "not scale_set_is_in_use and after credentials_patience",
    "at termination_overdue": "pod_is_terminating and at termination_overdue",
    **{
        f"set_is_active and {edit}": f"set_is_active and {edit} and has_the_session and at next_record"
        for edit in ("group_differs", "name_differs", "record_is_incomplete")
    },
    "after longest_poll": "not github_still_runs_its_job and after longest_poll",
    "session_and_registration_are_idle and not has_runner_sets": (
        "session_and_registration_are_idle and not has_runner_sets and not has_live_runners"
    ),
    "runner_status_is_stale and at runner_status_time": (
        "runner_status_is_stale and not launches_go_first and at runner_status_time"
    ),
    "not jobs_wait": "not jobs_wait and not a_dead_runner_is_called_busy",
    "runners_are_too_old and pool_is_whole": "pool_is_full and at first_runner_gets_too_old",
}


def steps_as_today(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Under today's names, and without those that only set a flag which is now worked out when needed."""
    return tuple(
        msgspec.structs.replace(step, guard=_guard_of(step))
        for step in steps
        if step.effects != (MarkAged(),)
    )


def load_state(checkpoint: msgspec.Raw) -> State:
    state = msgspec.json.decode(checkpoint, type=State)
    if not state.layout:
        _turn_flags_into_facts(state, msgspec.json.decode(checkpoint))
    return state


def _guard_of(step: Step) -> str:
    guard = re.sub(r"\w+", lambda word: RENAMED.get(word[0], word[0]), step.guard)
    if (step.machine, guard) == (REGISTRATION, "set_is_active"):
        return "set_is_active and at next_record"
    return _REWORDED.get(step.guard) or _REWORDED.get(guard, guard)


def _turn_flags_into_facts(state: State, old: dict[str, Any]) -> None:
    """Each flag becomes an answer that would have set it."""
    state.layout, state.quota_was_hit, state.pods_accepted = LAYOUT, True, old.get("launch_window", 8) - 1
    if old.get("registration", {}).get("in_doubt"):
        state.registration.failed_calls = [(GetScaleSet.__name__, Cause.RATE_LIMITED)]
    for name, runner in state.runners.items():
        flags = old["runners"][name]
        unanswered_at = flags.get("registration_unheard_at")
        if unanswered_at:
            runner.register_answered_at, runner.register_failure = (
                unanswered_at,
                Failure(Cause.UNKNOWN_OUTCOME, ""),
            )
        elif not flags.get("unregistered"):
            runner.register_answered_at = runner.first_seen
        if flags.get("unregistered") and (runner.runner_id or unanswered_at or not runner.planned):
            runner.deregister_answered_at = state.now
            runner.deregistered = RunnerDeregistered(flags.get("outlived_by_registration"))
