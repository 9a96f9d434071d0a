"""What a poller knows, the calls that it asks its driver to make, and their answers."""

from collections import deque
from collections.abc import Iterator
from typing import Any, TypeAlias

from msgspec import Struct, field

from events.commands import DropSession, HoldSession, SessionOrder
from events.facts import MessageReceived, SessionClosed, SessionFailed, SessionOpened, SessionRecovered
from events.failures import Failure
from specs.listener.phases import PollerPhase


class Timing(Struct, frozen=True):
    """In seconds; a pair is a range."""

    poll_timeout: float = 100.0
    proof_of_health: float = 5.0  # a poll that is held this long was not refused
    empty_pause: tuple[float, float] = (1.0, 5.0)
    empty_patience: float = 30.0
    retry: tuple[float, float] = (1.0, 10.0)
    conflict_retry: tuple[float, float] = (5.0, 10.0)
    log_retry: float = 0.5
    hurried_poll: float = 5.0  # a job's start wakes no poll, and comes only with the next
    hurry: float = 360.0  # GitHub assigns a job again after 300 s, which begins this anew


class Open(Struct, frozen=True):
    """Resumes `order.session_id`, or creates a session if that is empty. Answered by `SessionOpened`."""

    order: HoldSession


class Close(Struct, frozen=True):
    """Deletes `order.session_id` at GitHub."""

    order: HoldSession


class Poll(Struct, frozen=True):
    """Answered by `MessageReceived`, `EmptyBody`, `Interrupted`, or None if GitHub had nothing to say."""

    cursor: int
    capacity: int
    timeout_s: float
    interrupt_after_s: float | None = None


class ListOffers(Struct, frozen=True):
    """Answered by `Offers`."""


class Offers(Struct, frozen=True):
    request_ids: tuple[int, ...]


class Acquire(Struct, frozen=True):
    request_ids: tuple[int, ...]


class Acknowledge(Struct, frozen=True):
    message_id: int


class Disconnect(Struct, frozen=True):
    """Gives up the session's token and connections, and tells GitHub nothing."""


class CountPoll(Struct, frozen=True):
    """Tells the metrics that a poll worked."""


class EmptyBody(Struct, frozen=True):
    message: str


class Interrupted(Struct, frozen=True):
    pass


class Pause(Struct, frozen=True):
    """Puts off the next attempt, counted from when the effects before it are done."""

    seconds: float


class Remember:
    """Sets fields of the state, once the effects before it are done."""

    def __init__(self, **fields: Any) -> None:
        self.fields = fields


Call: TypeAlias = Open | Close | Poll | ListOffers | Acquire | Acknowledge | Disconnect | CountPoll
Answer: TypeAlias = SessionOpened | MessageReceived | Offers | EmptyBody | Interrupted | Failure | None
Report: TypeAlias = SessionOpened | MessageReceived | SessionFailed | SessionRecovered | SessionClosed
Effect: TypeAlias = Call | Report | Pause | Remember
Effects: TypeAlias = Iterator[Effect]


class PollerState(Struct):
    """Holds no token: those stay with the driver."""

    timing: Timing
    phase: str = PollerPhase.CLOSED.value
    since: float = 0.0
    pending: deque[Effect] = field(default_factory=deque)

    # What the driver has said.
    now: float = 0.0
    jitter: float = 0.0
    order: SessionOrder | None = None  # the last that there was: one that is merely missing closes nothing
    is_ordered: bool = False
    log_version: tuple[str, int] = ("", 0)
    is_stopping: bool = False
    is_abandoned: bool = False
    answer: Answer = None

    # The attempts to hold a session.
    followed: HoldSession | None = None  # the order as it stood when this attempt began
    dropped: DropSession | None = None
    close_reason: str = ""
    resumed_id: str = ""
    ended_id: str = ""  # not to be resumed, though the order may still name it
    forgotten_id: str = ""  # given up on a 404, which a proxy in an outage answers too
    conflict: Failure | None = None  # met in this attempt
    failures: int = 0
    called_id: str = ""  # the session that the last call was about
    session_failures: int = 0  # of calls about it, with no poll that worked among them
    replaced_id: str = ""  # the last one that was given up for those, until a poll works
    retry_at: float = 0.0

    # The open session.
    session: SessionOpened | None = None  # with the latest statistics
    cursor: int = 0
    offers: tuple[int, ...] = ()
    offers_are_missing: bool = False  # GitHub counts more than we were sent
    has_listed_offers: bool = False
    unstarted: dict[str, float] = {}  # when each job was first assigned
    withdrawn: dict[str, float] = {}
    hurry_until: float = 0.0
    round_trip: float = 0.0
    is_acknowledged: bool = True
    has_polled: bool = False
    last_poll_timed_out: bool = False
    empty_polls: int = 0
    empty_since: float = 0.0

    # What the log has been told.
    seen_log_version: tuple[str, int] = ("", 0)
    epoch: str = ""
    reported_unheld: int = 0
    is_announced: bool = False
    reported: Failure | None = None
