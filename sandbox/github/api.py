"""Answers HTTP requests from the core, after checking their tokens. No I/O, and no waiting."""

import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

from sandbox.github import routes, wire
from sandbox.github.auth import Authority, Token
from sandbox.github.core import Core, scope_key
from sandbox.github.model import DEFAULT_GROUP_ID, Entry, ServiceError, Session
from sandbox.github.scope import Scope
from sandbox.github.wire import Response

T = TypeVar("T")
_UNLIMITED = 2**31 - 1


@dataclass(slots=True)
class Exchange:
    """One request. `owner`, `scale_set` and `session` say what it is about, whether or not it is allowed."""

    operation: str
    path: Mapping[str, str]
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: Any
    received_at: float
    owner: str | None = None
    scale_set: str | None = None
    session: Session | None = None
    capacity_declared: bool = False

    def credential(self, scheme: str = "Bearer") -> str:
        given, _, value = self.headers.get("authorization", "").partition(" ")
        return value if given.lower() == scheme.lower() else ""

    def field(self, name: str, kind: type[T], default: T | None = None) -> T:
        if not isinstance(self.body, dict):
            raise _bad_request("The body must be a JSON object.")
        value = self.body.get(name.lower()) or default
        if not isinstance(value, kind):
            raise _bad_request(f"{name} is missing, or has the wrong type.")
        return value

    @property
    def scale_set_id(self) -> int:
        return int(self.path["scale_set"])


