"""Timers on a clock that the caller supplies."""

import heapq
import itertools
from collections.abc import Callable

Clock = Callable[[], float]


class Timers:
    """Nothing runs by itself: the owner calls `run_due`. Equal deadlines fire in the order they were set."""

    def __init__(self, clock: Clock) -> None:
        self.now = clock
        self._heap: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    @property
    def next_deadline(self) -> float | None:
        return self._heap[0][0] if self._heap else None

    def after(self, delay_s: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._heap, (self.now() + delay_s, next(self._order), action))

    def run_due(self) -> None:
        now = self.now()
        while self._heap and self._heap[0][0] <= now:
            heapq.heappop(self._heap)[2]()
