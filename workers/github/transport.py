"""The HTTP connections of one thread or fiber."""

import ssl
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import httpcore
import httpx

from workers import fibers
from workers.github.proxies import ProxyAddress
from workers.github.sockets import Backend, Canceller

BODY_LIMIT = 4 * 1024 * 1024

_TRANSPORTS_KEPT = 8


class BodyTooLarge(Exception):
    """The answer exceeds `BODY_LIMIT`."""


class ConnectionPool:
    """Used by one caller, since httpcore's pool is slow when shared; only `interrupt` is for others.

    It hands out httpx transports rather than clients, which would log each URL and carry cookies from
    one scale set's calls into another's.
    """

    def __init__(self, stand_in: httpx.BaseTransport | None = None) -> None:
        self._stand_in = stand_in
        self._canceller = Canceller()
        self._parsed: tuple[str, httpx.URL] | None = None
        self._transports: _Transports = {}  # the least recently used first
        weakref.finalize(self, _close, self._transports)

    def parse(self, url: str) -> httpx.URL:
        """That is slow, and polls ask for the same again and again."""
        if self._parsed is None or self._parsed[0] != url:
            self._parsed = url, httpx.URL(url)
        return self._parsed[1]

    def transport(
        self, proxy: ProxyAddress | None, trust: ssl.SSLContext, deadline: float
    ) -> httpx.BaseTransport:
        """The transport for an exchange that must end by `deadline`, on the monotonic clock."""
        self._canceller.deadline = deadline
        self._canceller.time_left()
        if self._stand_in is not None:
            return self._stand_in
        kept = self._transports.pop((proxy, trust), None)
        self._transports[proxy, trust] = kept or _Transport(proxy, trust, Backend(self._canceller))
        if len(self._transports) > _TRANSPORTS_KEPT:
            self._transports.pop(next(iter(self._transports))).close()
        return self._transports[proxy, trust]

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        self._canceller.interruptible = fibers.current()
        try:
            self._canceller.raise_if_interrupted()
            yield
        finally:
            self._canceller.interruptible = None

    def interrupt(self) -> None:
        """Aborts the `interruptible` block that is running, or else the next one."""
        self._canceller.interrupt()

    def close(self) -> None:
        _close(self._transports)


class _Transport(httpx.BaseTransport):
    """httpx's own transport takes no network backend. This one raises httpcore's errors as they are."""

    def __init__(self, proxy: ProxyAddress | None, trust: ssl.SSLContext, backend: Backend) -> None:
        via = None
        if proxy is not None:
            login = (proxy.username.encode(), proxy.password.encode()) if proxy.login else None
            proxy_trust = trust if proxy.url.startswith("https:") else None
            via = httpcore.Proxy(_core_url(httpx.URL(proxy.url)), login, ssl_context=proxy_trust)
        self._pool = httpcore.ConnectionPool(
            trust, via, None, max_keepalive_connections=4, keepalive_expiry=30.0, network_backend=backend
        )

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url, headers, content = _core_url(request.url), request.headers.raw, request.content or None
        with self._pool.stream(request.method, url, headers=headers, content=content) as response:
            body = bytearray()
            for chunk in response.iter_stream():
                body += chunk
                if len(body) > BODY_LIMIT:
                    raise BodyTooLarge
        # As a stream, httpx does not decompress it, which would undo the limit.
        return httpx.Response(response.status, headers=response.headers, stream=httpx.ByteStream(bytes(body)))

    def close(self) -> None:
        self._pool.close()


_Transports = dict[tuple[ProxyAddress | None, ssl.SSLContext], _Transport]


def _close(transports: _Transports) -> None:
    while transports:
        transports.popitem()[1].close()


def _core_url(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
