"""The log as the watcher uses it."""

import secrets
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from events.codec import encode
from events.facts import Event
from events.log.metering import Reading
from events.log.store import Argument, Store, milliseconds

_ARGUMENTS_PER_SCRIPT = 2000  # Redis serves nobody else while a script runs


class Delivery(msgspec.Struct):
    events: list[Event] = []
    whole: bool = False  # these events show everything that the set has


class TermEnded(Exception):
    """This term as the active watcher is over."""


class WatcherTerm:
    """One unbroken period as the active watcher. After it, events may be missed, so the next starts anew."""

    def __init__(self, store: Store, lease_s: float) -> None:
        self._store = store
        self._id = secrets.token_hex(8)
        self._lease_ms = milliseconds(lease_s)

    def acquire(self) -> bool:
        return bool(self._store.run("watching.acquire", self._id, self._lease_ms))

    def renew(self) -> int:
        """Returns how many sets wait to be listed."""
        unlisted: int = self._store.run("watching.renew", self._id, self._lease_ms)
        if unlisted < 0:
            raise TermEnded
        return unlisted

    def resign(self) -> None:
        self._store.run("watching.resign", self._id)

    def unlisted(self) -> dict[str, str]:
        """The epoch of each set that waits to be listed."""
        epochs: Any = self._store.redis.hgetall("arcfold:unlisted")
        return {key.decode(): epoch.decode() for key, epoch in epochs.items()}

    def readings(self) -> list[Reading]:
        """Empty unless this term is the active one."""
        return [
            Reading(key.decode(), summary, bool(isolated), *(ms / 1000 for ms in times))
            for key, summary, isolated, *times in self._store.run("watching.readings", self._id)
        ]

    def shelve(self, keys: Collection[str], keep_s: float) -> None:
        """Nothing more is decided for these sets, and their logs expire, unless a watcher delivers again."""
        if keys and not self._store.run("watching.shelve", self._id, milliseconds(keep_s), *keys):
            raise TermEnded

    def deliver(self, deliveries: Mapping[str, Delivery], listed_for: Mapping[str, str]) -> None:
        """A whole delivery completes the picture of the epoch in `listed_for`, or of one that it begins."""
        arguments: list[Argument] = []
        for key, delivery in deliveries.items():
            arguments += (key, int(delivery.whole), listed_for.get(key, ""), len(delivery.events))
            arguments += map(encode, delivery.events)
            if len(arguments) >= _ARGUMENTS_PER_SCRIPT:
                self._send(arguments)
                arguments = []
        if arguments:
            self._send(arguments)

    def _send(self, arguments: list[Argument]) -> None:
        if not self._store.run("watching.deliver", self._id, *arguments):
            raise TermEnded
