"""Replaces runners that have been idle for longer than `arcfold/max-idle-age`."""

import math

from events.notes import DismissRunners
from specs.capacity.counts import Tag
from specs.capacity.phases import ROTATION
from specs.capacity.phases import RotationPhase as P
from specs.capacity.scaling import launching_is_allowed
from specs.fold.calls import Effects
from specs.fold.views import View
from statemachine import Machine, Phase, after, at

ROTATION_PAUSE_S = 10.0
MOST_ROTATED_AT_ONCE = 5


def pool_is_full(v: View) -> bool:
    """A batch waits for the one before, so a broken image costs one batch and not the pool."""
    whole = v.load.capacity >= v.load.target and not v.counts.count(Tag.PENDING)
    return whole and not v.state.streak and launching_is_allowed(v)


def first_runner_gets_too_old(v: View) -> float | None:
    return min(_too_old_at(v).values(), default=None)


def rotation_pause(v: View) -> float:
    return ROTATION_PAUSE_S


def dismiss_oldest(v: View) -> Effects:
    oldest = sorted(_too_old(v), key=lambda name: (v.state.runners[name].first_seen, name))
    batch = min(math.ceil(v.counts.count(Tag.IDLE) / 5), MOST_ROTATED_AT_ONCE)
    yield DismissRunners(tuple(oldest[:batch]), "idle for too long")


def _too_old(v: View) -> list[str]:
    return [name for name, moment in _too_old_at(v).items() if moment <= v.now]


def _too_old_at(v: View) -> dict[str, float]:
    """An adopted runner's age is read from its object, so that a loss of the log does not make it young."""
    limit = v.deadlines.max_idle_age
    idle = (v.state.runners[name] for name in v.counts.members(Tag.IDLE)) if limit else ()
    return {
        each.name: (each.object.created_at if each.object and not each.planned else each.up_at) + limit
        for each in idle
    }


ROTATION_MACHINE = Machine[View](
    ROTATION,
    "Replaces runners that are past the maximum idle age, a fifth of the pool at a time.",
    Phase(
        P.FRESH,
        "No batch is being replaced.",
        at(first_runner_gets_too_old, go=P.ROTATING, when=pool_is_full, do=dismiss_oldest),
    ),
    Phase(P.ROTATING, "A batch was dismissed just now.", after(rotation_pause, go=P.FRESH)),
)
