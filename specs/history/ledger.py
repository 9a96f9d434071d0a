"""Follows one set's log, and yields its history: a record for each job, and when the set took none."""

import msgspec
from msgspec import Struct

from events import commands as c
from events import facts as f
from events import notes as n
from events.history import Gap, Intake, IntakeChanged, Item, JobRecord, Level, Wait
from events.jobs import Job, JobUpdate, Stage, Times
from events.objects import Kind
from specs.capacity.counts import Tag
from specs.fold.engine import Fold
from specs.fold.state import Runner
from specs.history.story import Story, record_of
from specs.history.waits import present_cause, with_runner
from specs.kube.pods import describe_exit
from specs.listener.phases import SESSION, SessionPhase
from specs.runner.phases import RUNNER, RunnerPhase
from specs.runner_set.queries import is_outdated
from specs.scale_set.options import is_paused
from specs.scale_set.queries import statistics
from specs.status.diagnosis import Reason, stored
from specs.status.phases import SET_STATUS
from specs.status.shown import ready_condition

REASSIGNMENT_S = 10.0  # GitHub cancels a job that has waited too long, and assigns it again at once
LONGEST_WAIT_S = 25 * 3600.0  # GitHub has failed any job by then
MOST_STORIES = 20_000
MOST_CAUSES = 256
_NO_TROUBLE = (Reason.SERVING, Reason.RECONCILING, None)


class Book(Struct, omit_defaults=True):
    """The ledger's state, which each checkpoint holds."""

    position: int = 0  # of the last decision
    stories: dict[str, Story] = {}  # by job
    waiting: dict[str, None] = {}  # not a set, whose order would differ between processes
    withdrawn: dict[str, float] = {}  # oldest first
    on_runner: dict[str, list[str]] = {}
    recorded: dict[str, list[str]] = {}  # by runner while it is there, for word of a job can come late
    causes: list[tuple[float, Wait]] = []
    trouble: str = ""
    trouble_ended_at: float = 0.0
    intake: Intake | None = None
    has_looked_for_gap: bool = False


