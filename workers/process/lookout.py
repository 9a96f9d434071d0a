"""Carries out what the lookout's machine decides. The simulation runs this too, on its own clock."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec
import structlog

from events.failures import CallFailed, Cause
from events.objects import Kind
from specs.status.fields import format_timestamp
from specs.status.lookout import Duty, LookoutState, Pace, next_beat
from specs.status.outage import (
    HEARTBEAT_ANNOTATION,
    HEARTBEAT_KIND,
    HEARTBEAT_LABEL,
    Beat,
    beat_of,
    heartbeat_name,
    outage_patch,
)
from specs.status.phases import LookoutPhase
from workers.kube import Cluster
from workers.process.config import Config

log = structlog.get_logger()

WRITES_PER_S = 60
_PAGE_SIZE = 100

_LOST_THE_RACE = (Cause.CONFLICT, Cause.ALREADY_EXISTS, Cause.NOT_FOUND)
_REFUSED = (Cause.FORBIDDEN, Cause.INVALID, Cause.QUOTA_EXCEEDED)


class Mark(NamedTuple):
    namespace: str
    name: str
    uid: str
    patch: dict[str, Any]


class Surroundings(NamedTuple):
    cluster: Cluster
    missing_parts: Callable[[], tuple[str, ...]]
    steady_clock: Callable[[], float]
    wall_clock: Callable[[], float]
    owners: Callable[[], list[dict[str, str]]] = list  # of a heartbeat that has to be created
    map: Callable[[Callable[[Mark], None], list[Mark]], Iterable[None]] = map


class Lookout:
    def __init__(self, me: str, config: Config, surroundings: Surroundings) -> None:
        now = surroundings.steady_clock()
        self.state = LookoutState(me, Pace(config.outage_delay_s), now, now, beat_seen_at=now)
        self._around, self._cluster = surroundings, surroundings.cluster
        self._home, self._watched = config.settings.namespace, config.watch_namespace
        self._name, self._version = heartbeat_name(self._watched), ""  # as last read
        self._read_at = now
        self._on_its_own = False  # it may not write the heartbeat
        self._marks: deque[Mark] = deque()
        self._marked: set[str] = set()
        self._refusal = ""

    @property
    def reported(self) -> tuple[str, ...]:
        return self.state.beat.missing if self.state.phase == LookoutPhase.REPORTING else ()

    def turn(self) -> None:
        state, before = self.state, self.reported
        state.now = self._around.steady_clock()
        try:
            if state.phase != LookoutPhase.VOUCHING or state.now >= min(self._read_at, next_beat(state)):
                self._read_heartbeat()
        except CallFailed:
            # The watcher cannot be blamed while the API server fails everybody.
            state.missing_since.clear()
            state.missing = ()
            return
        state.note(self._around.missing_parts())
        duty = state.advance()
        if self.reported != before:
            self._announce()
        try:
            if duty is Duty.BEAT:
                self._beat()
            elif duty is Duty.ROUND:
                self._begin_round()
        except CallFailed as failed:
            self._read_at = state.now
            log.debug("the lookout will try again", cause=str(failed))
        count = min(len(self._marks), max(1, round(WRITES_PER_S * state.pace.turn)))
        list(self._around.map(self._write, [self._marks.popleft() for _ in range(count)]))

    def _announce(self) -> None:
        self._marks.clear()
        self._marked.clear()
        self._refusal = ""
        if self.reported:
            log.error("every set is told ControllerUnavailable", missing=" and ".join(self.reported))
        else:
            log.info("this process no longer reports an outage")

    def _read_heartbeat(self) -> None:
        try:
            found = self._cluster.find(HEARTBEAT_KIND, self._home, self._name)
        except CallFailed as failed:
            if failed.cause is not Cause.FORBIDDEN:
                raise
            found = None
        now = self.state.now = self._around.steady_clock()
        self._read_at = now + self.state.pace.reading
        version = found["metadata"]["resourceVersion"] if found else ""
        if found and version != self._version:
            self.state.beat, self.state.beat_seen_at = beat_of(found), now
        self._version = version

    def _beat(self) -> None:
        state = self.state
        beat = Beat(state.me, format_timestamp(self._around.wall_clock()), state.pace.silence, state.verdict)
        try:
            self._version = self._store(beat)["metadata"]["resourceVersion"]
            self._on_its_own = False
        except CallFailed as failed:
            if failed.cause not in _REFUSED:
                raise
            if not self._on_its_own:
                log.warning(
                    "the heartbeat is refused, so `arcfold explain` cannot tell when every role is dead: "
                    "allow get, create and patch on serviceaccounts in the controller's namespace",
                    cause=str(failed),
                )
            self._on_its_own = True
        state.beat, state.beat_seen_at, state.has_beaten = beat, state.now, True

    def _store(self, beat: Beat) -> dict[str, Any]:
        about: dict[str, Any] = {"annotations": {HEARTBEAT_ANNOTATION: msgspec.json.encode(beat).decode()}}
        if self._version:
            patch = {"metadata": {**about, "resourceVersion": self._version}}
            return self._cluster.patch(HEARTBEAT_KIND, self._home, self._name, patch)
        about |= {"name": self._name, "labels": {HEARTBEAT_LABEL: self._watched}}
        about["ownerReferences"] = self._around.owners()
        body = {"metadata": about, "automountServiceAccountToken": False}
        return self._cluster.create(HEARTBEAT_KIND, self._home, body)

    def _begin_round(self) -> None:
        if not self._marks:
            pages = self._cluster.pages(Kind.SET, self._watched or None, size=_PAGE_SIZE)
            for each in (each for items, _ in pages for each in items):
                about, patch = each["metadata"], outage_patch(each, self.reported, self._around.wall_clock())
                # With no heartbeat to tell it that others serve, a second write would begin a fight.
                if patch and not (self._on_its_own and about["uid"] in self._marked):
                    self._marks.append(Mark(about["namespace"], about["name"], about["uid"], patch))
        self.state.round_at = self.state.now

    def _write(self, mark: Mark) -> None:
        """One that fails is left to the next round."""
        try:
            self._cluster.patch(Kind.SET, mark.namespace, mark.name, mark.patch, subresource="status")
            self._marked.add(mark.uid)
        except CallFailed as failed:
            if failed.cause not in _LOST_THE_RACE and not self._refusal:
                self._refusal = str(failed)
                log.warning("a set cannot be told", set=f"{mark.namespace}/{mark.name}", cause=self._refusal)
