"""Sends authenticated requests to the Actions service for one `Access`."""

from collections.abc import Callable, Mapping

from events.failures import Cause
from workers.github.call import Call
from workers.github.chain import Grant
from workers.github.line import Line
from workers.github.login import Login
from workers.github.reply import Reply
from workers.github.urls import service_url


class Service:
    """Holds no state: the login is looked up for each request, so that it can be pruned or forgotten."""

    def __init__(
        self,
        login: Callable[[], Login],
        thread_line: Callable[[], Line],
        new_line: Callable[[], Line],
        timeout_s: float,
    ) -> None:
        self.login = login
        self.new_line = new_line
        self.timeout_s = timeout_s
        self._thread_line = thread_line

    def begin(self, what: str) -> Call:
        return Call(what, self._thread_line(), self.timeout_s)

    def as_admin(
        self,
        call: Call,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, str | int] | None = None,
    ) -> Reply:
        """Returns any answer but a rate limit or a refusal of our credentials."""
        login = self.login()

        def attempt(grant: Grant) -> Reply:
            grant.limit.check(call)
            url = service_url(grant.service_url, path, query)
            return grant.limit.observe(call.send(login.route(call), method, url, grant.token, body))

        grant = login.grant(call)
        reply = attempt(grant)
        if reply.is_refusal:
            reply = attempt(login.replace(call, grant, revoked=reply.status == 401))
        if reply.is_refusal:
            advice = f"check the permissions of the credentials in {login.sources.name}"
            raise login.remember(reply.failure(Cause.CREDENTIALS_REJECTED, advice))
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
        """A request with a queue's token, which works on while no admin token can be had."""
        login = self.login()
        grant = login.last_grant
        if grant is not None:
            grant.limit.check(call)
        reply = call.send(login.route(call), method, url, token, body, headers=headers)
        if grant is not None:
            return grant.limit.observe(reply)
        if reply.is_rate_limit:
            raise reply.failure(Cause.RATE_LIMITED)
        return reply
