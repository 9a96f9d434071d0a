"""Finds the incidents of a log: what went wrong, from when to when, and how it ended.

A fault in Ready, a failing session and a lost watcher last until they are over. A warning, a failed call
and a failed runner are signs of a moment. Whatever comes within a minute of another is one incident,
unless the set has recovered between them and the trouble is a new one.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum

from msgspec import Struct

from arcfold.replay.describe import call_of, describe, describe_origin, one_line, output_of
from arcfold.replay.marks import lane_of
from arcfold.replay.moments import Answer, Change, Fact, Life, Moment, Origin, ReadyChange, Transition
from arcfold.replay.narrator import Narrator, is_trouble
from arcfold.replay.roles import OPTIONAL
from arcfold.report.looks import GONE, looks_bad
from events import facts as f
from events.commands import RecordEvent, RegisterScaleSet
from events.failures import REFUSALS, Failure
from events.notes import RecordFailure
from events.objects import PodObject, SetObject
from events.results import ScaleSetFound
from specs.runner.phases import RUNNER, RunnerPhase
from specs.status.diagnosis import Reason, stored
from specs.status.phases import SET_STATUS

JOINS_WITHIN_S = 60.0
LONGEST_PRELUDE_S = 600.0  # of signs that are counted to the outage which follows them
MOST_INCIDENTS = 200
MOST_SIGNS = 20  # different ones, in one incident

_INTENDED = (Reason.PAUSED, Reason.DELETING)
_READY, _SESSION, _WATCHER = "ready", "session", "watcher"


class Rank(IntEnum):
    """The first sign of the highest rank names an incident, unless Ready shows a fault."""

    FAILED_CALL = 0
    FAILED_POD = 1
    WARNING = 2
    REFUSAL = 3
    CUT_OFF = 4  # from GitHub or from the cluster
    NOT_READY = 5


class Note(Struct, kw_only=True):
    at: float
    text: str
    lane: str = ""  # RESOURCE/NAME, where the page shows more


class Sign(Note, kw_only=True):
    reason: str
    rank: Rank
    last: float
    times: int = 1


class Incident(Struct, rename="camel"):
    since: float
    until: float | None  # none if it goes on
    reason: str = ""
    evidence: str = ""
    fix: str = ""
    rank: int = -1
    outage: bool = False  # the set could not serve
    older_than_log: bool = False
    output: str = ""  # of the last runner that failed
    signs: list[Sign] = []
    ending: list[Note] = []


class Incidents:
    """Give it each moment as it is told. It keeps the incidents that last until `since` or longer."""

    def __init__(self, narrator: Narrator, since: float = 0.0) -> None:
        log = self._log = narrator.log
        self._since, narrator.on_answer = since, self._answer
        self._found: list[Incident] = []
        self._left_out = 0
        self._lasting: set[str] = set()
        self._reconciling = self._is_intended = False
        self._met_while_leaving = False  # the last incident had a sign while the set was being deleted
        self._repairs: dict[str, tuple[Note, Life | None]] = {}  # the latest of each kind
        self._generation = 0
        self._fault: ReadyChange | None = None  # the present one
        self._longest: tuple[float, ReadyChange] | None = None  # of the last incident's faults
        self._key = f"{log.header.namespace}/{log.header.name}"

    def watch(self, moments: Iterable[Moment]) -> Iterator[Moment]:
        for moment in moments:
            self.see(moment)
            yield moment

    def see(self, moment: Moment) -> None:
        life = moment.life
        # Nearly all moments are of healthy runners. A warning about one makes it troubled.
        if life and not (life.troubled or life.probe):
            return
        if isinstance(moment, Transition):
            self._transition(moment)
        elif isinstance(moment, Change):
            self._change(moment)
        elif isinstance(moment, ReadyChange):
            self._ready(moment)
        elif isinstance(moment, Fact):
            self._fact(moment)

    def gravest(self, most: int | None = None) -> tuple[list[Incident], int]:
        """In the order of time, and how many are left out."""
        wanted = [each for each in self._found if each.until is None or each.until >= self._since]
        kept = sorted(wanted, key=self._gravity, reverse=True)[: most or MOST_INCIDENTS]
        return sorted(kept, key=lambda each: each.since), self._left_out + len(wanted) - len(kept)

    def _gravity(self, incident: Incident) -> tuple[int, float]:
        return incident.rank, (incident.until or self._log.last_at) - incident.since

    def _transition(self, moment: Transition) -> None:
        step, life = moment.step, moment.life
        # A list ends a watcher's loss too, and a session that is no longer wanted no longer fails.
        if self._lasting and not life:
            state = self._log.fold.state
            if not state.watcher_lost:
                self._end(moment, "A watcher is at work again.", _WATCHER)
            if self._is_intended and not state.order:
                self._end(moment, "The session is no longer wanted.", _SESSION)
        if life and life.probe and step.source == RunnerPhase.NEW and step.machine == RUNNER:
            self._repair("probe", moment, f"Runner {life.name} was launched as a probe.")
        for effect in step.effects:
            if isinstance(effect, RecordEvent):
                # That of the status repeats Ready.
                if effect.warning and step.machine != SET_STATUS:
                    self._sign(moment, Rank.WARNING, effect.reason, effect.message)
            elif isinstance(effect, RecordFailure):
                found = stored(effect.reason, effect.message, self._key)
                self._sign(moment, Rank.FAILED_POD, "RunnerFailed", found.evidence, again=False)

    def _answer(self, moment: Answer) -> None:
        outcome, asked = moment.entry.event, moment.asked
        if not isinstance(outcome, f.Outcome):
            return
        step, where = asked.step if asked else None, asked or moment
        if outcome.failure and is_trouble(outcome) and moment.resource not in OPTIONAL:
            rank = Rank.REFUSAL if outcome.failure.cause in REFUSALS else Rank.FAILED_CALL
            text = f"{call_of(step)} failed: {outcome.failure.message}"
            self._sign(where, rank, _reason(outcome.failure), text)
        elif isinstance(found := outcome.result, ScaleSetFound):
            if step and any(isinstance(each, RegisterScaleSet) for each in step.effects):
                self._repair("registration", where, f"The set was registered as scale set {found.id}.")
        elif self._found and self._is_near(moment.at) and (output := output_of(moment)):
            self._found[-1].output = self._found[-1].output or output

    def _change(self, moment: Change) -> None:
        seen = moment.object
        if isinstance(seen, SetObject):
            if moment.target == GONE:
                self._reconciling = False
                self._leave_fault(moment.at)
                self._end(moment, "The set was deleted.", *self._lasting, also=self._met_while_leaving)
            elif moment.source and seen.generation > self._generation and not seen.deleting:
                self._repair("edit", moment, f"The set was edited; its image is {seen.spec.template.image}.")
            self._generation = seen.generation
        elif moment.life and moment.target != GONE and looks_bad(seen) and not _is_passing(seen):
            text = f"{moment.resource} {moment.name}: {'; '.join(describe(moment).details) or moment.target}"
            reason = seen.obstacle.reason if isinstance(seen, PodObject) and seen.obstacle else "RunnerFailed"
            incident = self._sign(moment, Rank.FAILED_POD, reason, text)
            incident.output = output_of(moment) or incident.output

    def _ready(self, moment: ReadyChange) -> None:
        self._reconciling = moment.reason == Reason.RECONCILING
        self._is_intended = moment.reason in _INTENDED
        self._leave_fault(moment.at)
        if self._reconciling:
            self._note_cause(moment)
        elif moment.ok or self._is_intended:
            self._note_cause(moment)
            self._end(moment, f"Ready became {moment.reason}.", _READY)
        else:
            evidence = stored(moment.reason, moment.message, self._key).evidence
            self._sign(moment, Rank.NOT_READY, moment.reason, evidence, at=moment.since)
            self._lasting.add(_READY)
            self._fault = moment
            self._name_after(moment)

    def _leave_fault(self, at: float) -> None:
        if self._fault:
            if not self._longest or at - self._fault.since > self._longest[0]:
                self._longest = at - self._fault.since, self._fault
            self._fault = None
            self._name_after(self._longest[1])

    def _name_after(self, fault: ReadyChange) -> None:
        incident, found = self._found[-1], stored(fault.reason, fault.message, self._key)
        incident.reason, incident.evidence, incident.fix = map(
            one_line, (fault.reason, found.evidence, found.fix)
        )

    def _fact(self, moment: Fact) -> None:
        match event := moment.entry.event:
            case f.SessionFailed():
                self._session_failed(moment, event.failure, moment.at)
            case f.Checkpoint():
                state = self._log.fold.state
                self._generation = state.set.generation if state.set else 0
                if state.session and state.session.failure:
                    self._session_failed(moment, state.session.failure, state.session.failing_since)
            case f.SessionOpened(unproven=False) | f.SessionRecovered():
                self._end(moment, f"The session works again, on scale set {event.scale_set_id}.", _SESSION)
            case f.WatcherLost():
                self._sign(moment, Rank.CUT_OFF, "WatcherLost", "No watcher is at work, so no runner starts.")
                self._lasting.add(_WATCHER)
            case f.WatcherBack():
                self._end(moment, "A watcher is at work again.", _WATCHER)
            case f.EpochBegan(why=f.LOST_WRITES):
                self._sign(moment, Rank.WARNING, "NewEpoch", f"{event.why}, so everything is listed again.")

    def _session_failed(self, moment: Fact, failure: Failure, at: float) -> None:
        self._sign(moment, Rank.CUT_OFF, _reason(failure), f"The session failed: {failure.message}", at=at)
        self._lasting.add(_SESSION)

    def _sign(
        self,
        moment: Moment,
        rank: Rank,
        reason: str,
        text: str,
        *,
        at: float = 0.0,
        again: bool = True,
    ) -> Incident:
        """`again` counts it if the incident has such a sign already."""
        at, reason, text = at if 0 < at < moment.at else moment.at, one_line(reason), one_line(text)
        incident = self._incident_at(at, rank, reason)
        if rank > incident.rank:
            incident.rank, incident.reason, incident.evidence = rank, reason, text
        leaving = self._log.fold.state.set
        self._met_while_leaving = leaving is not None and leaving.deleting and not incident.outage
        incident.since = min(incident.since, at)
        incident.older_than_log |= at < self._log.first_at
        incident.outage |= rank >= Rank.CUT_OFF
        if rank >= Rank.CUT_OFF:
            incident.until = None
            incident.ending.clear()
        elif incident.until is not None and not incident.outage:
            incident.until = max(incident.until, at)
        if known := next((each for each in incident.signs if each.reason == reason), None):
            known.times, known.last, known.rank = known.times + again, at, max(known.rank, rank)
        elif len(incident.signs) < MOST_SIGNS:
            incident.signs.append(
                Sign(at=at, text=text, lane=_lane(moment), reason=reason, rank=rank, last=at)
            )
        return incident

    def _incident_at(self, at: float, rank: Rank, reason: str) -> Incident:
        if self._found and self._is_near(at):
            last = self._found[-1]
            if last.outage:
                if last.until is None or any(each.reason == reason for each in last.signs):
                    return last
            elif rank < Rank.CUT_OFF or at - last.since <= LONGEST_PRELUDE_S:
                return last
        if len(self._found) >= 2 * MOST_INCIDENTS:
            self._found, self._left_out = self.gravest()
        self._repairs.clear()
        self._longest = None
        self._found.append(Incident(at, at))
        return self._found[-1]

    def _is_near(self, at: float) -> bool:
        until = self._found[-1].until
        return until is None or at - until <= JOINS_WITHIN_S

    def _repair(self, kind: str, moment: Moment, text: str) -> None:
        if self._lasting:
            self._repairs[kind] = Note(at=moment.at, text=one_line(text), lane=_lane(moment)), moment.life

    def _note_cause(self, moment: ReadyChange) -> None:
        """Of the end of a fault in Ready. An edit is told in words of its own."""
        entry = moment.origin.entry
        if (
            _READY not in self._lasting
            or moment.source == Reason.RECONCILING
            or not entry
            or moment.origin.rivals
        ):
            return
        if all(note.at != entry.at for note, _ in self._repairs.values()):
            text = describe_origin(Origin(entry, moment.origin.asked))
            self._repairs["cause"] = Note(at=entry.at, text=text), None

    def _end(self, moment: Moment, text: str, *over: str, also: bool = False) -> None:
        """`also` ends even an incident of signs alone."""
        if not self._found or not (self._lasting.intersection(over) or also):
            return
        # A set that has been repaired is not back before it serves.
        if self._reconciling:
            self._lasting.add(_READY)
        self._lasting.difference_update(over)
        self._repairs[text] = Note(at=moment.at, text=text, lane=_lane(moment)), None
        if not self._lasting:
            incident = self._found[-1]
            notes = (note for note, life in self._repairs.values() if not (life and life.troubled))
            incident.until = moment.at
            incident.ending += sorted(notes, key=lambda note: note.at)
            self._repairs.clear()


def _reason(failure: Failure) -> str:
    return failure.cause.title().replace("_", "")


def _lane(moment: Moment) -> str:
    return "" if isinstance(moment, ReadyChange) else one_line("/".join(lane_of(moment)))


def _is_passing(seen: object) -> bool:
    """Where nodes are added on demand, every pod waits for one. If that lasts, Ready says so."""
    return isinstance(seen, PodObject) and seen.obstacle is not None and not seen.node
