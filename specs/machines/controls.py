"""What an operator sets by annotation: scheduled bounds, a pause, and the age at which warm runners go."""

import math

from events.notes import ApplySchedule, DismissRunners
from specs import names
from specs import queries as q
from specs.machines.common import Effects
from specs.machines.scaling import launches_are_open
from specs.phases import ControlPhase as P
from specs.phases import M
from specs.schedule import override_at, parse_schedule
from specs.tally import Tag
from specs.views import View
from statemachine import Machine, Phase, after, at, go, stay

# Long enough for a job that was assigned just as the capacity fell to be heard of.
PAUSE_SETTLING_S = 2.0
ROTATION_PAUSE_S = 10.0
MOST_ROTATED_AT_ONCE = 5


def schedule_was_edited(v: View) -> bool:
    return q.annotation(v.state, names.SCHEDULE) != v.state.schedule.text


def window_is_open(v: View) -> bool:
    return (v.state.schedule.minimum, v.state.schedule.maximum) != (None, None)


def next_change(v: View) -> float | None:
    return v.state.schedule.until


def apply_schedule(v: View) -> Effects:
    text = q.annotation(v.state, names.SCHEDULE)
    override, until = override_at(parse_schedule(text)[0], v.now)
    yield ApplySchedule(text, override.minimum, override.maximum, until)


def pause_requested(v: View) -> bool:
    return q.is_paused(v.state)


def work_is_left(v: View) -> bool:
    return v.load.target > 0 or v.tally.count(Tag.SLOT) > 0


def settling_time(v: View) -> float:
    return PAUSE_SETTLING_S


def runners_are_too_old(v: View) -> bool:
    return v.tally.count(Tag.AGED) > 0


def pool_is_whole(v: View) -> bool:
    """So a rebuilt image that does not work costs one batch, not the pool."""
    whole = v.load.capacity >= v.load.target and not v.tally.count(Tag.PENDING)
    return whole and not v.state.streak and launches_are_open(v)


def rotation_pause(v: View) -> float:
    return ROTATION_PAUSE_S


def dismiss_oldest(v: View) -> Effects:
    oldest = sorted(v.tally.members(Tag.AGED), key=lambda name: (v.state.runners[name].first_seen, name))
    batch = min(math.ceil(v.tally.count(Tag.IDLE) / 5), MOST_ROTATED_AT_ONCE)
    yield DismissRunners(tuple(oldest[:batch]), "idle for too long")


_FOLLOW_SCHEDULE = (stay(when=schedule_was_edited, do=apply_schedule), at(next_change, do=apply_schedule))

SCHEDULE = Machine[View](
    M.SCHEDULE,
    "Overrides the spec's bounds during the windows of the schedule.",
    Phase(P.OUTSIDE, "The spec's bounds hold.", *_FOLLOW_SCHEDULE, go(P.INSIDE, when=window_is_open)),
    Phase(P.INSIDE, "A window's bounds hold.", *_FOLLOW_SCHEDULE, go(P.OUTSIDE, unless=window_is_open)),
)

_RESUME = go(P.TAKING_JOBS, unless=pause_requested)

PAUSE = Machine[View](
    M.PAUSE,
    "Follows a paused set, which takes no new job and keeps no idle runner, until it has drained.",
    Phase(P.TAKING_JOBS, "It is not paused.", go(P.DRAINING, when=pause_requested), waits_for="a pause"),
    Phase(
        P.DRAINING,
        "Jobs that were assigned already still run.",
        _RESUME,
        go(P.SETTLING, unless=work_is_left),
        waits_for="those jobs; Ready says Paused",
    ),
    Phase(
        P.SETTLING,
        "Nothing is left, unless a message is still on its way.",
        _RESUME,
        go(P.DRAINING, when=work_is_left),
        after(settling_time, go=P.DRAINED),
    ),
    Phase(
        P.DRAINED,
        "It has no job and no pod, and keeps its registration.",
        _RESUME,
        go(P.DRAINING, when=work_is_left),
        waits_for="`arcfold resume`; Ready says Paused",
    ),
)

ROTATION = Machine[View](
    M.ROTATION,
    "Replaces runners that are past the maximum idle age, a fifth of the pool at a time.",
    Phase(
        P.FRESH,
        "No batch is being replaced.",
        go(P.ROTATING, when=(runners_are_too_old, pool_is_whole), do=dismiss_oldest),
        waits_for="a runner to pass the maximum idle age",
    ),
    Phase(P.ROTATING, "A batch was dismissed just now.", after(rotation_pause, go=P.FRESH)),
)
