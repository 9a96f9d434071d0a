"""Counts runners by what they can do, one runner at a time, so that cost does not grow with the set."""

from enum import Enum, auto

from events.failures import CREDENTIAL_CAUSES, Cause
from events.notes import Purpose
from specs.fold.state import Runner, State
from specs.runner.context import Context
from specs.runner.phases import MARKS, RUNNER, VERDICT
from specs.runner.phases import RunnerPhase as R
from specs.runner.phases import VerdictPhase as V
from specs.runner.queries import is_current, is_wanted


class Tag(int, Enum):
    PRESENT = auto()  # something of it is left
    SLOT = auto()  # has or may get a live pod
    POD = auto()  # has a live pod, or one may be on its way
    LAUNCHING = auto()
    PENDING = auto()  # wanted, and not up yet
    PLACED = auto()  # pending, on a node, with no obstacle
    IDLE = auto()  # wanted, and up
    BUSY = auto()  # has a job of the current scale set
    HAS_JOB = auto()  # has a job of any, or is held
    HELD = auto()  # GitHub calls it busy, but names no job
    JOB_LOST = auto()  # dead, while GitHub still runs its job
    WAITING_OUT = auto()  # only a job's end stands between it and its removal
    RUNNING = auto()  # as the status counts them
    FAILED = auto()
    STALE = auto()  # of an earlier revision, and could still take a job
    UNREPORTED = auto()  # finished, but the statistics may still count its job
    SUSPECT = auto()  # ended, and may or may not have had a job
    TURNED_AWAY = auto()  # stopped by its node at once, and not replaced for a moment
    PROBE = auto()
    CANDIDATE = auto()  # the canary of a rollout, until its verdict is in
    QUOTA = auto()
    STUCK = auto()
    UNSCHEDULABLE = auto()
    GATED = auto()
    SIDECAR_CRASHED = auto()  # beside a runner that is up
    UNMARKED = auto()  # busy, and we lacked the right to mark its pod
    CALL_FAILING = auto()  # its last call failed
    RETIREMENT_FAILING = auto()  # holds its place, since GitHub does not answer for it
    NO_CREDENTIALS = auto()  # cannot be deregistered for want of credentials


LAUNCH_PHASES = frozenset({R.CREATING, R.REGISTERING, R.CREATING_POD, R.WAITING_FOR_QUOTA, R.CONTENDED})
_START_PHASES = frozenset({R.STARTING, R.GATED, R.UNSCHEDULABLE, R.STUCK})
_TAG_OF_PHASE: dict[str, Tag] = {
    R.STUCK: Tag.STUCK,
    R.UNSCHEDULABLE: Tag.UNSCHEDULABLE,
    R.GATED: Tag.GATED,
    R.HELD: Tag.HELD,
}
_PER_OWNER = frozenset({Tag.PRESENT, Tag.PENDING, Tag.RUNNING, Tag.FAILED, Tag.STALE})
# No job may count on an untried template, and its trouble is not the set's.
_NOT_OF_A_CANDIDATE = frozenset(
    {Tag.PENDING, Tag.PLACED, Tag.IDLE, Tag.SUSPECT, Tag.TURNED_AWAY, Tag.STUCK, Tag.UNSCHEDULABLE, Tag.GATED}
)
_SUSPECTED = (V.SUSPECT, V.DIED)
# GitHub may call a runner busy for a moment after its job.
_SETTLING_S = 5.0
_NOBODY: frozenset[str] = frozenset()


class Counts:
    """A runner that has changed is counted again only when a count is read, so once for several moves."""

    def __init__(self, state: State, context: Context) -> None:
        self.context = context
        self.changed: set[str] = set()
        self._state = state
        self._members: dict[Tag | tuple[Tag, str], set[str]] = {}
        self._keys: dict[str, set[Tag | tuple[Tag, str]]] = {}

    def members(self, tag: Tag, owner_uid: str = "") -> frozenset[str] | set[str]:
        """Unordered, so sort before choosing."""
        if self.changed:
            self.refresh()
        return self._members.get((tag, owner_uid) if owner_uid else tag, _NOBODY)

    def count(self, tag: Tag, owner_uid: str = "") -> int:
        if self.changed:
            self.refresh()
        return len(self._members.get((tag, owner_uid) if owner_uid else tag, _NOBODY))

    def refresh(self) -> None:
        for name in self.changed:
            self.update(name)
        self.changed.clear()

    def update(self, name: str) -> None:
        before = self._keys.pop(name, set())
        after: set[Tag | tuple[Tag, str]] = set()
        if runner := self._state.runners.get(name):
            tags = _tags(runner, self._state, self.context)
            after = self._keys[name] = {*tags, *[(tag, runner.owner_uid) for tag in tags & _PER_OWNER]}
        if after == before:
            return
        for key in before - after:
            self._members[key].remove(name)
            if not self._members[key]:
                del self._members[key]
        for key in after - before:
            self._members.setdefault(key, set()).add(name)


