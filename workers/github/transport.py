"""One thread's HTTP connections, on which a whole exchange has a deadline and can be interrupted.

httpx times each read by itself, so a server that drips bytes never trips it, and nothing can abort
a request from outside. Both are solved below it, in httpcore's network backend.
"""

import socket
import ssl
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpcore
import httpx
from cachetools import LRUCache

from workers.github.proxies import ProxyAddress

BODY_LIMIT = 4 * 1024 * 1024

_TRANSPORTS_KEPT = 8
_CONNECT_TIMEOUT_S = 10.0
# Probes keep a NAT or load balancer from dropping a long poll as idle.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 15), ("TCP_KEEPCNT", 4))
    if hasattr(socket, name)
]


class BodyTooLarge(Exception):
    """The answer exceeds `BODY_LIMIT`."""


class PollInterrupted(Exception):
    """`MessageQueue.interrupt` was called. Nothing is lost: unacknowledged messages come again."""


class ConnectionPool:
    """Used by one thread, since httpcore's pool is slow when shared; only `interrupt` is for others.

    It hands out httpx transports rather than clients, which would log each URL and carry cookies from
    one scale set's calls into another's.
    """

    def __init__(self, stand_in: httpx.BaseTransport | None = None) -> None:
        self._stand_in = stand_in
        self._canceller = _Canceller()
        self._transports = _Transports(_TRANSPORTS_KEPT)
        weakref.finalize(self, self._transports.close)

    def transport(
        self, proxy: ProxyAddress | None, trust: ssl.SSLContext, deadline: float
    ) -> httpx.BaseTransport:
        """The transport for an exchange that must end by `deadline`, on the monotonic clock."""
        self._canceller.deadline = deadline
        self._canceller.time_left()
        if self._stand_in is not None:
            return self._stand_in
        if (proxy, trust) not in self._transports:
            self._transports[proxy, trust] = _Transport(proxy, trust, _Backend(self._canceller))
        return self._transports[proxy, trust]

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        self._canceller.is_interruptible = True
        try:
            self._canceller.raise_if_interrupted()
            yield
        finally:
            self._canceller.is_interruptible = False

    def interrupt(self) -> None:
        """Aborts the `interruptible` block that is running, or else the next one."""
        self._canceller.interrupt()

    def close(self) -> None:
        self._transports.close()


class _Transport(httpx.BaseTransport):
    """httpx's own transport takes no network backend. This one raises httpcore's errors as they are."""

    def __init__(self, proxy: ProxyAddress | None, trust: ssl.SSLContext, backend: "_Backend") -> None:
        via = None
        if proxy is not None:
            login = (proxy.username.encode(), proxy.password.encode()) if proxy.login else None
            proxy_trust = trust if proxy.url.startswith("https:") else None
            via = httpcore.Proxy(_core_url(httpx.URL(proxy.url)), login, ssl_context=proxy_trust)
        self._pool = httpcore.ConnectionPool(
            trust, via, None, max_keepalive_connections=4, keepalive_expiry=30.0, network_backend=backend
        )

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url, headers = _core_url(request.url), request.headers.raw
        with self._pool.stream(
            request.method, url, headers=headers, content=request.content or None
        ) as response:
            body = bytearray()
            for chunk in response.iter_stream():
                body += chunk
                if len(body) > BODY_LIMIT:
                    raise BodyTooLarge
        # As a stream, httpx does not decompress it, which would undo the limit.
        return httpx.Response(response.status, headers=response.headers, stream=httpx.ByteStream(bytes(body)))

    def close(self) -> None:
        self._pool.close()


def _core_url(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)


class _Transports(LRUCache[tuple[ProxyAddress | None, ssl.SSLContext], _Transport]):
    def popitem(self) -> Any:
        key, transport = super().popitem()
        transport.close()
        return key, transport

    def close(self) -> None:
        while self:
            self.popitem()


class _Canceller:
    """The deadline and the interruption that every wait on these connections obeys."""

    def __init__(self) -> None:
        self.deadline = 0.0
        self.is_interruptible = False
        self._interrupted = False
        self._waiting_on: socket.socket | None = None
        self._changed = threading.Condition()

    def interrupt(self) -> None:
        with self._changed:
            self._interrupted = True
            self._changed.notify_all()
            if self.is_interruptible and self._waiting_on is not None:
                with suppress(OSError):
                    # An SSLSocket's own method would drop the TLS state under the thread that reads.
                    socket.socket.shutdown(self._waiting_on, socket.SHUT_RDWR)

    def raise_if_interrupted(self) -> None:
        with self._changed:
            if self.is_interruptible and self._interrupted:
                self._interrupted = False
                raise PollInterrupted from None

    def time_left(self) -> float:
        self.raise_if_interrupted()
        left_s = self.deadline - time.monotonic()
        if left_s <= 0:
            raise httpcore.ReadTimeout
        return left_s

    @contextmanager
    def waiting_on(self, stream: httpcore.NetworkStream) -> Iterator[float]:
        with self._changed:
            left_s = self.time_left()
            self._waiting_on = stream.get_extra_info("socket")
        try:
            yield left_s
        finally:
            with self._changed:
                self._waiting_on = None
                self.raise_if_interrupted()

    def establish(self, connect: Callable[[float], httpcore.NetworkStream]) -> httpcore.NetworkStream:
        """Connects on a thread that can be abandoned: a DNS look-up has no timeout and no socket."""
        timeout_s = min(self.time_left(), _CONNECT_TIMEOUT_S)
        outcome: list[httpcore.NetworkStream | Exception] = []
        abandoned = False

        def attempt() -> None:
            result: httpcore.NetworkStream | Exception
            try:
                result = connect(timeout_s)
            except Exception as error:
                result = error
            with self._changed:
                if abandoned and not isinstance(result, Exception):
                    result.close()
                outcome.append(result)
                self._changed.notify_all()

        threading.Thread(target=attempt, name="actions-connect", daemon=True).start()
        with self._changed:
            # Waiting to the deadline gives a host's next address its turn after the first timed out.
            left_s = self.deadline - time.monotonic()
            self._changed.wait_for(lambda: outcome or (self.is_interruptible and self._interrupted), left_s)
            if not outcome:
                abandoned = True
                self.raise_if_interrupted()
                raise httpcore.ConnectTimeout
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return _Stream(outcome[0], self)


class _Backend(httpcore.NetworkBackend):
    def __init__(self, canceller: _Canceller) -> None:
        self._canceller = canceller

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.NetworkStream:
        backend = httpcore.SyncBackend()
        return self._canceller.establish(
            lambda left_s: backend.connect_tcp(host, port, left_s, None, _KEEP_ALIVE)
        )


class _Stream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream, canceller: _Canceller) -> None:
        self._stream = stream
        self._canceller = canceller

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with self._canceller.waiting_on(self._stream) as left_s:
            return self._stream.read(max_bytes, left_s)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        with self._canceller.waiting_on(self._stream) as left_s:
            self._stream.write(buffer, left_s)

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        try:
            return self._canceller.establish(
                lambda left_s: self._stream.start_tls(ssl_context, server_hostname, left_s)
            )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
