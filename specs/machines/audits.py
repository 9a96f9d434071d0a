"""Compares what GitHub counts with what the runners do, for the faults that no single object shows."""

from events.commands import CheckRunners, RecordEvent
from events.notes import DismissRunners, ForgetJobs
from events.results import RunnersChecked, Standing
from specs import queries as q
from specs.machines.common import Effects, awaiting_answer
from specs.phases import AuditPhase as P
from specs.phases import M, SessionPhase
from specs.tally import Tag
from specs.views import View, present
from statemachine import Machine, Phase, after, at, go

# Together these cap the rate at which runners with dead registrations are replaced.
CHECKS_AT_ONCE = 10
REPLACEMENT_PAUSE_S = 15.0
SPARE_LIFETIME_S = 300.0


def jobs_wait_beside_idle_runners(v: View) -> bool:
    return jobs_wait(v) and v.tally.count(Tag.IDLE) > 0


def jobs_wait(v: View) -> bool:
    return v.load.waiting > 0 and q.is_active(v.state)


def a_job_started(v: View) -> bool:
    return v.state.demand.last_start_at > v.since


def some_are_dead(v: View) -> bool:
    return bool(_dead(v))


def busy_runners_are_in_doubt(v: View) -> bool:
    """A completion can be missed, and without a session none is heard at all."""
    counted = q.statistics(v.state) if v.state.phase(M.SESSION) == SessionPhase.LISTENING else None
    busy = v.tally.count(Tag.BUSY)
    of_a_lost_scale_set = v.tally.count(Tag.WORKING) > busy
    return (of_a_lost_scale_set or busy > (counted.running if counted else 0)) and _can_ask(v)


def jobs_are_uncounted(v: View) -> bool:
    return v.load.uncounted > 0


def jobs_wait_for_a_pod(v: View) -> bool:
    return v.tally.count(Tag.PENDING) > 0 and jobs_wait(v)


def oldest_job_is_overdue(v: View) -> bool:
    return job_wait_limit(v) <= v.now


def idle_check_time(v: View) -> float:
    return max(v.since, v.state.demand.last_start_at) + v.deadlines.idle_check_delay


def idle_check_delay(v: View) -> float:
    return v.deadlines.idle_check_delay


def replacement_pause(v: View) -> float:
    return REPLACEMENT_PAUSE_S


def exit_grace(v: View) -> float:
    return v.deadlines.exit_grace


def spare_delay(v: View) -> float:
    return v.deadlines.spare_delay


def spare_lifetime(v: View) -> float:
    return SPARE_LIFETIME_S


def job_wait_limit(v: View) -> float:
    """Jobs that were assigned before the session opened have waited at least since then."""
    opened_at = v.state.session.opened_at if v.state.session else v.state.epoch_at
    limit = v.deadlines.job_wait_limit
    due = next(iter(v.state.demand.waiting.values()), opened_at) + limit
    if due > v.now or v.tally.count(Tag.UNSCHEDULABLE) or v.tally.count(Tag.GATED):
        return due
    # A pod that shows no obstacle is to blame only if it has itself been starting for that long.
    return max(due, min(v.state.runners[name].first_seen for name in v.tally.members(Tag.PENDING)) + limit)


def check_idle_runners(v: View) -> Effects:
    """A runner that came up just now may not have connected yet."""
    runners, settled_by = v.state.runners, v.now - v.deadlines.idle_check_delay / 2
    yield _check(v, [name for name in v.tally.members(Tag.IDLE) if runners[name].up_at <= settled_by])


def check_busy_runners(v: View) -> Effects:
    url = v.picture.context.url
    yield _check(v, [name for name in v.tally.members(Tag.WORKING) if v.state.runners[name].url == url])


def replace_dead_runners(v: View) -> Effects:
    yield DismissRunners(_dead(v), "its registration is gone or offline")
    message = "Idle runners whose registrations are gone or offline are being replaced, since jobs wait."
    yield RecordEvent(v.set_ref, "DeadRunnersReplaced", message)


