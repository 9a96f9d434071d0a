"""Sends authenticated requests to the Actions service for one `Access`."""

from collections.abc import Callable, Mapping

from events.failures import Cause
from workers.github.call import Call
from workers.github.reply import Reply
from workers.github.sign_in import AdminToken
from workers.github.token_cache import TokenCache
from workers.github.transport import ConnectionPool
from workers.github.urls import service_url


class Service:
    """Stateless: the token cache is looked up for each request, so that it can be dropped."""

    def __init__(
        self,
        token_cache: Callable[[], TokenCache],
        pool: Callable[[], ConnectionPool],
        new_pool: Callable[[], ConnectionPool],
        timeout_s: float,
    ) -> None:
        self.token_cache = token_cache
        self.new_pool = new_pool
        self.timeout_s = timeout_s
        self._pool = pool

    def begin(self, what: str) -> Call:
        return Call(what, self._pool(), self.timeout_s)

    def as_admin(
        self,
        call: Call,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, str | int] | None = None,
    ) -> Reply:
        """Returns any answer but a rate limit or a refusal of our credentials."""
        cache = self.token_cache()

        def attempt(token: AdminToken) -> Reply:
            token.limit.check(call)
            url = service_url(token.service_url, path, query)
            return token.limit.observe(call.send(cache.network(call), method, url, token.value, body))

        token = cache.token(call)
        reply = attempt(token)
        if reply.is_refusal:
            reply = attempt(cache.replace(call, token, revoked=reply.status == 401))
        if reply.is_refusal:
            advice = f"check the permissions of the credentials in {cache.reader.name}"
            raise cache.remember(reply.failure(Cause.CREDENTIALS_REJECTED, advice))
        return reply

    def as_listener(
        self,
        call: Call,
        method: str,
        url: str,
        token: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """A request with a queue's token, which needs no valid admin token."""
        cache = self.token_cache()
        admin = cache.last_token
        if admin is not None:
            admin.limit.check(call)
        reply = call.send(cache.network(call), method, url, token, body, headers=headers)
        if admin is not None:
            return admin.limit.observe(reply)
        if reply.is_rate_limit:
            raise reply.failure(Cause.RATE_LIMITED)
        return reply
