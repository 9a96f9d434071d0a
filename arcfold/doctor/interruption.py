"""Lets a signal end the checks, but never the clean-up."""

import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from workers.process.signals import stop_signals


class _Interrupted(BaseException):
    """No `Exception`, so that no client takes it for a failed call."""


class Interruption:
    """Inside its `with` block, signals are only noted, but for the first one in `run`."""

    def __init__(self) -> None:
        self.signal = 0
        self._armed = False
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        self._handlers = {number: signal.signal(number, self._note) for number in stop_signals()}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def run(self, work: Callable[[], None]) -> None:
        """Returns early at the first signal."""
        with suppress(_Interrupted):
            try:
                self._armed = True
                if not self.signal:
                    work()
            finally:
                self._armed = False

    def _note(self, number: int, _frame: object) -> None:
        self.signal = self.signal or number
        if self._armed:
            self._armed = False
            raise _Interrupted
