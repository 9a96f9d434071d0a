"""The story of a workflow run, from its URL."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple

from arcfold.errors import BadInput, warn
from arcfold.explain.from_file import answer_from_log
from arcfold.explain.pods import blocked_pods
from arcfold.explain.stories import death_of
from arcfold.explain.target import Target
from arcfold.explain.under_arcfold import of_diagnosis
from arcfold.history.jobs import causes_of
from arcfold.history.selection import Selection, joined
from arcfold.history.sources import InExports, Source
from arcfold.replay.walk import Log
from arcfold.report.findings import Answer, Finding, Moment, Spell, StoryReport
from arcfold.report.from_log import scene_of
from arcfold.report.words import counted, describe_job, span, timestamp
from events.history import Intake, IntakeChanged, JobRecord
from events.jobs import Job
from specs.history.ledger import LONGEST_WAIT_S
from specs.status.diagnosis import stored

MOST_SPELLS = 10
_BRIEF_MS = 10_000  # a set with a queue has room for a moment after each job

_IS_URL = re.compile(r"(?i)https?://|.*/actions/runs/")
_RUN_URL = re.compile(
    r"(?i)(?:^|/)([\w.-]+/[\w.-]+)/actions/runs/([0-9]{1,19})(?:/attempts/[0-9]+)?(?:/jobs?/([\w-]+))?(?:$|[/?#])"
)


class Run(NamedTuple):
    repository: str
    id: int
    job: str  # empty for all of them


def parse_run_url(text: str | None) -> Run | None:
    """None if the text is not meant as a URL."""
    text = (text or "").strip().strip("<>")
    if not _IS_URL.match(text):
        return None
    if not (found := _RUN_URL.search(text[:2000])):
        raise BadInput(
            "that is not the URL of a workflow run or of one of its jobs; "
            "it looks like https://github.com/OWNER/REPO/actions/runs/123"
        )
    return Run(found[1], int(found[2]), found[3] or "")


class _Found:
    """The jobs of the history that fit, the earliest first, and when their sets took none."""

    def __init__(self, source: Source, fits: Callable[[JobRecord], bool]) -> None:
        selection = Selection(source, Target(None, ""))
        # Those that are under way are read first, so that one that ends meanwhile is not missed.
        going = {each.id: each for each in source.unfinished() if fits(each)}
        ended = {each.id: each for each in selection.jobs() if fits(each)}
        for job_id in going.keys() & ended.keys():
            if ended[job_id].runner or ended[job_id].at >= going[job_id].at:
                del going[job_id]
            else:
                going[job_id] = joined(ended.pop(job_id), going[job_id])
        self.jobs = sorted([*ended.values(), *going.values()], key=_first_known)
        self.going = going.keys()
        self.spells = sorted(_spells(selection.intakes), key=lambda spell: spell.until or source.now)
        self.notes = selection.coverage()
        self._source = source

    def story(self, job: JobRecord) -> StoryReport:
        is_going, now = job.id in self.going, self._source.now
        story = _story(job, is_going, self.spells, now)
        # A set reports a pod that cannot start only after a while.
        if is_going and not (job.runner or job.result or story.faults) and job.key in self._source.states:
            story.faults = list(blocked_pods(scene_of(self._source.states[job.key], now, {})))
        return story


def answer_for_run(source: Source, run: Run) -> Answer:
    found = _Found(source, partial(_is_of, run))
    jobs, spells = found.jobs, found.spells
    if not jobs:
        words = (
            f"{source.name} has no job of run {run.id} of {run.repository}. GitHub tells a scale set nothing "
            "of a job until it assigns it, which it does not while the set is full or paused. "
            "The run may also use other runners."
        )
        if not spells:
            words += " No set was full or paused."
        return Answer(missing=" ".join([words, *found.notes]), spells=spells[-MOST_SPELLS:])
    named = [each for each in jobs if each.id == run.job]
    if run.job and not named and len(jobs) > 1:
        warn("GitHub does not tell a scale set the number in a job's URL; these are all the run's jobs")
    return Answer(stories=[found.story(each) for each in named or jobs])


def answer_in_export(run: Run, log: Log) -> Answer:
    exports = InExports(log.source.name)
    exports.add(log)
    return answer_for_run(exports, run)


def stories_by_id(source: Source, target: Target) -> list[StoryReport]:
    """Of a job or a run that no log has any more."""

    def fits(job: JobRecord) -> bool:
        namespace = job.key.partition("/")[0]
        return target.name in (job.id, str(job.run_id or job.id)) and target.namespace in (None, namespace)

    found = _Found(source, fits)
    return [found.story(each) for each in found.jobs]


def add_waits(source: Source, stories: list[StoryReport]) -> None:
    """A log tells a runner's steps, and the history what its job waited for."""
    by_job = {each.job_id: each for each in stories if each.job_id}
    if not by_job:
        return
    found = _Found(source, lambda job: job.id in by_job)
    for job in found.jobs:
        story = by_job[job.id]
        timed = [*_before_assignment(job, found.spells), *(each for each in story.moments if each.at)]
        story.moments = [
            *sorted(timed, key=lambda each: each.at),
            *(each for each in story.moments if not each.at),
            *(Moment(0.0, text) for text in _summary(job, job.id in found.going)),
        ]
        story.faults = story.faults or found.story(job).faults