class Api:
    """Each operation in `routes` is the method of that name with an underscore in front."""

    def __init__(self, core: Core, authority: Authority, base_url: str) -> None:
        self._core = core
        self._world = core.world
        self._authority = authority
        self._base_url = base_url
        self._service_url = base_url + routes.SERVICE_ROOTS[core.world.generation]
        self._router = routes.Router(core.world.generation)

    def read(
        self, method: str, path: str, query: Mapping[str, str], headers: Mapping[str, str], body: bytes
    ) -> Exchange:
        operation, parts = self._router.match(method, path)
        exchange = Exchange(
            operation,
            parts,
            wire.lower_keys(dict(query)),
            wire.lower_keys(dict(headers)),
            None,
            self._world.now(),
        )
        # Whatever is unreadable here is refused later, by the operation that needs it.
        with contextlib.suppress(ValueError, ServiceError):
            exchange.body = wire.lower_keys(json.loads(body)) if body else None
            self._identify(exchange)
        return exchange

    def answer(self, exchange: Exchange) -> Response:
        """A poll that finds nothing answers 202 at once, and may be asked again."""
        operation: Callable[[Exchange], Response] = getattr(self, f"_{exchange.operation}")
        try:
            return operation(exchange)
        except ServiceError as error:
            return wire.refusal(error, self._world.settings)

    def _identify(self, exchange: Exchange) -> None:
        path = exchange.path
        if exchange.operation in ("registration_token", "get_runner_group"):
            exchange.owner = scope_key(path.get("org") or path.get("repo") or path["enterprise"])
        elif exchange.operation == "admin_token":
            exchange.owner = scope_key(urlsplit(exchange.field("url", str)).path)
        elif (token := self._authority.tokens.get(exchange.credential())) and token.scope:
            exchange.owner, exchange.session = token.scope, token.session
            scope = self._core.scope(token.scope)
            if token.session:
                exchange.scale_set = token.session.scale_set.name
            elif "scale_set" in path:
                exchange.scale_set = scope.get_scale_set(exchange.scale_set_id).name
            elif "runner" in path:
                exchange.scale_set = scope.get_runner(int(path["runner"])).scale_set.name
            elif exchange.operation == "create_scale_set":
                exchange.scale_set = exchange.field("name", str)
            else:
                exchange.scale_set = exchange.query.get("name")

    def _unknown(self, exchange: Exchange) -> Response:
        return wire.plain_text(404, "404 page not found")

    # The REST API

    def _installation_token(self, exchange: Exchange) -> Response:
        installation = int(exchange.path["installation"])
        return _issued(self._authority.installation_token(installation, exchange.credential()))

    def _registration_token(self, exchange: Exchange) -> Response:
        bearer = exchange.credential() or exchange.credential("token")
        return _issued(self._authority.registration_token(bearer, exchange.owner or ""))

    def _admin_token(self, exchange: Exchange) -> Response:
        if exchange.owner is None or exchange.field("runner_event", str, "") != "register":
            raise ServiceError(422, None, 'The body needs "url", and "runner_event": "register".')
        token = self._authority.admin_token(exchange.credential("RemoteAuth"), exchange.owner)
        return wire.respond(
            200, {"url": self._service_url, "token_schema": "OAuthAccessToken", "token": token.value}
        )

    def _get_runner_group(self, exchange: Exchange) -> Response:
        owner = exchange.owner or ""
        self._authority.runner_manager(exchange.credential() or exchange.credential("token"), owner)
        group = self._core.scope(owner).groups.get(int(exchange.path["group"]))
        if group is None or "repo" in exchange.path:
            raise ServiceError(404, None, "Not Found")
        described = {"id": group.id, "name": group.name, "default": group.id == DEFAULT_GROUP_ID}
        return wire.respond(
            200, {**described, "allows_public_repositories": group.allows_public_repositories}
        )

    # Calls with the admin token

    def _find_runner_group(self, exchange: Exchange) -> Response:
        scope, name = self._scope(exchange), exchange.query.get("groupname")
        found = scope.groups.values() if name is None else filter(None, [scope.find_group(name)])
        return self._ok(wire.listing(map(wire.group, found)))

    def _find_scale_set(self, exchange: Exchange) -> Response:
        scope, name = self._scope(exchange), exchange.query.get("name")
        group_id = _number(exchange.query, "runnergroupid", DEFAULT_GROUP_ID)
        found = (
            scope.scale_sets.values()
            if name is None
            else filter(None, [scope.find_scale_set(name, group_id)])
        )
        return self._ok(wire.listing(map(wire.scale_set, found)))

    def _get_scale_set(self, exchange: Exchange) -> Response:
        return self._ok(wire.scale_set(self._scope(exchange).get_scale_set(exchange.scale_set_id)))

    def _create_scale_set(self, exchange: Exchange) -> Response:
        created = self._scope(exchange).create_scale_set(
            exchange.field("name", str),
            exchange.field("runnerGroupId", int),
            _labels(exchange),
            bool(exchange.field("runnerSetting", dict, {}).get("disableupdate")),
        )
        return self._ok(wire.scale_set(created))

    def _update_scale_set(self, exchange: Exchange) -> Response:
        updated = self._scope(exchange).update_scale_set(
            exchange.scale_set_id,
            exchange.field("name", str, ""),
            exchange.field("runnerGroupId", int, 0),
            _labels(exchange),
        )
        return self._ok(wire.scale_set(updated))

    def _delete_scale_set(self, exchange: Exchange) -> Response:
        self._scope(exchange).delete_scale_set(exchange.scale_set_id)
        return Response(204)

    def _generate_jit_config(self, exchange: Exchange) -> Response:
        runner = self._scope(exchange).register_runner(
            exchange.scale_set_id, exchange.field("name", str), exchange.field("workFolder", str, "")
        )
        return self._ok({"runner": wire.runner(runner), "encodedJITConfig": runner.jit_config})

    def _get_runner(self, exchange: Exchange) -> Response:
        return self._ok(wire.runner(self._scope(exchange).get_runner(int(exchange.path["runner"]))))

    def _find_runner(self, exchange: Exchange) -> Response:
        scope, name = self._scope(exchange), exchange.query.get("agentname")
        found = scope.runners.values() if name is None else filter(None, [scope.find_runner(name)])
        return self._ok(wire.listing(map(wire.runner, found)))

    def _remove_runner(self, exchange: Exchange) -> Response:
        self._scope(exchange).remove_runner(int(exchange.path["runner"]))
        return Response(204)

    def _create_session(self, exchange: Exchange) -> Response:
        session = self._scope(exchange).create_session(
            exchange.scale_set_id, exchange.field("ownerName", str)
        )
        return self._describe(session, exchange)

    def _refresh_session(self, exchange: Exchange) -> Response:
        session = self._scope(exchange).refresh_session(exchange.scale_set_id, exchange.path["session"])
        return self._describe(session, exchange)

    def _delete_session(self, exchange: Exchange) -> Response:
        self._scope(exchange).delete_session(exchange.scale_set_id, exchange.path["session"])
        return Response(204)

    def _acquirable_jobs(self, exchange: Exchange) -> Response:
        jobs = self._scope(exchange).get_scale_set(exchange.scale_set_id).available.values()
        entries = [wire.entry(Entry("JobAvailable", job), self._world) for job in jobs]
        return self._ok(wire.listing(entries)) if entries else Response(204)

    # Calls with the queue token

    def _poll(self, exchange: Exchange) -> Response:
        scope, session = self._queue(exchange)
        capacity = _number(exchange.headers, "x-scalesetmaxcapacity", _UNLIMITED)
        cursor = _number(exchange.query, "lastmessageid", 0)
        # An old poll that wakes must not undo the capacity that a newer one declared.
        message = scope.poll(session, cursor, None if exchange.capacity_declared else capacity)
        exchange.capacity_declared = True
        return self._ok(wire.message(message, session.scale_set, self._world)) if message else Response(202)

    def _acknowledge(self, exchange: Exchange) -> Response:
        scope, session = self._queue(exchange)
        scope.acknowledge(session, int(exchange.path["message"]))
        return Response(204)

    def _acquire_jobs(self, exchange: Exchange) -> Response:
        if self._world.generation == "broker":
            return self._unknown(exchange)
        scope, session = self._queue(exchange)
        if not isinstance(exchange.body, list) or not all(isinstance(item, int) for item in exchange.body):
            raise _bad_request("The body must be an array of request ids.")
        return self._ok(wire.listing(scope.acquire_jobs(session, exchange.body)))

    def _admin(self, exchange: Exchange) -> Token:
        return self._authority.check(exchange.credential(), "admin", at=exchange.received_at)

    def _scope(self, exchange: Exchange) -> Scope:
        token = self._admin(exchange)
        if "api-version" not in exchange.query:
            raise _bad_request("No api-version was supplied.")
        return self._core.scope(token.scope)

    def _queue(self, exchange: Exchange) -> tuple[Scope, Session]:
        token = self._authority.check(exchange.credential(), "queue", at=exchange.received_at)
        session = token.session
        assert session is not None
        if self._world.generation == "pipelines":
            if exchange.scale_set_id != session.scale_set.id:
                raise ServiceError(401, "InvalidTokenException", "The token is for another scale set.")
            if exchange.operation != "acquire_jobs" and exchange.query.get("sessionid") != session.id:
                raise _bad_request("The query of the message queue's URL was not kept.")
        return self._core.scope(token.scope), session

    def _describe(self, session: Session, exchange: Exchange) -> Response:
        scale_set = session.scale_set
        queue_url = self._base_url + routes.BROKER_QUEUE
        if self._world.generation == "pipelines":
            queue_url = f"{self._service_url}{routes.SCALE_SETS}/{scale_set.id}/messages"
            queue_url += f"?sessionId={session.id}&api-version=6.0-preview"
        return self._ok(
            {
                "sessionId": session.id,
                "ownerName": session.owner,
                "runnerScaleSet": wire.scale_set(scale_set),
                "messageQueueUrl": queue_url,
                "messageQueueAccessToken": self._authority.queue_token(self._admin(exchange), session).value,
                "statistics": wire.statistics(scale_set.statistics),
            }
        )

    def _ok(self, body: object) -> Response:
        return wire.respond(200, body, self._world.settings)


def _issued(token: Token) -> Response:
    return wire.respond(
        201, {"token": token.value, "expires_at": wire.timestamp(token.expires_at)[:19] + "Z"}
    )


def _labels(exchange: Exchange) -> list[str]:
    labels = exchange.field("labels", list, [])
    if not all(isinstance(label, dict) and isinstance(label.get("name"), str) for label in labels):
        raise _bad_request("Each label must be an object with a name.")
    return [label["name"] for label in labels]


def _number(values: Mapping[str, str], name: str, default: int) -> int:
    try:
        return int(values.get(name, default))
    except ValueError:
        raise _bad_request(f"{name} must be a whole number.") from None


def _bad_request(message: str) -> ServiceError:
    return ServiceError(400, "InvalidRequestException", message)
