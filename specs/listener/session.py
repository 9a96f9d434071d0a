"""The message session that listener processes are told to hold, and what they report of it."""

import msgspec

from events.commands import DropSession, HoldSession
from specs.capacity.advertised import advertised
from specs.capacity.counts import Tag
from specs.fold.calls import Effects
from specs.fold.views import View, present
from specs.listener.phases import SESSION
from specs.listener.phases import SessionPhase as P
from specs.listener.queries import live_listeners, session_id_is_known, session_is_taken
from specs.scale_set.options import bounds, settings_of
from specs.scale_set.queries import is_winding_down
from statemachine import Machine, Phase, after, at, go, stay

CLOSE_TIMEOUT_S = 10.0


def session_is_wanted(v: View) -> bool:
    return _order(v) is not None


def order_changed(v: View) -> bool:
    return _order(v) != v.state.order


def is_open(v: View) -> bool:
    return v.state.session is not None and v.state.session.id != ""


def is_healthy(v: View) -> bool:
    session, order = v.state.session, v.state.order
    return bool(
        session
        and order
        and session.id
        and session.scale_set_id == order.scale_set_id
        and not session.failure
    )


def another_client_has_session(v: View) -> bool:
    return session_is_taken(v.state)


def only_waits_for_jobs(v: View) -> bool:
    return is_winding_down(v.state) and v.counts.count(Tag.PRESENT) == v.counts.count(Tag.WAITING_OUT)


def handover_time(v: View) -> float | None:
    """A successor needs the session, and running jobs do not."""
    delay = settings_of(v.state).handover_delay
    return None if delay is None else v.state.accepted_at + delay


def conflict_timeout(v: View) -> float:
    return present(v.state.session).failing_since + v.deadlines.conflict_timeout


def session_grace(v: View) -> float | None:
    session = v.state.session
    return session.failing_since + v.deadlines.session_grace if session and session.failure else None


def close_timeout(v: View) -> float:
    return CLOSE_TIMEOUT_S


def hold_session(v: View) -> Effects:
    yield present(_order(v))


def drop_session(v: View) -> Effects:
    held = v.state.order
    yield DropSession(
        msgspec.structs.replace(held, session_id=_known_id(v, held)) if held and is_open(v) else None
    )


def _order(v: View) -> HoldSession | None:
    state = v.state
    if is_winding_down(state):
        # With no capacity it takes no job, but still hears of one that starts on a runner being retired.
        keep = state.order if v.counts.count(Tag.PRESENT) else None
        return msgspec.structs.replace(keep, capacity=0, session_id=_known_id(v, keep)) if keep else None
    if not state.accepted or v.plan.parked:
        return None
    for listener in live_listeners(state):
        spec = listener.spec
        if listener.stopped or (spec.image and not state.listeners[listener.name].evicted):
            continue
        # A listener that a policy rewrites is kept as it is, so its maximum may not be the set's.
        order = HoldSession(spec.access, spec.scale_set_id, advertised(v.picture, bounds(state)[1]))
        recorded = "" if session_id_is_known(state) else listener.status.get("sessionId", "")
        return msgspec.structs.replace(order, session_id=_known_id(v, order) or recorded)
    return None


def _known_id(v: View, order: HoldSession) -> str:
    session = v.state.session
    return (session.id or session.left_open) if session and session.scale_set_id == order.scale_set_id else ""


_FOLLOW_ORDER = (
    go(P.CLOSING, unless=session_is_wanted, do=drop_session),
    stay(when=order_changed, do=hold_session),
)
_AWAIT_HEALTH = (
    *_FOLLOW_ORDER,
    go(P.LISTENING, when=is_healthy),
    at(conflict_timeout, go=P.CONFLICTED, when=another_client_has_session),
    at(session_grace, go=P.FAILING, unless=another_client_has_session),
)

SESSION_MACHINE = Machine[View](
    SESSION,
    "Tells the listener processes which session to hold, and judges what they report.",
    Phase(
        P.UNDECIDED,
        "Nothing has been ordered in this epoch, so a session that is open stays open.",
        go(P.OPENING, when=session_is_wanted, do=hold_session),
        go(P.CLOSED, do=drop_session),
    ),
    Phase(
        P.OPENING,
        "A session is ordered, and not open yet.",
        *_AWAIT_HEALTH,
        waits_for="a listener process; Ready says Reconciling",
    ),
    Phase(
        P.LISTENING,
        "Messages arrive.",
        *_FOLLOW_ORDER,
        go(P.INTERRUPTED, unless=is_healthy),
        at(handover_time, go=P.CLOSING, when=only_waits_for_jobs, do=drop_session),
        waits_for="a failure, an edit or a deletion",
    ),
    Phase(
        P.INTERRUPTED,
        "The session failed or was closed just now, which is routine.",
        *_AWAIT_HEALTH,
        after(close_timeout, go=P.OPENING),
    ),
    Phase(
        P.FAILING,
        "The session has failed for longer than its grace.",
        *_FOLLOW_ORDER,
        go(P.LISTENING, when=is_healthy),
        go(P.OPENING, when=another_client_has_session),
        waits_for="a retry that works; Ready gives GitHub's words",
    ),
    Phase(
        P.CONFLICTED,
        "Another client has held the session for longer than an abandoned one lasts.",
        *_FOLLOW_ORDER,
        go(P.OPENING, unless=another_client_has_session),
        waits_for="the other client to stop; Ready says SessionConflict",
    ),
    Phase(
        P.CLOSING,
        "The listener process is told to close it.",
        go(P.CLOSED, unless=is_open),
        after(close_timeout, go=P.CLOSED),
    ),
    Phase(
        P.CLOSED,
        "No session is wanted.",
        go(P.OPENING, when=session_is_wanted, do=hold_session),
        waits_for="a running listener",
    ),
)