def answer_for_name(target: Target, log: Log) -> Answer:
    if target.fits(log.header.namespace, log.header.name):
        return answer_from_log(log, target)
    exports = InExports(log.source.name)
    with exports.following(log):
        answer = answer_from_log(log, target)
    add_waits(exports, answer.stories)
    return answer


def _is_of(run: Run, job: JobRecord) -> bool:
    # A long name is stored cut, with a mark.
    name, wanted = job.repository.lower(), run.repository.lower()
    return job.run_id == run.id and (
        name in ("", wanted) or (name[-1] == "~" and wanted.startswith(name[:-1]))
    )


def _first_known(job: JobRecord) -> float:
    return job.before(max(job.assignments, default=job.run_ms or 0)) or 0.0


def _spells(changes: list[IntakeChanged]) -> Iterator[Spell]:
    for key, of_set in groupby(sorted(changes, key=lambda each: (each.key, each.at)), lambda each: each.key):
        lasting = (
            turn
            for turn, following in pairwise([*of_set, None])
            if turn and not (turn.intake is Intake.OPEN and following and following.at - turn.at < _BRIEF_MS)
        )
        turns = [next(same) for _, same in groupby(lasting, lambda each: each.intake)]
        for turn, following in pairwise([*turns, None]):
            if turn and turn.intake not in (Intake.OPEN, Intake.GONE):
                yield Spell(key, turn.intake, turn.at / 1000, following.at / 1000 if following else 0.0)


def _story(job: JobRecord, is_going: bool, spells: list[Spell], now: float) -> StoryReport:
    named = Job(job.id, repository=job.repository, name=job.name, run_id=job.run_id)
    moments = sorted([*_before_assignment(job, spells), *_moments(job, is_going)], key=lambda each: each.at)
    moments += [Moment(0.0, text) for text in _summary(job, is_going)]
    if is_going and not job.result:
        state = "running" if job.runner else "waiting for a runner"
    else:
        state = "lost" if job.lost else f"completed ({job.result or 'GitHub gave no result'})"
    faults: list[Finding] = []
    if job.lost:
        faults.append(death_of(named, job.lost, job.at / 1000))
    elif job.trouble and not job.runner:
        reason, _, evidence = job.trouble.partition(": ")
        faults.append(of_diagnosis(stored(reason, evidence, since=_first_known(job))))
    namespace, _, name = job.key.partition("/")
    return StoryReport(describe_job(named), namespace, name, state, now, moments, faults, job.id)


def _before_assignment(job: JobRecord, spells: list[Spell]) -> Iterator[Moment]:
    assigned = _first_known(job)
    queued = job.before(next(iter(job.github_times), None))
    if queued:
        yield Moment(min(queued, assigned), "GitHub queued the job")
    earliest = queued or assigned - LONGEST_WAIT_S
    near = [
        each
        for each in spells
        if each.key == job.key and each.since < assigned and (each.until or assigned) > earliest
    ]
    for spell in near[-MOST_SPELLS if queued else -3 :]:
        until = f"until {timestamp(spell.until)}" if spell.until else "and still is"
        yield Moment(spell.since, f"the set was {spell.why} {until}, so GitHub held new jobs back")


def _moments(job: JobRecord, is_going: bool) -> Iterator[Moment]:
    end = job.at / 1000
    for number, ms in enumerate(job.assignments):
        again = "no runner had taken it, so GitHub withdrew the job and assigned it again"
        yield Moment(end - ms / 1000, again if number else "GitHub assigned the job to this set")
    if job.runner and job.run_ms is not None:
        where = f"on runner {job.runner}" + (f", on node {job.node}" if job.node else "")
        yield Moment(max(end - job.run_ms / 1000, _first_known(job)), f"the job started {where}")
    if job.lost:
        yield Moment(end, f"the job was lost: {job.lost}")
    elif job.result or not is_going:
        unserved = "" if job.runner else ", before any runner took it"
        if job.trouble and not job.runner and job.result.lower().startswith("cancel"):
            unserved += "; GitHub also says so of a job that it takes back to its queue"
        yield Moment(end, f"the job completed: {job.result or 'no result'}{unserved}")


def _summary(job: JobRecord, is_going: bool) -> Iterator[str]:
    if job.wait_ms is not None:
        parts = ", ".join(
            f"{span(round(ms / 1000))} for {words}" for ms, words in causes_of(job) if ms >= 500
        )
        times = f", in {counted(len(job.assignments), 'assignment')}" if len(job.assignments) > 1 else ""
        verb = "has waited" if is_going and not job.runner else "waited"
        yield f"It {verb} {span(round(job.wait_ms / 1000))}{times}" + (f": {parts}." if parts else ".")
    if job.trouble and job.runner:
        yield f"While it waited, the set reported {job.trouble}"
    if not next(iter(job.github_times), None):
        yield "GitHub did not say when it queued the job, so any wait before the assignment is unknown."
