"""Tells whether this process's loops still turn, and whether it can reach Redis."""

import math
import threading
import time

PATIENCE_S = 60.0  # far above the timeout of any call that one turn of a loop makes
REDIS_SILENCE_S = 10.0

_due_at: dict[threading.Thread, float] = {}
_redis_heard_at = -math.inf


def turning(extra_s: float = 0.0) -> None:
    """The calling thread promises to call this again, or `resting`, in time."""
    _due_at[threading.current_thread()] = time.monotonic() + PATIENCE_S + extra_s


def resting() -> None:
    """The calling thread is about to end, or to wait for work."""
    _due_at.pop(threading.current_thread(), None)


def redis_answered() -> None:
    global _redis_heard_at
    _redis_heard_at = time.monotonic()


def stuck_loops() -> list[str]:
    """What a restart would cure. An outage of Redis, Kubernetes or GitHub is no such thing."""
    now = time.monotonic()
    return sorted(f"the loop {thread.name} is stuck" for thread, due in _due_at.copy().items() if due < now)


def obstacles() -> list[str]:
    silent = time.monotonic() - _redis_heard_at > REDIS_SILENCE_S
    return [*stuck_loops(), *(["Redis does not answer"] if silent else [])]
