"""The search for a job, and that job's story."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, islice

from arcfold.console.sources.all import Visit
from arcfold.console.sources.records import Records
from arcfold.console.views.query import Data, Query, missing, number, set_key, text
from arcfold.explain.render import story_fields
from arcfold.explain.stories import stories_in_scene
from arcfold.explain.target import Target
from arcfold.history.jobs import causes_of
from arcfold.history.runs import Run, answer_for_run, parse_run_url
from arcfold.history.selection import Selection
from arcfold.report.scene import RunnerState
from arcfold.report.words import timestamp
from events.history import Item, JobRecord, job_fields

MOST_FOUND = 200
# Shown before a job's assignment and after its start, so that the replay has the cause and the end.
_MARGIN_S = 60


def search(visit: Visit, query: Query) -> Data:
    words = text(query, "q")
    run = parse_run_url(words)
    fits = _of_run(run) if run else _having(words.lower().split())
    found = list(islice(_jobs(visit, fits), MOST_FOUND + 1))
    # GitHub does not tell a scale set the number in a job's URL, so that seldom narrows a run down.
    found = [each for each in found if run and each["id"] == run.job] or found
    data = {"q": words, "jobs": found[:MOST_FOUND], "more": len(found) > MOST_FOUND, "heldBack": []}
    if not (run and not found and visit.records.began):
        return {**data, "whyNone": None}
    answer = answer_for_run(_without_jobs(visit.records), run)
    spells = [
        {
            "set": each.key,
            "why": each.why,
            "since": timestamp(each.since),
            "until": timestamp(each.until) if each.until else None,
        }
        for each in answer.spells
    ]
    return {**data, "whyNone": answer.missing.replace("Redis", "The history", 1), "heldBack": spells}


def job(visit: Visit, query: Query, namespace: str, name: str) -> Data:
    key, job_id, run_id = set_key(f"{namespace}/{name}"), text(query, "id"), number(query, "run", 0)
    scene = visit.look.scenes.get(key)
    data = _from_history(visit, key, job_id, run_id)
    if not data and scene and job_id and (stories := stories_in_scene(scene, job_id)):
        running = next((each for each in _in_cluster(visit) if (each.key, each.id) == (key, job_id)), None)
        row = job_row(running, is_going=True) if running else None
        data = {**story_fields(stories[-1]), "job": row, "waitedFor": [], "replay": None}
    if not data:
        raise missing(visit, f"{key} has no job {job_id!r} that runs or is in the history. Search for it.")
    # A job's record has what the set last said, but only the set knows the fix.
    if data["job"] and data["job"]["state"] == "waiting" and key in visit.look.rows:
        data["problems"] = visit.look.rows[key]["problems"] or data["problems"]
    return dict(visit.sources.env.hide(key, data))


def job_row(job: JobRecord, *, is_going: bool = False) -> Data:
    """Without the texts that quote a pod."""
    namespace, _, name = job.key.partition("/")
    wait_s, run_s = (None if ms is None else ms / 1000 for ms in (job.wait_ms, job.run_ms))
    state = "lost" if job.lost else job.result or "unknown"
    if is_going and not job.result:
        state, since_s = "running" if job.runner else "waiting", max(0.0, time.time() - job.at / 1000)
        if job.runner and run_s is not None:
            run_s = round(run_s + since_s, 3)
        elif not job.runner and wait_s is not None:
            wait_s = round(wait_s + since_s, 3)
    return {
        "id": job.id,
        "namespace": namespace,
        "set": name,
        "repository": job.repository,
        "workflow": job.workflow,
        "name": job.name,
        "runId": job.run_id,
        "state": state,
        "failed": job.has_failed,
        "runner": job.runner or None,
        "finishedAt": None if is_going else timestamp(job.at / 1000),
        "waitSeconds": wait_s,
        "mostlyFor": next((words for _, words in causes_of(job)), None),
        "runSeconds": run_s if job.runner else None,
    }


def _from_history(visit: Visit, key: str, job_id: str, run_id: int) -> Data | None:
    def its(items: Iterable[Item]) -> list[JobRecord]:
        named = (each for each in items if isinstance(each, JobRecord) and each.id == job_id)
        return [each for each in named if each.key == key and run_id in (0, each.run_id)]

    going, ended = its(visit.glance_now(key).jobs), its(visit.records.kept)
    if not (going or ended):
        going = its(visit.records.going)  # it has just ended, and the history has not been read since
    if not (going or ended):
        return None
    records = replace(_without_jobs(visit.records), going=going)
    records.kept += ended
    last = (going or ended)[-1]
    [story] = answer_for_run(records, Run(last.repository, last.run_id, job_id)).stories
    last = last if going else max(Selection(records, Target(None, "")).jobs(), key=lambda each: each.at)
    assigned = last.before(max(last.assignments, default=last.run_ms or 0)) or 0.0
    # A lost job is about its end, and any other about its wait.
    until = last.at / 1000 if last.lost or not last.runner else last.before(last.run_ms or 0) or 0.0
    since = until - _MARGIN_S if last.lost else assigned
    bases = visit.bases(key)
    span = {"since": timestamp(since - _MARGIN_S), "until": timestamp(until + _MARGIN_S)}
    return {
        **story_fields(story),
        "job": {**job_fields(last), **job_row(last, is_going=bool(going))},
        "waitedFor": [{"cause": words, "seconds": ms / 1000} for ms, words in causes_of(last)],
        "replay": span if bases and bases[0].at < until else None,
    }


def _without_jobs(records: Records) -> Records:
    """Only the times in which sets took none. A story from all jobs would take a second."""
    kept: list[Item] = [each for each in records.kept if not isinstance(each, JobRecord)]
    return replace(records, now=time.time(), kept=kept, added_at=[], going=[])


def _jobs(visit: Visit, fits: Callable[[JobRecord], bool]) -> Iterator[Data]:
    """Those under way, and then the newest first. A job that GitHub assigned again is there once."""
    records = visit.records
    ended = (each for each in reversed(records.kept) if isinstance(each, JobRecord) and fits(each))
    newest = list(islice(ended, MOST_FOUND + 1))
    # The cluster and the logs are read at different moments, and a job that has run does not come back.
    seen = {(each.run_id, each.id) for each in newest if each.runner}
    going = [each for each in chain(records.going, _in_cluster(visit)) if fits(each)]
    for each in sorted(going, key=lambda each: bool(each.runner)):
        if (each.run_id, each.id) not in seen:
            seen.add((each.run_id, each.id))
            yield job_row(each, is_going=True)
    seen -= {(each.run_id, each.id) for each in newest if each.runner}
    for each in chain(newest, ended):
        if (each.run_id, each.id) not in seen:
            seen.add((each.run_id, each.id))
            yield job_row(each)


def _in_cluster(visit: Visit) -> Iterator[JobRecord]:
    """All that is known without Redis, and under stock ARC."""
    for key, scene in visit.look.scenes.items():
        for runner in scene.runners.values():
            if (job := runner.job) and scene.state_of(runner) is RunnerState.BUSY:
                at = round(scene.now * 1000)
                yield JobRecord(key, job.id, at, job.repository, "", job.name, job.run_id, runner=runner.name)


def _of_run(run: Run) -> Callable[[JobRecord], bool]:
    wanted = run.repository.lower()

    def fits(job: JobRecord) -> bool:
        if job.run_id != run.id:
            return False
        name = job.repository.lower()  # a long one is stored cut, with a mark
        return name in ("", wanted) or (name.endswith("~") and wanted.startswith(name[:-1]))

    return fits


def _having(words: list[str]) -> Callable[[JobRecord], bool]:
    """Each word is a part of a name, or a whole id."""

    @cache  # most jobs share each name with many others
    def found_in(name: str) -> int:
        """A bit for each word."""
        return sum(1 << place for place, word in enumerate(words) if word in name.lower())

    def fits(job: JobRecord) -> bool:
        found = found_in(job.repository) | found_in(job.name) | found_in(job.workflow) | found_in(job.key)
        for bit, word, run_id in wanted:
            if not (found & bit or word == job.id or word == job.runner or run_id == job.run_id):
                return False
        return True

    wanted = [(1 << place, word, int(word) if word.isdecimal() else -1) for place, word in enumerate(words)]
    return fits
