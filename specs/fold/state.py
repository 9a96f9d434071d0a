"""All that is known of one scale set. A checkpoint is this state, so fields are only ever added."""

from typing import Any

from msgspec import Struct, field

from events.access import Access
from events.commands import AddAnchor, AddFinalizer, AnyCall, Create, HoldSession, Update
from events.failures import Cause, Failure
from events.jobs import Job, Statistics
from events.notes import AcceptedSpec, ApplySchedule, Narrow, Purpose, RecordFailure
from events.objects import (
    Exit,
    ListenerObject,
    PodObject,
    PodWarning,
    Ref,
    RunnerObject,
    RunnerSetObject,
    SetObject,
)
from events.pools import PoolClaim, PoolGrant
from events.results import Result, RunnerDeregistered, ScaleSetFound
from events.settings import Settings


class Track(Struct, omit_defaults=True):
    """Where one machine stands for one subject, and what became of its last call."""

    phase: str
    since: float
    call: str = ""  # unanswered
    request: AnyCall | None = None
    result: Result | None = None
    answered_at: float = 0.0
    failure: Failure | None = None  # of this phase's call
    last_failure: Failure | None = None  # of the last call, which a retry through another phase keeps
    failures: int = 0  # calls of one kind that failed in a row
    failing_since: float = 0.0
    repeats: int = 0  # times in a row that a call was the same as a recent one that had succeeded


class Repeat(Struct, omit_defaults=True):
    """The last write of one type to one kind, and how often in a row the API server has taken the same."""

    write: Create | Update | AddFinalizer | AddAnchor
    content: str  # a digest
    at: float
    count: int = 1
    wanted: str = ""  # a digest of what the child was to be, when that was answered
    reported: str = ""  # the fields that were undone


class Listener(Struct, omit_defaults=True):
    name: str
    first_seen: float
    object: ListenerObject | None = None
    vanished: bool = False
    evicted: bool = False  # ARC's pod for it has been deleted


class RunnerSet(Struct, omit_defaults=True):
    name: str
    first_seen: float
    object: RunnerSetObject | None = None
    vanished: bool = False
    refused_revision: int | None = None
    refusal_words: str = ""
    probed_revision: int | None = field(default=None, name="vindicated_revision")  # a probe of it stayed up


class Runner(Struct, omit_defaults=True):
    name: str
    first_seen: float
    planned: bool = False  # in this epoch; any other runner is adopted
    purpose: Purpose = Purpose.DEMAND
    trial_s: float = 0.0
    shape: int = 0
    candidate: str = ""  # the digest of the new template that it is to prove
    cordoned: bool = False  # its node is
    owner_uid: str = ""
    revision: int = 0
    url: str = ""
    scale_set_id: int = 0
    object: RunnerObject | None = None
    object_gone: bool = False
    pod: PodObject | None = None  # as last seen
    pod_gone: bool = False
    pod_was_found: bool = False  # by the last direct read
    pod_seen_at: float = 0.0
    scheduled_at: float = 0.0
    pod_deleted_at: float = 0.0
    blocked_since: float = 0.0
    ungated_at: float = 0.0
    warnings: tuple[PodWarning, ...] = ()  # of its pod, as last read
    warnings_read_at: float = 0.0
    over_quota: str = ""  # the API server's words
    up_at: float = 0.0
    runner_id: int = 0
    register_answered_at: float = 0.0
    register_failure: Failure | None = None  # unless GitHub's answer arrived
    deregister_answered_at: float = 0.0
    deregistered: RunnerDeregistered | None = None  # if the last attempt succeeded
    job: Job | None = None  # the latest: after a cancellation, a runner can take another
    earlier_jobs: tuple[str, ...] = ()  # by id
    job_changed_at: float = 0.0
    job_heard: bool = False  # in a message of this epoch, and not only read from its status
    completed: bool = False
    result: str = ""  # of its job, in GitHub's word
    completed_at: float = 0.0
    removal_refused_at: float = 0.0  # because its job was still running
    reported_busy: bool = field(default=False, name="held_busy")  # GitHub's last word outside its messages
    checked_at: float = 0.0
    dismissed: str = ""  # why the set wants it gone, once any job of its has ended
    ending: Exit | None = None
    ended_at: float = 0.0
    node: str = ""
    log_tail: str = ""


class Session(Struct, omit_defaults=True):
    scale_set_id: int
    id: str = ""  # empty while it is not open
    opened_at: float = 0.0
    failure: Failure | None = None
    failing_since: float = 0.0
    left_open: str = ""  # the id of one that could not be closed


class Demand(Struct, omit_defaults=True):
    scale_set_id: int = 0
    statistics: Statistics | None = None
    waiting: dict[str, float] = {}  # assigned jobs that have not started, oldest first
    withdrawn: dict[str, float] = {}  # GitHub cancels and assigns again a job that waits too long
    last_start_at: float = 0.0
    last_withdrawal_at: float = 0.0
    # From when to when GitHub has assigned and taken back one job after another, with no start since.
    lapsed: tuple[float, float] | None = None
    unnamed_since: float = 0.0  # the statistics count more waiting jobs than messages have named