def announce_spares(v: View) -> Effects:
    message = "GitHub assigned jobs that its statistics do not count, so spare runners are started for them."
    yield RecordEvent(v.set_ref, "SparesStarted", message)


def forget_uncounted_jobs(v: View) -> Effects:
    yield ForgetJobs(tuple(v.state.demand.waiting)[: v.load.uncounted])


def _can_ask(v: View) -> bool:
    return q.access_for(v.state, v.picture.context.url) is not None


def _check(v: View, candidates: list[str]) -> CheckRunners:
    runners = v.state.runners
    chosen = sorted(candidates, key=lambda name: (runners[name].checked_at, name))[:CHECKS_AT_ONCE]
    access = q.access_for(v.state, v.picture.context.url) or v.blueprint.spec.access
    return CheckRunners(present(access), {name: runners[name].runner_id for name in chosen})


def _dead(v: View) -> tuple[str, ...]:
    result, idle = v.track.result, v.tally.members(Tag.IDLE)
    standings = result.standings if isinstance(result, RunnersChecked) else {}
    dead = (name for name, standing in standings.items() if standing in (Standing.GONE, Standing.OFFLINE))
    return tuple(sorted(name for name in dead if name in idle))


def _checking(name: P, doc: str) -> Phase[View]:
    return Phase(
        name,
        doc,
        go(P.REPLACING, when=some_are_dead, do=replace_dead_runners),
        go(P.STARVED),
        call=check_idle_runners,
    )


IDLE_AUDIT = Machine[View](
    M.IDLE_AUDIT,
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
        go(P.QUIET, unless=jobs_wait),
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

BUSY_AUDIT = Machine[View](
    M.BUSY_AUDIT,
    "Finds busy runners whose job ended without our hearing of it.",
    Phase(
        P.QUIET,
        "GitHub counts at least as many running jobs as there are busy runners.",
        go(P.WATCHING, when=busy_runners_are_in_doubt),
        waits_for="the counts to disagree",
    ),
    Phase(
        P.WATCHING,
        "There are more busy runners than running jobs, or no session to tell.",
        go(P.QUIET, unless=busy_runners_are_in_doubt),
        after(exit_grace, go=P.CHECKING),
    ),
    Phase(
        P.CHECKING, "GitHub is asked about some of the busy runners.", go(P.QUIET), call=check_busy_runners
    ),
    awaiting=awaiting_answer,
)

SPARES = Machine[View](
    M.SPARES,
    "Starts a few spare runners for assigned jobs that GitHub's counter misses.",
    Phase(
        P.QUIET,
        "The counter covers every assigned job.",
        go(P.WATCHING, when=jobs_are_uncounted),
        waits_for="a job that the counter misses",
    ),
    Phase(
        P.WATCHING,
        "The counter misses a job, and may yet catch up.",
        go(P.QUIET, unless=jobs_are_uncounted),
        after(spare_delay, go=P.SPARING, do=announce_spares),
    ),
    Phase(
        P.SPARING,
        "Spares are added to the target; Ready says JobsNotStarting.",
        go(P.QUIET, unless=jobs_are_uncounted),
        after(spare_lifetime, go=P.QUIET, do=forget_uncounted_jobs),
    ),
)

SCHEDULING = Machine[View](
    M.SCHEDULING,
    "Tells slow node autoscaling and slow starts from pods that will never come up.",
    Phase(
        P.QUIET,
        "No job has waited long for a pod that is not up.",
        at(job_wait_limit, go=P.OVERDUE, when=jobs_wait_for_a_pod),
    ),
    Phase(
        P.OVERDUE,
        "A job has waited too long.",
        go(P.QUIET, unless=jobs_wait_for_a_pod),
        go(P.QUIET, unless=oldest_job_is_overdue),
        waits_for="the pod; Ready says PodsNotStarting",
    ),
)
