"""The part of the history that a report is about, with one record for each job."""

from collections.abc import Iterator

from msgspec.structs import replace

from arcfold.errors import BadInput
from arcfold.explain.target import Target
from arcfold.history.sources import InRedis, Source
from arcfold.replay.times import Time, time_range
from arcfold.report.words import some, timestamp
from events.history import Gap, Hour, Intake, IntakeChanged, JobRecord, Wait, iso
from events.settings import HOUR
from specs.history.ledger import LONGEST_WAIT_S

_HOLDING = (Intake.FULL, Intake.PAUSED)


class Selection:
    """`gaps` and `intakes` are whole once `jobs` has been read to its end."""

    def __init__(
        self, source: Source, target: Target, since: Time | None = None, until: Time | None = None
    ) -> None:
        self.source, self.target = source, target
        self.since, self.until = time_range(since, until, source.began or source.now)
        self.gaps: list[Gap] = []
        self.intakes: list[IntakeChanged] = []
        self._fits: dict[str, bool] = {}
        self._never_told_queued: set[str] = set()
        self._has_whole_hours = False

    def jobs(self) -> Iterator[JobRecord]:
        first, last = self.since * 1000, self.until * 1000
        for job in self._joined():
            if first <= job.at <= last and self._is_wanted(job.key):
                if not job.github_times or job.github_times[0] is None:
                    self._never_told_queued.add(job.key)
                yield job

    def hours(self) -> Iterator[Hour]:
        # The range has a margin for jobs at its edges, which would take in the hours beside it.
        since, until = round(self.since + 0.0005, 3), round(self.until - 0.0005, 3)
        for hour in self.source.hours(since, until):
            if self._is_wanted(hour.key):
                if hour.at < since or until < min(hour.at + HOUR, self.source.now):
                    self._has_whole_hours = isinstance(self.source, InRedis)
                yield hour

    def check_target(self) -> None:
        """A set with no job in the period is no mistake, but one that the history has never heard of is."""
        if not str(self.target) or any(self._fits.values()):
            return
        if not any(self._is_wanted(item.key) for item in self.source.items(0)):
            known = f"it has {some(sorted(self._fits))}" if self._fits else "it is empty"
            raise BadInput(f"the history in {self.source.name} has no scale set {self.target}; {known}")

    def notes(self) -> list[str]:
        """What the figures leave out."""
        by_the_hour = "Idle time is kept by the hour, so some from just outside the period may count."
        return [*self.coverage(), *self.wait_notes(), *[by_the_hour] * self._has_whole_hours]

    def coverage(self) -> list[str]:
        """The times of which jobs may be missing."""
        began = self.source.began
        if began is None:
            return ["The history is empty. It begins once a controller runs on this Redis."]
        notes = [f"The history begins at {timestamp(began)}."] if self.since < began else []
        if self.gaps:
            latest = timestamp(max(gap.at for gap in self.gaps) / 1000)
            keys = some(sorted({gap.key for gap in self.gaps}))
            notes.append(
                f"There is a gap before {latest}: {keys} ran before then, but Redis did not have that log. "
                "It was lost, or another controller served. Jobs of that time may be missing."
            )
        return notes

    def wait_notes(self) -> Iterator[str]:
        held_back = {
            each.key for each in self.intakes if each.intake in _HOLDING and each.at < self.until * 1000
        }
        if unseen := sorted(held_back & self._never_told_queued):
            yield (
                f"Waits on {some(unseen)} count from the assignment. Jobs may also have been held back at "
                "GitHub, while the set was full or paused, and GitHub did not say for how long."
            )

    def fields(self) -> dict[str, object]:
        return {
            "historyBeginsAt": iso(self.source.began),
            "gaps": [{"set": gap.key, "before": iso(gap.at / 1000)} for gap in self.gaps],
            "notes": self.notes(),
        }

    def _is_wanted(self, key: str) -> bool:
        if key not in self._fits:
            namespace, _, name = key.partition("/")
            self._fits[key] = self.target.fits(namespace, name)
        return self._fits[key]

    def _joined(self) -> Iterator[JobRecord]:
        """GitHub may give a job back long after it took it away, so such a record waits for its sequel."""
        unserved: dict[tuple[int, str], JobRecord] = {}
        for item in self.source.items(self.since - LONGEST_WAIT_S):
            if isinstance(item, JobRecord):
                if unserved and (earlier := unserved.pop((item.run_id, item.id), None)):
                    item = joined(earlier, item)
                if item.runner:
                    yield item
                    continue
                unserved[item.run_id, item.id] = item
                while next(iter(unserved.values())).at < item.at - LONGEST_WAIT_S * 1000:
                    yield unserved.pop(next(iter(unserved)))
            elif self._is_wanted(item.key):
                if isinstance(item, IntakeChanged):
                    self.intakes.append(item)
                elif item.at >= self.since * 1000:
                    self.gaps.append(item)
        yield from unserved.values()


def joined(earlier: JobRecord, later: JobRecord) -> JobRecord:
    """The time between the two was GitHub's."""
    between = later.at - earlier.at
    wait_ms = max(later.wait_ms or 0, (earlier.wait_ms or 0) + between - (later.run_ms or 0))
    parts = dict.fromkeys(Wait, 0)
    for record in (earlier, later):
        for cause, ms in zip(Wait, record.wait_by_cause, strict=False):
            parts[cause] += ms * (cause is not Wait.GITHUB)
    parts[Wait.GITHUB] = max(0, wait_ms - sum(parts.values()))
    return replace(
        later,
        wait_ms=wait_ms,
        wait_by_cause=tuple(parts.values()),
        assignments=(*(ms + between for ms in earlier.assignments), *later.assignments),
        trouble=later.trouble or earlier.trouble,
    )
