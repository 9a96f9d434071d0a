"""What the state says of one runner."""

from events.failures import MAY_HAVE_TAKEN_EFFECT, REFUSALS, Cause
from events.notes import Purpose
from specs.fold.state import Runner
from specs.runner.context import Context

LATE_REGISTRATION_S = 10.0


def registered_by(runner: Runner) -> float:
    """The latest time at which GitHub may still carry out a registration that it did not answer."""
    failure = runner.register_failure
    unanswered = failure and failure.cause in MAY_HAVE_TAKEN_EFFECT and not failure.status
    return runner.register_answered_at + LATE_REGISTRATION_S if unanswered else 0.0


def has_no_registration(runner: Runner) -> bool:
    """False while there is any doubt."""
    if runner.deregister_answered_at:
        too_early = runner.deregister_answered_at < registered_by(runner)
        return runner.deregistered is not None and not (runner.deregistered.existed is False and too_early)
    if runner.register_answered_at:
        failure = runner.register_failure
        return failure is not None and failure.cause in (*REFUSALS, Cause.NOT_STARTED)
    return runner.planned


def is_current(runner: Runner, context: Context) -> bool:
    return (
        runner.owner_uid == context.runner_set_uid != ""
        and runner.revision >= context.revision
        and runner.scale_set_id == context.scale_set_id
        and runner.candidate in ("", context.candidate)
    )


def is_deleted(runner: Runner) -> bool:
    return runner.object_gone or (runner.object is not None and runner.object.deleting)


def is_wanted(runner: Runner, context: Context) -> bool:
    """Whether the set still wants it to take a job."""
    return not is_deleted(runner) and suits_the_set(runner, context)


def suits_the_set(runner: Runner, context: Context) -> bool:
    refused = context.outdated and runner.purpose == Purpose.DEMAND
    must_go = refused or runner.dismissed or runner.cordoned or context.moving
    return is_current(runner, context) and not must_go


def started_at(runner: Runner) -> float:
    """When its start began, also if that was in an earlier epoch. Time behind a gate does not count."""
    created_at = runner.object.created_at if runner.object and not runner.planned else 0.0
    return max(min(runner.first_seen, created_at or runner.first_seen), runner.ungated_at)