class Streak(Struct, omit_defaults=True):
    """Failures of runners built alike, with no success among them."""

    design: str
    since: float
    first_planned: float
    last: RecordFailure
    last_at: float
    count: int = 0
    removals: int = 0
    probes: int = 0
    conclusive: bool = False
    canary: bool = False


class Disruptions(Struct, omit_defaults=True):
    """Of young pods, with no job started among them."""

    since: float
    last_at: float = 0.0
    last: str = ""
    in_a_row: int = 0  # pods that were stopped together count once


class Shapes(Struct, omit_defaults=True):
    """What is known of the fallback shapes of runners built alike."""

    design: str
    first_left: int = 0  # those before it are ruled out
    why: str = ""
    by_quota: bool = False
    trial: str = ""  # the last runner that tried the first shape again
    refused: dict[int, str] = {}


class Rollout(Struct, omit_defaults=True):
    digest: str
    proven: bool = False
    evidence: str = ""  # of its last failure
    failed_at: float = 0.0
    failures: int = 0
    first_left: int = 0  # since then, its canaries found no room with the shapes before this


class Member(Struct, omit_defaults=True):
    """A set, as its pool knows it."""

    claim: PoolClaim | None = None
    grant: PoolGrant | None = None
    granted_at: float = 0.0


class Registration(Struct, omit_defaults=True):
    found: ScaleSetFound | None = None
    found_at_url: str = ""
    labels_tried: tuple[str, ...] | None = None
    adopted_id: int = 0
    confirmed_id: int = 0  # since the last listener came or went
    failed_calls: list[tuple[str, Cause]] = []  # to GitHub, by type, since it last showed us the scale set


class State(Struct, omit_defaults=True):
    namespace: str
    name: str
    layout: int = 0  # older checkpoints have 0
    epoch: str = ""
    epoch_at: float = 0.0
    position: int = 0
    decided_position: int = 0
    now: float = 0.0
    complete: bool = False
    watcher_lost: bool = False
    watcher_back_at: float = 0.0  # with no list since
    settings: Settings | None = None
    fingerprint: str = ""
    calls_made: int = 0
    names_made: int = 0

    set: SetObject | None = None
    set_seen_at: float = 0.0
    first_status: dict[str, Any] = {}  # of the set: what earlier epochs had found out
    accepted: AcceptedSpec | None = None
    accepted_at: float = 0.0
    schedule: ApplySchedule = ApplySchedule()
    retry_at: float = 0.0
    marks_retry_at: float = 0.0
    known_access: dict[str, Access] = {}  # by URL, to release a registration after the URL changed
    registration: Registration = field(default_factory=Registration)
    listeners: dict[str, Listener] = {}
    runner_sets: dict[str, RunnerSet] = {}
    runners: dict[str, Runner] = {}
    repeats: dict[str, Repeat] = {}
    rewrites: dict[str, str] = {}  # by kind: the digest of what was wanted when the cluster overruled it
    reported_typos: tuple[str, ...] = ()
    templates: dict[str, dict[str, Any]] = {}
    terminating: tuple[Ref, ...] = ()  # leftovers, as the watcher last reported them
    standing: tuple[Ref, ...] = ()
    disowned: tuple[Ref, ...] = ()  # chart objects that an edit took out of the set's annotations

    order: HoldSession | None = None
    session: Session | None = None
    recorded_session: str = ""  # the last id that a listener's status showed
    demand: Demand = field(default_factory=Demand)
    streak: Streak | None = None
    disruptions: Disruptions | None = None
    quota_was_hit: bool = False
    pods_accepted: int = 0  # since then, or since the set was first seen
    last_runner_at: float = 0.0
    last_assigned_at: float = 0.0
    room_freed_at: float = 0.0
    last_up_at: float = 0.0
    narrowed: Narrow = Narrow()
    shapes: Shapes | None = None
    rollout: Rollout | None = None

    claims: dict[str, PoolClaim] = {}  # the last that was sent, by pool
    grants: dict[str, PoolGrant] = {}  # the last that was heard
    unused_places: int = 0  # granted, in runners
    members: dict[str, Member] = {}  # in a pool's own log

    tracks: dict[str, dict[str, Track]] = {}  # by machine, then by subject
    calls: dict[str, tuple[str, str]] = {}  # who awaits each
    tombstones: dict[str, float] = {}  # by UID, oldest first
    listed: dict[str, int] = {}  # each kind's newest list

    def track(self, machine: str, subject: str | None = None) -> Track | None:
        return self.tracks.get(machine, _NO_TRACKS).get(subject or self.name)

    def phase(self, machine: str, subject: str | None = None) -> str:
        """Empty for a machine that has not moved yet."""
        track = self.tracks.get(machine, _NO_TRACKS).get(subject or self.name)
        return track.phase if track else ""


_NO_TRACKS: dict[str, Track] = {}
