"""The message queue of one open session."""

from collections.abc import Callable, Iterable

from events.failures import Cause
from workers.github.call import Call
from workers.github.client import ActionsClient
from workers.github.model import Message, Session
from workers.github.reply import Reply
from workers.github.urls import API_VERSION, SCALE_SETS, extend, service_url
from workers.github.wire import Fields, as_count, read_message

_LARGEST_CAPACITY = 2**31 - 1


class EmptyPoll(Exception):
    """A poll was answered 200 with no body. Pause, then poll on with the same session and cursor."""


class MessageQueue:
    """Used by one thread or fiber, on connections of its own; only `interrupt` is for others."""

    def __init__(self, client: ActionsClient, scale_set_id: int, session: Session) -> None:
        self.session = session
        self._client = client
        self._service = client.service
        self.scale_set_id = scale_set_id
        self._pool = client.service.new_pool()

    def poll(self, last_message_id: int, capacity: int, timeout_s: float = 100) -> Message | None:
        """None when the service had nothing to say. `capacity` is the set's total, not its free slots."""
        query = {"lastMessageId": last_message_id} if last_message_id > 0 else None
        headers = {
            "Accept": f"application/json; api-version={API_VERSION}",
            "X-ScaleSetMaxCapacity": str(min(max(capacity, 0), _LARGEST_CAPACITY)),
        }

        def attempt() -> Reply:
            call = Call(f"poll for the jobs of scale set {self.scale_set_id}", self._pool, timeout_s)
            url = extend(self.session.queue_url, query=query)
            return self._service.as_listener(call, "GET", url, self.session.token, headers=headers)

        with self._pool.interruptible():
            # A queue that is not found may have moved or ended, and only a refresh can tell which.
            reply = self._with_fresh_token(attempt, refresh_on=(401, 403, 404))
        if reply.status in (202, 204):
            return None
        if not reply.ok:
            raise reply.error(about_scale_set=True)
        if not reply.text.strip():
            raise EmptyPoll("the Actions service answered a poll with an empty body")
        if reply.fields.get("messageId") is None:
            raise reply.unreadable("message id")
        return read_message(reply.fields)

    def acknowledge(self, message_id: int) -> None:
        def attempt() -> Reply:
            url = extend(self.session.queue_url, f"/{message_id}")
            call = self._begin(f"acknowledge message {message_id}")
            return self._service.as_listener(call, "DELETE", url, self.session.token)

        reply = self._with_fresh_token(attempt)
        if not reply.ok and reply.status != 404:
            raise reply.error()

    def open_offers(self) -> tuple[int, ...]:
        """The request ids of the jobs on offer. A server that makes no offers may not serve this path."""
        call = self._begin(f"list the jobs on offer to scale set {self.scale_set_id}")
        reply = self._service.as_admin(call, "GET", f"{SCALE_SETS}/{self.scale_set_id}/acquirablejobs")
        if not reply.ok and reply.status != 404:
            raise reply.error()
        ids = (Fields(job).count("runnerRequestId") for job in reply.fields.items("value"))
        return tuple(filter(None, ids))

    def acquire(self, request_ids: Iterable[int]) -> list[int]:
        """Asks for jobs that are on offer, and returns the request ids of those that were won."""
        wanted = list(request_ids)
        if not wanted:
            return []

        def attempt() -> Reply:
            call, cache = self._begin("acquire jobs"), self._service.token_cache()
            token = cache.last_token or cache.token(call)  # only its address is needed
            url = service_url(token.service_url, f"{SCALE_SETS}/{self.scale_set_id}/acquirejobs")
            return self._service.as_listener(call, "POST", url, self.session.token, wanted)

        reply = self._with_fresh_token(attempt)
        if reply.ok:
            return [won for won in map(as_count, reply.fields.items("value")) if won]
        failed = reply.error(about_scale_set=True)
        if reply.status == 404 and failed.cause is Cause.UNAVAILABLE:
            return []  # the broker assigns jobs by itself, and does not serve this path
        raise failed

    def interrupt(self) -> None:
        """Makes the poll in flight, or else the next one, raise `PollInterrupted`."""
        self._pool.interrupt()

    def close(self) -> None:
        """Closes the connections. The session stays open until `ActionsClient.delete_session`."""
        self._pool.close()

    def _begin(self, what: str) -> Call:
        return Call(what, self._pool, self._service.timeout_s)

    def _with_fresh_token(
        self, attempt: Callable[[], Reply], refresh_on: tuple[int, ...] = (401, 403)
    ) -> Reply:
        reply = attempt()
        if reply.status not in refresh_on:
            return reply
        call = self._begin(f"refresh the session of scale set {self.scale_set_id}")
        call.secrets.add(self.session.token)
        self.session = self._client.refresh_session(self.scale_set_id, self.session.id, call)
        return attempt()
