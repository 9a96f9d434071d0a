"""What the state says of a set's listeners and its session."""

from events.failures import Cause
from events.objects import ListenerObject
from specs.fold.state import State
from specs.status.diagnosis import Reason
from specs.status.shown import ready_condition


def live_listeners(state: State) -> list[ListenerObject]:
    found = [each.object for each in state.listeners.values() if each.object and not each.vanished]
    return sorted((each for each in found if not each.deleting), key=lambda each: each.name)


def session_id_is_known(state: State) -> bool:
    """A failure alone does not say whether a session from before this epoch is still open."""
    session = state.session
    return session is not None and bool(session.id or session.opened_at or not session.failure)


def session_is_taken(state: State) -> bool:
    failure = state.session.failure if state.session else None
    return failure is not None and failure.cause == Cause.SESSION_CONFLICT


def may_be_a_duplicate(state: State) -> bool:
    """Others may use its scale set, and it has not had the session, so its runners would take their jobs."""
    session, adopted_id = state.session, state.registration.adopted_id
    if session and session.opened_at and adopted_id in (0, session.scale_set_id):
        return False
    return adopted_id > 0 or ready_condition(state.first_status).get("reason") == Reason.SESSION_CONFLICT
