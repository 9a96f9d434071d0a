"""Replaces runners that have been idle for longer than `arcfold/max-idle-age`."""

import math

from events.notes import DismissRunners
from specs.capacity.counts import Tag
from specs.capacity.phases import ROTATION
from specs.capacity.phases import RotationPhase as P
from specs.capacity.scaling import launching_is_allowed
from specs.fold.calls import Effects
from specs.fold.views import View
from statemachine import Machine, Phase, after, go

ROTATION_PAUSE_S = 10.0
MOST_ROTATED_AT_ONCE = 5


def runners_are_too_old(v: View) -> bool:
    return v.counts.count(Tag.AGED) > 0


def pool_is_full(v: View) -> bool:
    """So a rebuilt image that does not work costs one batch, not the pool."""
    whole = v.load.capacity >= v.load.target and not v.counts.count(Tag.PENDING)
    return whole and not v.state.streak and launching_is_allowed(v)


def rotation_pause(v: View) -> float:
    return ROTATION_PAUSE_S


def dismiss_oldest(v: View) -> Effects:
    oldest = sorted(v.counts.members(Tag.AGED), key=lambda name: (v.state.runners[name].first_seen, name))
    batch = min(math.ceil(v.counts.count(Tag.IDLE) / 5), MOST_ROTATED_AT_ONCE)
    yield DismissRunners(tuple(oldest[:batch]), "idle for too long")


ROTATION_MACHINE = Machine[View](
    ROTATION,
    "Replaces runners that are past the maximum idle age, a fifth of the pool at a time.",
    Phase(
        P.FRESH,
        "No batch is being replaced.",
        go(P.ROTATING, when=(runners_are_too_old, pool_is_full), do=dismiss_oldest),
        waits_for="a runner to pass the maximum idle age",
    ),
    Phase(P.ROTATING, "A batch was dismissed just now.", after(rotation_pause, go=P.FRESH)),
)
