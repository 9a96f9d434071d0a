"""Applies the windows of `arcfold/schedule` to the set's bounds."""

from events.notes import ApplySchedule
from specs.fold.calls import Effects
from specs.fold.views import View
from specs.kube import names
from specs.scale_set.options import annotation
from specs.scale_set.phases import SCHEDULE
from specs.scale_set.phases import SchedulePhase as P
from specs.scale_set.windows import override_at, parse_schedule
from statemachine import Machine, Phase, at, go, stay


def schedule_was_edited(v: View) -> bool:
    return annotation(v.state, names.SCHEDULE) != v.state.schedule.text


def window_is_open(v: View) -> bool:
    return (v.state.schedule.minimum, v.state.schedule.maximum) != (None, None)


def next_change(v: View) -> float | None:
    return v.state.schedule.until


def apply_schedule(v: View) -> Effects:
    text = annotation(v.state, names.SCHEDULE)
    override, until = override_at(parse_schedule(text)[0], v.now)
    yield ApplySchedule(text, override.minimum, override.maximum, until)


_FOLLOW_SCHEDULE = (stay(when=schedule_was_edited, do=apply_schedule), at(next_change, do=apply_schedule))

SCHEDULE_MACHINE = Machine[View](
    SCHEDULE,
    "Overrides the spec's bounds during the windows of the schedule.",
    Phase(P.OUTSIDE, "The spec's bounds hold.", *_FOLLOW_SCHEDULE, go(P.INSIDE, when=window_is_open)),
    Phase(P.INSIDE, "A window's bounds hold.", *_FOLLOW_SCHEDULE, go(P.OUTSIDE, unless=window_is_open)),
)
