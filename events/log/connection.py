"""Turns a URL into Redis clients, and notices when a connection reaches another server than before."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import MasterDownError, NoPermissionError, ReadOnlyError
from redis.retry import Retry
from redis.sentinel import (
    MasterNotFoundError,
    Sentinel,
    SentinelConnectionPool,
    SentinelManagedConnection,
    SentinelManagedSSLConnection,
)

from events.log.failover import mortal, occupant_of
from events.log.scripts import lua_file

ACL_RULES = "~arcfold:* ~rq:* &arcfold:* +@all -@dangerous +info +bgrewriteaof"
ACL_FIX = f"give it these rights with `ACL SETUSER NAME {ACL_RULES}`"

_OLDEST_VERSION = 7
_TIMEOUT_S = 5.0
_CONNECT_TIMEOUT_S = 2.0
_CONNECTIONS = 32  # hundreds of threads share a client, and wait for their turn
_SENTINEL_PORT = 26379
_FORMS = (
    "write it as redis://[:PASSWORD@]HOST:PORT[/DB], rediss://..., unix:///PATH "
    "or redis[s]+sentinel://[:PASSWORD@]HOST:PORT[,HOST:PORT]/SERVICE[/DB]"
)


class RedisProblem(Exception):
    """Redis cannot be used. The message is one line, names the fix, and holds no password."""


class RedisAway(RedisProblem):
    """The same, but waiting may be enough."""


class _SentinelPool(SentinelConnectionPool, redis.BlockingConnectionPool):
    pass


class Server:
    def __init__(self, url: str, *, writes: bool = False) -> None:
        """With `writes`, a replica counts as unreachable."""
        self.closed_for = ""  # while this gives a reason, only probes can connect
        self._writes = writes
        self._askers: list[redis.Redis] = []
        self._sentinels: list[tuple[str, int]] = []
        self._service = ""
        try:
            self._options = self._parse(url)
        except (ValueError, TypeError):
            raise RedisProblem(f"REDIS_URL is not valid: {_FORMS}") from None
        self._occupant = occupant_of(self.address)

    @property
    def run_id(self) -> str:
        return self._occupant.run_id

    @property
    def address(self) -> str:
        if self._sentinels:
            return f"{self._service} through " + ",".join(f"{host}:{port}" for host, port in self._sentinels)
        options = self._options
        return str(options.get("path") or f"{options['host']}:{options.get('port', 6379)}")

    def client(self, *, is_probe: bool = False) -> redis.Redis:
        """A client with its own pool. It never retries, since a repeated write might be stored twice."""
        transport: dict[str, Any] = {
            "socket_timeout": _TIMEOUT_S,
            "socket_connect_timeout": _CONNECT_TIMEOUT_S,
            "retry": Retry(NoBackoff(), 0),
            "protocol": 2,
        }
        options = {
            **self._options,
            **transport,
            "decode_responses": False,
            "legacy_responses": True,
            "connection_class": mortal(self._connection_class()),
            "redis_connect_func": partial(self._greet, is_probe),
            "max_connections": _CONNECTIONS,
            "timeout": None,
        }
        if not self._sentinels:
            pool = redis.BlockingConnectionPool(**options)  # type: ignore[no-untyped-call]
            return redis.Redis(connection_pool=pool)
        transport |= {name: value for name, value in self._options.items() if name.startswith("ssl")}
        sentinel: Any = Sentinel(self._sentinels, sentinel_kwargs=transport)
        # Sentinels often have no password where the data has one, so each is asked both ways.
        if password := self._options.get("password"):
            login = {"username": self._options.get("username"), "password": password}
            sentinel.sentinels += [
                redis.Redis(host, port, **login, **transport) for host, port in self._sentinels
            ]
            for asker in sentinel.sentinels:
                asker.connection_pool.connection_kwargs["redis_connect_func"] = _greet_sentinel
        self._askers = sentinel.sentinels
        master: redis.Redis = sentinel.master_for(
            self._service, connection_pool_class=_SentinelPool, **options
        )
        return master

    def checked_client(self) -> redis.Redis:
        with self.explaining():
            client = self.client()
            self.identify(client)
        return client

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns the client's errors into a `RedisProblem`, which is `RedisAway` if they may pass."""
        try:
            yield
        except (redis.RedisError, OSError) as error:
            raise self._problem(error) from None
        except (TypeError, ValueError, AttributeError):
            raise RedisProblem(
                "REDIS_URL has an option that the Redis client does not take: remove it"
            ) from None

    def identify(self, client: redis.Redis) -> None:
        """Refuses the kinds of server that cannot hold a log."""
        client.ping()
        info = _server_info(client)
        mode = info.get("redis_mode") or info.get("server_mode")
        if mode == "cluster":
            raise RedisProblem(
                f"{self.address} is a Redis Cluster, which RQ cannot use: use a single Redis, or Sentinel"
            )
        if mode == "sentinel":
            raise RedisProblem(f"{self.address} is a Sentinel: use redis+sentinel://HOST:PORT/SERVICE")
        version = str(info.get("redis_version", _OLDEST_VERSION))
        if int(version.partition(".")[0]) < _OLDEST_VERSION:
            raise RedisProblem(f"Redis at {self.address} is version {version}: upgrade it to 7 or later")

    def describe(self, error: Exception) -> str:
        # Sentinel errors go on to print whole clients.
        words = " ".join(str(error).partition(" : <")[0].split()) or type(error).__name__
        password = self._options.get("password")
        return (words.replace(password, "***") if password else words)[:200]

    def _problem(self, error: Exception) -> RedisProblem:
        words = self.describe(error)
        if isinstance(error, redis.AuthenticationError) or (
            isinstance(error, MasterNotFoundError) and self._sentinels_refuse_login()
        ):
            return RedisProblem(
                f"Redis at {self.address} refused the login: put the right password in REDIS_URL"
            )
        if isinstance(error, NoPermissionError):
            return RedisProblem(f"Redis at {self.address} refused this login a right ({words}): {ACL_FIX}")
        lacks_file = isinstance(error.__cause__, FileNotFoundError) and "path" not in self._options
        kind = RedisAway if is_passing(error) and not lacks_file else RedisProblem
        return kind(f"cannot reach Redis at {self.address} ({words}): start it, or fix REDIS_URL")

    def _sentinels_refuse_login(self) -> bool:
        refused = False
        for asker in self._askers:
            try:
                asker.ping()
            except redis.RedisError as error:
                refused |= isinstance(error, redis.AuthenticationError)
            else:
                return False
        return refused

    def _connection_class(self) -> type:
        if self._sentinels:
            return SentinelManagedSSLConnection if self._options.get("ssl") else SentinelManagedConnection
        given: type = self._options.get("connection_class", redis.Connection)
        return given

    def _parse(self, url: str) -> dict[str, Any]:
        parts = urlsplit(url)
        if "@" in parts.path + parts.query + parts.fragment and parts.scheme != "unix":
            raise ValueError("an unescaped password would be taken for the host, and printed")
        if parts.scheme not in ("redis+sentinel", "rediss+sentinel"):
            options: dict[str, Any] = dict(parse_url(url))  # type: ignore[no-untyped-call]
            if not (options.get("host") or options.get("path")):
                raise ValueError("no address")
            if parts.scheme != "unix" and not re.fullmatch(r"/?\d*", parts.path):
                raise ValueError("no database number")
            return options | _verify_flags(options) if parts.scheme == "rediss" else options
        for address in parts.netloc.rpartition("@")[2].split(","):
            sentinel = urlsplit(f"//{address}")
            self._sentinels.append((sentinel.hostname or "", sentinel.port or _SENTINEL_PORT))
        self._service, _, database = unquote(parts.path).strip("/").partition("/")
        if not self._service or not all(host for host, _ in self._sentinels):
            raise ValueError("no service or no host")
        tls: dict[str, Any] = {}
        if parts.scheme == "rediss+sentinel":
            given = parse_url(f"rediss://?{parts.query}")  # type: ignore[no-untyped-call]
            tls = {"ssl": True, **{name: given[name] for name in given if name.startswith("ssl_")}}
            tls |= _verify_flags(tls)
        return {
            **tls,
            "db": int(database or 0),
            "username": unquote(parts.username or "") or None,
            "password": unquote(parts.password or "") or None,
        }

    def _greet(self, is_probe: bool, connection: Any) -> None:
        if self.closed_for and not is_probe:
            raise redis.ConnectionError(self.closed_for)
        connection.on_connect()
        run_id = self.run_id
        try:
            connection.send_command("INFO", "server")
            if found := re.search(rb"run_id:(\w+)", connection.read_response()):
                run_id = found[1].decode()
                connection.send_command("EVAL", lua_file("server"), 0, run_id)
                connection.read_response()
        except redis.ResponseError as error:  # INFO is forbidden, or this login may only read
            # If the server were promoted later, this connection would write without having noted the change.
            if self._writes and isinstance(error, ReadOnlyError | MasterDownError):
                raise redis.ConnectionError("it is a replica, which takes no writes") from None
        connection.era = self._occupant.met(run_id)


