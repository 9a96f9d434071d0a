"""Everything that a scale set's log can hold: facts about the world, and the decisions made from them."""

from typing import Any

import msgspec

from events.base import Tagged, Value
from events.commands import AnyCall, RecordEvent, SessionOrder
from events.failures import Failure
from events.jobs import JobUpdate, Statistics
from events.notes import Note
from events.objects import AnyObject, Kind, Ref
from events.pools import PoolClaim, PoolGrant, PoolListed, PoolMessage
from events.results import Result
from events.settings import Settings


class EpochBegan(Tagged, frozen=True):
    """All that was known is dropped, and everything is listed again."""

    epoch: str
    why: str = ""


WITHOUT_LOG, LOST_WRITES = AFTER_A_LOSS = "there was no log", "Redis may have lost writes"


class Configured(Tagged, frozen=True):
    settings: Settings
    fingerprint: str = ""  # of the machines that decide from here on


class TemplateSeen(Tagged, frozen=True):
    digest: str
    body: dict[str, Any]


class Observed(Tagged, frozen=True):
    object: AnyObject


class Vanished(Tagged, frozen=True):
    ref: Ref


class Listed(Tagged, frozen=True):
    """These are all of the set's objects of one kind, as of `version`."""

    kind: Kind
    version: int
    uids: tuple[str, ...] = ()


class PictureComplete(Tagged, frozen=True):
    """Every kind has been listed since the epoch began, so the machines may run."""


class LeftoversSeen(Tagged, frozen=True):
    """The chart's objects that are terminating and that no set uses, and listeners in other namespaces."""

    terminating: tuple[Ref, ...] = ()
    standing: tuple[Ref, ...] = ()  # listeners that nobody has deleted


class NodeCordoned(Tagged, frozen=True):
    node: str
    pods: tuple[str, ...]  # the set's, that were on it at that moment


class WatcherLost(Tagged, frozen=True):
    """A worker found no watcher at work, so what is known of the objects is old until they are listed."""


class WatcherBack(Tagged, frozen=True):
    """A worker found one again, though no list has come since `WatcherLost`."""


class SessionOpened(Tagged, frozen=True):
    scale_set_id: int
    session_id: str
    statistics: Statistics | None = None
    waited_s: dict[str, float] = {}  # by job: for a new epoch, what the listener process still knows
    unproven: bool = False  # it replaces one that kept failing, and that failure stands until a poll works


class MessageReceived(Tagged, frozen=True):
    scale_set_id: int
    message_id: int
    statistics: Statistics | None = None
    jobs: tuple[JobUpdate, ...] = ()


class SessionFailed(Tagged, frozen=True):
    scale_set_id: int
    failure: Failure


class SessionRecovered(Tagged, frozen=True):
    scale_set_id: int


class SessionClosed(Tagged, frozen=True):
    scale_set_id: int
    why: str = ""
    left_open: str = ""  # its id, if GitHub did not confirm the deletion


class Outcome(Tagged, frozen=True):
    call: str
    failure: Failure | None = None
    result: Result | None = None
    seen: tuple[AnyObject, ...] = ()
    gone: tuple[Ref, ...] = ()


Effect = AnyCall | SessionOrder | RecordEvent | PoolMessage | Note


class Step(Value, frozen=True):
    """One move of one machine."""

    machine: str
    subject: str
    source: str
    target: str
    guard: str
    effects: tuple[Effect, ...] = ()
    call: str = ""  # the id of the one `Call` among the effects
    final: bool = False


class Decision(Tagged, frozen=True):
    """Every move made at time `at`, knowing the log up to `position`."""

    position: int
    at: float
    steps: tuple[Step, ...]


_NOTHING = msgspec.Raw(b"null")


class Checkpoint(Tagged, frozen=True):
    """The whole state as of `position`, that position's decision included."""

    position: int
    state: msgspec.Raw
    ledger: msgspec.Raw = _NOTHING  # the jobs that have no record yet


Event = (
    EpochBegan
    | Configured
    | TemplateSeen
    | Observed
    | Vanished
    | Listed
    | PictureComplete
    | LeftoversSeen
    | NodeCordoned
    | PoolClaim
    | PoolGrant
    | PoolListed
    | WatcherLost
    | WatcherBack
    | SessionOpened
    | MessageReceived
    | SessionFailed
    | SessionRecovered
    | SessionClosed
    | Outcome
    | Decision
    | Checkpoint
)


class Entry(msgspec.Struct, frozen=True):
    position: int
    at: float
    event: Event
