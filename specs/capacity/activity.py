"""Keeps `arcfold/warm-while-active` runners idle for a while after each job, since jobs come in bursts."""

from specs.capacity.phases import ACTIVITY
from specs.capacity.phases import ActivityPhase as P
from specs.fold.views import View
from specs.scale_set.options import warm_while_active
from statemachine import Machine, Phase, at, go


def warm_pool_is_wanted(v: View) -> bool:
    return warm_while_active(v.state) > 0


def a_job_came_lately(v: View) -> bool:
    return v.now < end_of_activity(v)


def end_of_activity(v: View) -> float:
    return v.state.last_assigned_at + v.deadlines.active_for


ACTIVITY_MACHINE = Machine[View](
    ACTIVITY,
    "Raises the minimum to `arcfold/warm-while-active` until `active-for` after the latest assignment.",
    Phase(
        P.QUIET,
        "The minimum is the spec's, or the schedule's.",
        go(P.ACTIVE, when=(warm_pool_is_wanted, a_job_came_lately)),
        waits_for="a job",
    ),
    Phase(
        P.ACTIVE,
        "The warm pool is kept, within the maximum.",
        go(P.QUIET, unless=warm_pool_is_wanted),
        at(end_of_activity, go=P.QUIET),
    ),
)
