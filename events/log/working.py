"""Workers' membership, their claims on calls, and the sweep."""

import secrets
import threading
from collections.abc import Iterable

import msgspec

from events.codec import encode
from events.commands import HoldSession, SessionOrder
from events.facts import Outcome, SessionFailed
from events.failures import Cause, Failure
from events.log.store import Argument, Store, milliseconds

_DIED_WAITING = Failure(Cause.NOT_STARTED, "the worker stopped before it began this call")
_DIED_RUNNING = Failure(Cause.UNKNOWN_OUTCOME, "the worker stopped while it ran this call")


class Claim(msgspec.Struct, frozen=True):
    key: str
    epoch: str
    worker: str
    call: str
    urgent: bool = False


class Membership:
    """A worker's identity, which its leases and claims name. One that has expired is never used again."""

    def __init__(self, store: Store, version: str, lease_s: float) -> None:
        self.identity = ""
        self.active = threading.Event()  # this worker's version is that of the newest live worker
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
            previous, is_active = self.identity, -1  # -1: the heartbeat has expired
            if previous != self._disowned:
                is_active = self._store.run("working.beat", previous, self._lease_ms)
            if is_active < 0:
                self.active.clear()
                fresh = secrets.token_hex(8)
                self._started_ms, is_active = self._store.run(
                    "working.join", fresh, previous, self._version, self._started_ms, self._lease_ms
                )
                self.identity = fresh
                expel(self._store, previous)
            if is_active and self.identity != self._disowned:
                self.active.set()
            else:
                self.active.clear()

    def disown(self, identity: str) -> None:
        """For when it is unclear which leases and claims this identity has: the next beat gives up all."""
        if identity == self.identity:
            self._disowned = identity
            self.active.clear()

    def leave(self) -> None:
        with self._lock:
            self._left = True
            self.active.clear()
            expel(self._store, self.identity)


def start_call(store: Store, claim: Claim, others: Iterable[str] = ()) -> bool:
    """Marks the call as started, if the claim is still valid, and with it these `others` of its set."""
    return bool(store.run("working.fence", claim.key, claim.epoch, claim.worker, claim.call, *others))


def answer_calls(store: Store, answers: Iterable[tuple[Claim, Outcome]]) -> None:
    """Appends each outcome whose claim is still valid. That ends the claim, so this is safe to repeat."""
    arguments: list[Argument] = []
    for claim, outcome in answers:
        arguments += (claim.key, claim.epoch, claim.worker, claim.call, int(claim.urgent), encode(outcome))
    store.run("working.answer", *arguments)


def abandoned(call: str, started: bool) -> Outcome:
    return Outcome(call, _DIED_RUNNING if started else _DIED_WAITING)


def expel(store: Store, worker: str) -> None:
    """Ends a worker's leases, and answers its calls. If this is cut short, the sweep does the rest."""
    while rows := store.run("working.expel", worker):
        answers = []
        for key, epoch, call, started in rows:
            claim = Claim(key.decode(), epoch.decode(), worker, call.decode(), urgent=True)
            answers.append((claim, abandoned(claim.call, started)))
        answer_calls(store, answers)


def sweep(store: Store) -> float | None:
    """Fires timers, and repairs what dead workers left. Returns the seconds until the next timer."""
    dead, overdue, wait_ms = store.run("working.sweep")
    for worker in dead:
        expel(store, worker.decode())
    queued = set(store.queue.get_job_ids()) if overdue else set()
    if lost := [part for key, job in overdue if job.decode() not in queued for part in (key, job)]:
        store.run("working.renew_wakeups", *lost)
    return None if wait_ms is None else wait_ms / 1000


def report_unheld(store: Store, patience_s: float, failure: Failure) -> bool:
    """Appends one `SessionFailed` for each ordered session that no listener has held for this long.

    False if there is none to report, now or later.
    """
    for key, encoded, since, unheld_ms in (unheld := store.run("working.unheld")):
        if unheld_ms >= patience_s * 1000:
            order = msgspec.json.decode(encoded, type=SessionOrder)
            if isinstance(order, HoldSession):
                event = encode(SessionFailed(order.scale_set_id, failure))
                store.run("working.report_unheld", key, encoded, since, event)
    return bool(unheld)
