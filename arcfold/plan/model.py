"""A scale set as a plain queue: every runner takes the same time to start, and serves one job."""

import math
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from heapq import heappop, heappush
from typing import NamedTuple

from arcfold.history.usage import percentile
from events.settings import Deadlines, format_duration
from specs.capacity.demand import idle_wanted, target_of
from specs.kube import names
from specs.scale_set.windows import override_at, parse_schedule

NO_MAXIMUM = 2**31 - 1


class PastJob(NamedTuple):
    came_at: float
    ran_s: float


class Policy(NamedTuple):
    minimum: int = 0
    maximum: int = NO_MAXIMUM
    warm: int = 0
    active_for: float = Deadlines().active_for
    schedule: str = ""

    @property
    def kind(self) -> str:
        return "schedule" if self.schedule else "activity" if self.warm else "fixed"

    def __str__(self) -> str:
        parts = (
            f"minimum {self.minimum}",
            f"{self.warm} warm for {format_duration(self.active_for)}" if self.warm else "",
            self.schedule,
            f"maximum {self.maximum}" if self.maximum != NO_MAXIMUM else "",
        )
        return ", ".join(filter(None, parts))

    def values(self) -> dict[str, object]:
        """Of the scale-set chart."""
        values: dict[str, object] = {"minRunners": self.minimum}
        if self.maximum != NO_MAXIMUM:
            values["maxRunners"] = self.maximum
        annotations = {names.SCHEDULE: self.schedule} if self.schedule else {}
        if self.warm:
            annotations[names.WARM_WHILE_ACTIVE] = str(self.warm)
            annotations[f"{names.OURS}active-for"] = format_duration(self.active_for)
        return {**values, "annotations": annotations} if annotations else values


class Figures(NamedTuple):
    mean_wait_s: float
    p50_wait_s: float
    p95_wait_s: float
    longest_wait_s: float
    idle_minutes: float
    peak_pods: int


def simulate(jobs: Sequence[PastJob], policy: Policy, start_s: float) -> Figures:
    """From the first job's coming, with the minimum warm, to the last one's end. `jobs` are in order.

    Runners come up in the order in which they were asked for, so a job can be given its runner at once.
    """
    now, count = jobs[0].came_at, len(jobs)
    changes = iter(_bounds(policy.schedule, policy.minimum, policy.maximum, now, jobs[-1].came_at))
    minimum, maximum, change_at = next(changes)
    free = deque([now] * min(minimum, maximum))  # when each is up
    ends = [math.inf]  # a heap, of the jobs that have a runner
    waits: list[float] = []
    came = served = busy = peak = 0
    idle_s, quiet_at, comes_at, wanted = 0.0, math.inf, now, minimum
    while served < count or busy:
        now = min(comes_at, ends[0], quiet_at, change_at)
        if now == ends[0]:
            if now == math.inf:
                raise ValueError("some jobs never get a runner, since the maximum is 0")
            heappop(ends)
            busy -= 1
        else:
            if now == comes_at:
                came += 1
                comes_at = jobs[came].came_at if came < count else math.inf
                quiet_at = now + policy.active_for
            elif now == quiet_at:
                quiet_at = math.inf
            else:
                minimum, maximum, change_at = next(changes)
            wanted = idle_wanted(minimum, policy.warm, quiet_at != math.inf)
        target = target_of(wanted, came - served + busy, maximum)
        while len(free) + busy < target:
            free.append(now + start_s)
        while free and len(free) + busy > target:
            idle_s += max(0.0, now - free.pop())
        while free and served < came:
            up_at, (came_at, ran_s) = free.popleft(), jobs[served]
            if up_at < now:
                idle_s, up_at = idle_s + now - up_at, now
            waits.append(up_at - came_at)
            heappush(ends, up_at + ran_s)
            served, busy = served + 1, busy + 1
        if target > peak:
            peak = target
    idle_s += sum(max(0.0, now - up_at) for up_at in free)
    waits.sort()
    return Figures(
        sum(waits) / count, percentile(waits, 50), percentile(waits, 95), waits[-1], idle_s / 60, peak
    )


@lru_cache(maxsize=8)
def _bounds(
    schedule: str, minimum: int, maximum: int, now: float, last: float
) -> list[tuple[int, int, float]]:
    """The minimum and the maximum, and until when they hold."""
    windows, steps = parse_schedule(schedule)[0], []
    while now != math.inf:
        override, change_at = override_at(windows, now) if windows else ((None, None), None)
        least, most = override
        now = change_at if change_at and now < last + 7 * 86400 else math.inf
        steps.append((minimum if least is None else least, maximum if most is None else most, now))
    return steps
