"""Finds out whether a Redis can hold the controller's data, before a script fails half way."""

import secrets
from contextlib import suppress
from typing import Any

from redis import Redis, ResponseError
from redis.exceptions import MasterDownError, NoPermissionError, ReadOnlyError

from events.log.connection import ACL_FIX, RedisProblem, Server, is_passing
from events.log.scripts import SESSIONS_CHANNEL

# Each with arguments of the right number. K is a key, and C a channel.
_ON_OWN_KEYS = (
    "GET K, MGET K, SET K 0, DEL K, UNLINK K, EXISTS K, INCR K, PERSIST K, PEXPIRE K 1, PTTL K, "
    "HGET K f, HMGET K f, HGETALL K, HKEYS K, HLEN K, HEXISTS K f, HSET K f 0, HSETNX K f 0, HDEL K f, "
    "HINCRBY K f 1, SADD K m, SREM K m, SMEMBERS K, LPUSH K m, LTRIM K 0 0, "
    "RPUSH K m, LPOP K, LINDEX K 0, LRANGE K 0 0, LPOS K m, ZADD K 0 m, ZREM K m, ZRANGE K 0 0, "
    "ZRANGEBYSCORE K 0 0, ZREMRANGEBYSCORE K 0 0, XADD K * f 0, XRANGE K - +, XTRIM K MINID 0, "
    "XLEN K"
)
_ON_RQ_KEYS = (
    "GET K, SET K 0, DEL K, EXISTS K, EXPIRE K 1, HSET K f 0, HINCRBY K f 1, HINCRBYFLOAT K f 1, LPUSH K m, "
    "LREM K 1 m, BLMOVE K K LEFT RIGHT 1, WATCH K"
)
_OTHERS = "TIME, EVAL 0 0, EVALSHA 0 0, SCRIPT LOAD 0, PUBLISH C m, SUBSCRIBE C, UNWATCH"
_NEEDS = {"arcfold:": f"{_ON_OWN_KEYS}, {_OTHERS}", "rq:": _ON_RQ_KEYS}
COMMANDS = frozenset(
    {"PING", "MULTI", "EXEC", *(form.split()[0] for forms in _NEEDS.values() for form in forms.split(", "))}
)

_SPREAD = 16  # keys; two shards hold them all on one side once in 65,536 tries
_WRITE_UNDECLARED = """#!lua flags=allow-oom
for _, key in ipairs(ARGV) do redis.call('SET', key, '1', 'PX', 60000) end
"""
_DELETE_UNDECLARED = "#!lua flags=allow-oom\nredis.call('DEL', unpack(ARGV))"
_MOST_NAMED = 6


def check(server: Server, client: Redis) -> None:
    """Raises `RedisProblem` or `RedisError`. It leaves no key, and a full Redis passes."""
    _refuse_for(server, _missing_rights(client))
    try:
        is_whole = any(_scripts_see_every_key(client) for _ in range(3))  # a flush may spoil one try
        detail = "keys that a script wrote could not be read"
    except ResponseError as error:
        if is_passing(error) or isinstance(error, NoPermissionError):
            raise
        is_whole, detail = False, server.describe(error)
    if not is_whole:
        raise RedisProblem(
            f"{server.address} acts like a proxy over several shards ({detail}), and arcfold's scripts "
            "need all keys on one server: use a single Redis, or Sentinel"
        )


def eviction_policy(client: Redis) -> str | None:
    """From INFO, since managed servers turn CONFIG off. None if that is forbidden too."""
    policy = _info(client, "memory").get("maxmemory_policy")
    return None if policy is None else str(policy)


def _refuse_for(server: Server, missing: list[str]) -> None:
    if missing:
        more = f" and {len(missing) - _MOST_NAMED} more" if missing[_MOST_NAMED:] else ""
        named = ", ".join(missing[:_MOST_NAMED]) + more
        raise RedisProblem(f"Redis at {server.address} does not let this login use {named}: {ACL_FIX}")


def _missing_rights(client: Redis) -> list[str]:
    """Redis checks a command's rights as it queues it, so a transaction that never runs tries them all."""
    trials = [(prefix, form.split()) for prefix, forms in _NEEDS.items() for form in forms.split(", ")]
    connection: Any = client.connection_pool.get_connection()
    missing = []
    try:
        connection.send_command("MULTI")
        if refusal := _refusal(connection):
            return [f"the command MULTI ({refusal[:80]})"]
        for prefix, words in trials:
            names = {"K": f"{prefix}probe", "C": SESSIONS_CHANNEL}
            connection.send_command(*(names.get(word, word) for word in words))
        for prefix, words in trials:
            refusal = _refusal(connection)
            if "to run the" in refusal or "unknown command" in refusal:
                missing.append(f"the command {' '.join(words[: 2 if words[0] == 'SCRIPT' else 1])}")
            elif refusal:
                missing.append(f"the keys {prefix}*" if "K" in words else "the channels arcfold:*")
    finally:
        connection.disconnect()
        client.connection_pool.release(connection)
    if not missing:
        try:
            transaction = client.pipeline()
            transaction.ping()
            transaction.execute()
        except ResponseError as error:
            if "NOPERM" not in str(error) and not isinstance(error, NoPermissionError):
                raise
            missing.append("the command EXEC")
    return list(dict.fromkeys(missing))


def _refusal(connection: Any) -> str:
    try:
        connection.read_response()
    except (ReadOnlyError, MasterDownError):
        raise
    except ResponseError as error:
        if isinstance(error, NoPermissionError) or "unknown command" in str(error):
            return str(error)
    return ""


def _scripts_see_every_key(client: Redis) -> bool:
    """A proxy sends a script to one shard, and each plain read to the shard of its key."""
    keys = [f"arcfold:probe:{secrets.token_hex(8)}" for _ in range(_SPREAD)]
    evicted = _info(client, "stats").get("evicted_keys")
    client.eval(_WRITE_UNDECLARED, 0, *keys)
    reads = client.pipeline(transaction=False)
    for key in keys:
        reads.get(key)
    found = reads.execute()
    client.eval(_DELETE_UNDECLARED, 0, *keys)
    return all(found) or _info(client, "stats").get("evicted_keys") != evicted


def _info(client: Redis, section: str) -> dict[str, Any]:
    with suppress(ResponseError):
        return dict(client.info(section))
    return {}
