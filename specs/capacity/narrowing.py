"""A set that cannot start pods tells GitHub only what it can serve, so that new jobs go elsewhere or wait."""

from msgspec.structs import replace

from events.notes import DismissRunners, Narrow
from specs.capacity.counts import Tag
from specs.capacity.phases import (
    DISRUPTIONS,
    HEALTH,
    NARROWING,
    SCHEDULING,
    DisruptionsPhase,
    HealthPhase,
    SlowStartPhase,
)
from specs.capacity.phases import NarrowingPhase as P
from specs.fold.calls import Effects, retry_requested, spec_was_edited
from specs.fold.state import Runner
from specs.fold.views import View
from specs.kube import names
from specs.scale_set.options import choice, is_paused, settings_of
from specs.scale_set.queries import is_active, is_winding_down
from specs.status import ready, reasons
from specs.status.diagnosis import Reason
from specs.status.phases import INHERITANCE, InheritancePhase
from specs.status.shown import inherited
from statemachine import Machine, Phase, after, at, go

# The kubelet waits up to five minutes between pulls, and a new pod may get a better node.
STUCK_PROBE_LIFETIME_S = 45.0
EASING_S = 10.0
ROOM_SETTLING_S = 30.0


def may_narrow(v: View) -> bool:
    state = v.state
    word = choice(state, names.CAPACITY)
    if word == "fixed" or not (word or settings_of(state).adaptive_capacity):
        return False
    takes_jobs = is_active(state) and not (is_paused(state) or is_winding_down(state) or v.plan.parked)
    return takes_jobs and v.counts.count(Tag.BUSY) + v.counts.count(Tag.IDLE) < v.load.maximum


def is_backing_off(v: View) -> bool:
    return v.state.phase(HEALTH) in (HealthPhase.BACKING_OFF, HealthPhase.PROBING)


def room_is_short(v: View) -> bool:
    """An autoscaler needs time, so a pod without a node counts only once a job has waited too long."""
    count = v.counts.count
    is_late = v.phase != P.FULL or v.state.phase(SCHEDULING) == SlowStartPhase.OVERDUE
    return count(Tag.QUOTA) > 0 or (is_late and count(Tag.UNSCHEDULABLE) + count(Tag.GATED) > 0)


def pods_do_not_start(v: View) -> bool:
    """One stuck pod says nothing of the next, if a later one has come up."""
    state = v.state
    if v.counts.count(Tag.STUCK) and state.last_up_at <= _newest_stuck(v).pod_seen_at:
        return True
    if state.phase(DISRUPTIONS) == DisruptionsPhase.REPEATING and v.load.waiting > 0:
        return True
    if state.phase(SCHEDULING) != SlowStartPhase.OVERDUE or v.counts.count(Tag.STUCK) or room_is_short(v):
        return False
    # A job that has waited for a node is overdue at once, which says nothing of how its pod starts.
    return a_pod_shows_no_obstacle(v) and _first_placed_at(v) + v.deadlines.job_wait_limit / 2 <= v.now


def pods_did_not_start_before(v: View) -> bool:
    was = inherited(v.state) if v.state.phase(INHERITANCE) == InheritancePhase.CARRYING else None
    return was is not None and was.reason == Reason.PODS_NOT_STARTING


def a_runner_came_up(v: View) -> bool:
    return v.state.last_up_at >= v.since


def a_pod_shows_no_obstacle(v: View) -> bool:
    return v.counts.count(Tag.PLACED) > 0


def every_runner_has_a_node(v: View) -> bool:
    return v.counts.count(Tag.PENDING) == v.counts.count(Tag.PLACED)


def room_has_grown(v: View) -> bool:
    return v.load.servable > v.state.narrowed.room


def room_has_changed(v: View) -> bool:
    return v.load.servable != v.state.narrowed.room


def only_stuck_pods_try(v: View) -> bool:
    return 0 < v.counts.count(Tag.STUCK) == v.counts.count(Tag.PENDING)


def stuck_probe_lifetime(v: View) -> float:
    return _newest_stuck(v).pod_seen_at + STUCK_PROBE_LIFETIME_S


