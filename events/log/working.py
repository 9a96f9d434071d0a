"""Workers' membership, their claims on calls, and the sweep."""

import secrets
import threading
from collections.abc import Iterable

import msgspec

from events.codec import encode
from events.facts import Outcome
from events.failures import Failure
from events.log.store import Argument, Store, milliseconds


class Claim(msgspec.Struct, frozen=True):
    key: str
    epoch: str
    worker: str
    call: str
    urgent: bool = False


class Membership:
    """A worker's identity, which its leases and claims name. One that has lapsed is never used again."""

    def __init__(self, store: Store, version: str, lease_s: float) -> None:
        self.identity = ""
        self.ruling = threading.Event()  # this worker's version is that of the newest live worker
        self._store = store
        self._version = version
        self._lease_ms = milliseconds(lease_s)
        self._started_ms = 0
        self._disowned = ""
        self._left = False
        self._lock = threading.Lock()

    def beat(self) -> None:
        with self._lock:
            if self._left:
                return
            standing = -1
            if self.identity != self._disowned:
                standing = self._store.run("working.beat", self.identity, self._lease_ms)
            if standing < 0:
                self.ruling.clear()
                fresh = secrets.token_hex(8)
                self._started_ms, standing = self._store.run(
                    "working.join", fresh, self.identity, self._version, self._started_ms, self._lease_ms
                )
                self.identity = fresh
            if standing and self.identity != self._disowned:
                self.ruling.set()
            else:
                self.ruling.clear()

    def disown(self, identity: str) -> None:
        """For when it is unclear what this identity holds: the next beat hands all of it back."""
        if identity == self.identity:
            self._disowned = identity
            self.ruling.clear()

    def leave(self) -> None:
        with self._lock:
            self._left = True
            self.ruling.clear()
            self._store.run("working.leave", self.identity)


def start_call(store: Store, claim: Claim) -> bool:
    """Marks the call as started, if the claim still holds."""
    return bool(store.run("working.fence", claim.key, claim.epoch, claim.worker, claim.call))


def answer_calls(store: Store, answers: Iterable[tuple[Claim, Outcome]]) -> None:
    """Appends each outcome whose claim still holds. That ends the claim, so this is safe to repeat."""
    arguments: list[Argument] = []
    for claim, outcome in answers:
        arguments += (claim.key, claim.epoch, claim.worker, claim.call, int(claim.urgent), encode(outcome))
    store.run("working.answer", *arguments)


def sweep(store: Store) -> float | None:
    """Fires timers, and repairs what dead workers left. Returns the seconds until the next timer."""
    wait_ms: int | None = store.run("working.sweep")
    return None if wait_ms is None else wait_ms / 1000


def report_unheld(store: Store, patience_s: float, failure: Failure) -> None:
    """Appends a `SessionFailed` for each ordered session that has been found without a holder this long."""
    store.run("working.report_unheld", milliseconds(patience_s), encode(failure))
