"""The story of one runner, pod or job: from a log, or else from the objects that are still there."""

from collections.abc import Iterator
from itertools import takewhile
from typing import TypeVar

import msgspec

from arcfold.errors import warn
from arcfold.explain.arc.runners import runner_findings
from arcfold.explain.pods import blocked_pods, describe_pod, describe_trouble
from arcfold.explain.under_arcfold import of_diagnosis
from arcfold.replay import moments as told
from arcfold.replay.narrator import is_trouble
from arcfold.replay.story import is_job, story
from arcfold.replay.walk import Log
from arcfold.report.findings import Finding, Moment, StoryReport
from arcfold.report.from_log import all_unready, has_decided, scene_of
from arcfold.report.looks import GONE
from arcfold.report.scene import FAILED_PHASES, Runner, RunnerState, Scene
from arcfold.report.words import counted, describe_job
from events.commands import RecordEvent
from events.facts import Outcome
from events.jobs import Job, JobUpdate, Stage
from events.notes import RecordFailure, RecordRefusal
from events.objects import PodObject, RunnerObject
from events.results import RunnerDeregistered, RunnerRegistered
from specs.runner.phases import RUNNER, RunnerPhase
from specs.status.diagnosis import Reason, stored

T = TypeVar("T")

MOST_STORIES = 5

_RUN_AGAIN = (
    "Run the job again. After OOMKilled, raise the template's memory limit; after a lost or evicted pod, "
    "look at the node."
)
_WITHDRAWN = "no runner had taken it, so GitHub withdrew the job as canceled"
_RETIRED_BECAUSE: dict[str, str] = {
    RunnerPhase.FINISHING: "it did not exit after its job",
    RunnerPhase.IDLE: "it is no longer needed, or its registration is dead",
}


def stories_in_scene(scene: Scene, name: str) -> list[StoryReport]:
    found = [each for each in scene.runners.values() if each.name == name or is_job(each.job, name)]
    return [
        StoryReport(
            _title(each.name, each.job),
            scene.namespace,
            scene.name,
            scene.state_of(each),
            scene.now,
            sorted(_traces(each), key=lambda moment: moment.at or float("inf")),
            _present_faults(scene, each),
            each.job.id if each.job else "",
        )
        for each in _latest(sorted(found, key=lambda each: each.created_at), name)
    ]


def stories_in_log(log: Log, name: str, now: float = 0.0) -> list[StoryReport]:
    """Without `now`, ages are counted up to the log's end."""
    moments = story(log, name)
    runner_of = {each.life.job.id: each.life.name for each in moments if each.life and each.life.job}
    threads: dict[str, list[told.Moment]] = {}
    for each in moments:
        key = each.life.name if each.life else runner_of.get(each.name, each.name)
        threads.setdefault(key, []).append(each)
    scene = scene_of(log.fold.state, max(now, log.last_at), {})
    tales = [_tale(log, scene, key, threads[key]) for key in _latest(list(threads), name)]
    # A runner that was there before the log began, and has not changed since, has no moments.
    return tales or stories_in_scene(scene, name)


def _latest(found: list[T], name: str) -> list[T]:
    if len(found) > MOST_STORIES:
        warn(f"{len(found)} jobs fit {name!r}; these are the latest {MOST_STORIES}")
    return found[-MOST_STORIES:]


def _title(runner: str, job: Job | None) -> str:
    return ", ".join(filter(None, (runner and f"runner {runner}", describe_job(job) if job else "")))


def _traces(runner: Runner) -> Iterator[Moment]:
    record, pod = runner.record, runner.pod
    if record:
        runner_id = runner.status("runnerId")
        yield Moment(record.created_at, "created" + (runner_id and f", and registered as runner {runner_id}"))
        if record.failures:
            yield Moment(record.changed_at, f"the last of {counted(record.failures, 'failed pod')}")
        if runner.status("phase") in FAILED_PHASES:
            yield Moment(0.0, f"marked {runner.status('phase')}: {describe_trouble(runner)}")
        if record.object.deleting:
            yield Moment(record.deleted_at, "its deletion was asked for")
    if pod:
        if pod.created_at:
            yield Moment(pod.created_at, "its pod was created")
        yield Moment(pod.deleted_at or pod.changed_at, _pod_words(pod.object))
    if runner.job:
        yield Moment(0.0, f"took {describe_job(runner.job)}")


def _pod_words(pod: PodObject) -> str:
    return describe_pod(pod) + (f" on node {pod.node}" if pod.node and not (pod.exit or pod.obstacle) else "")


def _present_faults(scene: Scene, runner: Runner) -> list[Finding]:
    alone = msgspec.structs.replace(scene, runners={runner.name: runner}, runner_sets=[])
    found = blocked_pods(alone) if scene.run_by_arcfold else runner_findings(alone)
    faults = [each for each in found if each.fault]
    if scene.state_of(runner) is RunnerState.FAILED and not faults:
        return [death_of(runner.job, describe_trouble(runner), runner.pod.changed_at if runner.pod else 0.0)]
    return faults


