"""Reads the Warning Events of pods that do not start, since some causes show in no status."""

from events.commands import ReadWarnings
from events.failures import Cause
from specs.capacity.counts import Tag
from specs.capacity.phases import WARNINGS
from specs.capacity.phases import WarningsPhase as P
from specs.fold.calls import Effects, awaiting_answer
from specs.fold.state import Runner
from specs.fold.views import View, present
from specs.kube.pods import is_gated
from statemachine import Machine, Phase, after, at, go

# Each read scans all Events of the namespace, and the pods of one set mostly fail alike.
READ_AT_ONCE = 2
READING_PAUSE_S = 15.0
PAUSE_WITHOUT_RIGHT_S = 300.0


def first_pod_is_late(v: View) -> float | None:
    return min((_late_at(v, runner) for runner in _starting(v)), default=None)


def reading_pause(v: View) -> float:
    refused = v.track.last_failure is not None and v.track.last_failure.cause == Cause.FORBIDDEN
    return PAUSE_WITHOUT_RIGHT_S if refused else READING_PAUSE_S


def read_warnings(v: View) -> Effects:
    late = (runner for runner in _starting(v) if _late_at(v, runner) <= v.now)
    chosen = sorted(late, key=lambda runner: (runner.warnings_read_at, runner.name))[:READ_AT_ONCE]
    yield ReadWarnings(tuple(present(runner.pod).ref for runner in chosen))


def _starting(v: View) -> list[Runner]:
    runners = (v.state.runners[name] for name in v.counts.members(Tag.PENDING))
    canaries = (v.state.runners[name] for name in v.counts.members(Tag.CANDIDATE))
    starting = (*runners, *(each for each in canaries if not each.up_at and not each.ending))
    return [runner for runner in starting if runner.pod and not is_gated(runner.pod)]


def _late_at(v: View, runner: Runner) -> float:
    """On a new node, the network and the volumes often fail for some seconds."""
    return max(runner.first_seen, runner.ungated_at) + 2 * v.deadlines.stuck_pod_delay


WARNINGS_MACHINE = Machine[View](
    WARNINGS,
    "Reads the Warning Events of pods that are late to start, given the right to list Events.",
    Phase(P.QUIET, "No pod is late.", at(first_pod_is_late, go=P.CHECKING)),
    Phase(
        P.CHECKING,
        "The Events of those that were read longest ago are read.",
        go(P.WATCHING),
        call=read_warnings,
    ),
    Phase(P.WATCHING, "Events were read just now.", after(reading_pause, go=P.QUIET)),
    awaiting=awaiting_answer,
)
