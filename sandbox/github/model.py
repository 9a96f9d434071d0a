"""What the simulated service knows: its settings, its objects and its refusals."""

import uuid
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from random import Random
from typing import Literal

from sandbox.timers import Timers

Generation = Literal["broker", "pipelines"]
DEFAULT_SCOPE = "example-org"
DEFAULT_GROUP_ID = 1


@dataclass(slots=True)
class Settings:
    """Each may be changed at any time. The defaults are the real service's, where those are known."""

    poll_hold_s: float = 50
    session_conflict_s: float = 90
    reassign_after_s: float = 300
    max_reassignments: int = 3
    queued_job_fails_after_s: float = 24 * 3600
    lost_job_fails_after_s: float = 570
    started_message_delay_s: float = 0
    completed_message_delay_s: float = 0
    start_wakes_poll: bool = False
    completion_wakes_poll: bool = True
    registration_cap_status: int = 429
    installation_token_ttl_s: float = 3600
    registration_token_ttl_s: float = 3600
    registration_token_lag_s: float = 0.2
    admin_token_ttl_s: float = 900
    queue_token_ttl_s: float = 3600
    latency_s: float = 0
    patch_changes_labels: bool = False
    repeated_ack_is_404: bool = False
    bom: bool = False
    key_case: Literal["camel", "pascal", "go"] = "camel"


