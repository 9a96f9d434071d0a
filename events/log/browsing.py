"""Finds the way in the logs. It takes no script, so a user who may only read can do it."""

from typing import Any, NamedTuple

from events.log.store import Store


class Base(NamedTuple):
    """A place from which a log can be folded: a checkpoint, or the start of an epoch."""

    id: bytes
    at: float
    to_end: int  # bytes from here to the log's end


def bases(store: Store, key: str) -> list[Base]:
    """Oldest first. Empty if the set has no log."""
    stored: Any = store.redis.lrange(f"arcfold:bases:{key}", 0, -1)
    written: Any = store.redis.hget(f"arcfold:meta:{key}", "bytes")
    return [
        Base(entry_id, int(entry_id.partition(b"-")[0]) / 1000, int(written or 0) - int(offset))
        for entry_id, offset in map(bytes.split, stored)
    ]


def last_entries(store: Store) -> dict[str, bytes]:
    """The id of the last entry, for every set that has a log."""
    keys = store.sets()
    with store.redis.pipeline(transaction=False) as pipe:
        for key in keys:
            pipe.hmget(f"arcfold:meta:{key}", "ms", "position")
        rows = pipe.execute()
    return {key: b"-".join(row) for key, row in zip(keys, rows, strict=True) if all(row)}
