"""Starts spare runners for assigned jobs that GitHub's statistics miss."""

from events.commands import RecordEvent
from events.notes import ForgetJobs
from specs.capacity.phases import SPARES
from specs.capacity.phases import SparesPhase as P
from specs.fold.calls import Effects
from specs.fold.views import View
from statemachine import Machine, Phase, after, go

SPARE_LIFETIME_S = 300.0


def jobs_are_uncounted(v: View) -> bool:
    return v.load.uncounted > 0


def spare_delay(v: View) -> float:
    return v.deadlines.spare_delay


def spare_lifetime(v: View) -> float:
    return SPARE_LIFETIME_S


def announce_spares(v: View) -> Effects:
    message = "GitHub assigned jobs that its statistics do not count, so spare runners are started for them."
    yield RecordEvent(v.set_ref, "SparesStarted", message)


def forget_uncounted_jobs(v: View) -> Effects:
    yield ForgetJobs(tuple(v.state.demand.waiting)[: v.load.uncounted])


SPARES_MACHINE = Machine[View](
    SPARES,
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
