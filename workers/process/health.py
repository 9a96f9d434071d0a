"""Tells whether this process's loops still turn, and whether it can reach Redis."""

import math
import threading
import time
from typing import Protocol

PATIENCE_S = 60.0  # far above the timeout of any call that one turn of a loop makes
REDIS_SILENCE_S = 10.0
RECOVERY_S = 30.0  # for a loop to use a Redis that works again
_BETWEEN_FAILURES_S = 7.0  # a loop that gets nowhere fails at least this often, even by timeouts


class Loop(Protocol):
    @property
    def name(self) -> str: ...


_due_at: dict[Loop, float] = {}
_redis_heard_at = -math.inf
_redis_works_since = math.inf  # for new connections
_failing: dict[Loop, tuple[float, float]] = {}  # its first and its latest failure in a row


def turning(extra_s: float = 0.0, loop: Loop | None = None) -> None:
    """The loop, or else the calling thread, promises to call this again, or `resting`, in time."""
    _due_at[loop or threading.current_thread()] = time.monotonic() + PATIENCE_S + extra_s


def resting(loop: Loop | None = None) -> None:
    """It is about to end, or to wait for work."""
    _due_at.pop(loop or threading.current_thread(), None)


def redis_answered() -> None:
    global _redis_heard_at
    _redis_heard_at = time.monotonic()
    _failing.pop(threading.current_thread(), None)


def redis_failed(loop: Loop | None = None) -> None:
    now, loop = time.monotonic(), loop or threading.current_thread()
    first, latest = _failing.get(loop, (now, now))
    _failing[loop] = first if now - latest <= _BETWEEN_FAILURES_S else now, now


def redis_fails() -> bool:
    return bool(_still_failing())


def redis_probed(*, works: bool) -> None:
    global _redis_works_since
    _redis_works_since = min(_redis_works_since, time.monotonic()) if works else math.inf


def _still_failing() -> dict[Loop, float]:
    for loop, (_, latest) in _failing.copy().items():
        if time.monotonic() - latest > _BETWEEN_FAILURES_S:
            _failing.pop(loop, None)
    return {loop: first for loop, (first, _) in _failing.copy().items()}


def stuck_loops() -> list[str]:
    """What a restart would cure. An outage of Redis, Kubernetes or GitHub is no such thing."""
    now = time.monotonic()
    stuck = [f"the loop {loop.name} is stuck" for loop, due in _due_at.copy().items() if due < now]
    stuck += (
        f"the loop {loop.name} keeps failing on a Redis that works for a new connection"
        for loop, since in _still_failing().items()
        if now - max(since, _redis_works_since) > RECOVERY_S
    )
    return sorted(stuck)


def obstacles() -> list[str]:
    silent = time.monotonic() - _redis_heard_at > REDIS_SILENCE_S
    return [*stuck_loops(), *(["Redis does not answer"] if silent else [])]
