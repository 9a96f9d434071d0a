"""Chooses the moments that are worth a line, and sums the others up."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from arcfold.replay.moments import Answer, Change, Fact, JobNews, Life, Moment, Summary, Transition
from arcfold.replay.narrator import failed, is_alarming
from arcfold.replay.roles import OPTIONAL, PUBLISHERS
from arcfold.replay.story import about, is_job
from arcfold.report.looks import GONE
from arcfold.report.words import MOST_NAMED
from events.facts import MessageReceived
from events.objects import Kind
from specs.capacity.phases import BUSY_AUDIT, IDLE_AUDIT, SCALING, SCHEDULING, SPARES, IdleAuditPhase
from specs.runner.phases import RunnerPhase
from specs.scale_set.phases import BudgetPhase

# How many moments may wait for a call's outcome, or for a runner's fate, before they are told without it.
LOOK_AHEAD = 20_000
LONGEST_SUMMARY_S = 600.0

_AUDITS = frozenset({IDLE_AUDIT, BUSY_AUDIT, SPARES, SCHEDULING})
_CALM_PHASES = frozenset({IdleAuditPhase.QUIET, IdleAuditPhase.WATCHING, IdleAuditPhase.CHECKING})


class Selection(NamedTuple):
    resource: str = ""  # NAME, KIND or KIND/NAME
    job: str = ""
    since: float = 0.0
    everything: bool = False

    def takes(self, resource: str, name: str) -> bool:
        kind, slash, wanted = self.resource.rpartition("/")
        if slash:
            return name == wanted and _is_kind(resource, kind)
        return not wanted or name == wanted or _is_kind(resource, wanted)

    def takes_runner(self, life: Life) -> bool:
        named = self.takes(Kind.RUNNER, life.name) or self.takes(Kind.POD, life.name)
        return named and (not self.job or is_job(life.job, self.job))


def _is_kind(resource: str, typed: str) -> bool:
    """As kubectl takes it, or the name of one machine."""
    typed, resource = typed.lower().removesuffix(".actions.github.com"), resource.lower()
    return typed == resource or typed.removesuffix("s") == resource.partition(".")[0]


def timeline(moments: Iterable[Moment], selection: Selection, *, decided: bool) -> Iterator[Moment]:
    """`decided` says that the log holds decisions, which tell more of a runner than its object does."""
    if selection.job:
        moments = about(moments, selection.job)
    if selection.resource:
        moments = (
            each
            for each in moments
            if selection.takes(each.resource, each.name) or (each.life and selection.takes_runner(each.life))
        )
    whole = bool(selection.everything or selection.job or selection.resource)
    recent = (each for each in _with_hindsight(moments, fates=not whole) if each.at >= selection.since)
    return recent if whole else _summarised(recent, decided)


def _with_hindsight(moments: Iterable[Moment], *, fates: bool) -> Iterator[Moment]:
    waiting: deque[Moment] = deque()
    for moment in moments:
        waiting.append(moment)
        while waiting:
            oldest = waiting[0]
            life = oldest.life
            if len(waiting) <= LOOK_AHEAD and fates and life and not (life.over or life.troubled):
                break
            if isinstance(oldest, Transition) and oldest.step.call and not oldest.outcome:
                if len(waiting) <= LOOK_AHEAD:
                    break
                oldest.told_early = True
            yield waiting.popleft()
    yield from waiting


def _summarised(moments: Iterable[Moment], decided: bool) -> Iterator[Moment]:
    summary: Summary | None = None
    unshown: dict[Life, list[Moment]] = {}  # of runners that outlast the look-ahead, and may yet go wrong
    for moment in moments:
        life = moment.life
        if summary and moment.at > summary.at + LONGEST_SUMMARY_S:
            yield summary
            summary = None
        if life and not life.troubled:
            if life.over:
                unshown.pop(life, None)
            elif _is_notable(moment, decided):
                unshown.setdefault(life, []).append(moment)
            summary = _add(summary, moment, decided)
        elif _is_notable(moment, decided):
            if summary:
                yield summary
                summary = None
            if life:
                yield from unshown.pop(life, ())
            yield moment
        elif not life:
            summary = _add(summary, moment, decided)
    if summary:
        yield summary


def _is_notable(moment: Moment, decided: bool) -> bool:
    if isinstance(moment, Transition):
        step = moment.step
        if step.machine in PUBLISHERS:
            return failed(moment.outcome)
        if step.machine in OPTIONAL:  # they ask again and again, with the same answer
            return step.source == BudgetPhase.UNCHECKED
        calm = step.machine == SCALING or (
            step.machine in _AUDITS and step.source in _CALM_PHASES and step.target in _CALM_PHASES
        )
        return not calm or failed(moment.outcome) or is_alarming(step)
    if isinstance(moment, Change):
        return not decided or moment.resource == Kind.POD or _is_no_echo(moment)
    if isinstance(moment, Answer):
        return failed(moment.entry)
    if isinstance(moment, JobNews):
        return moment.life is not None
    return not (isinstance(moment, Fact) and isinstance(moment.entry.event, MessageReceived))


def _is_no_echo(change: Change) -> bool:
    """A phase only repeats what a decision wrote. What follows it, an edit or a deletion, is news."""
    beyond_phase = [each.partition(", ")[2] for each in (change.source, change.target)]
    return change.resource != Kind.RUNNER and (change.target == GONE or beyond_phase[0] != beyond_phase[1])


def _add(summary: Summary | None, moment: Moment, decided: bool) -> Summary | None:
    started = finished = False
    if moment.resource == Kind.RUNNER:
        if isinstance(moment, Transition):
            started, finished = moment.step.source == RunnerPhase.NEW, moment.step.target == RunnerPhase.GONE
        elif isinstance(moment, Change) and not decided:
            started, finished = not moment.source, moment.target == GONE
    if not (started or finished or isinstance(moment, JobNews)):
        return summary
    summary = summary or Summary(moment.at, moment.position, "", "", None, moment.at)
    summary.until = moment.at
    if isinstance(moment, JobNews):
        stage = moment.update.stage.removeprefix("Job").lower()
        summary.jobs[stage] = summary.jobs.get(stage, 0) + 1
        return summary
    summary.started += started
    summary.finished += finished
    if len(summary.names) <= MOST_NAMED and moment.name not in summary.names:
        summary.names.append(moment.name)
    return summary
