"""Finds out why jobs wait while runners are idle."""

from events.commands import CheckRunners, RecordEvent
from events.notes import DismissRunners
from events.results import RunnersChecked, Standing
from specs.capacity.counts import Tag
from specs.capacity.phases import IDLE_AUDIT
from specs.capacity.phases import IdleAuditPhase as P
from specs.fold.calls import Effects, awaiting_answer
from specs.fold.views import View, present
from specs.scale_set.queries import access_for, is_active
from statemachine import Machine, Phase, after, at, go

# Together these cap the rate at which runners with dead registrations are replaced.
CHECKS_AT_ONCE = 10
REPLACEMENT_PAUSE_S = 15.0


def jobs_wait_beside_idle_runners(v: View) -> bool:
    return jobs_wait(v) and v.counts.count(Tag.IDLE) > 0


def jobs_wait(v: View) -> bool:
    return v.load.waiting > 0 and is_active(v.state)


def a_job_started(v: View) -> bool:
    return v.state.demand.last_start_at > v.since


def some_runners_are_dead(v: View) -> bool:
    return bool(_dead(v))


def a_dead_runner_is_called_busy(v: View) -> bool:
    """It stands in for a waiting job until it is clear that no start will come."""
    busy = (v.state.runners[name] for name in v.counts.members(Tag.BUSY))
    return any(each.dismissed and not each.job for each in busy)


def idle_check_time(v: View) -> float:
    return max(v.since, v.state.demand.last_start_at) + v.deadlines.idle_check_delay


def idle_check_delay(v: View) -> float:
    return v.deadlines.idle_check_delay


def replacement_pause(v: View) -> float:
    return REPLACEMENT_PAUSE_S


def check_idle_runners(v: View) -> Effects:
    """A runner that came up just now may not have connected yet."""
    runners, settled_by = v.state.runners, v.now - v.deadlines.idle_check_delay / 2
    yield check_of(v, [name for name in v.counts.members(Tag.IDLE) if runners[name].up_at <= settled_by])


def replace_dead_runners(v: View) -> Effects:
    yield DismissRunners(_dead(v), "its registration is gone or offline")
    message = "Idle runners whose registrations are gone or offline are being replaced, since jobs wait."
    yield RecordEvent(v.set_ref, "DeadRunnersReplaced", message)


def check_of(v: View, candidates: list[str]) -> CheckRunners:
    runners = v.state.runners
    chosen = sorted(candidates, key=lambda name: (runners[name].checked_at, name))[:CHECKS_AT_ONCE]
    access = access_for(v.state, v.picture.context.url) or v.accepted.spec.access
    return CheckRunners(present(access), {name: runners[name].runner_id for name in chosen})


def _dead(v: View) -> tuple[str, ...]:
    result, idle = v.track.result, v.counts.members(Tag.IDLE)
    standings = result.standings if isinstance(result, RunnersChecked) else {}
    dead = (name for name, standing in standings.items() if standing in (Standing.GONE, Standing.OFFLINE))
    return tuple(sorted(name for name in dead if name in idle))


def _checking(name: P, doc: str) -> Phase[View]:
    return Phase(
        name,
        doc,
        go(P.REPLACING, when=some_runners_are_dead, do=replace_dead_runners),
        go(P.STARVED),
        call=check_idle_runners,
    )


IDLE_AUDIT_MACHINE = Machine[View](
    IDLE_AUDIT,
    "Finds out why jobs wait while runners are idle, and replaces runners only if they are dead.",
    Phase(
        P.QUIET,
        "No job waits beside an idle runner.",
        go(P.WATCHING, when=jobs_wait_beside_idle_runners),
        waits_for="a job that no idle runner takes",
    ),
    Phase(
        P.WATCHING,
        "A job waits beside an idle runner, which is normal for a moment.",
        go(P.QUIET, unless=jobs_wait_beside_idle_runners),
        at(idle_check_time, go=P.CHECKING),
    ),
    _checking(P.CHECKING, "GitHub is asked about some of the idle runners."),
    Phase(
        P.REPLACING,
        "Dead runners are being replaced; Ready says JobsNotStarting.",
        go(P.QUIET, unless=(jobs_wait, a_dead_runner_is_called_busy)),
        after(replacement_pause, go=P.RECHECKING),
    ),
    Phase(
        P.STARVED,
        "No runner was shown to be dead, so nothing is churned; Ready says JobsNotStarting.",
        go(P.QUIET, unless=jobs_wait_beside_idle_runners),
        go(P.QUIET, when=a_job_started),
        after(idle_check_delay, go=P.RECHECKING),
    ),
    _checking(P.RECHECKING, "GitHub is asked about the idle runners that were checked longest ago."),
    awaiting=awaiting_answer,
)
