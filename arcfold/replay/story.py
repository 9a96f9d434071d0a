"""One runner's, pod's or job's moments, also after it is gone."""

from collections.abc import Iterable, Iterator

from arcfold.replay.moments import JobNews, Life, Moment
from arcfold.replay.narrator import Narrator
from arcfold.replay.walk import Log
from events.jobs import Job


def story(log: Log, name: str) -> list[Moment]:
    """Of the runner or pod of this name, or of the job with this id or name. Leaves `log.fold` at the end.

    `arcfold.replay.describe.describe` puts each in words. A call's outcome is part of its transition.
    """
    return sorted(about(Narrator(log).moments(), name), key=lambda each: each.at)


def is_job(job: Job | None, wanted: str) -> bool:
    return job is not None and wanted in (
        job.id,
        job.name,
        str(job.request_id or job.id),
        str(job.run_id or job.id),
    )


def about(moments: Iterable[Moment], name: str) -> Iterator[Moment]:
    """Which runner gets a job is known only later, so each one's moments wait until it has one or is gone."""
    waiting: dict[Life, list[Moment]] = {}
    for moment in moments:
        life = moment.life
        if life and (life.name == name or is_job(life.job, name)):
            yield from waiting.pop(life, ())
            yield moment
        elif isinstance(moment, JobNews) and (
            is_job(moment.update.job, name) or moment.update.runner_name == name
        ):
            yield moment
        elif life and (life.over or life.job):
            waiting.pop(life, None)
        elif life:
            waiting.setdefault(life, []).append(moment)
