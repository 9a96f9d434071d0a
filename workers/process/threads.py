"""Background threads that a role cannot do without."""

import threading
from collections.abc import Callable

from workers.process import health

_SIGNAL_S = 1.0


class Vitals:
    """If one thread dies of a bug, the role stops and raises it, rather than living on half dead."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._error: Exception | None = None

    def start(self, name: str, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._error = error
                self._stop.set()
            finally:
                health.resting()

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread

    def wait_for_stop(self) -> None:
        # A signal that lands on another thread does not end a wait, and its handler runs only in this one.
        while not self._stop.wait(_SIGNAL_S):
            pass

    def raise_if_failed(self) -> None:
        if self._error is not None:
            raise self._error
