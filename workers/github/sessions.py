"""Opens, refreshes and closes message sessions."""

from contextlib import suppress

from events.failures import CallFailed, Cause
from workers.github.call import Call
from workers.github.model import Session
from workers.github.reply import Reply
from workers.github.service import Service
from workers.github.urls import SCALE_SETS, session_path
from workers.github.wire import read_session


def create(service: Service, call: Call, scale_set_id: int, owner: str) -> Session:
    reply = service.as_admin(call, "POST", f"{SCALE_SETS}/{scale_set_id}/sessions", {"ownerName": owner})
    if reply.status == 409:
        raise reply.failure(Cause.SESSION_CONFLICT)
    if not reply.ok:
        raise reply.error(about_scale_set=True)
    return _usable(service, call, scale_set_id, reply)


def refresh(service: Service, call: Call, scale_set_id: int, session_id: str) -> Session:
    if not session_id:
        raise call.failure(Cause.SESSION_GONE, "it has no id")
    reply = service.as_admin(call, "PATCH", session_path(scale_set_id, session_id))
    if not reply.ok:
        raise _session_error(reply)
    return _usable(service, call, scale_set_id, reply)


def delete(service: Service, call: Call, scale_set_id: int, session_id: str) -> None:
    if not session_id:
        return
    reply = service.as_admin(call, "DELETE", session_path(scale_set_id, session_id))
    if not reply.ok and (failed := _session_error(reply)).cause not in (
        Cause.SESSION_GONE,
        Cause.SCALE_SET_GONE,
    ):
        raise failed


def _session_error(reply: Reply) -> CallFailed:
    failed = reply.error(about_scale_set=True)
    # Any 404 counts: giving up a live session costs 90 s, but a dead one would be retried for ever.
    if reply.status == 404 and failed.cause is not Cause.SCALE_SET_GONE:
        return reply.failure(Cause.SESSION_GONE)
    return failed


def _usable(service: Service, call: Call, scale_set_id: int, reply: Reply) -> Session:
    session = read_session(reply.fields)
    if not session.id:
        raise reply.unreadable("session id")
    if not session.queue_url or not session.token:
        with suppress(CallFailed):  # left open, it would block the next one until it lapses
            delete(service, call, scale_set_id, session.id)
        raise reply.unreadable("message queue URL or token")
    return session
