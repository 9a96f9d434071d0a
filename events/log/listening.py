"""The log as a listener process uses it."""

import secrets
from collections.abc import Iterable

import msgspec

from events.codec import encode
from events.facts import Event, MessageReceived, SessionOpened
from events.log.store import Store, milliseconds


class Assignment(msgspec.Struct, frozen=True):
    epoch: str  # empty if the stream is lost
    order: bytes  # an encoded `SessionOrder`; empty if there is none
    reported_unheld: int = 0  # changes each time that the log is told that nobody holds the session


class Survey(msgspec.Struct, frozen=True):
    share: int  # how many orders are one process's fair share
    assignments: dict[str, Assignment]


def sessions_revision(store: Store) -> bytes:
    """Changes with the orders, with the live listener processes, and when one gives up a session."""
    revision: bytes = store.run("listening.revision", "")
    return revision


class SessionLeases:
    def __init__(self, store: Store, lease_s: float) -> None:
        self.store = store
        self._id = secrets.token_hex(8)
        self._lease_ms = milliseconds(lease_s)
        self._has_left = False

    def beat(self) -> bytes:
        """Renews every lease. The result changes whenever a survey is worth making."""
        revision: bytes = self.store.run("listening.beat", self._id, self._lease_ms)
        return revision

    def survey(self, held: Iterable[str]) -> Survey:
        """Keeps those of `held` that no other process has taken, and takes free orders up to a fair share."""
        share, rows = self.store.run("listening.survey", self._id, *held)
        return Survey(share, {key.decode(): Assignment(epoch.decode(), *rest) for key, epoch, *rest in rows})

    def report(self, key: str, epoch: str, event: Event) -> str | None:
        """Returns the stream's epoch, and appends only if that is `epoch`. None: another has the lease."""
        if self._has_left:  # or it would renew the leases of all sessions that were not closed in time
            return None
        urgent = isinstance(event, MessageReceived | SessionOpened)
        found = self.store.run(
            "listening.report", self._id, key, epoch, self._lease_ms, int(urgent), encode(event)
        )
        return None if found is None else str(found.decode())

    def release(self, key: str, fulfilled: bytes = b"") -> None:
        """Also deletes the set's order, if it still is `fulfilled`."""
        self.store.run("listening.release", self._id, key, fulfilled)

    def leave(self) -> None:
        self._has_left = True
        self.store.run("listening.leave", self._id)
