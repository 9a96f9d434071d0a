"""One operation against GitHub: all of its requests share a deadline."""

import errno
import resource
import time
from collections.abc import Mapping

import httpcore
import httpx
import msgspec

from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.github.network import Network
from workers.github.proxies import ProxyAddress
from workers.github.reply import Reply
from workers.github.transport import BODY_LIMIT, BodyTooLarge, ConnectionPool

_REDIRECTS = 5
_NO_ANSWER = (
    httpx.HTTPError,
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    OSError,
    ValueError,
)
_HEADERS = {
    "Content-Type": "application/json",
    "Accept-Encoding": "identity",  # so that the limit on a body's size is also one on memory
    "User-Agent": "arcfold",
}


class Call:
    """`what` completes "cannot ..." in messages, where everything in `secrets` is masked."""

    def __init__(self, what: str, pool: ConnectionPool, timeout_s: float) -> None:
        self.what = what
        self.secrets: set[str] = set()
        self._pool = pool
        self._deadline = time.monotonic() + timeout_s

    @property
    def time_left_s(self) -> float:
        return max(self._deadline - time.monotonic(), 0.0)

    def step(self, what: str, share: float = 1.0) -> "Call":
        """A part of this call, which may take `share` of the time that is left."""
        step = Call(what, self._pool, self.time_left_s * share)
        step.secrets = self.secrets
        return step

    def failure(self, cause: Cause, reason: str, status: int = 0, retry_after_s: float = 0.0) -> CallFailed:
        message = scrub(f"cannot {self.what}: {reason}", secrets=self.secrets)
        return CallFailed(cause, message, status, retry_after_s)

    def send(
        self,
        network: Network,
        method: str,
        url: str,
        token: str,
        body: object = None,
        *,
        scheme: str = "Bearer",
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """Returns the answer whatever its status, and raises `CallFailed` if there is none."""
        self.secrets.add(token)
        all_headers = {**_HEADERS, **(headers or {}), "Authorization": f"{scheme} {token}"}
        content = None if body is None else msgspec.json.encode(body)
        target = self._parse(url)
        for _ in range(_REDIRECTS + 1):
            request = httpx.Request(method, target, headers=all_headers, content=content)
            reply = self._exchange(network, request)
            if reply.status not in (301, 302, 307, 308) or "Location" not in reply.headers:
                return reply
            following = self._parse(reply.headers["Location"], target)
            if not _may_carry_token(target, following):
                reason = f"{_origin(target)} redirects to {_origin(following)}, where no token may go"
                raise self.failure(Cause.UNAVAILABLE, f"{reason}; check githubConfigUrl", reply.status)
            target = following
        raise self.failure(Cause.UNAVAILABLE, f"{_origin(target)} redirects without end")

    def _parse(self, url: str, base: httpx.URL | None = None) -> httpx.URL:
        try:
            parsed = base.join(url) if base else self._pool.parse(url)
            if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 65536:
                return parsed
        except (httpx.InvalidURL, ValueError):
            pass
        raise self.failure(Cause.UNAVAILABLE, "GitHub named an address that is no HTTP URL")

    def _exchange(self, network: Network, request: httpx.Request) -> Reply:
        proxy = network.proxies.choose(request.url)
        self.secrets.update(proxy.secrets if proxy else ())
        peer = _origin(request.url) + (f" through the proxy {proxy.url}" if proxy else "")
        try:
            response = self._pool.transport(proxy, network.trust, self._deadline).handle_request(request)
        except (httpx.TimeoutException, httpcore.TimeoutException):
            raise self.failure(Cause.UNAVAILABLE, f"{peer} did not answer in time") from None
        except BodyTooLarge:
            raise self.failure(Cause.UNAVAILABLE, f"{peer} sent more than {BODY_LIMIT >> 20} MiB") from None
        except ImportError:
            reason = "a SOCKS proxy needs the package socksio: install it, or use an HTTP proxy"
            raise self.failure(Cause.CREDENTIALS_MALFORMED, reason) from None
        except _NO_ANSWER as error:
            words = str(error) or type(error).__name__
            if proxy and isinstance(error, httpcore.ProxyError) and words.startswith("407"):
                raise self._proxy_refusal(network, proxy) from None
            if f"[Errno {errno.EMFILE}]" in words:
                limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
                reason = (
                    f"this process is at its limit of {limit} open files: raise it, or add listener replicas"
                )
                raise self.failure(Cause.UNAVAILABLE, reason) from None
            if "CERTIFICATE_VERIFY_FAILED" in words:
                network.may_be_stale = True
                words += "; if it has a private CA, name that in githubServerTLS"
            raise self.failure(Cause.UNAVAILABLE, f"no answer from {peer}: {words}") from None
        if proxy and response.status_code == 407:
            raise self._proxy_refusal(network, proxy)
        assert isinstance(response.stream, httpx.SyncByteStream)
        body = b"".join(response.stream)
        return Reply(self.what, response.status_code, response.headers, body, self.secrets)

    def _proxy_refusal(self, network: Network, proxy: ProxyAddress) -> CallFailed:
        network.may_be_stale = True
        reason = (
            f"the proxy {proxy.url} refuses us (HTTP 407); check the username and password in {proxy.source}"
        )
        return self.failure(Cause.CREDENTIALS_REJECTED, reason, 407)


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode('ascii')}"


def _may_carry_token(source: httpx.URL, target: httpx.URL) -> bool:
    """The same host and port, or the same host's upgrade from HTTP to HTTPS."""
    return source.netloc == target.netloc and target.scheme in (source.scheme, "https")
