"""The lookout, which every process runs outside the fold: it reports that a part of the controller is out.

Lookouts agree without Redis, through one heartbeat in the cluster. Those that miss nothing renew it. One that
misses a part may take it only once nobody does, so a process that alone is cut off never gets a word in.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from specs.status.outage import Beat, Part
from specs.status.phases import LOOKOUT
from specs.status.phases import LookoutPhase as P
from statemachine import Machine, Phase, Taken, at, go


@dataclass(frozen=True)
class Pace:
    """In seconds. All follow from how long nobody may vouch for the controller before that is reported."""

    delay: float

    @property
    def turn(self) -> float:
        return self.delay / 30

    @property
    def reading(self) -> float:
        return self.delay / 10

    @property
    def stuck(self) -> float:
        return self.delay / 4

    @property
    def round(self) -> float:
        return self.delay / 2

    @property
    def patience(self) -> float:
        return self.delay * 2 / 3

    @property
    def beat(self) -> float:
        return self.delay * 3 / 4

    @property
    def delay_without_redis(self) -> float:
        """Longer, since a process that reaches Redis knows better what is missing."""
        return self.delay * 6 / 5

    @property
    def silence(self) -> float:
        return self.delay * 2


class Duty(Enum):
    BEAT = auto()  # write `verdict` into the heartbeat, unless that has changed since it was read
    ROUND = auto()  # give every set the condition


@dataclass
class LookoutState:
    """Times are by this process's own steady clock, so that no two clocks are ever compared."""

    me: str
    pace: Pace
    now: float
    since: float
    phase: str = P.DOUBTING.value
    missing: tuple[str, ...] = ()
    missing_since: dict[str, float] = field(default_factory=dict)
    beat: Beat = field(default_factory=Beat)
    beat_seen_at: float = 0.0  # when it was first seen as it is
    has_beaten: bool = False
    round_at: float = 0.0

    @property
    def verdict(self) -> tuple[str, ...]:
        """What has been missing for longer than a restart takes."""
        longest = self.now - self.pace.patience
        return tuple(part for part in self.missing if self.missing_since[part] <= longest)

    def note(self, missing: tuple[str, ...]) -> None:
        # Without Redis nothing is known of the roles, so their times stand.
        kept = self.missing_since if Part.REDIS in missing else {}
        self.missing_since = kept | {part: self.missing_since.get(part, self.now) for part in missing}
        self.missing = missing

    def advance(self) -> Duty | None:
        """Moves until something is to be done, or nothing is due."""
        while isinstance(taken := LOOKOUT_MACHINE.step(self), Taken):
            if taken.target != self.phase:
                self.phase, self.since = taken.target, self.now
            if taken.effects:
                return Duty(taken.effects[0])
        return None


def something_is_missing(v: LookoutState) -> bool:
    return bool(v.missing)


def is_sure(v: LookoutState) -> bool:
    return bool(v.verdict)


def holds_the_heartbeat(v: LookoutState) -> bool:
    return is_sure(v) and (v.beat.by, v.beat.missing) == (v.me, v.verdict)


def time_to_vouch(v: LookoutState) -> float:
    """At once after its start, since a heartbeat that is seen for the first time may be of any age."""
    return next_beat(v) if v.has_beaten and not v.beat.missing else v.now


def next_beat(v: LookoutState) -> float:
    return v.beat_seen_at + v.pace.beat


def turn_to_speak(v: LookoutState) -> float:
    if Part.REDIS in v.verdict:
        return v.beat_seen_at + v.pace.delay_without_redis
    knows_better = Part.REDIS in v.beat.missing or (v.beat.by == v.me and v.beat.missing)
    return v.now if knows_better else v.beat_seen_at + v.pace.delay


def next_round(v: LookoutState) -> float:
    """Further rounds find the sets that were installed or edited meanwhile."""
    return v.round_at + v.pace.round if v.round_at >= v.since else v.now


def beat(v: LookoutState) -> Iterator[Duty]:
    yield Duty.BEAT


def tell_every_set(v: LookoutState) -> Iterator[Duty]:
    yield Duty.ROUND


LOOKOUT_MACHINE = Machine[LookoutState](
    LOOKOUT,
    "Runs in every process, outside the fold, and reports that Redis, the watcher or the worker is out.",
    Phase(
        P.DOUBTING,
        "It misses a part, and leaves the heartbeat to any process that does not.",
        go(P.VOUCHING, unless=something_is_missing),
        go(P.REPORTING, when=holds_the_heartbeat),
        at(turn_to_speak, when=is_sure, do=beat),
    ),
    Phase(
        P.VOUCHING,
        "Redis, a watcher and a worker are at work, and the heartbeat says so.",
        go(P.DOUBTING, when=something_is_missing),
        at(time_to_vouch, do=beat),
    ),
    Phase(
        P.REPORTING,
        "It alone writes ControllerUnavailable, which the fold replaces once it runs again.",
        go(P.DOUBTING, unless=holds_the_heartbeat),
        at(next_beat, do=beat),
        at(next_round, do=tell_every_set),
    ),
)
