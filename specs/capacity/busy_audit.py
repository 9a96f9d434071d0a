"""Finds busy runners whose job ended without a message."""

from specs.capacity.counts import Tag
from specs.capacity.idle_audit import check_of
from specs.capacity.phases import BUSY_AUDIT
from specs.capacity.phases import BusyAuditPhase as P
from specs.fold.calls import Effects, awaiting_answer
from specs.fold.views import View
from specs.listener.phases import SESSION, SessionPhase
from specs.scale_set.queries import access_for, statistics
from statemachine import Machine, Phase, after, go


def busy_counts_disagree(v: View) -> bool:
    """The message about a job's end can be lost, and without a session none arrives."""
    counted = statistics(v.state) if v.state.phase(SESSION) == SessionPhase.LISTENING else None
    busy = v.counts.count(Tag.BUSY)
    of_a_lost_scale_set = v.counts.count(Tag.HAS_JOB) - v.counts.count(Tag.HELD) > busy
    return (of_a_lost_scale_set or busy > (counted.running if counted else 0)) and can_ask_github(v)


def exit_grace(v: View) -> float:
    return v.deadlines.exit_grace


def check_busy_runners(v: View) -> Effects:
    url = v.picture.context.url
    yield check_of(v, [name for name in v.counts.members(Tag.HAS_JOB) if v.state.runners[name].url == url])


def can_ask_github(v: View) -> bool:
    return access_for(v.state, v.picture.context.url) is not None


BUSY_AUDIT_MACHINE = Machine[View](
    BUSY_AUDIT,
    "Finds busy runners whose job ended without our hearing of it.",
    Phase(
        P.QUIET,
        "GitHub counts at least as many running jobs as there are busy runners.",
        go(P.WATCHING, when=busy_counts_disagree),
        waits_for="the counts to disagree",
    ),
    Phase(
        P.WATCHING,
        "There are more busy runners than running jobs, or no session to tell.",
        go(P.QUIET, unless=busy_counts_disagree),
        after(exit_grace, go=P.CHECKING),
    ),
    Phase(
        P.CHECKING, "GitHub is asked about some of the busy runners.", go(P.QUIET), call=check_busy_runners
    ),
    awaiting=awaiting_answer,
)
