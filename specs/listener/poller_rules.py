"""The poller's guards and actions for orders, sessions and failures. Effects are carried out in order."""

import re

from msgspec.structs import replace

from events.commands import DropSession, HoldSession
from events.facts import SessionClosed, SessionFailed, SessionOpened
from events.failures import Cause, Failure
from specs.fold.views import present
from specs.listener.phases import PollerPhase
from specs.listener.poller_messages import note_demand
from specs.listener.poller_state import (
    Close,
    Disconnect,
    Effects,
    EmptyBody,
    Open,
    Pause,
    PollerState,
    Remember,
)

FAILURES_TO_REPLACE = 3

_REQUEST_ID = re.compile(r"\(request [^)]*\)")


# Orders


def is_abandoned(v: PollerState) -> bool:
    return v.is_abandoned


def is_stopping(v: PollerState) -> bool:
    return v.is_stopping


def is_ordered(v: PollerState) -> bool:
    return v.is_ordered


def drop_is_ordered(v: PollerState) -> bool:
    return isinstance(v.order, DropSession)


def drop_names_a_session(v: PollerState) -> bool:
    return isinstance(v.order, DropSession) and v.order.held is not None


def order_names_a_session(v: PollerState) -> bool:
    return isinstance(v.order, HoldSession) and v.order.session_id not in ("", v.ended_id)


def scale_set_or_access_changed(v: PollerState) -> bool:
    new, old = v.order, v.followed
    return isinstance(new, HoldSession) and (
        old is None or (old.access, old.scale_set_id) != (new.access, new.scale_set_id)
    )


def log_version_changed(v: PollerState) -> bool:
    return v.log_version != v.seen_log_version


def retry_time(v: PollerState) -> float | None:
    return v.retry_at if v.order else None


def order_changed(v: PollerState) -> bool:
    return v.order is not None and v.order != v.followed


def follow_order(v: PollerState) -> Effects:
    yield Remember(followed=v.order)


def begin_attempt(v: PollerState) -> Effects:
    yield Remember(conflict=None, has_polled=False, has_listed_offers=False)


def start_over(v: PollerState) -> Effects:
    yield Remember(followed=v.order, failures=0, retry_at=0.0, reported=None, replaced_id="", unstarted={})


def report_again(v: PollerState) -> Effects:
    yield Remember(seen_log_version=v.log_version)
    if v.log_version != (v.epoch, v.reported_unheld):  # or else an append has found the new epoch first
        epoch, unheld = v.log_version
        yield Remember(epoch=epoch, reported_unheld=unheld, is_announced=False, reported=None)


# Answers


def is_busy(v: PollerState) -> bool:
    return bool(v.pending)


def call_failed(v: PollerState) -> bool:
    return isinstance(v.answer, Failure)


def request_is_invalid(v: PollerState) -> bool:
    return _cause(v) is Cause.INVALID


def session_is_gone(v: PollerState) -> bool:
    return _cause(v) is Cause.SESSION_GONE


def scale_set_is_gone(v: PollerState) -> bool:
    return _cause(v) is Cause.SCALE_SET_GONE


def _cause(v: PollerState) -> Cause | None:
    return v.answer.cause if isinstance(v.answer, Failure) else None


# Opening and closing


def is_open(v: PollerState) -> bool:
    return v.session is not None


def has_statistics(v: PollerState) -> bool:
    return isinstance(v.answer, SessionOpened) and v.answer.statistics is not None


def conflict_may_be_our_own(v: PollerState) -> bool:
    return _cause(v) is Cause.SESSION_CONFLICT and v.forgotten_id != ""


def met_conflict(v: PollerState) -> bool:
    return v.conflict is not None


def create_session(v: PollerState) -> Effects:
    yield Remember(called_id="")
    yield Open(replace(present(v.followed), session_id=""))


def resume_session(v: PollerState) -> Effects:
    # A call's effects are worked out before its phase is entered, so this is the phase that is left.
    session_id = v.forgotten_id if v.phase == PollerPhase.CREATING else present(v.followed).session_id
    yield Remember(resumed_id=session_id, called_id=session_id)
    yield Open(replace(present(v.followed), session_id=session_id))


def discard_session(v: PollerState) -> Effects:
    assert isinstance(v.answer, SessionOpened)
    yield Disconnect()
    yield Close(replace(present(v.followed), session_id=v.answer.session_id))


def try_forgotten_session(v: PollerState) -> Effects:
    yield Remember(conflict=v.answer, ended_id="")


def give_up_resuming(v: PollerState) -> Effects:
    yield Remember(ended_id=v.resumed_id)


def accept_conflict(v: PollerState) -> Effects:
    yield Remember(answer=v.conflict, forgotten_id="")


