"""What the state says of one runner."""

from events.notes import Purpose
from specs.fold.state import Runner
from specs.runner.context import Context

LATE_REGISTRATION_S = 10.0


def landed_by(runner: Runner) -> float:
    """When a registration whose call was cut off has taken effect, if it ever will."""
    unheard_at = runner.registration_unheard_at
    return unheard_at + LATE_REGISTRATION_S if unheard_at else 0.0


def is_current(runner: Runner, context: Context) -> bool:
    return (
        runner.owner_uid == context.runner_set_uid != ""
        and runner.revision >= context.revision
        and runner.scale_set_id == context.scale_set_id
    )


def is_wanted(runner: Runner, context: Context) -> bool:
    """It may take a job."""
    deleted = runner.object_gone or (runner.object is not None and runner.object.deleting)
    refused = context.outdated and runner.purpose == Purpose.DEMAND
    return is_current(runner, context) and not (deleted or refused or runner.dismissed or context.moving)
