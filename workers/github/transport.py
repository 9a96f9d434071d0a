"""The HTTP connections of one thread or fiber."""

import ssl
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import httpcore
import httpx

from workers import fibers
from workers.github.direct import BODY_LIMIT, KEEP_ALIVE_S, BodyTooLarge, Direct, Request, Response
from workers.github.proxies import ProxyAddress
from workers.github.sockets import Backend, Canceller

_ROUTES_KEPT = 8


class ConnectionPool:
    """Used by one caller, since httpcore's pool is slow when shared; only `interrupt` is for others.

    It uses no httpx client, which would log each URL and carry cookies from one set's calls into another's.
    """

    def __init__(self, stand_in: httpx.BaseTransport | None = None) -> None:
        self._stand_in = stand_in
        self._canceller = Canceller()
        self._parsed: tuple[str, httpx.URL] | None = None
        self._routes: _Routes = {}  # the least recently used first
        weakref.finalize(self, _close, self._routes)

    def parse(self, url: str) -> httpx.URL:
        """That is slow, and polls ask for the same again and again."""
        if self._parsed is None or self._parsed[0] != url:
            self._parsed = url, httpx.URL(url)
        return self._parsed[1]

    def exchange(
        self, request: Request, proxy: ProxyAddress | None, trust: ssl.SSLContext, deadline: float
    ) -> Response:
        """It ends by `deadline`, on the monotonic clock. Raises httpcore's errors, and `OSError`."""
        self._canceller.deadline = deadline
        self._canceller.time_left()
        if self._stand_in is not None:
            answer = self._stand_in.handle_request(_for_httpx(request))
            assert isinstance(answer.stream, httpx.SyncByteStream)
            return Response(answer.status_code, answer.headers.raw, b"".join(answer.stream))
        route = self._routes.pop((proxy, trust), None)
        if route is None:
            backend = Backend(self._canceller)
            route = _Proxied(proxy, trust, backend) if proxy else Direct(trust, backend)
        self._routes[proxy, trust] = route
        if len(self._routes) > _ROUTES_KEPT:
            self._routes.pop(next(iter(self._routes))).close()
        return route.exchange(request)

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
        _close(self._routes)


class _Proxied:
    """httpx's own transport takes no network backend."""

    def __init__(self, proxy: ProxyAddress, trust: ssl.SSLContext, backend: Backend) -> None:
        login = (proxy.username.encode(), proxy.password.encode()) if proxy.login else None
        proxy_trust = trust if proxy.url.startswith("https:") else None
        via = httpcore.Proxy(_core_url(httpx.URL(proxy.url)), login, ssl_context=proxy_trust)
        self._pool = httpcore.ConnectionPool(
            trust,
            via,
            None,
            max_keepalive_connections=4,
            keepalive_expiry=KEEP_ALIVE_S,
            network_backend=backend,
        )

    def exchange(self, request: Request) -> Response:
        url, headers = _core_url(request.url), _for_httpx(request).headers.raw
        with self._pool.stream(request.method, url, headers=headers, content=request.content) as response:
            body = bytearray()
            for chunk in response.iter_stream():
                body += chunk
                if len(body) > BODY_LIMIT:
                    raise BodyTooLarge
        return Response(response.status, response.headers, bytes(body))

    def close(self) -> None:
        self._pool.close()


_Routes = dict[tuple[ProxyAddress | None, ssl.SSLContext], Direct | _Proxied]


def _close(routes: _Routes) -> None:
    while routes:
        routes.popitem()[1].close()


def _for_httpx(request: Request) -> httpx.Request:
    return httpx.Request(request.method, request.url, headers=request.headers, content=request.content)


def _core_url(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