class Ledger:
    """Give it each entry after the fold has applied it. What it yields gathers in `items`."""

    def __init__(self, fold: Fold) -> None:
        self.items: list[Item] = []
        self._fold, self._book, self._has_begun = fold, Book(), False
        self._key = f"{fold.state.namespace}/{fold.state.name}"

    def see(self, entry: f.Entry) -> None:
        match event := entry.event:
            case f.MessageReceived():
                for update in event.jobs:
                    self._hear(update, entry.at)
            case f.Decision():
                self.see_decision(event)
            case f.SessionOpened():
                for job_id, waited_s in event.waited_s.items():
                    if job_id not in self._book.stories:
                        self.assign(Job(job_id), entry.at - waited_s)
            case f.Checkpoint() if not self._has_begun:
                self._book = msgspec.json.decode(event.ledger, type=Book | None) or Book(
                    has_looked_for_gap=True
                )
            case f.EpochBegan():
                self._book.position, self._book.has_looked_for_gap = 0, event.why not in f.AFTER_A_LOSS
        self._has_begun = True

    def see_decision(self, decision: f.Decision) -> None:
        """Once each, also if the log then gives it again."""
        if decision.position <= self._book.position:
            return
        self._book.position = decision.position
        for step in decision.steps:
            if step.machine == RUNNER and step.target == RunnerPhase.BUSY:
                self._adopt(self._fold.state.runners.get(step.subject), decision.at)
            for effect in step.effects:
                self._see_effect(step, effect, decision.at)
        self.pass_time(decision.at)

    def pass_time(self, now: float) -> None:
        book, state = self._book, self._fold.state
        self.close_withdrawn(now)
        if not state.complete:
            return
        if not book.has_looked_for_gap and state.set:
            book.has_looked_for_gap = True
            if state.first_status:
                self.items.append(Gap(self._key, round(state.epoch_at * 1000)))
        if (intake := self._intake()) != book.intake:
            book.intake = intake
            self.items.append(IntakeChanged(self._key, round(now * 1000), intake))
        if not book.waiting and not book.withdrawn:
            book.causes.clear()
        elif (cause := present_cause(self._fold.picture())) != (book.causes[-1][1] if book.causes else None):
            book.causes.append((now, cause))
            if len(book.causes) > MOST_CAUSES:  # the shortest gives way to the one before it
                del book.causes[
                    min(range(1, MOST_CAUSES), key=lambda i: book.causes[i + 1][0] - book.causes[i][0])
                ]

    def close_withdrawn(self, now: float) -> None:
        """The jobs that GitHub has not assigned again in time."""
        while (due := self.next_deadline) is not None and due <= now:
            self._close(next(iter(self._book.withdrawn)), now)

    @property
    def book(self) -> Book:
        """Only to be read."""
        return self._book

    @property
    def next_deadline(self) -> float | None:
        return next((at + REASSIGNMENT_S for at in self._book.withdrawn.values()), None)

    @property
    def level(self) -> Level:
        counts = self._fold.picture().counts
        return Level(counts.count(Tag.IDLE), counts.count(Tag.PENDING), bool(self._book.stories))

    def unfinished(self, now: float) -> list[JobRecord]:
        """As they would be recorded if they ended now."""
        return [self.record(story, now) for story in self._book.stories.values()]

    def snapshot(self, now: float) -> bytes:
        book = self._book
        for job_id in [each for each in book.waiting if book.stories[each].heard_at < now - LONGEST_WAIT_S]:
            del book.waiting[job_id], book.stories[job_id]
        book.recorded = {name: ids for name, ids in book.recorded.items() if name in self._fold.state.runners}
        return msgspec.json.encode(book)

    def _hear(self, update: JobUpdate, now: float) -> None:
        book, job_id = self._book, update.job.id
        runner = self._fold.state.runners.get(update.runner_name)
        if update.stage is Stage.ASSIGNED:
            self.assign(update.job, now)
        elif runner and job_id not in book.recorded.get(runner.name, ()):
            book.stories.setdefault(job_id, Story(update.job, now))
        if not (story := book.stories.get(job_id)):
            return
        story.job, story.github, story.heard_at = update.job, _merged(story.github, update), now
        if update.runner_name:
            self._start(story, update.runner_name, now if update.stage is Stage.STARTED else 0.0)
        if update.stage is not Stage.COMPLETED:
            return
        story.result = update.result
        if not story.runner:
            story.withdrawn_at = book.withdrawn[job_id] = now
            book.waiting.pop(job_id, None)
            self._note_trouble(story)
            return
        story.ended_at = story.ended_at or now
        # Whether any other was lost shows only once its runner has ended.
        if not runner or update.result.lower().startswith("succeeded"):
            self._close(job_id, now)

    def assign(self, job: Job, now: float) -> None:
        book = self._book
        if job.id not in book.stories and len(book.stories) >= MOST_STORIES:
            return
        story = book.stories.setdefault(job.id, Story(job, now))
        if not story.runner and (story.withdrawn_at or not story.assignments):  # or else it is a repeat
            story.assignments.append(now)
            story.withdrawn_at, story.result = 0.0, ""
            book.withdrawn.pop(job.id, None)
            book.waiting[job.id] = None

    def _start(self, story: Story, name: str, now: float) -> None:
        book, runner = self._book, self._fold.state.runners.get(name)
        story.started_at = story.started_at or now
        if not story.runner:
            story.runner, began = name, next(iter(story.assignments), now)
            before = sum(at <= began for at, _ in book.causes)
            of_set = book.causes[max(0, before - 1) :]
            story.waits = list(with_runner(of_set, runner) if runner else of_set)
            self._note_trouble(story)
            book.waiting.pop(story.job.id, None)
            book.withdrawn.pop(story.job.id, None)
            book.on_runner.setdefault(name, []).append(story.job.id)
        if runner and runner.planned:
            story.runner_planned_at, story.runner_up_at = runner.first_seen, runner.up_at
        if runner and runner.pod:
            story.node, story.requests = runner.pod.node or story.node, runner.pod.requests
            story.shape = runner.shape
        if runner and runner.ending:  # before its start was heard of
            story.ended_at, story.ending = runner.ended_at, describe_exit(runner.ending)

    def _adopt(self, runner: Runner | None, now: float) -> None:
        """A job that an earlier epoch heard of."""
        if runner and runner.job and not runner.job_heard and runner.job.id not in self._book.stories:
            story = self._book.stories[runner.job.id] = Story(runner.job, now)
            self._start(story, runner.name, 0.0)

    def _see_effect(self, step: f.Step, effect: f.Effect, now: float) -> None:
        book = self._book
        if isinstance(effect, n.RecordEnding):
            for job_id in book.on_runner.get(step.subject, ()):
                story = book.stories[job_id]
                story.ended_at, story.node = story.ended_at or now, story.node or effect.node
                story.ending = describe_exit(effect.exit)
        elif isinstance(effect, c.RecordEvent) and effect.job and effect.job.id in book.stories:
            book.stories[effect.job.id].lost = book.stories[effect.job.id].ending or effect.message
            self._close(effect.job.id, now)
        elif isinstance(effect, n.Forget) and effect.kind is Kind.RUNNER:
            for job_id in list(book.on_runner.get(step.subject, ())):
                self._close(job_id, now)
            book.recorded.pop(step.subject, None)
        elif isinstance(effect, c.WriteStatus) and step.machine == SET_STATUS:
            ready = ready_condition(effect.status)
            if ready.get("reason") not in _NO_TROUBLE:
                evidence = stored(ready["reason"], ready["message"], self._key).evidence
                book.trouble, book.trouble_ended_at = f"{ready['reason']}: {evidence}", 0.0
            else:
                book.trouble_ended_at = book.trouble_ended_at or now

    def _note_trouble(self, story: Story) -> None:
        book = self._book
        if story.assignments and not 0 < book.trouble_ended_at <= story.assignments[0]:
            story.trouble = book.trouble

    def record(self, story: Story, now: float) -> JobRecord:
        if story.is_waiting:
            self._note_trouble(story)
        return record_of(self._key, story, self._book.causes, now)

    def _close(self, job_id: str, now: float) -> None:
        book = self._book
        story = book.stories.pop(job_id)
        self.items.append(self.record(story, now))
        book.waiting.pop(job_id, None)
        book.withdrawn.pop(job_id, None)
        if story.runner in self._fold.state.runners:
            book.recorded.setdefault(story.runner, []).append(job_id)
        if story.runner:
            book.on_runner[story.runner].remove(job_id)
            if not book.on_runner[story.runner]:
                del book.on_runner[story.runner]

    def _intake(self) -> Intake:
        state = self._fold.state
        counted, order = statistics(state), state.order
        if not state.set or state.set.deleting:
            return Intake.GONE
        if is_paused(state):
            return Intake.PAUSED
        if is_outdated(state) or state.phase(SESSION) in (SessionPhase.FAILING, SessionPhase.CONFLICTED):
            return Intake.NOT_LISTENING
        return Intake.FULL if counted and order and counted.assigned >= order.capacity else Intake.OPEN


def _merged(known: Times, update: JobUpdate) -> Times:
    """The first assignment counts, and the last end."""
    heard = update.times
    return Times(
        known.queued_at or heard.queued_at,
        known.assigned_at or heard.assigned_at,
        known.started_at or heard.started_at,
        heard.finished_at
        if update.stage is Stage.COMPLETED
        else known.finished_at * (update.stage is Stage.STARTED),
    )