def waits_for_quota(runner: Runner, state: State) -> bool:
    phase = state.phase(RUNNER, runner.name)
    return phase == R.WAITING_FOR_QUOTA or (runner.over_quota != "" and phase == R.CREATING_POD)


def _tags(runner: Runner, state: State, context: Context) -> set[Tag]:
    track = state.track(RUNNER, runner.name)
    phase = track.phase if track else R.NEW
    verdict = state.phase(VERDICT, runner.name) or V.OPEN
    live = runner.pod is not None and runner.pod.live and not runner.pod_gone and phase != R.GONE
    launching = phase in LAUNCH_PHASES or (phase == R.NEW and runner.planned)
    wanted = is_wanted(runner, context)
    ours = runner.scale_set_id == context.scale_set_id and runner.url == context.url
    busy = phase == R.BUSY and live and ours
    outlived = 0 < runner.ended_at <= runner.removal_refused_at - _SETTLING_S and phase == R.DEREGISTERING
    placed = live and phase == R.STARTING and runner.scheduled_at > 0 and not runner.blocked_since
    on_trial = is_current(runner, context) and (
        verdict in _SUSPECTED or (verdict == V.OPEN and (live or launching))
    )
    holds = {
        Tag.PRESENT: phase != R.GONE,
        Tag.SLOT: live or launching or phase in (R.IN_DOUBT, R.LOCATING),
        Tag.POD: live or phase in (R.CREATING_POD, R.IN_DOUBT),
        Tag.LAUNCHING: launching,
        Tag.PENDING: wanted and (launching or (live and phase in _START_PHASES)),
        Tag.PLACED: wanted and placed,
        Tag.IDLE: wanted and live and phase == R.IDLE,
        Tag.BUSY: busy,
        Tag.HAS_JOB: phase in (R.BUSY, R.HELD),
        Tag.JOB_LOST: ours and not runner.completed and (outlived or verdict == V.JOB_LOST),
        Tag.WAITING_OUT: outlived or phase == R.HELD or (phase == R.BUSY and runner.job is not None),
        Tag.RUNNING: live and phase in (R.IDLE, R.BUSY, R.HELD),
        Tag.FAILED: phase != R.GONE and verdict in (V.CRASHED, V.JOB_LOST),
        Tag.STALE: phase == R.RETIRING and not is_current(runner, context),
        Tag.UNREPORTED: bool(ours and runner.job and not (busy or runner.completed or verdict == V.SETTLED)),
        Tag.SUSPECT: verdict in _SUSPECTED and is_current(runner, context),
        Tag.TURNED_AWAY: verdict == V.TURNED_AWAY,
        Tag.SIDECAR_CRASHED: live
        and runner.pod is not None
        and runner.pod.up
        and bool(runner.pod.sidecar_crash),
        Tag.UNMARKED: phase == R.BUSY and live and _mark_was_refused(state, runner),
        Tag.PROBE: runner.purpose != Purpose.DEMAND and on_trial,
        Tag.CANDIDATE: runner.candidate != "" and on_trial and not runner.dismissed,
        Tag.QUOTA: waits_for_quota(runner, state),
        Tag.CALL_FAILING: bool(track and track.failure),
        Tag.RETIREMENT_FAILING: phase == R.RETIRING and bool(track and track.failure),
        Tag.NO_CREDENTIALS: bool(track and track.failure and track.failure.cause in CREDENTIAL_CAUSES),
    }
    tags = {tag for tag, held in holds.items() if held}
    if phase in _TAG_OF_PHASE:
        tags.add(_TAG_OF_PHASE[phase])
    return tags - _NOT_OF_A_CANDIDATE if runner.candidate else tags


def _mark_was_refused(state: State, runner: Runner) -> bool:
    track = state.track(MARKS, runner.name)
    return bool(track and track.failure and track.failure.cause == Cause.FORBIDDEN)
