"""The log as the trimmer uses it. Sizes count the bytes of entries, without what Redis adds."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import msgspec
from redis import ResponseError

from events.log.store import Store


class LogSize(msgspec.Struct, frozen=True):
    key: str
    size: int
    needed: int  # from the last checkpoint on, which no cut takes
    history_s: float = 0.0  # since the oldest place at which it can be cut; 0 if there is none
    quiet_s: float = 0.0  # since its last entry
    retired: bool = False


class Memory(msgspec.Struct, frozen=True):
    used: int
    peak: int


def measure(store: Store) -> list[LogSize]:
    return [
        LogSize(key.decode(), size, needed, history_ms / 1000, quiet_ms / 1000, bool(retired))
        for key, size, needed, history_ms, quiet_ms, retired in store.run("trimming.measure")
    ]


def appended_bytes(store: Store) -> int:
    """Of all logs, ever. Only its changes mean anything."""
    appended: Any = store.redis.hget("arcfold:totals", "appended")
    return int(appended or 0)


def cut(store: Store, key: str, keep_s: float, keep_bytes: int) -> int:
    """At checkpoints, and not past a running fold's place. Returns the bytes freed."""
    now_ms, written, bases = store.run("trimming.bases", key)  # each is b"<ms>-<position> <bytes before it>"
    first_kept = None
    for base, following in pairwise(bases):
        too_large = written - int(base.split()[1]) > keep_bytes
        too_old = now_ms - int(following.split(b"-")[0]) > keep_s * 1000
        if not (too_large or too_old):
            break
        first_kept = following
    return int(store.run("trimming.cut", key, first_kept)) if first_kept else 0


def drop_retired(store: Store, key: str) -> int:
    """Unless the set has returned. Returns the bytes freed."""
    return int(store.run("trimming.drop_retired", key))


def ask_for_fold(store: Store, key: str) -> None:
    store.run("trimming.ask_for_fold", key)


def journaled_memory(store: Store) -> Memory | None:
    """None unless Redis keeps an append-only file, and lets us know."""
    with suppress(ResponseError):
        info: Any = store.redis.info()
        if info.get("aof_enabled") and "used_memory_peak" in info:
            return Memory(info["used_memory"], info["used_memory_peak"])
    return None


def rewrite_journal(store: Store) -> bool:
    """False if Redis refuses: it is at it already, or the command is forbidden."""
    try:
        store.redis.bgrewriteaof()
    except ResponseError:
        return False
    return True
