"""One process's handle on Redis: it runs the scripts, and reads streams."""

import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeAlias

from redis import Redis, RedisError, ResponseError
from redis.commands.core import Script

from events.codec import UnreadableEntry, decode_event
from events.facts import Entry
from events.log import clock, scripts, wakeups
from events.log.connection import Server
from events.log.installation import Claim

Argument: TypeAlias = str | bytes | int | float


def connect(url: str) -> "Store":
    """Raises `RedisProblem`."""
    return Store(Server(url))


class Store:
    """Thread-safe. A set's key is `namespace/name`. Methods raise `redis.RedisError`."""

    def __init__(
        self, server: Server, client: Redis | None = None, claim: Claim | None = None, namespace: str = ""
    ) -> None:
        """Raises `RedisProblem`, unless it is given a client. With a `namespace`, it serves only that."""
        self.server = server
        self.redis = client or server.checked_client()
        self._claim = claim
        self._namespace = namespace
        self._sighting: clock.Sighting | None = None
        self.queue = wakeups.fold_queue(self.redis)
        self._writer = secrets.token_hex(8)
        self._nonces = random.Random()  # they need only differ, which is worth no system call
        self._last_write: tuple[int, bytes] = (0, b"")  # its count, and the generation that it was made in
        self._scripts: dict[str, Script] = {}
        self._lock = threading.Lock()

    def sets(self) -> list[str]:
        """Every set that has a log, those that are deleted but still retained included."""
        seconds, _ = self.redis.time()
        offset_ms: Any = None
        with suppress(ResponseError):  # reading logs does not need this right
            offset_ms = self.redis.hget("arcfold:clock", "offset")
        return self._sets_kept_past(seconds * 1000 + round(float(offset_ms or 0)))

    def live_sets(self) -> list[str]:
        return self._sets_kept_past("+inf")

    def read(self, key: str, *, from_last_checkpoint: bool = False, base: bytes = b"-") -> Iterator[Entry]:
        """In stream order, from `base` or else the oldest retained entry. Raises `UnreadableEntry`."""
        start: Any = (from_last_checkpoint and self.redis.hget(f"arcfold:meta:{key}", "base")) or base
        position = 0
        while True:
            page: Any = self.redis.xrange(f"arcfold:log:{key}", start, "+", scripts.PAGE)
            for entry_id, fields in page:
                entry = read_entry(entry_id, *next(iter(fields.items())))
                if position and entry.position != position + 1:
                    raise UnreadableEntry("the log was trimmed while it was being read; try again")
                start, position = b"(" + entry_id, entry.position
                yield entry
            if len(page) < scripts.PAGE:
                return

    def run(self, name: str, *arguments: Argument) -> Any:
        script = self._scripts.get(name)
        if script is None:
            script = self._scripts[name] = self.redis.register_script(scripts.source(name))
        generation, writes, woken, result = self._run_in_time(script, arguments)
        with self._lock:
            self._last_write = max(self._last_write, (writes, generation))
        if woken:
            with suppress(RedisError):  # the script's writes stand, and the sweep renews a lost wake-up
                wakeups.enqueue(self.queue, woken)
        return result

    def close(self) -> None:
        self.redis.connection_pool.disconnect()

    def _run_in_time(self, script: Script, arguments: tuple[Argument, ...]) -> list[Any]:
        sighting = self._sighting
        highest_offset: Argument = ""
        while True:
            writes, generation = self._last_write
            asked_at = time.monotonic()
            header = (
                *(self._claim.header if self._claim else ("", "")),
                self._namespace,
                *(clock.wall_ms(), sighting.at_least() if sighting else "", highest_offset),
                *(self._writer, generation, writes, self._nonces.randbytes(8).hex(), self.server.run_id),
            )
            reply = script(args=(*header, *arguments))
            if not (sighting and isinstance(reply, int)):
                self._sighting = clock.Sighting(reply[-1], asked_at, time.monotonic())
                return list(reply[:-1])
            highest_offset = sighting.at_most() - reply

    def _sets_kept_past(self, expiry: int | str) -> list[str]:
        keys: Any = self.redis.zrangebyscore("arcfold:sets", expiry, "+inf")
        return sorted(key.decode() for key in keys)


def read_entry(entry_id: bytes, version: bytes, data: bytes) -> Entry:
    if not version.isdigit():
        raise UnreadableEntry("it has no format version")
    ms, _, position = entry_id.partition(b"-")
    return Entry(int(position), int(ms) / 1000, decode_event(data, int(version)))


def milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))
