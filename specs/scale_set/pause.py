"""Follows `arcfold/paused` until the set has drained."""

from specs.capacity.counts import Tag
from specs.fold.views import View
from specs.scale_set.options import is_paused
from specs.scale_set.phases import PAUSE
from specs.scale_set.phases import PausePhase as P
from statemachine import Machine, Phase, after, go

# A job may be assigned just as the pause begins; its message arrives within this time.
PAUSE_SETTLING_S = 2.0


def pause_requested(v: View) -> bool:
    return is_paused(v.state)


def work_is_left(v: View) -> bool:
    return v.load.target > 0 or v.counts.count(Tag.SLOT) > 0


def settling_time(v: View) -> float:
    return PAUSE_SETTLING_S


_RESUME = go(P.TAKING_JOBS, unless=pause_requested)

PAUSE_MACHINE = Machine[View](
    PAUSE,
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
