"""Sends raw requests through the `kubernetes` client's connection pool."""

import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import urllib3
from urllib3.exceptions import HTTPError, ProtocolError, ReadTimeoutError, SSLError

from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.kube.config import ClusterError, describe_config_error, load_client

_CONNECT_TIMEOUT_S = 5.0
_THROTTLED_RETRIES = 4
_THROTTLED_WAIT_S = 10.0  # in all; a longer wait is left to the caller
_RELOAD_INTERVAL_S = 10.0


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
    def __init__(self, kubeconfig: str | None, pool_size: int, qps: float, timeout_s: float) -> None:
        self._kubeconfig = kubeconfig
        self._pool_size = pool_size
        self._timeout_s = timeout_s
        self._pacer = Pacer(qps) if qps > 0 else None
        self._client: Any = load_client(kubeconfig, pool_size)
        self._credentials_lock = threading.Lock()
        self._next_reload_at = 0.0
        self.host: str = self._client.configuration.host

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int] | None = None,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        stream_for_s: float | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """Returns the answer whatever its status. With `stream_for_s`, a 200's body is left unread.

        A write is repeated only after a 401 or a 429, which the server gives before it acts.
        """
        given = {key: value for key, value in (query or {}).items() if value != ""}
        url = self.host + path + (f"?{urlencode(given)}" if given else "")
        may_reconnect = method == "GET"
        may_reload = True
        retries, patience_s = _THROTTLED_RETRIES, _THROTTLED_WAIT_S
        while True:
            client = self._client
            try:
                response = self._send_once(client, method, url, body, headers or {}, stream_for_s)
            except (HTTPError, OSError, ValueError) as error:
                if isinstance(error, ProtocolError | SSLError | ReadTimeoutError):
                    # After a restart of the server, the other pooled connections are dead as well.
                    client.rest_client.pool_manager.clear()
                if may_reconnect and isinstance(error, ProtocolError | SSLError):
                    may_reconnect = False
                    continue
                raise self.unreachable(error) from None
            if response.status == 401 and may_reload and self._reload_credentials(client):
                may_reload = False
            elif response.status == 429 and retries and (wait_s := retry_after(response)) <= patience_s:
                retries, patience_s = retries - 1, patience_s - wait_s
                time.sleep(wait_s)
            else:
                return response

    def unreachable(self, error: Exception) -> CallFailed:
        if isinstance(error, ReadTimeoutError):
            reason = "it did not answer in time"
        else:
            reason = str(error.__cause__ or error) or type(error).__name__
        words = f"cannot reach the API server at {self.host} ({reason}): check the cluster and the kubeconfig"
        return CallFailed(Cause.UNAVAILABLE, scrub(words, secrets=self.secrets()))

    def secrets(self) -> Iterable[str]:
        return [value.strip().rpartition(" ")[2] for value in self._client.configuration.api_key.values()]

    def close(self) -> None:
        self._client.rest_client.pool_manager.clear()

    def _send_once(
        self,
        client: Any,
        method: str,
        url: str,
        body: bytes | Iterable[bytes] | None,
        headers: Mapping[str, str],
        stream_for_s: float | None,
    ) -> urllib3.BaseHTTPResponse:
        if self._pacer is not None:
            time.sleep(self._pacer.reserve())
        response: urllib3.BaseHTTPResponse = client.rest_client.pool_manager.urlopen(
            method,
            url,
            body=body,
            headers={"Accept": "application/json", "User-Agent": "arcfold", **self._login(client), **headers},
            timeout=urllib3.Timeout(connect=_CONNECT_TIMEOUT_S, read=stream_for_s or self._timeout_s),
            retries=False,
            redirect=False,
            preload_content=stream_for_s is None,
        )
        if stream_for_s is not None and response.status != 200:
            response.read(cache_content=True)
        return response

    def _login(self, client: Any) -> dict[str, str]:
        # Tokens are refreshed inside `auth_settings`; the lock keeps that to one run of an exec plugin.
        with self._credentials_lock:
            try:
                settings = client.configuration.auth_settings().values()
            except Exception as error:  # from any of the loader's many credential providers
                words = f"cannot refresh the cluster credentials: {describe_config_error(error)}"
                raise CallFailed(Cause.UNAVAILABLE, words) from None
        return {setting["key"]: setting["value"].strip() for setting in settings if setting["value"]}

    def _reload_credentials(self, refused: Any) -> bool:
        """The loader never renews a token file, a client certificate or a token with no stated expiry."""
        with self._credentials_lock:
            if self._client is refused and time.monotonic() >= self._next_reload_at:
                self._next_reload_at = time.monotonic() + _RELOAD_INTERVAL_S
                with suppress(ClusterError):
                    fresh = load_client(self._kubeconfig, self._pool_size)
                    # Someone may have switched the file's context: its credentials are not for this host.
                    if fresh.configuration.host == self.host:
                        self._client = fresh
            return self._client is not refused


def retry_after(response: urllib3.BaseHTTPResponse) -> float:
    value = response.headers.get("Retry-After", "").strip()
    if value.isascii() and value.isdigit():
        return min(float(value), 3600.0)
    return 1.0 if response.status == 429 else 0.0
