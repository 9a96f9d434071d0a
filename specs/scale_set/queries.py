"""What the state says of the set and of its registration at GitHub."""

from events.access import Access
from events.jobs import Statistics
from specs.fold.state import State
from specs.kube import names
from specs.listener.queries import live_listeners
from specs.runner_set.queries import current_runner_set
from specs.scale_set.options import annotation
from specs.scale_set.phases import REGISTRATION, RegistrationPhase


def has_finalizer(state: State) -> bool:
    return state.set is not None and names.SET_FINALIZER in state.set.finalizers


def is_active(state: State) -> bool:
    """Whether children may be created for the set."""
    return bool(state.set and not state.set.deleting and state.accepted and has_finalizer(state))


def scale_set_id(state: State) -> int:
    """The recorded id; 0 if there is none that could be real."""
    text = annotation(state, names.SCALE_SET_ID).strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else 0


def registered_url(state: State) -> str:
    """The URL at which the recorded id means something. ARC does not record it, but its children show it."""
    if recorded := annotation(state, names.REGISTERED_URL):
        return recorded
    current = current_runner_set(state)
    for child in (current, *live_listeners(state)):
        if child and child.spec.scale_set_id == scale_set_id(state):
            return child.spec.access.url
    holder = state.accepted or state.set
    return holder.spec.access.url if holder else ""


def url_is_changing(state: State) -> bool:
    if not state.accepted or not scale_set_id(state):
        return False
    return not names.same_url(registered_url(state), state.accepted.spec.access.url)


def is_winding_down(state: State) -> bool:
    """Its registration is to be released, by a deletion or a change of URL."""
    return state.set is not None and (state.set.deleting or url_is_changing(state))


def usable_id(state: State) -> int:
    """The recorded id, unless it belongs to another URL or is being replaced."""
    replaced = state.phase(REGISTRATION) == RegistrationPhase.REGISTERING
    return 0 if replaced or url_is_changing(state) else scale_set_id(state)


def access_for(state: State, url: str) -> Access | None:
    """The newest credentials that were given for this URL; those of another URL are never sent to it."""
    given = [holder.spec.access for holder in (state.accepted, state.set) if holder]
    return next(
        (each for each in (*given, *state.known_access.values()) if names.same_url(each.url, url)), None
    )


def statistics(state: State) -> Statistics | None:
    return state.demand.statistics if state.demand.scale_set_id == usable_id(state) else None
