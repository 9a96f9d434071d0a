"""The latest result of a read that may be slow or hang, so that no page waits long for it."""

import threading
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import structlog

T = TypeVar("T")

FRESH_S = 1.0
PATIENCE_S = 0.3
# Each read takes everything, so on a large cluster the pause grows with the time that this took.
PAUSE_PER_SECOND_OF_WORK = 4.0
SILENT_S = 8.0

log = structlog.get_logger()


class Away(Exception):
    """A source cannot be read. The message gives the cause and the fix."""


class Known(NamedTuple, Generic[T]):
    value: T | None  # of the last read that worked
    at: float
    problem: str  # why a later one did not


class Recent(Generic[T]):
    """Thread-safe. `read` raises `Away`, and never runs twice at once."""

    def __init__(self, what: str, read: Callable[[], T], first_patience_s: float = SILENT_S) -> None:
        self._what, self._read = what, read
        self._known: Known[T] = Known(None, 0.0, "")
        self._changed = threading.Condition()
        self._began: float | None = None  # the read that is under way
        self._due = self._took_s = 0.0
        self._patience_s = first_patience_s

    def refresh(self) -> None:
        """Begins a read, if one is due."""
        with self._changed:
            if self._began is None and time.monotonic() >= self._due:
                self._began = time.monotonic()
                threading.Thread(target=self._run, name=f"read {self._what}", daemon=True).start()

    def get(self) -> Known[T]:
        """Waits for a new result only if the last came quickly."""
        self.refresh()
        with self._changed:
            if (began := self._began) is None:
                return self._known
            left_s = began + self._patience_s - time.monotonic()
            if self._changed.wait_for(lambda: self._began != began, left_s) or self._known.problem:
                return self._known
            if (waited_s := time.monotonic() - began) >= SILENT_S + 3 * self._took_s:
                return self._known._replace(problem=f"reading it has taken {waited_s:.0f} s so far")
            return self._known

    def _run(self) -> None:
        began, at, before = time.monotonic(), time.time(), self._known
        try:
            known = Known(self._read(), at, "")
        except Away as away:
            known = before._replace(problem=str(away))
            if not before.problem:
                log.warning(f"cannot read {self._what}", error=str(away))
        except Exception as error:  # or the pages would show the last result for ever, as if it were new
            known = before._replace(problem=f"internal error ({type(error).__name__}); please report it")
            log.exception(f"reading {self._what} failed")
        took_s = time.monotonic() - began
        with self._changed:
            self._known, self._began = known, None
            self._took_s = 0.0 if known.problem else took_s
            self._due = time.monotonic() + max(FRESH_S, PAUSE_PER_SECOND_OF_WORK * self._took_s)
            self._patience_s = PATIENCE_S if took_s < PATIENCE_S else 0.0
            self._changed.notify_all()
