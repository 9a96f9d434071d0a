"""The log as a fold uses it: under a lease, read to the end, then commit."""

import math
import secrets
from collections.abc import Iterator
from typing import Any

import msgspec

from events.codec import UnreadableEntry, encode
from events.commands import HoldSession, SessionOrder
from events.facts import Checkpoint, Decision, Entry, Event
from events.history import Item, Level
from events.log.scripts import epoch_began
from events.log.store import Argument, Store, milliseconds, read_entry
from events.pools import PoolMessage, addressee

BACKLOG = 16  # with this many calls open, a set loses nothing by hearing of them a moment later

_FAR_BEHIND = 5000  # entries; beyond this, loading the checkpoint is cheaper than catching up
_CHECKPOINT_BYTES = 256 * 1024
_CRASHES_FORGOTTEN_S = 600
_LONGEST_PAUSE_S = 60


class Retention(msgspec.Struct, frozen=True):
    seconds: float
    size: int

    def wants_checkpoint(self, bytes_since: int, ms_since: int, last_size: int) -> bool:
        """Often enough to trim in small steps, but so that checkpoints take at most a fifth of the log."""
        spacing = max(4 * last_size, min(_CHECKPOINT_BYTES, self.size / 8))
        return bytes_since > spacing or ms_since / 1000 > self.seconds / 4


class Cursor(msgspec.Struct, frozen=True):
    """The last entry that was read."""

    epoch: str = ""
    ms: int = 0
    position: int = 0

    @property
    def next_id(self) -> str:
        """Above this entry's id, and not above the next one's."""
        return f"{self.ms}-{self.position + 1}"


class Commit(msgspec.Struct, frozen=True):
    decision: Decision | None = None
    calls: tuple[str, ...] = ()
    order: SessionOrder | None = None
    deadline: float | None = None
    checkpoint: Checkpoint | None = None
    retired: bool = False
    summary: bytes = b""  # for the metrics; empty keeps the last
    level: Level | None = None  # None keeps the last
    history: tuple[Item, ...] = ()  # to be added before the rest is stored
    messages: tuple[PoolMessage, ...] = ()  # appended to other logs, with the decision or not at all


class LeaseLost(Exception):
    """Nothing was written."""


class Superseded(Exception):
    """This worker's heartbeat has expired, or a newer worker has another version. The set is queued again."""


class Lease:
    def __init__(self, store: Store, key: str, worker: str, retention: Retention) -> None:
        self.key = key
        self.worker = worker
        self.cursor = Cursor()
        self.cold = False  # the entries start at a checkpoint or an epoch's start, not at the given cursor
        self.now = 0.0  # by Redis's clock, when the last page was read
        self.checkpoint_due = False
        self._store = store
        self._retention = retention
        self._header = (key, worker, secrets.token_hex(8))
        self._page: list[Any] = []
        self._end = 0

    def take(self, fingerprint: str, cursor: Cursor) -> bool:
        """False if another worker has the set, or it is paused after a crash."""
        reply = self._run("take", fingerprint, cursor.epoch, cursor.next_id, _FAR_BEHIND)
        if reply == b"superseded":
            raise Superseded
        if reply is None:
            return False
        self._accept(reply)
        self.cold = bool(reply[3])
        self.cursor = Cursor(reply[0].decode()) if self.cold else cursor
        return True

    def entries(self) -> Iterator[Entry]:
        """From the cursor, which they advance, to the stream's end."""
        while True:
            page, self._page = self._page, []
            for entry_id, fields in page:
                yield read_entry(entry_id, fields[0], fields[1])
            if page:
                ms, position = map(int, page[-1][0].split(b"-"))
                self.cursor = Cursor(self.cursor.epoch, ms, position)
            if self.cursor.position >= self._end:
                return
            if not page:
                raise UnreadableEntry("the log's last entries are missing")
            self.refresh()

    def append(self, event: Event) -> None:
        self._accept(self._run("read", self.cursor.next_id, encode(event)))

    def refresh(self) -> None:
        self._accept(self._run("read", self.cursor.next_id))

    def commit(self, commit: Commit, *, go_on: bool, hold: bool = False) -> bool:
        """True if the lease is still held, since entries have arrived. Without `go_on`, those queue a job.

        With `hold` it is kept in any case, and `refresh` reads on.
        """
        parts = (commit.decision, commit.checkpoint, commit.order)
        reply = self._run(
            "commit",
            self.cursor.next_id,
            *(b"" if part is None else encode(part) for part in parts),
            "" if commit.deadline in (None, math.inf) else math.ceil((commit.deadline or 0.0) * 1000),
            int(isinstance(commit.order, HoldSession)),
            int(commit.retired),
            "hold" if hold else "go on" if go_on else "release",
            milliseconds(self._retention.seconds),
            commit.summary,
            "" if (level := commit.level) is None else f"{level.idle} {level.starting} {level.has_jobs:d}",
            BACKLOG,
            len(commit.messages),
            *(part for each in commit.messages for part in (addressee(each), encode(each))),
            *commit.calls,
        )
        if reply in (b"released", b"held"):
            return hold
        self._accept(reply)
        return True

    def isolate(self, why: str) -> float:
        """Begins a new epoch, and returns how long the set is paused: longer after each recent crash."""
        last: Any = self._store.redis.hmget(f"arcfold:meta:{self.key}", "crashes", "paused_until")
        crashes, paused_until_ms = (int(value or 0) for value in last)
        if self.now - paused_until_ms / 1000 >= _CRASHES_FORGOTTEN_S:
            crashes = 0
        pause_s: int = min(_LONGEST_PAUSE_S, 2**crashes)
        if not self._run("isolate", epoch_began(why), crashes + 1, milliseconds(pause_s)):
            raise LeaseLost
        return pause_s

    def _run(self, function: str, *arguments: Argument) -> Any:
        return self._store.run(f"folding.{function}", *self._header, *arguments)

    def _accept(self, reply: list[Any] | None) -> None:
        if reply is None:
            raise LeaseLost
        _, now_ms, self._end, _, since_base, self._page = reply
        self.now, self.checkpoint_due = now_ms / 1000, self._retention.wants_checkpoint(*since_base)
