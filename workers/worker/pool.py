"""Runs blocking calls on threads, fairly between scale sets."""

import bisect
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from operator import attrgetter

import msgspec
import structlog

log = structlog.get_logger()

# Urgent calls go first, but under lasting overload, finished runners would then pile up without end.
# So as a set's oldest other call ages through this range, the set's urgent share shrinks to one call.
NEGLECT_S = (10.0, 25.0)


class Limits(msgspec.Struct, frozen=True):
    """How many calls of one lane may run at once."""

    per_set: int
    overall: int
    background: int  # of those that are not urgent
    hard: int  # hung calls included


class Task(msgspec.Struct, eq=False):
    lane: str
    key: str
    urgent: bool
    work: Callable[[], None]
    queued_at: float = msgspec.field(default_factory=time.monotonic)


class _Lane:
    def __init__(self, limits: Limits, hung_after_s: float) -> None:
        self.waiting: dict[bool, dict[str, deque[Task]]] = {True: {}, False: {}}  # by urgency, sets in turn
        self.total = 0
        self._limits = limits
        self._hung_after_s = hung_after_s
        self._running: Counter[tuple[str, bool]] = Counter()
        self._young: dict[bool, dict[Task, float]] = {True: {}, False: {}}  # by urgency, oldest first

    def start_next(self) -> Task | None:
        now = time.monotonic()
        for young in self._young.values():
            while young and now - young[oldest := next(iter(young))] > self._hung_after_s:
                del young[oldest]
        for urgent in (True, False):
            if (key := self._whose_turn(urgent, now)) is not None:
                tasks = self.waiting[urgent].pop(key)
                task = tasks.popleft()
                if tasks:
                    self.waiting[urgent][key] = tasks
                self._young[urgent][task] = now
                self._running[key, urgent] += 1
                self.total += 1
                return task
        return None

    def finish(self, task: Task) -> None:
        self._young[task.urgent].pop(task, None)
        self.total -= 1
        self._running[task.key, task.urgent] -= 1
        if not self._running[task.key, task.urgent]:
            del self._running[task.key, task.urgent]

    def _whose_turn(self, urgent: bool, now: float) -> str | None:
        limits, background = self._limits, len(self._young[False])
        has_room = len(self._young[True]) + background < limits.overall
        if self.total >= limits.hard or not (urgent or background < limits.background):
            return None
        # Half of the hard limit is kept for sets' first calls, so that hung sets cannot take it all.
        may_add = self.total < limits.hard // 2
        in_turn = None
        for key in self.waiting[urgent]:
            own = self._running[key, urgent]
            if not own and (urgent or has_room):
                return key
            if in_turn is None and may_add and own + self._running[key, not urgent] < limits.per_set:
                neglect = self._neglect(key, now)
                if (has_room and own < limits.per_set * (1 - neglect)) if urgent else (has_room or neglect):
                    in_turn = key
        return in_turn

    def _neglect(self, key: str, now: float) -> float:
        """From 0 to 1."""
        tasks, (begins_s, whole_s) = self.waiting[False].get(key), NEGLECT_S
        waited_s = now - tasks[0].queued_at if tasks else 0.0
        return min(1.0, max(0.0, waited_s - begins_s) / (whole_s - begins_s))


class Pool:
    """Threads start on demand and retire when idle. A set's first urgent call never waits for a limit."""

    def __init__(self, lanes: Mapping[str, Limits], hung_after_s: float = 2.0, idle_s: float = 30.0) -> None:
        self._lanes = {name: _Lane(limits, hung_after_s) for name, limits in lanes.items()}
        self._idle_s = idle_s
        self._idle: list[queue.SimpleQueue[Task]] = []  # a stack: the last used thread has warm connections
        self._changed = threading.Condition()
        self._closed = False

    def submit(self, tasks: list[Task]) -> None:
        with self._changed:
            for task in tasks:
                waiting = self._lanes[task.lane].waiting[task.urgent].setdefault(task.key, deque())
                bisect.insort(waiting, task, key=attrgetter("queued_at"))
            self._start_what_may_run()

    def tick(self) -> None:
        """Call now and then: calls that have come to count as hung make room for others."""
        with self._changed:
            self._start_what_may_run()

    def close(self, patience_s: float) -> None:
        """Starts nothing more, and waits for what is running."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not any(lane.total for lane in self._lanes.values()), patience_s)

    def _start_what_may_run(self) -> None:
        for lane in self._lanes.values():
            while not self._closed and (task := lane.start_next()):
                if self._idle:
                    self._idle.pop().put(task)
                else:
                    inbox: queue.SimpleQueue[Task] = queue.SimpleQueue()
                    inbox.put(task)
                    threading.Thread(target=self._serve, args=(inbox,), name="call", daemon=True).start()

    def _serve(self, inbox: queue.SimpleQueue[Task]) -> None:
        while True:
            try:
                task = inbox.get(timeout=self._idle_s)
            except queue.Empty:
                with self._changed:
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        return
                continue
            try:
                task.work()
            except Exception:
                log.exception("a call crashed", set=task.key)
            with self._changed:
                self._lanes[task.lane].finish(task)
                self._idle.append(inbox)
                self._start_what_may_run()
                self._changed.notify_all()
