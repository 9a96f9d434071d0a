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
from typing import Any, TypeAlias

import httpcore
import httpx

from workers.github.proxies import ProxyAddress

_TRANSPORTS_KEPT = 8
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=4, keepalive_expiry=30.0)
_CONNECT_TIMEOUT_S = 10.0
# Probes keep a NAT or load balancer from dropping a long poll as idle.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 15), ("TCP_KEEPCNT", 4))
    if hasattr(socket, name)
]

_Transports: TypeAlias = dict[tuple[ProxyAddress | None, ssl.SSLContext], httpx.HTTPTransport]


class PollInterrupted(Exception):
    """`MessageQueue.interrupt` was called. Nothing is lost: unacknowledged messages come again."""


class Line:
    """Used by one thread, since httpcore's pool is slow when shared; only `interrupt` is for others.

    It hands out httpx transports rather than clients, which would log each URL and carry cookies from
    one scale set's calls into another's.
    """

    def __init__(self, stand_in: httpx.BaseTransport | None = None) -> None:
        self._stand_in = stand_in
        self._guard = _Guard()
        self._transports: _Transports = {}
        weakref.finalize(self, _close_all, self._transports)

    def transport(
        self, proxy: ProxyAddress | None, trust: ssl.SSLContext, deadline: float
    ) -> httpx.BaseTransport:
        """The transport for an exchange that must end by `deadline`, on the monotonic clock."""
        self._guard.deadline = deadline
        self._guard.time_left()
        if self._stand_in is not None:
            return self._stand_in
        transport = self._transports.pop((proxy, trust), None) or self._open(proxy, trust)
        self._transports[proxy, trust] = transport
        if len(self._transports) > _TRANSPORTS_KEPT:
            self._transports.pop(next(iter(self._transports))).close()
        return transport

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        self._guard.listening = True
        try:
            self._guard.raise_if_interrupted()
            yield
        finally:
            self._guard.listening = False

    def interrupt(self) -> None:
        """Aborts the `interruptible` block that is running, or else the next one."""
        self._guard.interrupt()

    def close(self) -> None:
        _close_all(self._transports)

    def _open(self, proxy: ProxyAddress | None, trust: ssl.SSLContext) -> httpx.HTTPTransport:
        via = None
        if proxy is not None:
            proxy_trust = trust if proxy.url.startswith("https:") else None
            via = httpx.Proxy(proxy.url, auth=proxy.login, ssl_context=proxy_trust)
        transport = httpx.HTTPTransport(verify=trust, proxy=via, limits=_LIMITS)
        transport._pool._network_backend = _Backend(self._guard)  # httpx has no parameter for it
        return transport


def _close_all(transports: _Transports) -> None:
    while transports:
        transports.popitem()[1].close()


class _Guard:
    """The deadline and the interruption that every wait on a line obeys."""

    def __init__(self) -> None:
        self.deadline = 0.0
        self.listening = False
        self._interrupted = False
        self._waiting_on: socket.socket | None = None
        self._changed = threading.Condition()

    def interrupt(self) -> None:
        with self._changed:
            self._interrupted = True
            self._changed.notify_all()
            if self.listening and self._waiting_on is not None:
                with suppress(OSError):
                    # An SSLSocket's own method would drop the TLS state under the thread that reads.
                    socket.socket.shutdown(self._waiting_on, socket.SHUT_RDWR)

    def raise_if_interrupted(self) -> None:
        with self._changed:
            if self.listening and self._interrupted:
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
        """Connects on a thread that can be left behind: a DNS look-up has no timeout and no socket."""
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
            self._changed.wait_for(lambda: outcome or (self.listening and self._interrupted), left_s)
            if not outcome:
                abandoned = True
                self.raise_if_interrupted()
                raise httpcore.ConnectTimeout
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return _Stream(outcome[0], self)


class _Backend(httpcore.NetworkBackend):
    def __init__(self, guard: _Guard) -> None:
        self._guard = guard

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.NetworkStream:
        backend = httpcore.SyncBackend()
        return self._guard.establish(
            lambda left_s: backend.connect_tcp(host, port, left_s, None, _KEEP_ALIVE)
        )


class _Stream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream, guard: _Guard) -> None:
        self._stream = stream
        self._guard = guard

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with self._guard.waiting_on(self._stream) as left_s:
            return self._stream.read(max_bytes, left_s)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        with self._guard.waiting_on(self._stream) as left_s:
            self._stream.write(buffer, left_s)

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        try:
            return self._guard.establish(
                lambda left_s: self._stream.start_tls(ssl_context, server_hostname, left_s)
            )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
