"""What the state says of a set's listeners and its session."""

from events.objects import ListenerObject
from specs.fold.state import State


def live_listeners(state: State) -> list[ListenerObject]:
    found = [each.object for each in state.listeners.values() if each.object and not each.vanished]
    return sorted((each for each in found if not each.deleting), key=lambda each: each.name)


def session_id_is_known(state: State) -> bool:
    """A failure alone does not say whether a session from before this epoch is still open."""
    session = state.session
    return session is not None and bool(session.id or session.opened_at or not session.failure)
