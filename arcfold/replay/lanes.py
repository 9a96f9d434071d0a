"""Gathers what the page draws: a lane of marks for each resource, the chart's counts, and Ready."""

import base64
import zlib
from collections import Counter
from itertools import groupby
from typing import Any

import msgspec

from arcfold.replay.describe import describe, of_job, one_line
from arcfold.replay.moments import Change, Fact, JobNews, Life, Moment, ReadyChange, Transition
from arcfold.replay.narrator import Narrator, is_alarming
from arcfold.replay.printing import shown_event
from arcfold.replay.snapshot import counts
from arcfold.replay.timeline import OPTIONAL, PUBLISHERS, Selection, failed
from arcfold.replay.walk import Log, time_of
from arcfold.report.looks import GONE, look, looks_bad
from events.facts import Checkpoint, Decision, Entry, MessageReceived, SessionFailed, SessionOpened
from events.objects import Kind
from specs.fold.inventory import objects_of
from specs.machines import display_order
from specs.runner.phases import VERDICT

# A page must stay small enough for a browser, whatever the log's length.
MOST_RUNNERS = 5_000  # healthy ones, and as many others
MOST_MARKS = 20_000  # in one lane
MOST_POINTS = 20_000

BLOCK = 100  # marks whose details are packed together, and unpacked on a click
_COUNTS_CHANGE = (Decision, MessageReceived, SessionOpened, Checkpoint)


class Lane:
    def __init__(self, resource: str, name: str, life: Life | None) -> None:
        self.resource, self.name, self.life = resource, name, life
        self.phases: list[tuple[float, str]] = []  # an empty phase ends the bar
        self.marks: list[tuple[float, int]] = []  # 0: a fact or a write, 1: a change of phase, 2: trouble
        self.blocks: list[str] = []
        self.left_out = 0
        self._open: list[Moment] = []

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
        return {
            "resource": one_line(self.resource),
            "name": one_line(self.name),
            "runner": life is not None,
            "troubled": bool(life and life.troubled),
            "job": one_line(f"{life.job.id} {of_job(life.job)}") if life and life.job else "",
            "phases": self.phases,
            "marks": self.marks,
            "blocks": self.blocks,
            "leftOut": self.left_out,
        }

    def _pack(self) -> None:
        block, self._open = self._open[:BLOCK], self._open[BLOCK:]
        self.marks += [(round(each.at, 3), _weight(each)) for each in block]
        packed = zlib.compress(msgspec.json.encode([_details(each) for each in block]))
        self.blocks.append(base64.b64encode(packed).decode())


def _weight(moment: Moment) -> int:
    match moment:
        case Transition(step=step):
            publishes = step.machine in PUBLISHERS
            if (is_alarming(step) and not publishes) or (
                failed(moment.outcome) and step.machine not in OPTIONAL
            ):
                return 2
            return int(step.source != step.target and not publishes)
        case Change():
            return 2 if moment.target != GONE and looks_bad(moment.object) else 0
        case Fact():
            return 2 if isinstance(moment.entry.event, SessionFailed) else 0
    return 0


def _details(moment: Moment) -> dict[str, Any]:
    words = describe(moment)
    details: dict[str, Any] = {
        "resource": one_line(moment.resource),
        "what": words.what,
        "notes": words.details,
    }
    if isinstance(moment, Transition):
        return details | {
            "guard": words.why,
            "event": moment.cause and _without_bulk(moment.cause, moment.life),
            "commands": moment.step.effects,
            "outcome": moment.outcome and moment.outcome.event,
        }
    if isinstance(moment, JobNews):
        return details | {"event": moment.update}
    if isinstance(moment, Change):
        return details | {"event": moment.object}
    return details | {"event": shown_event(moment.entry)} if isinstance(moment, Fact) else details


def _without_bulk(entry: Entry, life: Life | None) -> Any:
    """One message can name a hundred jobs, and each of their runners would repeat it."""
    event = entry.event
    if life and isinstance(event, MessageReceived):
        own = tuple(each for each in event.jobs if each.runner_name == life.name)
        return msgspec.structs.replace(event, jobs=own)
    return shown_event(entry)


