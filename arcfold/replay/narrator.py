"""Turns the entries of a log into moments, keeping only what concerns live resources."""

import math
from collections.abc import Callable, Iterable, Iterator

from arcfold.replay.moments import (
    Answer,
    Change,
    Fact,
    JobNews,
    Life,
    Moment,
    Origin,
    ReadyChange,
    Transition,
)
from arcfold.replay.origins import Origins, is_news
from arcfold.replay.walk import MISFITS, Log
from arcfold.report.looks import GONE, look, looks_bad
from events import facts as f
from events.commands import RecordEvent, WriteStatus
from events.failures import Cause
from events.notes import Purpose, RecordFailure, RecordRefusal
from events.objects import AnyObject, Kind, PodObject, Ref, SetObject
from events.results import RunnerDeregistered, RunnerRegistered
from specs.capacity.phases import SCALING
from specs.fold.inventory import held, objects_of
from specs.kube.parse import timestamp
from specs.listener.phases import SESSION
from specs.machines import MACHINES_OF
from specs.runner.phases import MARKS, RunnerPhase, VerdictPhase
from specs.status.diagnosis import Reason
from specs.status.fields import Status
from specs.status.phases import SET_STATUS
from specs.status.shown import ready_condition, shows_outage

JOB = "Job"
TROUBLED_PHASES = frozenset(
    {
        *(RunnerPhase.WAITING_FOR_QUOTA, RunnerPhase.IN_DOUBT, RunnerPhase.UNSCHEDULABLE, RunnerPhase.STUCK),
        *(VerdictPhase.CRASHED, VerdictPhase.JOB_LOST, VerdictPhase.DISRUPTED, VerdictPhase.TURNED_AWAY),
    }
)

_RUNNER_MACHINES = frozenset(MACHINES_OF[Kind.RUNNER])
_RUNNER_KINDS = frozenset({Kind.RUNNER, Kind.POD})
_ALARMS = frozenset({RecordFailure, RecordRefusal})
_ROUTINE_CAUSES = frozenset({Cause.NOT_FOUND, Cause.CONFLICT, Cause.JOB_STILL_RUNNING})
_ROUTINE_RESULTS = (RunnerRegistered, RunnerDeregistered)
_OF_THE_SESSION = (f.SessionOpened, f.SessionFailed, f.SessionRecovered, f.SessionClosed)
_UNTOLD = (f.TemplateSeen, f.Listed)


