"""Keeps a foreground deletion of the set away from running jobs."""

from events.commands import AddAnchor
from events.failures import Cause
from events.objects import Kind
from specs.fold.calls import Effects, awaiting_answer, cause, retry_time, set_is_active
from specs.fold.views import RunnerSetView, View
from specs.runner_set.phases import ANCHOR
from specs.runner_set.phases import AnchorPhase as P
from specs.scale_set.repeats import repeat_time
from statemachine import Machine, Phase, after, at, go

RECHECK_S = 60.0


def lacks_anchor(v: RunnerSetView) -> bool:
    current = v.picture.current
    return (
        current is not None and current.name == v.subject and current.anchored is False and set_is_active(v)
    )


def server_was_unavailable(v: View) -> bool:
    return cause(v) not in (None, Cause.FORBIDDEN, Cause.NOT_FOUND, Cause.INVALID)


def recheck_interval(v: View) -> float:
    """Entering a phase from itself does not restart its clock."""
    return max(v.track.answered_at + RECHECK_S, repeat_time(v.state, AddAnchor, Kind.RUNNER_SET)) - v.since


def add_anchor(v: RunnerSetView) -> Effects:
    yield AddAnchor(v.object.ref)


ANCHOR_MACHINE = Machine[RunnerSetView](
    ANCHOR,
    "Gives a runner set a second owner, so that deleting its set in the foreground does not reach its pods.",
    Phase(
        P.UNCHECKED,
        "It has that owner, or is not the set's current one.",
        go(P.KEEPING, when=lacks_anchor),
        waits_for="a runner set without one",
    ),
    Phase(
        P.KEEPING,
        "The namespace's default ServiceAccount is added as an owner. Jobs run without that too.",
        at(retry_time, go=P.KEEPING, when=(lacks_anchor, server_was_unavailable)),
        after(recheck_interval, go=P.KEEPING, when=lacks_anchor),
        call=add_anchor,
    ),
    awaiting=awaiting_answer,
)