def report_opened(v: PollerState) -> Effects:
    opened = v.answer
    assert isinstance(opened, SessionOpened)
    if opened.session_id != v.called_id:
        yield Remember(called_id=opened.session_id, session_failures=0)
    # With no failure reported, the count stays: a session that is lost again and again must back off.
    if v.reported and not v.replaced_id:
        yield Remember(failures=0, reported=None)
    yield Remember(cursor=0, is_acknowledged=True, last_poll_timed_out=False, empty_polls=0)
    yield from note_demand(v, opened.statistics, (), v.unstarted)
    yield Remember(session=opened, is_announced=False, forgotten_id="", round_trip=v.now - v.since)


def disconnect(v: PollerState) -> Effects:
    if v.session:
        yield Remember(session=None, ended_id=v.session.session_id)
        yield Disconnect()


def close_session(v: PollerState) -> Effects:
    reason = "the listener process stopped" if v.is_stopping else "the scale set or its credentials changed"
    yield from _close(v, replace(present(v.followed), session_id=present(v.session).session_id), reason)


def drop_session(v: PollerState) -> Effects:
    assert isinstance(v.order, DropSession)
    held = replace(present(v.followed), session_id=v.session.session_id) if v.session else v.order.held
    yield from _close(v, present(held), "it is no longer wanted")


def _close(v: PollerState, held: HoldSession, reason: str) -> Effects:
    yield Remember(followed=held, close_reason=reason)
    yield from disconnect(v)
    yield Close(held)


def accept_drop(v: PollerState) -> Effects:
    yield Remember(dropped=v.order)


def allow_resuming(v: PollerState) -> Effects:
    """The session is still open at GitHub, and other credentials may be able to resume it."""
    yield Remember(ended_id="")


def report_closed(v: PollerState) -> Effects:
    yield Remember(reported=None)
    yield _closed(v)


def _closed(v: PollerState) -> SessionClosed:
    held = present(v.followed)
    return SessionClosed(held.scale_set_id, v.close_reason, held.session_id if call_failed(v) else "")


def session_keeps_failing(v: PollerState) -> bool:
    return _counts_against_session(v) and v.session_failures + 1 >= FAILURES_TO_REPLACE


def _counts_against_session(v: PollerState) -> bool:
    return v.called_id != "" and _cause(v) not in (Cause.RATE_LIMITED, Cause.SCALE_SET_GONE)


def was_replaced_before(v: PollerState) -> bool:
    return v.called_id == v.replaced_id


def delete_failing_session(v: PollerState) -> Effects:
    yield from _close(v, replace(present(v.followed), session_id=v.called_id), "its calls keep failing")


def report_replaced(v: PollerState) -> Effects:
    yield Remember(ended_id=v.called_id, replaced_id=v.called_id, forgotten_id="", session_failures=0)
    yield _closed(v)


def allow_one_more_try(v: PollerState) -> Effects:
    yield Remember(forgotten_id=v.called_id)


def report_forgotten(v: PollerState) -> Effects:
    yield Remember(forgotten_id=present(v.session).session_id, reported=None)
    yield SessionClosed(present(v.followed).scale_set_id, "the service forgot the session")


# Failures


def report_failure(v: PollerState) -> Effects:
    failure = (
        Failure(Cause.UNAVAILABLE, v.answer.message, 200) if isinstance(v.answer, EmptyBody) else v.answer
    )
    assert isinstance(failure, Failure)
    if v.reported is None or _gist(v.reported) != _gist(failure) or scale_set_is_gone(v):
        yield SessionFailed(present(v.followed).scale_set_id, failure)
        yield Remember(reported=failure)


def back_off(v: PollerState) -> Effects:
    failure, timing = v.answer, v.timing
    assert isinstance(failure, Failure)
    yield Remember(failures=v.failures + 1, session_failures=v.session_failures + _counts_against_session(v))
    if failure.cause is Cause.SESSION_GONE and v.session:  # the first loss is routine
        yield Pause(_doubled(timing.retry, v.failures - 1) if v.failures else 0.0)
    elif failure.cause is Cause.SESSION_CONFLICT:
        shortest, longest = timing.conflict_retry
        yield Pause(shortest + v.jitter * (longest - shortest))
    elif failure.cause is Cause.RATE_LIMITED:
        yield Pause(max(failure.retry_after_s, timing.retry[0]))
    else:
        yield Pause(_doubled(timing.retry, v.failures))


def back_off_from_empty(v: PollerState) -> Effects:
    since = v.empty_since if v.empty_polls else v.now
    yield Remember(empty_since=since, empty_polls=v.empty_polls + 1, last_poll_timed_out=False)
    yield Pause(_doubled(v.timing.empty_pause, v.empty_polls))


def reset_back_off(v: PollerState) -> Effects:
    if v.reported is None:
        yield Remember(failures=0)


def _doubled(span: tuple[float, float], times: int) -> float:
    return min(span[0] * 2.0 ** min(times, 16), span[1])


def _gist(failure: Failure) -> tuple[Cause, str]:
    """GitHub's id for the request differs each time, and makes no failure a new one."""
    return failure.cause, _REQUEST_ID.sub("", failure.message)