class ServiceError(Exception):
    """A refusal. `type_name` is the short .NET name that the service gives; the REST API gives none.

    Newer parts of the service give an `error_kind` instead.
    """

    def __init__(self, status: int, type_name: str | None, message: str, error_kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.type_name = type_name
        self.message = message
        self.error_kind = error_kind


class JobState(StrEnum):
    QUEUED = "queued"
    AVAILABLE = "available"
    ASSIGNED = "assigned"
    RUNNING = "running"
    COMPLETED = "completed"


class RunnerEnd(StrEnum):
    """Why the service is done with a runner, as its process learns it."""

    JOB_FINISHED = "job finished"
    DEREGISTERED = "deregistered"
    JOB_NOT_FOUND = "job not found"  # it was cancelled before the runner accepted it


@dataclass(eq=False, slots=True)
class Job:
    id: str
    request_id: int
    scope: str
    labels: tuple[str, ...]
    name: str
    repository: str
    duration_s: float | None
    planned_result: str
    queued_at: float
    public: bool = False  # its repository is
    state: JobState = JobState.QUEUED
    result: str | None = None
    runner_name: str | None = None
    runner_id: int = 0
    assignments: int = 0
    assigned_at: float | None = None
    started_at: float | None = None
    finished_at: float | None = None
    scale_set: "ScaleSet | None" = field(default=None, repr=False)
    runner: "Runner | None" = field(default=None, repr=False)


MAX_ENTRIES = 50
EntryKind = Literal["JobAvailable", "JobAssigned", "JobStarted", "JobCompleted"]


@dataclass(frozen=True, slots=True)
class Entry:
    """One thing that happened to a job. `job` is a copy, taken at that moment."""

    kind: EntryKind
    job: Job


@dataclass(frozen=True, slots=True)
class Message:
    id: int
    entries: tuple[Entry, ...]


class MessageQueue:
    """A scale set's messages: delivered at least once, and longer-lived than any session."""

    def __init__(self, first_id: int) -> None:
        self._next_id = first_id
        self._unsent: deque[Entry] = deque()
        self._message_due = False
        self.unacknowledged: dict[int, Message] = {}

    def add(self, *entries: Entry) -> None:
        """With no entries, this still causes a message, which then carries only statistics."""
        self._unsent.extend(entries)
        self._message_due = True

    def next_after(self, cursor: int) -> Message | None:
        for message in self.unacknowledged.values():
            if message.id > cursor:
                return message
        if not self._message_due:
            return None
        # Entries are batched as late as possible, and a message never changes once it was sent.
        count = min(MAX_ENTRIES, len(self._unsent))
        message = Message(self._next_id, tuple(self._unsent.popleft() for _ in range(count)))
        self._next_id += 1
        self._message_due = bool(self._unsent)
        self.unacknowledged[message.id] = message
        # A cursor from another queue skips this one's messages too, as it would at the real service.
        return message if message.id > cursor else None

    def acknowledge(self, message_id: int) -> bool:
        return self.unacknowledged.pop(message_id, None) is not None


@dataclass(eq=False, slots=True)
class Runner:
    id: int
    name: str
    scale_set: "ScaleSet" = field(repr=False)
    jit_config: str = field(repr=False)
    created_at: float
    tells_if_busy: bool = True  # the older service's runner has no such field
    registered: bool = True
    online: bool = False
    started: bool = False
    stuck: bool = False  # called busy, and refused removal, although it has no job
    job: Job | None = None
    on_end: Callable[[RunnerEnd], None] | None = field(default=None, repr=False)

    @property
    def busy(self) -> bool:
        return self.job is not None or self.stuck


SessionFault = Literal["poll", "token", "resume"]


@dataclass(eq=False, slots=True)
class Session:
    id: str
    owner: str
    scale_set: "ScaleSet" = field(repr=False)
    last_seen: float
    open_polls: int = 0
    capacity: int = 0
    broken: SessionFault | None = None

    @property
    def current(self) -> bool:
        return self.scale_set.session is self


@dataclass(slots=True)
class RunnerGroup:
    id: int
    name: str
    allows_public_repositories: bool = False


@dataclass(frozen=True, slots=True)
class Statistics:
    available_jobs: int
    assigned_jobs: int
    running_jobs: int
    registered_runners: int
    idle_runners: int


@dataclass(eq=False, slots=True)
class ScaleSet:
    id: int
    name: str
    scope: str
    group: RunnerGroup
    labels: tuple[str, ...]
    disable_update: bool
    created_at: float
    queue: MessageQueue = field(repr=False)
    session: Session | None = None
    assigned_skew: int = 0
    unreported_completions: int = 0
    runners: dict[int, Runner] = field(default_factory=dict, repr=False)
    idle_runners: OrderedDict[int, Runner] = field(default_factory=OrderedDict, repr=False)
    # Jobs by request id, one table for each state, so that every count is a length.
    available: dict[int, Job] = field(default_factory=dict, repr=False)
    waiting: OrderedDict[int, Job] = field(default_factory=OrderedDict, repr=False)
    running: dict[int, Job] = field(default_factory=dict, repr=False)

    @property
    def answers_to(self) -> frozenset[str]:
        return frozenset(label.casefold() for label in (self.name, *self.labels))

    @property
    def has_room(self) -> bool:
        held = len(self.available) + len(self.waiting) + len(self.running)
        return self.session is not None and held < self.session.capacity

    @property
    def statistics(self) -> Statistics:
        # A job counts until its completion is reported, so that a late message means late statistics.
        assigned = len(self.waiting) + len(self.running) + self.unreported_completions
        return Statistics(
            available_jobs=len(self.available),
            assigned_jobs=max(0, assigned + self.assigned_skew),
            running_jobs=len(self.running),
            registered_runners=len(self.runners),
            idle_runners=len(self.idle_runners),
        )


@dataclass(frozen=True, slots=True)
class Violation:
    """Something that a correct controller never causes."""

    kind: Literal["jit-config-reused", "busy-runner-killed"]
    scope: str
    runner_name: str
    time: float


@dataclass(slots=True)
class World:
    """What all scopes of one service share."""

    generation: Generation
    settings: Settings
    timers: Timers
    random: Random
    violations: list[Violation] = field(default_factory=list)
    runners_by_jit_config: dict[str, Runner] = field(default_factory=dict)
    wake_polls: Callable[[ScaleSet], None] = lambda scale_set: None

    def now(self) -> float:
        return self.timers.now()

    def new_uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))