def obstacle_would_show(v: View) -> float:
    """By then its Events have been read too. A large image may take much longer to start."""
    return _first_placed_at(v) + 3 * v.deadlines.stuck_pod_delay


def room_settling_time(v: View) -> float:
    """The place of a pod that has just ended is about to be taken again, which is no growth."""
    return max(v.state.room_freed_at, v.since) + ROOM_SETTLING_S


def easing_time(v: View) -> float:
    return EASING_S


def narrow(v: View) -> Effects:
    found = ready.pod_trouble(v.picture) or reasons.pod_not_starting(None, "cannot start", ())
    room = v.counts.count(Tag.BUSY) + v.counts.count(Tag.IDLE) + v.counts.count(Tag.PLACED)
    launching = v.counts.count(Tag.PENDING) - v.counts.count(Tag.PLACED) - v.counts.count(Tag.QUOTA)
    # Under a quota, the other pending pods have been admitted, or soon will be refused.
    yield Narrow(str(found.reason), found.message, room + (launching if v.counts.count(Tag.QUOTA) else 0))


def note_room(v: View) -> Effects:
    yield replace(v.state.narrowed, room=v.load.servable)


def replace_stuck_probe(v: View) -> Effects:
    yield DismissRunners((_newest_stuck(v).name,), "a new pod may start")


def _first_placed_at(v: View) -> float:
    return min(v.state.runners[name].scheduled_at for name in v.counts.members(Tag.PLACED))


def _newest_stuck(v: View) -> Runner:
    stuck = (v.state.runners[name] for name in v.counts.members(Tag.STUCK))
    return max(stuck, key=lambda runner: (runner.pod_seen_at, runner.name))


_ALWAYS = (go(P.FULL, unless=may_narrow), go(P.BACKING_OFF, when=is_backing_off))
_NOT_STARTING = go(P.NOT_STARTING, when=pods_do_not_start, do=narrow)

NARROWING_MACHINE = Machine[View](
    NARROWING,
    "Tells GitHub only the capacity that the set can serve, while its pods fail or find no room.",
    Phase(
        P.FULL,
        "GitHub is told the maximum.",
        go(P.BACKING_OFF, when=(is_backing_off, may_narrow)),
        go(P.NOT_STARTING, when=(pods_do_not_start, may_narrow), do=narrow),
        go(P.SHORT, when=(room_is_short, may_narrow), do=narrow),
        go(P.NOT_STARTING, when=(pods_did_not_start_before, may_narrow), do=narrow),
        waits_for="trouble with pods",
    ),
    Phase(
        P.BACKING_OFF,
        "Runners keep failing, so only those that are up count.",
        go(P.FULL, unless=may_narrow),
        go(P.FULL, unless=is_backing_off),
        waits_for="a probe that works",
    ),
    Phase(
        P.NOT_STARTING,
        "Pods do not start, so only those that are up count.",
        *_ALWAYS,
        go(P.SHORT, when=room_is_short, unless=pods_do_not_start, do=narrow),
        go(P.FULL, when=a_runner_came_up, unless=pods_do_not_start),
        go(P.FULL, when=spec_was_edited, unless=pods_do_not_start),
        go(P.FULL, when=retry_requested, unless=pods_do_not_start),
        at(obstacle_would_show, go=P.FULL, when=a_pod_shows_no_obstacle, unless=pods_do_not_start),
        at(stuck_probe_lifetime, when=only_stuck_pods_try, do=replace_stuck_probe),
        waits_for="a pod that comes up",
    ),
    Phase(
        P.SHORT,
        "A quota or the nodes have no room, so only runners that have a node count.",
        *_ALWAYS,
        _NOT_STARTING,
        go(P.EASING, when=every_runner_has_a_node, unless=room_is_short),
        at(room_settling_time, when=(room_is_short, room_has_changed), do=note_room),
        waits_for="a pod that finds room",
    ),
    Phase(
        P.EASING,
        "Every runner has a node, though perhaps only the place of one that has ended.",
        *_ALWAYS,
        go(P.SHORT, when=room_is_short),
        go(P.FULL, when=room_has_grown),
        after(easing_time, go=P.FULL),
    ),
)
