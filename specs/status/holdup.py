"""Names the machine, the phase and the last outcome that hold a set up."""

from collections.abc import Iterator

from specs.capacity.counts import Tag
from specs.capacity.phases import HEALTH, HealthPhase
from specs.fold.state import Track
from specs.fold.views import Picture
from specs.listener.phases import LISTENER, SESSION, SessionPhase
from specs.runner.phases import RUNNER, VERDICT
from specs.runner_set.phases import RUNNER_SET
from specs.scale_set.phases import ADMISSION, REGISTRATION, SET, AdmissionPhase, ChildPhase
from specs.scale_set.phases import RegistrationPhase as Registration
from specs.scale_set.phases import SetPhase as Set

# Each depends on those before it.
_AT_REST = {
    ADMISSION: AdmissionPhase.ACCEPTED,
    REGISTRATION: Registration.REGISTERED,
    RUNNER_SET: ChildPhase.ACTIVE,
    LISTENER: ChildPhase.ACTIVE,
    SET: Set.RUNNING,
    SESSION: SessionPhase.LISTENING,
    HEALTH: HealthPhase.HEALTHY,
}


def holdup(p: Picture) -> str:
    for machine, subject, track in _candidates(p):
        return f"{machine} {subject} is in phase {track.phase}{_last_call(track)}"
    load = p.load
    return f"Every machine is at rest, with {load.capacity} runner(s) for a target of {load.target}"


def _candidates(p: Picture) -> Iterator[tuple[str, str, Track]]:
    state, members = p.state, p.counts.members
    for machine, phase in _AT_REST.items():
        for subject, track in sorted(state.tracks.get(machine, {}).items()):
            if track.phase != phase:
                yield machine, subject, track
    not_serving = members(Tag.SLOT) - members(Tag.BUSY) - members(Tag.IDLE)
    held_back = members(Tag.SUSPECT) | members(Tag.TURNED_AWAY)
    for machine, names in ((RUNNER, not_serving), (VERDICT, held_back), (RUNNER, members(Tag.IDLE))):
        tracks = {name: found for name in names if (found := state.track(machine, name))}
        for name in sorted(tracks, key=lambda name: (tracks[name].since, name)):
            yield machine, name, tracks[name]


def _last_call(track: Track) -> str:
    if not track.request:
        return ""
    call = type(track.request).__name__
    if track.last_failure:
        return f", and its last call, {call}, failed: {track.last_failure.message}"
    return f", and its call {call} has no answer yet" if track.call else f", after its call {call} succeeded"
