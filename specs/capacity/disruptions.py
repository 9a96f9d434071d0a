"""A disruption is no failure, but a set whose every new pod is disrupted serves nobody, and says so."""

from events.notes import ClearDisruptions
from specs.capacity.phases import DISRUPTIONS
from specs.capacity.phases import DisruptionsPhase as P
from specs.fold.calls import Effects
from specs.fold.views import View
from statemachine import Machine, Phase, at, go, stay

IN_A_ROW_TO_REPORT = 3
MEMORY_S = 300.0


def replacements_are_disrupted_too(v: View) -> bool:
    run = v.state.disruptions
    lasts = run is not None and run.last_at - run.since >= v.deadlines.probe_uptime
    return run is not None and lasts and run.in_a_row >= IN_A_ROW_TO_REPORT


def job_started_since(v: View) -> bool:
    return v.state.disruptions is not None and v.state.demand.last_start_at > v.state.disruptions.last_at


def disruptions_expiry(v: View) -> float | None:
    return v.state.disruptions.last_at + MEMORY_S if v.state.disruptions else None


def clear_disruptions(v: View) -> Effects:
    yield ClearDisruptions()


DISRUPTIONS_MACHINE = Machine[View](
    DISRUPTIONS,
    "Notices that the cluster stops each new pod before it can take a job.",
    Phase(
        P.QUIET,
        "New pods stay, or have been disrupted only now and then.",
        stay(when=job_started_since, do=clear_disruptions),
        at(disruptions_expiry, do=clear_disruptions),
        go(P.REPEATING, when=replacements_are_disrupted_too),
    ),
    Phase(
        P.REPEATING,
        "Pods are still replaced. Ready names the cause, and says PodsNotStarting while jobs wait.",
        go(P.QUIET, when=job_started_since, do=clear_disruptions),
        at(disruptions_expiry, go=P.QUIET, do=clear_disruptions),
    ),
)