class Gatherer:
    def __init__(self, log: Log, selection: Selection) -> None:
        self._log, self._selection = log, selection
        self._narrator = Narrator(log)
        self._decided = log.header.source == "export"
        self._lanes: dict[tuple[str, str], Lane] = {}
        self._runners: dict[str, Lane] = {}
        self._finished: list[tuple[float, msgspec.Raw]] = []
        self._seen: Counter[bool] = Counter()  # runners, by whether they are troubled
        self._ready: list[dict[str, Any]] = []
        self._points: list[tuple[float, ...]] = []
        self._observed: dict[str, str] = {}  # in a recording: how each runner looks
        self._looks: Counter[str] = Counter()

    def gather(self, until: float) -> dict[str, Any]:
        log, start = self._log, None
        for entry in log.entries(until):
            at = time_of(entry)
            if start is None and at >= self._selection.since and log.count > 1:
                start = min(at, max(self._selection.since, log.first_at))
                self._begin(start)
            moments = self._narrator.tell(entry)
            if start is not None:
                for moment in moments:
                    self._place(moment)
                for moment in moments:
                    if moment.life and moment.life.over:
                        self._finish(moment.life.name)
                if not self._decided or isinstance(entry.event, _COUNTS_CHANGE):
                    self._count(at)
        if start is None:
            start = log.last_at
            self._begin(start)
        for name in list(self._runners):
            self._finish(name)
        lanes = sorted(self._lanes.values(), key=lambda lane: display_order(lane.resource))
        shown = [lane.as_data() for lane in lanes if self._selection.takes(lane.resource, lane.name)]
        demand = "Waiting jobs" if self._decided else "Replicas asked for"
        return {
            "start": start,
            "end": log.last_at,
            "events": log.count,
            "series": [demand, "Starting runners", "Ready runners", "Busy runners"],
            "points": self._points,
            "ready": self._ready,
            "block": BLOCK,
            "lanes": [*shown, *(lane for _, lane in sorted(self._finished, key=lambda each: each[0]))],
            "runnersLeftOut": sum(max(0, count - MOST_RUNNERS) for count in self._seen.values()),
        }

    def _begin(self, at: float) -> None:
        """With what was there before the first moment."""
        state = self._log.fold.state
        if self._decided:
            standing = [
                (machine, name, track.phase)
                for machine, tracks in state.tracks.items()
                if machine not in PUBLISHERS and machine != VERDICT
                for name, track in tracks.items()
            ]
        else:
            kinds = (kind for kind in Kind if kind != Kind.POD)
            standing = [(kind, each.name, look(each)) for kind in kinds for each in objects_of(state, kind)]
        for resource, name, phase in standing:
            life = self._narrator.life(name) if resource == Kind.RUNNER else None
            self._lane(resource, name, life).enter(at, phase)
            if life and not self._decided:
                self._observe(name, phase)
        if self._narrator.ready:
            self._place(msgspec.structs.replace(self._narrator.ready, at=at))
        self._count(at)

    def _lane(self, resource: str, name: str, life: Life | None) -> Lane:
        if life:
            if life.name not in self._runners:
                # A recording also holds the pod of ARC's listener, once that fails.
                kind = Kind.POD if life.name in self._log.fold.state.listeners else Kind.RUNNER
                self._runners[life.name] = Lane(kind, life.name, life)
            return self._runners[life.name]
        if (resource, name) not in self._lanes:
            self._lanes[resource, name] = Lane(resource, name, None)
        return self._lanes[resource, name]

    def _place(self, moment: Moment) -> None:
        resource, phase = moment.resource, None
        if isinstance(moment, ReadyChange):
            reason, message = one_line(moment.reason), one_line(moment.message)
            if len(self._ready) < MOST_MARKS:
                self._ready.append({"at": moment.at, "ok": moment.ok, "reason": reason, "message": message})
            return
        if isinstance(moment, Transition):
            if resource in PUBLISHERS:
                resource = resource.partition(".")[0]
            elif resource != VERDICT:
                phase = "" if moment.step.final else moment.step.target
        elif isinstance(moment, Change):
            if resource != Kind.POD and (not self._decided or (moment.target == GONE and not moment.life)):
                phase = "" if moment.target == GONE else moment.target
            if resource == Kind.RUNNER and phase is not None:
                self._observe(moment.name, phase)
        elif not (isinstance(moment, Fact) or (isinstance(moment, JobNews) and moment.life)):
            return
        self._lane(resource, moment.name, moment.life).add(moment, phase)

    def _finish(self, name: str) -> None:
        lane = self._runners.pop(name, None)
        if not lane or not lane.life or not self._selection.takes_runner(lane.life):
            return
        self._seen[lane.life.troubled] += 1
        if self._seen[lane.life.troubled] <= MOST_RUNNERS:
            if lane.life.over:
                lane.enter(self._log.last_at, "")
            data = lane.as_data()
            began = min((each[0] for each in (*lane.phases[:1], *lane.marks[:1])), default=0.0)
            self._finished.append((began, msgspec.Raw(msgspec.json.encode(data))))

    def _observe(self, name: str, phase: str) -> None:
        self._looks[self._observed.pop(name, "")] -= 1
        if phase:
            self._observed[name] = phase
            self._looks[phase] += 1

    def _count(self, at: float) -> None:
        if self._decided:
            values = tuple(counts(self._log.fold.picture()).values())
        else:
            runner_sets = self._log.fold.state.runner_sets.values()
            asked = sum(each.object.replicas for each in runner_sets if each.object and not each.vanished)
            looks = self._looks
            values = (asked, looks["Pending"] + looks["Present"], looks["Running"], looks["Busy"])
        points = self._points
        if points and points[-1][1:] == values:
            return
        points.append((round(at, 3), *values))
        if len(points) > MOST_POINTS:
            self._points = _thinned(points)


def _thinned(points: list[tuple[float, ...]]) -> list[tuple[float, ...]]:
    """Each short stretch of time keeps its peaks, and the values that it ends with."""
    width = (points[-1][0] - points[0][0]) / (MOST_POINTS // 4) or 1.0
    thinned: list[tuple[float, ...]] = []
    for _, group in groupby(points, lambda point: (point[0] - points[0][0]) // width):
        stretch = list(group)
        if len(stretch) > 1:
            thinned.append((stretch[0][0], *map(max, zip(*(each[1:] for each in stretch), strict=True))))
        thinned.append(stretch[-1])
    return thinned
