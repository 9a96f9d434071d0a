"""One resource's lane on the page: its phases, its marks, and the details that a click on a mark shows."""

import base64
import zlib
from typing import Any

import msgspec

from arcfold.replay.describe import describe, describe_origin, describe_rivals, of_job, one_line, output_of
from arcfold.replay.folding import Retries, is_bookkeeping
from arcfold.replay.moments import Change, Fact, JobNews, Life, Moment, Origin, Transition
from arcfold.replay.narrator import failed, is_alarming
from arcfold.replay.roles import OPTIONAL, PUBLISHERS
from arcfold.report.looks import GONE, looks_bad
from arcfold.report.words import MOST_NAMED
from events.facts import Checkpoint, Entry, MessageReceived, Observed, SessionFailed
from events.objects import Kind

MOST_MARKS = 20_000  # in one lane
BLOCK = 100  # marks whose details are packed together, and unpacked on a click

_WITH_OUTPUT = frozenset({Kind.RUNNER, Kind.POD})

# A mark's weight.
ROUTINE, FACT, MOVE, TROUBLE = -1, 0, 1, 2


def lane_of(moment: Moment) -> tuple[str, str]:
    if moment.life:
        return Kind.RUNNER, moment.life.name
    resource = moment.resource
    return resource.partition(".")[0] if resource in PUBLISHERS else resource, moment.name


def shown_event(entry: Entry) -> Any:
    """A checkpoint's state is what `--at` is for."""
    return {"type": "Checkpoint"} if isinstance(entry.event, Checkpoint) else entry.event


class Lane:
    def __init__(self, resource: str, name: str, life: Life | None) -> None:
        self.resource, self.name, self.life = resource, name, life
        self.phases: list[tuple[float, str]] = []  # an empty phase ends the bar
        self.marks: list[tuple[float, int]] = []
        self.blocks: list[str] = []
        self.left_out = 0
        self._trouble = ""  # a runner's first
        self._open: list[Moment] = []
        self._retries = Retries()

    def add(self, moment: Moment, phase: str | None) -> None:
        if len(self.marks) + len(self._open) >= MOST_MARKS:
            self.left_out += 1
            return
        if phase is not None:
            self.enter(moment.at, phase)
        self._open.append(moment)
        # The newer half stays open, since outcomes are still to come.
        if len(self._open) == 2 * BLOCK:
            self._pack()

    def enter(self, at: float, phase: str) -> None:
        if not self.phases or self.phases[-1][1] != phase:
            self.phases.append((round(at, 3), one_line(phase)))

    def as_data(self) -> dict[str, Any]:
        while self._open:
            self._pack()
        life = self.life
        job = life.job if life else None
        return {
            "resource": one_line(self.resource),
            "name": one_line(self.name),
            "runner": life is not None,
            "troubled": bool(life and life.troubled),
            "trouble": self._trouble,
            "probe": bool(life and life.probe),
            "job": one_line(f"{of_job(job)} (run {job.run_id or 'unknown'}, id {job.id})") if job else "",
            "phases": self.phases,
            "marks": self.marks,
            "blocks": self.blocks,
            "leftOut": self.left_out,
        }

    def _pack(self) -> None:
        block, self._open = self._open[:BLOCK], self._open[BLOCK:]
        weights = [_weight(each) for each in block]
        # A healthy runner with few moments has no retries to speak of.
        if not self.life or self.life.troubled or self.blocks or self._open:
            weights = [
                ROUTINE if self._retries.hides(each) else weight
                for each, weight in zip(block, weights, strict=True)
            ]
        self._retries.ended.clear()
        self.marks += [(round(each.at, 3), weight) for each, weight in zip(block, weights, strict=True)]
        if self.life and not self._trouble and TROUBLE in weights:
            words = describe(block[weights.index(TROUBLE)])
            self._trouble = "; ".join(words.details) or words.what
        packed = zlib.compress(msgspec.json.encode(_details(block)), 1)
        self.blocks.append(base64.b64encode(packed).decode())


def _weight(moment: Moment) -> int:
    if isinstance(moment, Transition):
        step = moment.step
        if is_bookkeeping(moment):
            return ROUTINE
        if is_alarming(step) or (failed(moment.outcome) and step.machine not in OPTIONAL):
            return TROUBLE
        return MOVE if step.source != step.target else FACT
    if isinstance(moment, Change):
        return TROUBLE if moment.target != GONE and looks_bad(moment.object) else FACT
    return TROUBLE if isinstance(moment, Fact) and isinstance(moment.entry.event, SessionFailed) else FACT


def _details(block: list[Moment]) -> list[dict[str, Any]]:
    """An event is given once. Where it comes again, `eventOf` has the index and the key of the first."""
    found: list[dict[str, Any]] = []
    given: dict[int, tuple[int, str]] = {}  # by the entry's id
    causes: dict[int, str] = {}  # by the origin's id
    for index, moment in enumerate(block):
        what, why, notes = describe(moment)
        details: dict[str, Any] = {"resource": one_line(moment.resource), "what": what, "notes": notes}
        found.append(details)
        if isinstance(moment, Transition):
            details["guard"], details["commands"] = why, moment.step.effects
            # A status follows from all that is known, and is written when its turn comes.
            if moment.resource not in PUBLISHERS:
                origin = _without_bulk(moment.origin, moment.life)
                if id(moment.origin) not in causes:
                    causes[id(moment.origin)] = describe_origin(origin)
                details["cause"] = causes[id(moment.origin)]
                if origin.rivals:
                    details["rivals"] = describe_rivals(origin)
                if (entry := moment.origin.entry) and id(entry) in given:
                    details["eventOf"] = given[id(entry)]
                elif origin.entry:
                    details["event"], given[id(entry)] = shown_event(origin.entry), (index, "event")
            if moment.outcome:
                details["outcome"], given[id(moment.outcome)] = moment.outcome.event, (index, "outcome")
        elif isinstance(moment, JobNews):
            details["event"] = moment.update
        elif isinstance(moment, Change):
            if id(moment.entry) in given:
                details["eventOf"] = given[id(moment.entry)]
            elif isinstance(moment.entry.event, Observed):
                details["event"], given[id(moment.entry)] = moment.entry.event, (index, "event")
            else:
                details["event"] = moment.object
        elif isinstance(moment, Fact):
            details["event"] = shown_event(moment.entry)
        if moment.life and moment.resource in _WITH_OUTPUT and (output := output_of(moment)):
            details["output"] = output
    return found


def _without_bulk(origin: Origin, life: Life | None) -> Origin:
    """One message can name a hundred jobs, and each of their runners would repeat it."""
    entry = origin.entry
    if not (life and entry and isinstance(event := entry.event, MessageReceived)):
        return origin
    own = tuple(each for each in event.jobs if each.runner_name == life.name)
    if len(own) == len(event.jobs) or (not own and len(event.jobs) <= MOST_NAMED):
        return origin
    replace = msgspec.structs.replace
    return replace(origin, entry=replace(entry, event=replace(event, jobs=own)))
