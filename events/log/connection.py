"""Turns a URL into Redis clients, and notices when a connection reaches another server than before."""

import re
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import Sentinel, SentinelConnectionPool

from events.log.scripts import lua_file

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


class _SentinelPool(SentinelConnectionPool, redis.BlockingConnectionPool):
    pass


class Server:
    def __init__(self, url: str) -> None:
        self.run_id = ""  # stays empty where INFO is forbidden
        self._sentinels: list[tuple[str, int]] = []
        self._service = ""
        try:
            self._options = self._parse(url)
        except (ValueError, TypeError):
            raise RedisProblem(f"REDIS_URL is not valid: {_FORMS}") from None

    @property
    def address(self) -> str:
        if self._sentinels:
            return f"{self._service} through " + ",".join(f"{host}:{port}" for host, port in self._sentinels)
        options = self._options
        return str(options.get("path") or f"{options['host']}:{options.get('port', 6379)}")

    def client(self) -> redis.Redis:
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
            "redis_connect_func": self._greet,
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
        master: redis.Redis = sentinel.master_for(
            self._service, connection_pool_class=_SentinelPool, **options
        )
        return master

    def checked_client(self) -> redis.Redis:
        try:
            client = self.client()
            client.ping()
            info = _server_info(client)
        except redis.AuthenticationError:
            raise RedisProblem(
                f"Redis at {self.address} refused the login: put the right password in REDIS_URL"
            ) from None
        except (redis.RedisError, OSError) as error:
            raise RedisProblem(
                f"cannot reach Redis at {self.address} ({self.describe(error)}): start it, or fix REDIS_URL"
            ) from None
        except (TypeError, ValueError, AttributeError):
            raise RedisProblem(
                "REDIS_URL has an option that the Redis client does not take: remove it"
            ) from None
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
        return client

    def describe(self, error: Exception) -> str:
        # Sentinel errors go on to print whole clients.
        words = " ".join(str(error).partition(" : <")[0].split()) or type(error).__name__
        password = self._options.get("password")
        return (words.replace(password, "***") if password else words)[:200]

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

    def _greet(self, connection: Any) -> None:
        connection.on_connect()
        with suppress(redis.ResponseError):  # INFO is forbidden, or this login may only read
            connection.send_command("INFO", "server")
            if found := re.search(rb"run_id:(\w+)", connection.read_response()):
                self.run_id = found[1].decode()
                connection.send_command("EVAL", lua_file("server"), 0, self.run_id)
                connection.read_response()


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