class Narrator:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.ready: ReadyChange | None = None  # the last
        # Hears of each outcome that says more than "ok", also if its transition will show it.
        self.on_answer: Callable[[Answer], None] | None = None
        self._lives: dict[str, Life] = {}
        self._asked: dict[str, Transition] = {}
        self._origins = Origins()
        self._told: list[Moment] = []

    def moments(self, until: float = math.inf) -> Iterator[Moment]:
        for entry in self.log.entries(until):
            yield from self.tell(entry)

    def tell(self, entry: f.Entry) -> list[Moment]:
        """Applies the entry to the log's fold."""
        self._told = []
        event = entry.event
        try:
            if isinstance(event, f.Decision):
                self._decision(entry, event)
                return self._told
            if isinstance(event, f.Observed):
                self._objects(entry, (event.object,))
            elif isinstance(event, f.Outcome):
                self._outcome(entry, event)
            elif isinstance(event, f.Vanished):
                self._objects(entry, (event.ref,))
            elif isinstance(event, f.Listed):
                self._origins.hear(entry)
                self._objects(entry, objects_of(self.log.fold.state, event.kind))
            else:
                self._fact(entry)
            if self.log.header.source == "record":  # no decision will come
                self._origins.decided()
        except MISFITS as error:
            raise self.log.misfit(error) from None
        return self._told

    def life(self, name: str) -> Life:
        life = self._lives.get(name)
        if life is None:
            runner = self.log.fold.state.runners.get(name)
            life = self._lives[name] = Life(
                name, probe=runner is not None and runner.purpose == Purpose.PROBE
            )
        return life

    def _settle(self, life: Life) -> None:
        runner = self.log.fold.state.runners.get(life.name)
        if runner is None:
            life.over = True
            self._lives.pop(life.name, None)
        elif runner.job:
            life.job = runner.job

    def _decision(self, entry: f.Entry, decision: f.Decision) -> None:
        self.log.apply(entry)
        state = self.log.fold.state
        lives: dict[Life, None] = {}
        for step in decision.steps:
            life = self.life(step.subject) if step.machine in _RUNNER_MACHINES else None
            origin = self._origins.of(step, decision.at, life is not None)
            moment = Transition(decision.at, entry.position, step.machine, step.subject, life, step, origin)
            self._told.append(moment)
            if step.call:
                self._asked[step.call] = moment
            if life:
                lives[life] = None
                if (
                    not life.troubled
                    and (step.effects or step.target in TROUBLED_PHASES)
                    and is_alarming(step)
                ):
                    life.troubled, life.fate = True, (step.target, step.guard)
            elif step.machine == SET_STATUS:
                for effect in step.effects:
                    if isinstance(effect, WriteStatus):
                        self._note_ready(decision.at, entry.position, effect.status, origin)
        for life in lives:
            self._settle(life)
        self._origins.decided()
        # The answer to a call of something that has since been forgotten may never come.
        if len(self._asked) > 1000 + 2 * len(state.calls):
            self._asked = {call: asked for call, asked in self._asked.items() if call in state.calls}

    def _note_ready(self, at: float, position: int, status: Status, origin: Origin) -> None:
        condition = ready_condition(status)
        before, reason = self.ready.reason if self.ready else "", str(condition.get("reason") or "")
        if reason and reason != before:
            message, ok = str(condition.get("message") or ""), condition.get("status") == "True"
            # The condition's own time is in whole seconds.
            written = timestamp(condition.get("lastTransitionTime"))
            since = written if 0 < written < at - 1 and not before else at
            where = at, position, Kind.SET, self.log.header.name, None
            self.ready = ReadyChange(*where, before, reason, message, ok, since, origin)
            self._told.append(self.ready)

    def _outcome(self, entry: f.Entry, outcome: f.Outcome) -> None:
        asked = self._asked.pop(outcome.call, None)
        if asked:
            asked.outcome = entry
            machine, name, life = asked.resource, asked.name, asked.life
        else:
            machine, name = self.log.fold.state.calls.get(outcome.call, (Kind.SET, self.log.header.name))
            life = self.life(name) if machine in _RUNNER_MACHINES else None
        if self.on_answer and (
            outcome.failure or (outcome.result and not isinstance(outcome.result, _ROUTINE_RESULTS))
        ):
            self.on_answer(Answer(entry.at, entry.position, machine, name, life, entry, asked))
        if not asked or asked.told_early:
            self._told.append(Answer(entry.at, entry.position, machine, name, life, entry, asked))
        self._origins.hear_answer(
            entry, machine, name, asked.step if asked else None, name if life else machine
        )
        # The right to mark pods is optional, and a runner is none the worse without it.
        if (
            outcome.failure
            and life
            and not (life.over or life.troubled)
            and is_trouble(outcome)
            and machine != MARKS
        ):
            life.troubled, life.fate = True, (outcome.failure.cause, outcome.failure.status)
        if outcome.seen or outcome.gone:
            self._objects(entry, (*outcome.seen, *outcome.gone))
        else:
            self.log.apply(entry)

    def _objects(self, entry: f.Entry, named: Iterable[AnyObject | Ref]) -> None:
        """Compares the state, not the events, since those repeat and lag."""
        state = self.log.fold.state
        before = []
        for each in named:
            kind, name = each.kind, each.name
            before.append((kind, name, held(state, kind, name)))
        self.log.apply(entry)
        for kind, name, old in before:
            new = held(state, kind, name)
            latest = new or old
            if new is old or latest is None:
                continue
            life = self.life(name) if kind in _RUNNER_KINDS else None
            source, target = look(old) if old else "", look(new) if new else GONE
            if source != target:
                self._told.append(
                    Change(entry.at, entry.position, kind, name, life, entry, source, target, latest)
                )
            if is_news(old, new):
                self._origins.hear(entry, name if life else kind)
            if life:
                if not life.troubled and looks_bad(latest):
                    life.troubled = True
                    life.fate = (target, latest.exit if isinstance(latest, PodObject) else None)
                self._settle(life)
            elif isinstance(new, SetObject) and self._is_written_by_another(new.status):
                self._note_ready(entry.at, entry.position, new.status, Origin())

    def _is_written_by_another(self, status: Status) -> bool:
        """Than the fold: by a lookout, which also takes its word back, or before the log began."""
        if not self.ready or self.log.header.source == "record":
            return True
        return shows_outage(status) or self.ready.reason == Reason.CONTROLLER_UNAVAILABLE

    def _fact(self, entry: f.Entry) -> None:
        event, log = entry.event, self.log
        log.apply(entry)
        state = log.fold.state
        if isinstance(event, f.MessageReceived):
            self._origins.hear(entry, SCALING)
        elif not isinstance(event, f.Checkpoint):
            self._origins.hear(entry, SESSION if isinstance(event, _OF_THE_SESSION) else "")
        if isinstance(event, f.MessageReceived) and event.jobs:
            for update in event.jobs:
                life = self.life(update.runner_name) if update.runner_name in state.runners else None
                if life:
                    life.job = life.job or update.job
                    self._origins.hear(entry, life.name)
                self._told.append(JobNews(entry.at, entry.position, JOB, update.job.id, life, entry, update))
        elif state.epoch and not isinstance(event, _UNTOLD):
            self._told.append(Fact(entry.at, entry.position, Kind.SET, state.name, None, entry))
        if isinstance(event, f.Checkpoint) and state.set:
            self._note_ready(entry.at, entry.position, state.set.status, Origin())
        elif isinstance(event, f.PictureComplete):
            # A runner that went between two epochs is never mentioned again.
            for life in list(self._lives.values()):
                self._settle(life)


def is_alarming(step: f.Step) -> bool:
    for effect in step.effects:
        if type(effect) in _ALARMS or (type(effect) is RecordEvent and effect.warning):
            return True
    return step.target in TROUBLED_PHASES


def is_trouble(outcome: f.Outcome) -> bool:
    """Writing to something that has just gone or changed, and asking for a busy runner, are routine."""
    return outcome.failure is not None and outcome.failure.cause not in _ROUTINE_CAUSES


def failed(entry: f.Entry | None) -> bool:
    return entry is not None and isinstance(entry.event, f.Outcome) and is_trouble(entry.event)
