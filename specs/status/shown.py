"""What a set's status already says. It outlives the log, so deadlines and diagnoses carry on from it."""

from typing import Any

from msgspec.structs import replace

from specs.fold.state import State
from specs.kube.parse import timestamp
from specs.status.diagnosis import Diagnosis, Reason, stored
from specs.status.fixes import NARROWED

# The type under which a lookout keeps the diagnosis that ControllerUnavailable has replaced.
COVERED = "ReadyBeforeOutage"

# These take time to find out. Any other follows from the objects at once.
_LEARNT = frozenset(
    {
        *(Reason.CREDENTIALS_MISSING, Reason.CREDENTIALS_REJECTED, Reason.RUNNER_GROUP_NOT_FOUND),
        *(Reason.SERVICE_UNAVAILABLE, Reason.RATE_LIMITED, Reason.SESSION_CONFLICT, Reason.WRITE_REFUSED),
        *(Reason.RUNNERS_FAILING, Reason.PODS_REFUSED, Reason.PODS_NOT_STARTING),
        *(Reason.JOBS_NOT_STARTING, Reason.ROLLOUT_FAILING, Reason.STALLED),
    }
)


def ready_condition(status: dict[str, Any]) -> dict[str, Any]:
    return _condition(status, "Ready")


def shows_outage(status: dict[str, Any]) -> bool:
    return ready_condition(status).get("reason") == Reason.CONTROLLER_UNAVAILABLE


def covered_condition(status: dict[str, Any]) -> dict[str, Any]:
    """What a fold last said, as far as the status still tells."""
    return _condition(status, COVERED if shows_outage(status) else "Ready")


def _condition(status: dict[str, Any], kind: str) -> dict[str, Any]:
    return next((each for each in status.get("conditions") or () if each.get("type") == kind), {})


def since_of(status: dict[str, Any], reason: Reason) -> float | None:
    ready = ready_condition(status)
    return timestamp(ready.get("lastTransitionTime")) or None if ready.get("reason") == reason else None


def inherited(state: State) -> Diagnosis | None:
    """The trouble that the set showed when this epoch first saw it, unless its spec has changed since."""
    ready = covered_condition(state.first_status)
    if ready.get("reason") not in _LEARNT or not state.set:
        return None
    if ready.get("observedGeneration") != state.set.generation:
        return None
    was = stored(ready["reason"], ready.get("message", ""), since=timestamp(ready.get("lastTransitionTime")))
    return replace(was, meanwhile="") if was.meanwhile.startswith(NARROWED) else was