def death_of(job: Job | None, evidence: str, at: float) -> Finding:
    if job:
        return Finding("JobLost", "The runner died during its job.", (evidence,), _RUN_AGAIN, at)
    fix = "Correct the template or the image, if other runners end alike."
    return Finding(Reason.RUNNERS_FAILING, "The runner ended before it took a job.", (evidence,), fix, at)


def _tale(log: Log, scene: Scene, key: str, moments: list[told.Moment]) -> StoryReport:
    life = next((each.life for each in moments if each.life), None)
    news = [each.update for each in moments if isinstance(each, told.JobNews)]
    job = (life.job if life else None) or (news[0].job if news else None)
    lines: list[Moment] = []
    for moment in moments:
        for text in [_WITHDRAWN] if _was_withdrawn(moment, news) else _words(moment):
            # GitHub may really assign and withdraw a job again and again.
            recent = lines[-1 if isinstance(moment, told.JobNews) else -3 :]
            if text not in (each.text for each in recent):
                lines.append(Moment(moment.at, text))
    faults = [fault for moment in moments for fault in _past_faults(moment, job)][-1:]
    runner = scene.runners.get(key)
    if runner:
        state, faults = str(scene.state_of(runner)), faults or _present_faults(scene, runner)
    elif news and news[-1].stage == Stage.COMPLETED:
        state = f"completed ({news[-1].result or 'no result'})"
    elif life or any(each.stage == Stage.STARTED for each in news):
        state = "gone"
    else:
        state = "waiting for a runner"
        unready = all_unready(log.fold, {}) if has_decided(log.fold.state) else []
        faults = [of_diagnosis(each) for each in unready] or list(blocked_pods(scene))
    title = _title(life.name if life else "", job)
    return StoryReport(
        title, scene.namespace, scene.name, state, scene.now, lines, faults, job.id if job else ""
    )


def _was_withdrawn(moment: told.Moment, news: list[JobUpdate]) -> bool:
    """GitHub calls that a cancellation too."""
    if not isinstance(moment, told.JobNews) or moment.update.stage is not Stage.COMPLETED:
        return False
    later = takewhile(lambda each: each is not moment.update, reversed(news))
    return any(each.stage is Stage.ASSIGNED for each in later)


def _past_faults(moment: told.Moment, job: Job | None) -> Iterator[Finding]:
    if isinstance(moment, told.Change) and isinstance(pod := moment.object, PodObject):
        if pod.exit and pod.exit.code != 0 and not pod.deleting and (job or not pod.disruption):
            yield death_of(job, describe_pod(pod), moment.at)
    elif isinstance(moment, told.Transition):
        for effect in moment.step.effects:
            if isinstance(effect, RecordEvent) and effect.job:
                yield death_of(job, effect.message, moment.at)
            elif isinstance(effect, RecordFailure):
                yield of_diagnosis(stored(effect.reason, effect.message, since=moment.at))
            elif isinstance(effect, RecordRefusal):
                problem = "GitHub refused the runner as too old."
                evidence = (effect.words or "it exited with code 7",)
                yield Finding(Reason.RUNNER_OUTDATED, problem, evidence, "Update the image.", moment.at)


def _words(moment: told.Moment) -> Iterator[str]:
    """Only what an operator would tell; `replay` has every transition."""
    match moment:
        case told.JobNews(update=update):
            yield {
                Stage.AVAILABLE: "GitHub offered the job",
                Stage.ASSIGNED: "GitHub assigned the job to this set",
                Stage.STARTED: "the job started",
                Stage.COMPLETED: f"the job completed: {update.result or 'no result'}",
            }[update.stage]
        case told.Change(object=PodObject() as pod):
            yield "its pod is gone" if moment.target == GONE else _pod_words(pod)
        case told.Change(object=RunnerObject() as seen):
            if moment.target == GONE or not moment.source:
                yield "the runner is gone" if moment.source else "the runner appeared"
            if moment.target == "Busy":
                yield "the runner is marked busy"
            elif moment.target in FAILED_PHASES:
                yield f"the runner is marked {moment.target}: {seen.status.get('message', 'no reason given')}"
        case told.Transition(step=step) if step.machine == RUNNER:
            if step.target == RunnerPhase.RETIRING != step.source:
                why = _RETIRED_BECAUSE.get(step.source, "it is late, or no longer needed")
                yield f"it is being retired: {why}"
            outcome = moment.outcome.event if moment.outcome else None
            if isinstance(outcome, Outcome):
                yield from _outcome_words(outcome)


def _outcome_words(outcome: Outcome) -> Iterator[str]:
    if outcome.failure and is_trouble(outcome):
        yield f"a call failed: {outcome.failure.message}"
    elif isinstance(outcome.result, RunnerRegistered):
        yield f"registered with GitHub as runner {outcome.result.runner_id}"
    elif isinstance(outcome.result, RunnerDeregistered):
        yield "deregistered at GitHub"
