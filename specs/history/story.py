"""What is known of one job that has not been recorded yet."""

from msgspec import Struct

from events.history import JobRecord, Wait, fitted
from events.jobs import NO_TIMES, Job, Times
from specs.history.waits import Timeline, split

MOST_ASSIGNMENTS = 8


class Story(Struct, omit_defaults=True):
    """Times are the log's, and 0 where it does not show them."""

    job: Job
    heard_at: float
    github: Times = NO_TIMES
    assignments: list[float] = []
    withdrawn_at: float = 0.0
    started_at: float = 0.0
    ended_at: float = 0.0
    result: str = ""
    runner: str = ""
    node: str = ""
    shape: int = 0
    requests: tuple[int, int, int] = (0, 0, 0)
    waits: list[tuple[float, Wait]] = []  # once it has started
    runner_planned_at: float = 0.0
    runner_up_at: float = 0.0
    ending: str = ""  # of its runner
    lost: str = ""
    trouble: str = ""

    @property
    def is_waiting(self) -> bool:
        return not (self.runner or self.withdrawn_at)


def record_of(key: str, story: Story, of_set: Timeline, now: float) -> JobRecord:
    """GitHub's own times are preferred, since a message can come late. Two clocks never meet in one span."""
    job, github = story.job, story.github
    first_assigned = story.assignments[0] if story.assignments else 0.0
    ended = (story.ended_at if story.runner else story.withdrawn_at) or now
    # GitHub ends a lost job long after its runner has died.
    finished = 0.0 if story.lost else github.finished_at
    runner_start = None
    if story.runner:
        waited = _span((github.assigned_at, github.started_at), (first_assigned, story.started_at))
        # Word of a start comes seconds late, and that of an assignment at once.
        started = first_assigned + waited / 1000 if first_assigned and waited else story.started_at
        ran = _span((github.started_at, finished), (started, ended))
        # Only a job that was waiting shows when the runner had connected.
        ready = started if 0 < first_assigned <= story.runner_up_at else story.runner_up_at
        runner_start = _span((story.runner_planned_at, ready))
    else:
        waited, ran = _span((github.assigned_at, finished), (first_assigned, ended)), 0
    by_cause: tuple[int, ...] = ()
    if waited is not None:
        queued = _span((github.queued_at, github.assigned_at)) or 0
        if first_assigned:
            parts = dict(zip(Wait, split(story.waits or of_set, first_assigned, waited), strict=True))
            by_cause = tuple(ms + queued * (cause is Wait.GITHUB) for cause, ms in parts.items())
        waited += queued
    at = round((finished or ended) * 1000)
    stamps = (github.queued_at, github.assigned_at, github.started_at, github.finished_at)
    millicores, mebibytes, gpus = story.requests
    assignments = [*story.assignments[:1], *story.assignments[1:][1 - MOST_ASSIGNMENTS :]]
    return fitted(
        JobRecord(
            key=key,
            id=job.id,
            at=at,
            repository=job.repository,
            workflow=job.workflow,
            name=job.name,
            run_id=job.run_id,
            trigger=job.trigger,
            result=story.result or ("failed" if story.lost else ""),
            runner=story.runner,
            node=story.node,
            shape=story.shape,
            millicores=millicores,
            mebibytes=mebibytes,
            gpus=gpus,
            wait_ms=waited,
            run_ms=ran,
            wait_by_cause=by_cause,
            assignments=tuple(at - round(each * 1000) for each in assignments),
            github_times=tuple(at - round(each * 1000) if each else None for each in stamps),
            lost=story.lost,
            trouble=story.trouble,
            runner_start_ms=runner_start,
        )
    )


def _span(*candidates: tuple[float, float]) -> int | None:
    known = (max(0, round((end - start) * 1000)) for start, end in candidates if start and end)
    return next(known, None)
