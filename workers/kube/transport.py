"""Sends raw requests through the `kubernetes` client's connection pool."""

import threading
import time
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from urllib.parse import urlencode, urlsplit

import urllib3
from urllib3.exceptions import HTTPError, ProtocolError, ReadTimeoutError, SSLError

from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.kube.refusals import write_timed_out

_SERVER_WRITE_LIMIT_S = 34.0  # what the API server allows a write, with all its admission webhooks
_ANSWER_MARGIN_S = 5.0  # beyond the server's own deadline, for its answer to arrive
_CONNECT_TIMEOUT_S = 5.0
_THROTTLED_RETRIES = 4
_THROTTLED_WAIT_S = 10.0  # in all; a longer wait is left to the caller
_NO_LOGIN_WITHOUT_TLS = (
    "wants a login, and no credential is sent over http://. Use https://, or if it is a proxy, renew its own"
)


class Pacer:
    """A token bucket that allows a burst of one second's requests."""

    def __init__(self, qps: float) -> None:
        self._qps = qps
        self._tokens = self._burst = max(qps, 1.0)
        self._filled_at = time.monotonic()
        self._lock = threading.Lock()

    def reserve(self) -> float:
        """Takes the next slot, and returns how many seconds away it is."""
        with self._lock:
            now = time.monotonic()
            self._tokens = min(self._burst, self._tokens + (now - self._filled_at) * self._qps) - 1
            self._filled_at = now
            return max(0.0, -self._tokens / self._qps)


class Transport:
    def __init__(
        self, kubeconfig: str | None, pool_size: int, qps: float, timeout_s: float, context: str = ""
    ) -> None:
        # The `kubernetes` package takes 0.3 s to import, which offline commands should not pay.
        from workers.kube.connector import Connector

        self._timeout_s = timeout_s
        self._pacer = Pacer(qps) if qps > 0 else None
        self._connector = Connector(kubeconfig, pool_size, context)
        self.destination = self._connector.destination
        self.host = self.destination.server
        self._direct: tuple[urllib3.PoolManager, urllib3.HTTPConnectionPool, str] | None = None

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int] | None = None,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        stream_for_s: float | None = None,
        server_limit_s: float = _SERVER_WRITE_LIMIT_S,
    ) -> urllib3.BaseHTTPResponse:
        """Returns the answer whatever its status. With `stream_for_s`, a 200's body is left unread.

        A write is repeated only after a 401 or a 429, which the server gives before it acts.
        It is waited for a little longer than `server_limit_s`, after which the server gives it up.
        """
        given = {key: value for key, value in (query or {}).items() if value != ""}
        target = path + (f"?{urlencode(given)}" if given else "")
        may_reconnect = is_read = method == "GET"
        timeout_s = (stream_for_s or self._timeout_s) if is_read else server_limit_s + _ANSWER_MARGIN_S
        renewed = False
        retries, patience_s = _THROTTLED_RETRIES, _THROTTLED_WAIT_S
        while True:
            if self._pacer is not None:
                time.sleep(self._pacer.reserve())
            client, sent_at = self._connector.client(), time.monotonic()
            try:
                pool, prefix = self._route(client.pool)
                response = pool.urlopen(
                    method,
                    prefix + target,
                    body=body,
                    headers={**client.headers, **(headers or {})},
                    timeout=urllib3.Timeout(connect=_CONNECT_TIMEOUT_S, read=timeout_s),
                    retries=False,
                    redirect=False,
                    preload_content=stream_for_s is None,
                )
                if stream_for_s is not None and response.status != 200:
                    response.read(cache_content=True)
            except (HTTPError, OSError, ValueError) as error:
                if isinstance(error, ProtocolError | SSLError | ReadTimeoutError):
                    # After a restart of the server, the other pooled connections are dead as well.
                    client.pool.clear()
                    self._direct = None
                if may_reconnect and isinstance(error, ProtocolError | SSLError):
                    may_reconnect = False
                    continue
                waited_s = time.monotonic() - sent_at
                if not is_read and _ran_out_of_time(error, waited_s, server_limit_s):
                    words = write_timed_out(f"no answer from {self.host} in {waited_s:.0f} s")
                    raise CallFailed(Cause.UNAVAILABLE, words, HTTPStatus.GATEWAY_TIMEOUT.value) from None
                raise self.unreachable(error) from None
            if response.status == 401 and self.host.startswith("http:"):
                raise CallFailed(Cause.UNAVAILABLE, scrub(f"{self.host} {_NO_LOGIN_WITHOUT_TLS}"), 401)
            if renewed and response.status != 401:
                self._connector.accepted()
            if response.status == 401 and not renewed and self._connector.renew(client):
                renewed = True
            elif response.status == 429 and retries and (wait_s := retry_after(response)) <= patience_s:
                retries, patience_s = retries - 1, patience_s - wait_s
                time.sleep(wait_s)
            else:
                return response

    def _route(
        self, manager: urllib3.PoolManager
    ) -> tuple[urllib3.PoolManager | urllib3.HTTPConnectionPool, str]:
        """What to ask, and the start of the URL. A manager would look its one pool up anew each time."""
        if self._connector.proxy:
            return manager, self.host
        direct = self._direct
        if direct is None or direct[0] is not manager:
            direct = self._direct = manager, manager.connection_from_url(self.host), urlsplit(self.host).path
        return direct[1], direct[2]

    def unreachable(self, error: Exception) -> CallFailed:
        if isinstance(error, ReadTimeoutError):
            reason = "it did not answer in time"
        else:
            reason = str(error.__cause__ or error) or type(error).__name__
        way, fix = "", "check the cluster and the kubeconfig"
        if proxy := self._connector.proxy:
            way, fix = (
                f" through the proxy {proxy.url}",
                f"check the cluster, and the proxy in {proxy.source}",
            )
        words = f"cannot reach the API server at {self.host}{way} ({reason}): {fix}"
        return CallFailed(Cause.UNAVAILABLE, scrub(words, secrets=self.secrets()))

    def secrets(self) -> Iterable[str]:
        return self._connector.secrets()

    def close(self) -> None:
        self._connector.latest.pool.clear()
        self._direct = None


def _ran_out_of_time(error: Exception, waited_s: float, server_limit_s: float) -> bool:
    if isinstance(error, ReadTimeoutError):  # a stalled handshake raises this too, but sooner
        return waited_s >= server_limit_s + _ANSWER_MARGIN_S
    # At its deadline the server may hang up instead of answering 504.
    hung_up = isinstance(error, ProtocolError | SSLError)
    return hung_up and waited_s >= min(server_limit_s, _SERVER_WRITE_LIMIT_S)


def retry_after(response: urllib3.BaseHTTPResponse) -> float:
    value = response.headers.get("Retry-After", "").strip()
    if value.isascii() and value.isdigit():
        return min(float(value), 3600.0)
    return 1.0 if response.status == 429 else 0.0
