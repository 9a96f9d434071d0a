"""The sockets below httpcore. Each wait obeys the deadline of the whole exchange, and can be interrupted.

httpcore's own time each read by itself, so a server that drips bytes never trips them; nothing can abort
them from outside; and they block their thread, which a fiber must not.
"""

import ipaddress
import os
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import httpcore

from workers import fibers

T = TypeVar("T")

_CONNECT_TIMEOUT_S = 10.0  # for each of a host's addresses, and for a handshake
_GLANCE_S = 0.1  # at which a thread looks for an interruption
_LONGEST_WAIT_S = 3600.0
_TLS_RECORD = 16384  # a TLS connection keeps buffers as large as the most that it was given at once
# Probes keep a NAT or load balancer from dropping a long poll as idle.
_OPTIONS = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 15), ("TCP_KEEPCNT", 4))
    if hasattr(socket, name)
]

_look_ups: dict[tuple[str, int], fibers.Errand[Sequence[Any]]] = {}


class PollInterrupted(Exception):
    """`MessageQueue.interrupt` was called. Nothing is lost: unacknowledged messages come again."""


class Canceller:
    """The deadline and the interruption that every wait on one caller's connections obeys."""

    def __init__(self) -> None:
        self.deadline = 0.0
        self.interruptible: fibers.Waiter | None = None
        self._interrupted = False

    def interrupt(self) -> None:
        self._interrupted = True
        if waiter := self.interruptible:
            waiter.wake()

    def raise_if_interrupted(self) -> None:
        if self.interruptible and self._interrupted:
            self._interrupted = False
            raise PollInterrupted from None

    def time_left(self) -> float:
        self.raise_if_interrupted()
        left_s = self.deadline - time.monotonic()
        if left_s <= 0:
            raise httpcore.ReadTimeout
        return left_s

    def wait_on(self, sock: socket.socket, *, writing: bool = False) -> None:
        waiter = fibers.current()
        longest_s = _GLANCE_S if self.interruptible and not fibers.is_fiber() else _LONGEST_WAIT_S
        while not waiter.wait_on(sock, min(self.time_left(), longest_s), writing=writing):
            pass

    def briefly(self, work: Callable[[], T]) -> T:
        deadline = self.deadline
        self.deadline = min(deadline, time.monotonic() + _CONNECT_TIMEOUT_S)
        try:
            return work()
        finally:
            self.deadline = deadline


class Backend(httpcore.NetworkBackend):
    """Its streams raise `OSError` where httpcore need not know the difference."""

    def __init__(self, canceller: Canceller) -> None:
        self._canceller = canceller

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.NetworkStream:
        *others, last = self._addresses(host, port)
        for family, *_, address in others:
            with suppress(OSError, httpcore.TimeoutException):
                return self._canceller.briefly(partial(self._connect, family, address))
        return self._canceller.briefly(partial(self._connect, last[0], last[-1]))

    def _addresses(self, host: str, port: int) -> Sequence[Any]:
        """A look-up has no timeout and no socket, so it runs on a thread. All who ask meanwhile share it."""
        look_up = partial(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
        if _is_address(host):
            return look_up()
        errand = _look_ups.get((host, port))
        if errand is None or errand.is_done:
            errand = _look_ups[host, port] = fibers.Errand("actions-look-up", look_up)
        return errand.result(self._canceller.time_left)

    def _connect(self, family: int, address: Any) -> httpcore.NetworkStream:
        self._canceller.time_left()
        sock = socket.socket(family, socket.SOCK_STREAM)
        try:
            sock.setblocking(False)
            for option in _OPTIONS:
                sock.setsockopt(*option)
            with suppress(BlockingIOError):
                sock.connect(address)
            self._canceller.wait_on(sock, writing=True)
            if number := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(number, os.strerror(number))
        except BaseException:
            sock.close()
            raise
        return _Plain(sock, self._canceller)


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


class _Stream(httpcore.NetworkStream):
    def __init__(self, sock: socket.socket, canceller: Canceller) -> None:
        self._socket = sock
        self._canceller = canceller

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        try:
            return self._canceller.briefly(partial(_Tls, self, ssl_context, server_hostname))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._socket.close()

    def get_extra_info(self, info: str) -> Any:
        if info != "is_readable":  # by which httpcore tells that the server has closed an idle connection
            return None
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True


class _Plain(_Stream):
    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        while True:
            self._canceller.wait_on(self._socket)  # first, so that a flood cannot keep other fibers waiting
            with suppress(BlockingIOError):
                return self._socket.recv(max_bytes)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        while buffer:
            self._canceller.time_left()
            try:
                buffer = buffer[self._socket.send(buffer) :]
            except BlockingIOError:
                self._canceller.wait_on(self._socket, writing=True)
            except OSError as error:  # httpcore then reads what the server said before it hung up
                raise httpcore.WriteError(error) from None


class _Tls(_Stream):
    """Over any stream, since a proxy may speak TLS too."""

    def __init__(self, below: _Stream, trust: ssl.SSLContext, hostname: str | None) -> None:
        super().__init__(below._socket, below._canceller)
        self._below = below
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = trust.wrap_bio(self._incoming, self._outgoing, server_hostname=hostname)
        self._carry_out(self._tls.do_handshake)

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            return self._carry_out(partial(self._tls.read, min(max_bytes, _TLS_RECORD)))
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):  # HTTP tells by itself if the answer is whole
            return b""

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        while buffer:
            buffer = buffer[self._carry_out(partial(self._tls.write, buffer[:_TLS_RECORD])) :]

    def _carry_out(self, step: Callable[[], T]) -> T:
        while True:
            with suppress(ssl.SSLWantReadError):
                result = step()
                self._below.write(self._outgoing.read())
                return result
            self._below.write(self._outgoing.read())
            if received := self._below.read(_TLS_RECORD):
                self._incoming.write(received)
            else:
                self._incoming.write_eof()
