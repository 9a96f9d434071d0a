"""Finds the policy with the fewest idle minutes that meets a target for the wait."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from arcfold.plan.model import Figures, PastJob, Policy, simulate

DAY_S = 86400
DAYS_FOR_SCHEDULES = 14
DAYS_TO_JUDGE = 6
LARGEST_POOL = 5000

_ACTIVE_FOR_MINUTES = (120, 45, 20, 10, 5, 2)
_BUSY_SHARES = (0.15, 0.4)  # of the busiest hour's jobs, from which an hour belongs in a window
_WORTH_ANNOTATIONS = 1.01  # a fixed minimum is simpler, so it wins unless it idles this much more
_SIZE = re.compile(r" min=([0-9]+)")
_WEEK = {"Mon-Fri": range(5), "Sat,Sun": range(5, 7)}


class Target(NamedTuple):
    mean_s: float | None
    p95_s: float | None

    def is_met(self, figures: Figures) -> bool:
        waits = (figures.mean_wait_s, figures.p95_wait_s)
        return all(limit is None or wait <= limit + 1e-6 for wait, limit in zip(waits, self, strict=True))


def days_of(jobs: Sequence[PastJob]) -> int:
    """Dates in UTC, from the first job's to the last one's."""
    return int(jobs[-1].came_at // DAY_S - jobs[0].came_at // DAY_S) + 1


def split(jobs: Sequence[PastJob]) -> tuple[Sequence[PastJob], Sequence[PastJob]]:
    """The days to fit to, and the later ones to judge on: a week, a third, or none if they are too few."""
    days = days_of(jobs)
    if days < DAYS_TO_JUDGE:
        return jobs, ()
    kept = 7 if days >= DAYS_FOR_SCHEDULES else days // 3
    cut = bisect_left(jobs, (jobs[-1].came_at // DAY_S + 1 - kept) * DAY_S, key=lambda job: job.came_at)
    # A few stray jobs on one side could neither fit nor judge.
    return (jobs[:cut], jobs[cut:]) if 0.2 < cut / len(jobs) < 0.98 else (jobs, ())


class Search:
    def __init__(self, jobs: Sequence[PastJob], start_s: float, target: Target, maximum: int) -> None:
        self.tried: dict[Policy, Figures] = {}
        self._jobs, self._start_s, self._target = jobs, start_s, target
        self._base = Policy(maximum=maximum)
        self._largest = min(maximum, LARGEST_POOL, len(jobs))

    def run(self, zone: ZoneInfo | None) -> None:
        """With a zone, schedules too. A part-time pool is never smaller than the fixed one."""
        base = self._base
        fixed = self._smallest(lambda size: base._replace(minimum=size), 0, self._largest)
        if not fixed:
            return
        for size in (fixed // 4, fixed // 2, fixed + 1):
            self._try(base._replace(minimum=min(size, self._largest)))
        most = min(self._largest, 8 * fixed + 8)
        for minimum in sorted({0, min(1, fixed - 1), fixed // 3}):
            self._try_activity(base._replace(minimum=minimum), fixed, most)
            for windows in _shapes(self._jobs, zone) if zone else ():
                self._try_schedule(base._replace(minimum=minimum), windows, fixed, most)

    def enlarge(self, policy: Policy) -> None:
        """Tries larger pools of a policy's shape, and fixed ones, which is quicker than a whole search."""
        self._smallest(lambda size: self._base._replace(minimum=size), policy.minimum, self._largest)
        self._smallest(lambda size: policy._replace(minimum=size), policy.minimum, self._largest)
        if policy.warm:
            self._smallest(lambda size: policy._replace(warm=size), policy.warm, self._largest)
        elif found := _SIZE.search(policy.schedule):
            windows = tuple(_SIZE.sub("", policy.schedule).split("; "))
            self._try_schedule(policy, windows, int(found[1]), self._largest)

    def best(self, kind: str | None = None) -> Policy | None:
        meeting = [each for each, figures in self.tried.items() if self._target.is_met(figures)]
        of_kind = [each for each in meeting if kind in (None, each.kind)]
        return min(of_kind, key=self._cost, default=None)

    def _cost(self, policy: Policy) -> float:
        return self.tried[policy].idle_minutes * (1.0 if policy.kind == "fixed" else _WORTH_ANNOTATIONS)

    def _try_activity(self, base: Policy, least: int, most: int) -> None:
        for minutes in _ACTIVE_FOR_MINUTES:
            timed = base._replace(active_for=minutes * 60.0)
            found = self._smallest(lambda size: timed._replace(warm=size), least, most)  # noqa: B023
            if found is None:
                return
            least = found

    def _try_schedule(self, base: Policy, windows: tuple[str, ...], least: int, most: int) -> None:
        def of_size(size: int) -> Policy:
            return base._replace(schedule="; ".join(f"{each} min={size}" for each in windows))

        self._smallest(of_size, least, most)

    def _smallest(self, of_size: Callable[[int], Policy], least: int, most: int) -> int | None:
        """Waits only fall as a pool grows, and the answer is mostly near `least`."""
        size, step = least, 1
        while not self._try(of_size(size)):
            if size >= most or self._is_outdone(of_size(size)):
                return None
            least, size, step = size + 1, min(size + step, most), step * 2
        return least + bisect_left(range(least, size), True, key=lambda each: self._try(of_size(each)))

    def _is_outdone(self, policy: Policy) -> bool:
        best = self.best(policy.kind)
        return best is not None and self.tried[best].idle_minutes <= self.tried[policy].idle_minutes

    def _try(self, policy: Policy) -> bool:
        if policy not in self.tried:
            self.tried[policy] = simulate(self._jobs, policy, self._start_s)
        return self._target.is_met(self.tried[policy])


def _shapes(jobs: Sequence[PastJob], zone: ZoneInfo) -> list[tuple[str, ...]]:
    """Windows without their bounds: one for weekdays and one for the weekend, where they are busy."""
    rates: Counter[tuple[str, int]] = Counter()
    for quarter, count in Counter(int(job.came_at // 900) for job in jobs).items():
        local = datetime.fromtimestamp(quarter * 900, zone)
        days = next(name for name, numbers in _WEEK.items() if local.weekday() in numbers)
        rates[days, local.hour] += count * 10 // len(_WEEK[days])
    shapes = (tuple(_windows(rates, share * max(rates.values()), zone)) for share in _BUSY_SHARES)
    return list(dict.fromkeys(shapes))


def _windows(rates: Counter[tuple[str, int]], busy: float, zone: ZoneInfo) -> Iterator[str]:
    for days in _WEEK:
        gain, opens, length = max(
            (sum(rates[days, hour % 24] - busy for hour in range(opens, opens + length)), opens, length)
            for opens in range(24)
            for length in range(1, 25 if opens == 0 else 24)
        )
        if gain > 0:
            yield f"{days} {opens:02}:00-{(opens + length - 1) % 24 + 1:02}:00 {zone.key}"
