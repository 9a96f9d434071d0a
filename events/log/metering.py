"""What Redis knows of each set for the metrics."""

from collections.abc import Iterable
from typing import Any

import msgspec

from events.log.store import Store


class Reading(msgspec.Struct, frozen=True):
    """Times are by Redis's clock, and 0.0 where there is none."""

    key: str
    summary: bytes  # as the last fold left it; empty if none did
    isolated: bool  # its fold crashed, and has not run since
    now: float
    unfolded_at: float  # of the oldest entry that no fold has read
    polled_at: float  # or when the session was ordered

    def age(self, moment: float) -> float:
        return round(max(0.0, self.now - moment), 3) if moment else 0.0


def summary_of(store: Store, key: str) -> bytes:
    summary: Any = store.redis.hget(f"arcfold:meta:{key}", "summary")
    return summary or b""


def note_polls(store: Store, keys: Iterable[str]) -> None:
    store.run("listening.note_polls", "", *keys)
