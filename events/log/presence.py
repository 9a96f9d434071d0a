"""Which roles are at work. A lease shows only that a process lives, so one whose loop is stuck says so."""

from typing import Any

from redis import Redis

from events.log.store import milliseconds

WATCHER = "watcher"  # a worker goes by its identity


def has_watcher(redis: Redis) -> bool:
    lease, stuck = _values(redis, ["arcfold:watcher", _stuck(WATCHER)])
    return bool(lease and not stuck)


def has_worker(redis: Redis) -> bool:
    """Only workers with the version of the one that started last may fold."""
    members: Any = redis.hgetall("arcfold:workers")
    about = {identity.decode(): start_and_version for identity, start_and_version in members.items()}
    beats = _values(redis, [f"arcfold:alive:{each}" for each in about])
    live = [each for each, beat in zip(about, beats, strict=True) if beat]
    version = max((about[each] for each in live), default=b"").split()[-1:]
    return not all(_values(redis, [_stuck(each) for each in live if about[each].split()[-1:] == version]))


def try_write(redis: Redis) -> None:
    """A Redis that is full, or has become a replica, still answers reads."""
    redis.set("arcfold:writable", 1, px=1000)


def say_stuck(redis: Redis, who: str, for_s: float) -> None:
    redis.set(_stuck(who), 1, px=milliseconds(for_s))


def say_working(redis: Redis, who: str) -> None:
    redis.delete(_stuck(who))


def _stuck(who: str) -> str:
    return f"arcfold:stuck:{who}"


def _values(redis: Redis, keys: list[str]) -> Any:
    return redis.mget(keys) if keys else []
