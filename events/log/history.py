"""The job history in Redis. Reading it takes no script, so a user who may only read can do it."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from events.codec import UnreadableEntry
from events.history import HISTORY_FORMAT, Hour, Item, Level, decode_item, encode_item, identity
from events.log.store import Store

ITEMS, HOURS, LEVELS = "arcfold:history", "arcfold:hours", "arcfold:levels"
BEGAN = "arcfold:history-began"
BYTES_A_JOB = 500
_BYTES_A_TOTAL = 100
_PAGE = 5000
_HOUR_S = 3600


def add(store: Store, key: str, items: Sequence[Item]) -> list[Item]:
    """Gives those that were not there yet. A message can come twice, and a fold can be made again."""
    arguments = (part for item in items for part in (identity(item), encode_item(item)))
    return [
        item for item, is_new in zip(items, store.run("history.add", key, *arguments), strict=True) if is_new
    ]


def began(store: Store) -> float | None:
    """From when the history is whole, but for gaps; None if there is none."""
    ms: Any = store.redis.get(BEGAN)
    return int(ms) / 1000 if ms else None


def items(store: Store, since: float = 0.0) -> Iterator[Item]:
    """Those that were added from `since` on, oldest first."""
    return (item for _, item in with_ids(store, b"%d" % max(0, since * 1000)))


def with_ids(store: Store, start: bytes) -> Iterator[tuple[bytes, Item]]:
    """An id begins with the time of adding, in milliseconds. A `start` of `(ID` goes on after that item."""
    while page := _page(store, start):
        for item_id, fields in page:
            [(version, data)] = fields.items()
            yield item_id, _decoded(version, data)
        start = b"(" + page[-1][0]


def levels(store: Store) -> dict[str, tuple[float, Level]]:
    """Each set's counts, and since when it has had them."""
    stored: Any = store.redis.hgetall(LEVELS)
    parts = {key.decode(): [int(each) for each in value.split()] for key, value in stored.items()}
    return {
        key: (ms / 1000, Level(idle, starting, bool(jobs)))
        for key, (ms, idle, starting, jobs) in parts.items()
    }


def hours(store: Store, since: float = 0.0) -> Iterator[Hour]:
    """Up to each set's last change of its counts. One hour of a set may come in two parts."""
    starts: Any = store.redis.zrangebyscore(HOURS, since - _HOUR_S + 1, "+inf")
    for start in starts:
        totals: Any = store.redis.hgetall(f"{HOURS}:{start.decode()}")
        for field, ms in totals.items():
            what, _, key = field.decode().partition(" ")
            yield Hour(key, int(start), *((int(ms) / 1000, 0.0) if what == "idle" else (0.0, int(ms) / 1000)))


def trim(store: Store, keep_s: float, size: int) -> None:
    """The oldest go first. The hourly totals may take half of the size."""
    redis: Any = store.redis
    oldest = redis.time()[0] - keep_s
    starts = redis.zrange(HOURS, 0, -1)[::-1]  # desc=True would need the right to ZREVRANGE
    with redis.pipeline(transaction=False) as pipe:
        for start in starts:
            pipe.hlen(f"{HOURS}:{start.decode()}")
        counts = pipe.execute()
    used = 0
    for start, count in zip(starts, counts, strict=True):
        if int(start) + _HOUR_S < oldest or used + count * _BYTES_A_TOTAL > size / 2:
            oldest = max(oldest, int(start) + _HOUR_S)
            redis.unlink(f"{HOURS}:{start.decode()}")
            redis.zrem(HOURS, start)
        else:
            used += count * _BYTES_A_TOTAL
    store.run("history.cut", max(0, int(oldest * 1000)), (size - used) // BYTES_A_JOB)
    # Only a fold ends a level, and none comes for a set that is no longer watched.
    for key in redis.hkeys(LEVELS):
        if not redis.exists(b"arcfold:meta:" + key):
            redis.hdel(LEVELS, key)


def give_way(store: Store, larger_than: int, kept: float) -> None:
    """Keeps that part of the items, if they may take more bytes than given."""
    count: Any = store.redis.xlen(ITEMS)
    if count * BYTES_A_JOB > larger_than:
        store.run("history.cut", 0, int(count * kept))


def _page(store: Store, start: bytes) -> Any:
    return store.redis.xrange(ITEMS, start, "+", _PAGE)


def _decoded(version: bytes, data: bytes) -> Item:
    if version != b"%d" % HISTORY_FORMAT:
        raise UnreadableEntry("it is of a later format than this arcfold reads; upgrade arcfold")
    try:
        item: Item = decode_item(data)
    except msgspec.DecodeError as error:
        raise UnreadableEntry(str(error)) from None
    return item
