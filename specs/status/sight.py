"""Without a watcher the picture of the cluster is old, and a deadline would blame runners for that."""

from specs.fold.state import State
from specs.fold.views import View
from specs.status.phases import SIGHT
from specs.status.phases import SightPhase as P
from statemachine import Machine, Phase, at, go

CATCH_UP_S = 10.0


def is_blind(state: State) -> bool:
    return state.watcher_lost or state.phase(SIGHT) == P.BLIND


def watcher_is_lost(v: View) -> bool:
    return v.state.watcher_lost


def picture_is_fresh(v: View) -> float:
    """A watcher that is back has mostly listed everything, and then there is nothing to wait for."""
    back_at = v.state.watcher_back_at
    return back_at and back_at + CATCH_UP_S


SIGHT_MACHINE = Machine[View](
    SIGHT,
    "Holds the machines that judge by objects while no watcher reports those.",
    Phase(
        P.WATCHED,
        "A watcher reports what happens in the cluster.",
        go(P.BLIND, when=watcher_is_lost),
        waits_for="nothing",
    ),
    Phase(
        P.BLIND,
        "No watcher does. Only the session's machine moves, so no deadline passes and no status is written.",
        at(picture_is_fresh, go=P.WATCHED, unless=watcher_is_lost),
        waits_for="a watcher; a lookout has Ready say ControllerUnavailable",
    ),
)
