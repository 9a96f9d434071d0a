"""One watch request, read as batches of events."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TypeAlias

import msgspec
import urllib3

from events.failures import CallFailed, Cause
from workers.kube.decoding import decode
from workers.kube.refusals import Status, read_status, refusal
from workers.kube.resources import Object, Resource
from workers.kube.transport import Pacer, Transport, retry_after

Batch: TypeAlias = list[tuple[str, Object]]

_BATCHES_PER_S = 10  # beyond this events gather, since each batch costs a script in Redis
_READ_BYTES = 256 * 1024
_BUFFER_BYTES = 4 * 1024 * 1024  # beyond this the reader waits for the consumer
_LINE_BYTES = 32 * 1024 * 1024  # far above the largest object that etcd stores


class WatchExpired(Exception):
    """The server cannot resume from this resourceVersion: list again."""


class _Event(msgspec.Struct):
    type: str
    object: Object


_EVENT = msgspec.json.Decoder(_Event)


class Watch:
    """Iterate once, in one thread; the request is made then. `close` may come from any thread.

    The server sends one HTTP chunk per event, and urllib3 cannot tell whether another has arrived
    without waiting for it. So a thread reads ahead, and a batch is whatever it has gathered.
    """

    def __init__(
        self,
        transport: Transport,
        resource: Resource,
        path: str,
        query: Mapping[str, str | int],
        timeout_s: int,
        grace_s: float,
    ) -> None:
        self._transport = transport
        self._resource = resource
        self._path = path
        self._query = {**query, "watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": timeout_s}
        self._timeout_s = timeout_s
        self._grace_s = grace_s
        self._changed = threading.Condition()
        self._arrived = bytearray()
        self._response: urllib3.BaseHTTPResponse | None = None
        self._error: Exception | None = None
        self._ended = False
        self._closed = False

    def __iter__(self) -> Iterator[Batch]:
        if self._closed:
            return
        threading.Thread(target=self._read, name=f"watch-{self._resource.plural}", daemon=True).start()
        due_at = time.monotonic() + self._timeout_s
        unfinished, pacer = b"", Pacer(_BATCHES_PER_S)
        try:
            while arrived := self._take(due_at):
                *lines, unfinished = (unfinished + arrived).split(b"\n")
                yield from self._decode(lines)
                if len(unfinished) > _LINE_BYTES:
                    raise self._broken("sent an event that never ends")
                if len(arrived) < _READ_BYTES and (pause_s := pacer.reserve()):
                    time.sleep(pause_s)
            if not self._closed:
                yield from self._decode([unfinished])
        finally:
            self.close()

    def close(self) -> None:
        """Ends the iteration normally, at once."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            if self._response is not None:
                with suppress(OSError, ValueError, RuntimeError):  # the stream has just ended by itself
                    self._response.shutdown()

    def _take(self, due_at: float) -> bytes:
        """Whatever has arrived, or nothing once the stream has ended."""
        patience_s = max(due_at - time.monotonic(), 0.0) + self._grace_s
        with self._changed:
            if not self._changed.wait_for(lambda: self._arrived or self._ended or self._closed, patience_s):
                raise self._broken("went silent")
            if self._closed:
                return b""
            if not self._arrived and self._error is not None:
                raise self._error
            arrived, self._arrived = bytes(self._arrived), bytearray()
            self._changed.notify_all()
            return arrived

    def _decode(self, lines: list[bytes]) -> Iterator[Batch]:
        """Events that came before an error are still delivered."""
        batch: Batch = []
        error: Exception | None = None
        for line in filter(bytes.strip, lines):
            try:
                event = decode(_EVENT, line)
                if event.type == "ERROR":
                    error = self._refused(msgspec.convert(event.object, Status))
                    break
            except (ValueError, RecursionError):
                error = self._broken("sent a line that is no event")
                break
            batch.append((event.type, event.object))
        if batch:
            yield batch
        if error is not None:
            raise error

    def _read(self) -> None:
        try:
            self._copy(self._open())
        except (CallFailed, WatchExpired) as error:
            self._error = error
        except Exception as error:  # whatever ends this thread must reach the consumer
            self._error = self._transport.unreachable(error)
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _open(self) -> urllib3.BaseHTTPResponse:
        # A connection that `close` may shut down must never go back to the pool for a write to use.
        response = self._transport.send(
            "GET",
            self._path,
            self._query,
            headers={"Connection": "close"},
            stream_for_s=self._timeout_s + 2 * self._grace_s,
        )
        if response.status != 200:
            raise self._refused(read_status(response.status, response.data), retry_after(response))
        return response

    def _copy(self, response: urllib3.BaseHTTPResponse) -> None:
        with self._changed:
            self._response = response
        try:
            while not self._closed and (chunk := response.read1(_READ_BYTES)):
                with self._changed:
                    self._arrived += chunk
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: len(self._arrived) < _BUFFER_BYTES or self._closed)
        finally:
            with self._changed:
                self._response = None
            response.close()
            response.release_conn()

    def _refused(self, status: Status, retry_after_s: float = 0.0) -> Exception:
        failed = refusal(
            status, self._resource, secrets=self._transport.secrets(), retry_after_s=retry_after_s
        )
        # A version from the future, as after a restore of etcd, is cured the same way as an old one.
        from_the_future = any(cause.reason == "ResourceVersionTooLarge" for cause in status.details.causes)
        return WatchExpired(str(failed)) if status.code == 410 or from_the_future else failed

    def _broken(self, how: str) -> CallFailed:
        return CallFailed(Cause.UNAVAILABLE, f"the watch of {self._resource.full_name} {how}")
