"""Checks a worker's claim on a call just before each of its side effects."""

import math
import threading
import time
from itertools import islice

from events import commands as c
from events.log import Store
from events.log.working import Claim, start_call

# Each job makes these. They name their object by UID, or by a name that is never used again, so one that is
# sent a moment after its claim ended does no more than one that was already on its way.
SHARE_A_CHECK = (c.CreateRunner, c.WriteStatus, c.MarkPod, c.RemovePod, c.Release)
TRUSTED_S = 0.25
_MOST_PER_CHECK = 200


class Fences:
    """The calls of one set, epoch and worker. Their claims end together, so one check can speak for many."""

    def __init__(self, store: Store) -> None:
        self.open = 0  # calls that have not ended
        self._store = store
        self._unstarted: dict[str, None] = {}  # of those that share a check, oldest first
        self._checked_at = -math.inf
        self._lock = threading.Lock()

    def add(self, call: str, command: object) -> None:
        with self._lock:
            self.open += 1
            if isinstance(command, SHARE_A_CHECK):
                self._unstarted[call] = None

    def remove(self, call: str) -> None:
        with self._lock:
            self.open -= 1
            self._unstarted.pop(call, None)

    def passes(self, claim: Claim, command: object) -> bool:
        """The call is marked as started by then. Raises `RedisError`."""
        if not isinstance(command, SHARE_A_CHECK):
            return start_call(self._store, claim)
        return self._is_covered(claim) or self._check(claim)

    def _is_covered(self, claim: Claim) -> bool:
        return claim.call not in self._unstarted and time.monotonic() - self._checked_at < TRUSTED_S

    def _check(self, claim: Claim) -> bool:
        with self._lock:
            others = list(islice(self._unstarted, _MOST_PER_CHECK))
        asked_at = time.monotonic()
        if not start_call(self._store, claim, others):
            self._checked_at = -math.inf
            return False
        with self._lock:
            for call in (claim.call, *others):
                self._unstarted.pop(call, None)
        self._checked_at = asked_at
        return True
