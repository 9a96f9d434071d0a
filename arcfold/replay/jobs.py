"""The jobs of a log, as the job history knows them, placed on the log's clock."""

import math
from typing import Any

import msgspec

from arcfold.replay.describe import one_line
from arcfold.replay.story import is_job
from arcfold.replay.timeline import Selection
from arcfold.replay.walk import MISFITS, Log
from events.facts import Checkpoint, Decision, Entry, EpochBegan, MessageReceived, SessionOpened
from events.history import JobRecord, Wait
from events.jobs import Job
from events.objects import Kind
from specs.capacity.counts import Tag
from specs.fold.views import Picture
from specs.history.ledger import Ledger
from specs.history.story import Story
from specs.scale_set.queries import statistics

MOST_JOBS = 5_000  # that had no trouble, and as many others
LONG_WAIT_S = 30.0
COUNTS = ("waiting", "starting", "ready", "busy")

_UNUSED = JobRecord("", "", 0)  # nothing reads the ledger's items here
OF_JOBS = frozenset({Decision, MessageReceived, SessionOpened, Checkpoint, EpochBegan})


class Jobs(Ledger):
    """Give it each entry after the log has applied it. It keeps the jobs of `selection`, or else none."""

    def __init__(self, log: Log, selection: Selection | None = None) -> None:
        super().__init__(log.fold)
        self.left_out = 0
        self._log, self._selection = log, selection
        self._kept: dict[bool, list[tuple[float, msgspec.Raw]]] = {False: [], True: []}  # by trouble

    def see(self, entry: Entry) -> None:
        if type(entry.event) not in OF_JOBS:
            return
        try:
            super().see(entry)
        except MISFITS as error:
            raise self._log.misfit(error) from None
        self.items.clear()
        if isinstance(entry.event, Checkpoint):
            # That of an older version holds no ledger.
            for job_id, since in self._log.fold.state.demand.waiting.items():
                if job_id not in self.book.stories:
                    self.assign(Job(job_id), since)

    def counts(self, picture: Picture) -> tuple[int, ...]:
        """Without a session GitHub's count is gone, but not the jobs that it had assigned."""
        state, count = picture.state, picture.counts.count
        waiting = picture.load.waiting if statistics(state) or not state.set else len(self.book.waiting)
        return waiting, count(Tag.PENDING), count(Tag.IDLE), count(Tag.HAS_JOB)

    def waiting(self) -> list[tuple[Job, float]]:
        """Each with the time of its first assignment."""
        stories = (self.book.stories[job_id] for job_id in self.book.waiting)
        return [(story.job, story.assignments[0]) for story in stories if story.assignments]

    def rows(self, end: float) -> list[msgspec.Raw]:
        """Once, when the log has been read."""
        try:
            self.unfinished(end)
        except MISFITS as error:
            raise self._log.misfit(error) from None
        return [row for _, row in sorted([*self._kept[False], *self._kept[True]], key=lambda each: each[0])]

    def pass_time(self, now: float) -> None:
        """What jobs wait for takes a count of the runners at each decision, which only the page needs."""
        if self._selection:
            super().pass_time(now)
        else:
            self.close_withdrawn(now)

    def record(self, story: Story, now: float) -> JobRecord:
        is_over = story.job.id not in self.book.stories
        ended = (story.ended_at if story.runner else story.withdrawn_at) or (now if is_over else None)
        if not self._is_wanted(story, ended):
            return _UNUSED
        began = story.assignments[0] if story.assignments else story.started_at
        waited = (story.started_at or ended or now) - began if began else 0.0
        troubled = bool(story.lost or story.trouble) or waited >= LONG_WAIT_S
        if len(self._kept[troubled]) >= MOST_JOBS:
            self.left_out += 1
            return _UNUSED
        record = super().record(story, now)
        row = _row(story, record, ended) | {"troubled": troubled or bool(story.trouble)}
        self._kept[troubled].append((began, msgspec.Raw(msgspec.json.encode(row))))
        return record

    def _is_wanted(self, story: Story, ended: float | None) -> bool:
        selection = self._selection
        if not selection or (ended and ended < selection.since):
            return False
        if selection.job and not is_job(story.job, selection.job):
            return False
        if not selection.resource:
            return True
        names = (("Job", story.job.id), (Kind.RUNNER, story.runner), (Kind.POD, story.runner))
        return any(selection.takes(*each) for each in names)


def _row(story: Story, record: JobRecord, ended: float | None) -> dict[str, Any]:
    job, assigned = story.job, story.assignments[0] if story.assignments else None
    if story.lost:
        state = "lost"
    elif not ended:
        state = "running" if story.runner else "waiting"
    else:
        state = record.result or "ended"
    started, github = story.started_at, story.github
    if assigned and github.assigned_at and github.started_at:
        # Word of a start comes seconds late, and that of an assignment at once.
        started = min(
            assigned + max(0.0, github.started_at - github.assigned_at), started or ended or math.inf
        )
    times = {"assigned": assigned, "started": started, "ended": ended}
    return {
        **{name: round(at, 3) if at else None for name, at in times.items()},
        "id": one_line(job.id),
        "name": one_line(job.name),
        "repository": one_line(job.repository),
        "workflow": one_line(job.workflow),
        "run": str(job.run_id or ""),  # as text, since JavaScript would round it
        "state": one_line(state),
        "runner": one_line(story.runner),
        "node": one_line(story.node),
        "assignments": len(story.assignments),
        "wait": None if record.wait_ms is None else record.wait_ms / 1000,
        "ran": record.run_ms / 1000 if record.run_ms is not None and story.runner else None,
        "causes": {
            cause.value: ms / 1000 for cause, ms in zip(Wait, record.wait_by_cause, strict=False) if ms
        },
        "lost": one_line(story.lost),
        "trouble": one_line(story.trouble),
    }
