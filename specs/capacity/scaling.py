"""Brings the number of runners to the target."""

from events.notes import DismissRunners, PlanRunners, Purpose
from specs.capacity.counts import Tag
from specs.capacity.phases import HEALTH, SCALING, HealthPhase
from specs.capacity.phases import ScalingPhase as P
from specs.fold.calls import Effects
from specs.fold.views import View, present
from specs.kube import names
from specs.runner_set.queries import current_shape
from statemachine import Machine, Phase, after, go, stay

FIRST_LAUNCH_WINDOW = 8
WIDEST_LAUNCH_WINDOW = 64
SHORTEST_TRIAL_S = 10.0
LONGEST_TRIAL_S = 120.0


def can_build_runners(v: View) -> bool:
    current = v.picture.current
    if not current or not v.plan.runner_set or v.plan.needs_revision:
        return False
    return current.spec.template.digest in v.state.templates


def has_shortfall(v: View) -> bool:
    return _room(v) > 0


def launching_is_allowed(v: View) -> bool:
    healthy = v.state.phase(HEALTH) in ("", HealthPhase.HEALTHY)
    return healthy and not v.counts.count(Tag.QUOTA) and can_build_runners(v)


def has_surplus(v: View) -> bool:
    return v.state.accepted is not None and v.load.surplus > 0


def bounds_were_edited(v: View) -> bool:
    return v.state.accepted_at >= v.since


def scale_down_delay(v: View) -> float:
    return v.deadlines.scale_down_delay


def launch_runners(v: View) -> Effects:
    yield PlanRunners(new_names(v, _room(v)), trial_s=trial_length(v), shape=current_shape(v.state))


def dismiss_surplus(v: View) -> Effects:
    yield DismissRunners(first_to_go(v)[: v.load.surplus], "surplus")


def first_to_go(v: View, *, with_probes: bool = False) -> tuple[str, ...]:
    """Those that are not up, the newest first; then the idle ones, the oldest first."""
    runners = v.state.runners

    def by_age(tag: Tag) -> list[str]:
        free = (
            name for name in v.counts.members(tag) if with_probes or runners[name].purpose == Purpose.DEMAND
        )
        return sorted(free, key=lambda name: (runners[name].first_seen, name))

    return (*reversed(by_age(Tag.PENDING)), *by_age(Tag.IDLE))


def new_names(v: View, count: int) -> tuple[str, ...]:
    state, prefix = v.state, f"{present(v.picture.current).name}-runner-"
    chosen: dict[str, None] = {}
    attempt = 0
    while len(chosen) < count:
        name = names.generated_name(prefix, f"{state.epoch}/{state.names_made}/{attempt}")
        if name not in state.runners:
            chosen[name] = None
        attempt += 1
    return tuple(chosen)


def trial_length(v: View) -> float:
    """After failures, a runner must outlive the last one that failed before it counts as a success."""
    streak = v.state.streak
    return min(SHORTEST_TRIAL_S + streak.last.lifetime_s, LONGEST_TRIAL_S) if streak else 0.0


def _room(v: View) -> int:
    return min(v.load.shortfall, _launch_window(v) - v.counts.count(Tag.LAUNCHING))


def _launch_window(v: View) -> int:
    """Launches start few at a time and widen with each success, so that a refusal wastes little."""
    first = 1 if v.state.quota_was_hit else FIRST_LAUNCH_WINDOW
    return min(first + v.state.pods_accepted, WIDEST_LAUNCH_WINDOW)


SCALING_MACHINE = Machine[View](
    SCALING,
    "Launches runners up to min(minRunners + assigned jobs, maxRunners), and dismisses those beyond it.",
    Phase(
        P.STEADY,
        "There are no more runners than the target.",
        stay(when=(has_shortfall, launching_is_allowed), do=launch_runners),
        go(P.SURPLUS, when=has_surplus),
        waits_for="a change in demand",
    ),
    Phase(
        P.SURPLUS,
        "There are more runners than the target.",
        go(P.STEADY, unless=has_surplus),
        go(P.STEADY, when=bounds_were_edited, do=dismiss_surplus),
        after(scale_down_delay, go=P.STEADY, do=dismiss_surplus),
    ),
)
