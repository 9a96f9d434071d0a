"""Gathers what the page draws: the incidents, the jobs, a lane for each resource, the chart and Ready."""

import math
from collections import Counter
from itertools import groupby
from typing import Any

import msgspec

from arcfold.replay.describe import one_line
from arcfold.replay.incidents import Incidents
from arcfold.replay.jobs import OF_JOBS, Jobs
from arcfold.replay.marks import BLOCK, Lane, lane_of
from arcfold.replay.moments import Change, Fact, JobNews, Life, Moment, ReadyChange, Transition
from arcfold.replay.narrator import Narrator
from arcfold.replay.origins import PROMPT_S
from arcfold.replay.roles import PUBLISHERS
from arcfold.replay.timeline import Selection
from arcfold.replay.walk import Log, time_of
from arcfold.report.looks import GONE, look
from arcfold.report.words import CAUSE_WORDS
from events.facts import Checkpoint, Decision, MessageReceived, SessionOpened
from events.objects import Kind
from specs.fold.inventory import objects_of
from specs.machines import display_order
from specs.runner.phases import VERDICT

# A page must stay small enough for a browser, whatever the log's length.
MOST_RUNNERS = 5_000  # healthy ones, and as many others
MOST_POINTS = 20_000

_COUNTS_CHANGE = frozenset({Decision, SessionOpened, Checkpoint})


class Gatherer:
    def __init__(self, log: Log, selection: Selection) -> None:
        self._log, self._selection = log, selection
        self._narrator = Narrator(log)
        self._jobs, self._incidents = Jobs(log, selection), Incidents(self._narrator, selection.since)
        self._decided = log.header.source == "export"
        self._lanes: dict[tuple[str, str], Lane] = {}
        self._runners: dict[Life, Lane] = {}
        self._unplaced: dict[Life, list[Moment]] = {}
        self._finished: list[tuple[float, msgspec.Raw]] = []
        self._seen: Counter[bool] = Counter()  # runners, by whether they are troubled
        self._ready: list[dict[str, Any]] = []
        self._points: list[tuple[float, ...]] = []
        self._observed: dict[str, str] = {}  # in a recording: how each runner looks
        self._looks: Counter[str] = Counter()

    def gather(self, until: float) -> dict[str, Any]:
        log, start, uncounted_at = self._log, None, 0.0
        tell, see = self._narrator.tell, self._incidents.see
        for entry in log.entries(until):
            at = time_of(entry)
            if start is None and at >= self._selection.since and log.count > 1:
                start = min(at, max(self._selection.since, log.first_at))
                self._begin(start)
            if uncounted_at and at > uncounted_at + PROMPT_S:
                self._count(uncounted_at)
                uncounted_at = 0.0
            moments = tell(entry)
            kind = type(entry.event)
            if kind in OF_JOBS:
                self._jobs.see(entry)
            for moment in moments:
                see(moment)
            if start is None:
                continue
            for moment in moments:
                self._take(moment)
            for moment in moments:
                if (life := moment.life) and life.over:
                    self._finish(life)
            if kind is MessageReceived:
                # A count looks at every runner that was touched, and the decision that follows needs one too.
                uncounted_at = uncounted_at or at
            elif kind in _COUNTS_CHANGE or not self._decided:
                self._count(at)
                uncounted_at = 0.0
        if uncounted_at:
            self._count(uncounted_at)
        # Jobs go on waiting while the log is silent.
        end = (
            log.last_at
            if log.ended or not log.count or until == math.inf
            else max(log.last_at, round(until - 0.0005, 3))
        )
        if start is None:
            start = min(end, max(self._selection.since, log.first_at))
            self._begin(start)
        for life in list(self._unplaced):
            self._finish(life)
        lanes = sorted(self._lanes.values(), key=lambda lane: display_order(lane.resource))
        shown = [lane.as_data() for lane in lanes if self._selection.takes(lane.resource, lane.name)]
        demand = "Waiting jobs" if self._decided else "Replicas asked for"
        incidents, incidents_left_out = self._incidents.gravest()
        return {
            "start": round(start + 0.0001, 3),
            "end": end,
            "incidents": incidents,
            "incidentsLeftOut": incidents_left_out,
            "jobs": self._jobs.rows(end),
            "jobsLeftOut": self._jobs.left_out,
            "causeWords": CAUSE_WORDS,
            "knowsJobs": self._decided and not (self._selection.job or self._selection.resource),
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
                (machine, name, track.phase, track.since)
                for machine, tracks in state.tracks.items()
                if machine not in PUBLISHERS and machine != VERDICT
                for name, track in tracks.items()
            ]
        else:
            kinds = (kind for kind in Kind if kind != Kind.POD)
            standing = [
                (kind, each.name, look(each), at) for kind in kinds for each in objects_of(state, kind)
            ]
        for resource, name, phase, since in standing:
            life = self._narrator.life(name) if resource == Kind.RUNNER else None
            self._lane(resource, name, life).enter(since, phase)
            if life and name in state.runners:
                life.job = life.job or state.runners[name].job
            if life and not self._decided:
                self._observe(name, phase)
        if self._narrator.ready:
            self._place(self._narrator.ready)
        self._count(at)

    def _lane(self, resource: str, name: str, life: Life | None) -> Lane:
        if life:
            if life not in self._runners:
                # A recording also holds the pod of ARC's listener, once that fails.
                kind = Kind.POD if life.name in self._log.fold.state.listeners else Kind.RUNNER
                self._runners[life] = Lane(kind, life.name, life)
                self._unplaced.setdefault(life, [])
            return self._runners[life]
        if (resource, name) not in self._lanes:
            self._lanes[resource, name] = Lane(resource, name, None)
        return self._lanes[resource, name]

    def _take(self, moment: Moment) -> None:
        """A runner's moments wait for its end, since most runners of a long log are left out."""
        life = moment.life
        if not (life and self._decided):
            self._place(moment)
            return
        waiting = self._unplaced.get(life)
        if waiting is None:
            waiting = self._unplaced[life] = []
        # The runner's object only echoes its moves, until it is deleted or in trouble.
        if (
            type(moment) is Change
            and moment.resource == Kind.RUNNER
            and not (moment.object.deleting or life.troubled)
        ):
            return
        waiting.append(moment)
        if len(waiting) >= BLOCK:
            for each in waiting:
                self._place(each)
            waiting.clear()

    def _place(self, moment: Moment) -> None:
        resource, phase = moment.resource, None
        if isinstance(moment, ReadyChange):
            reason, message = one_line(moment.reason), one_line(moment.message)
            if len(self._ready) < MOST_POINTS:
                self._ready.append(
                    {"at": moment.since, "ok": moment.ok, "reason": reason, "message": message}
                )
            return
        if isinstance(moment, Transition):
            if resource in PUBLISHERS:
                resource = lane_of(moment)[0]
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

    def _finish(self, life: Life) -> None:
        waiting = self._unplaced.pop(life, None)
        if waiting is None:
            return
        if self._selection.takes_runner(life):
            self._seen[life.troubled] += 1
            if self._seen[life.troubled] <= MOST_RUNNERS:
                for moment in waiting:
                    self._place(moment)
                self._keep(life)
        self._runners.pop(life, None)
        self._unplaced.pop(life, None)

    def _keep(self, life: Life) -> None:
        if not (lane := self._runners.get(life)):
            return
        if life.over:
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
            values = self._jobs.counts(self._log.fold.picture())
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