def is_passing(error: Exception) -> bool:
    """Whether a server that is starting, failing over or out of reach explains this error."""
    if isinstance(error, redis.ResponseError):
        code = getattr(error, "status_code", None)
        return code in ("READONLY", "MASTERDOWN", "BUSY", "NOREPLICAS", "MISCONF", "OOM", "EXECABORT")
    cause = error.__cause__
    if isinstance(cause, ssl.SSLError):  # unless the peer just hung up, the two ends disagree
        return isinstance(cause, ssl.SSLEOFError | ssl.SSLZeroReturnError | ssl.SSLSyscallError)
    return isinstance(error, redis.ConnectionError | redis.TimeoutError | OSError)


def _verify_flags(given: dict[str, Any]) -> dict[str, Any]:
    """The same checks on every Python, unless the URL asks for others.

    From 3.13 the strict ones are the default, and they refuse private authorities without key identifiers.
    """
    included = [ssl.VERIFY_X509_PARTIAL_CHAIN, *given.get("ssl_include_verify_flags", ())]
    excluded = [*given.get("ssl_exclude_verify_flags", ())]
    if ssl.VERIFY_X509_STRICT not in included:
        excluded.append(ssl.VERIFY_X509_STRICT)
    return {"ssl_include_verify_flags": included, "ssl_exclude_verify_flags": excluded}


def _greet_sentinel(connection: Any) -> None:
    """Only a connection error makes the client go on to the next sentinel."""
    try:
        connection.on_connect()
    except redis.ResponseError:
        raise redis.ConnectionError("the sentinel refused the login") from None


def _server_info(client: redis.Redis) -> dict[str, Any]:
    try:
        return dict(client.info("server"))
    except redis.ResponseError:
        return {}
