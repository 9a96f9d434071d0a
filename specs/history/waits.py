"""Splits a job's wait by cause."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from events.history import Wait
from specs.capacity.counts import Tag
from specs.capacity.phases import HEALTH, HealthPhase
from specs.fold.state import Runner
from specs.fold.views import Picture
from specs.listener.phases import SESSION, SessionPhase
from specs.status.diagnosis import Reason

# Each cause holds from its time until the next one's.
Timeline = Sequence[tuple[float, Wait]]

_OF_FAILURE: dict[str, Wait] = {Reason.RATE_LIMITED: Wait.GITHUB, Reason.SERVICE_UNAVAILABLE: Wait.GITHUB}


def present_cause(p: Picture) -> Wait:
    """Why a job that has no runner yet is not getting one."""
    count, state = p.counts.count, p.state
    if count(Tag.QUOTA) or any(claim.waits for claim in state.claims.values()):
        return Wait.QUOTA
    if count(Tag.UNSCHEDULABLE) or count(Tag.GATED):
        return Wait.NODE
    if count(Tag.STUCK):
        return Wait.IMAGE
    if state.phase(HEALTH) not in ("", HealthPhase.HEALTHY):
        return _OF_FAILURE.get(state.streak.last.reason if state.streak else "", Wait.BACK_OFF)
    if count(Tag.IDLE) or state.phase(SESSION) != SessionPhase.LISTENING:
        return Wait.GITHUB
    return (
        Wait.IMAGE if count(Tag.PENDING) > count(Tag.LAUNCHING) and p.load.shortfall <= 0 else Wait.CONTROLLER
    )


def with_runner(of_set: Timeline, runner: Runner) -> Timeline:
    """From the moment that the job's own runner was planned, its steps tell more than the set's."""
    if not runner.planned:
        return [*(each for each in of_set if each[0] < runner.up_at), (runner.up_at, Wait.GITHUB)]
    steps = (
        (runner.first_seen, Wait.CONTROLLER),
        (runner.register_answered_at, Wait.QUOTA if runner.over_quota else Wait.CONTROLLER),
        (runner.pod_seen_at, Wait.NODE),
        (runner.scheduled_at, Wait.IMAGE),
        (runner.up_at, Wait.GITHUB),
    )
    own = (each for each in steps if each[0])
    return sorted([*(each for each in of_set if each[0] < runner.first_seen), *own], key=lambda each: each[0])


def split(timeline: Timeline, began: float, wait_ms: int) -> tuple[int, ...]:
    """Of a wait that we saw from `began`. The parts add up to it, and what we did not see is GitHub's."""
    parts = dict.fromkeys(Wait, 0)
    for cause, seconds in _spans(timeline, began, began + wait_ms / 1000):
        parts[cause] += int(seconds * 1000)
    parts[Wait.GITHUB] += wait_ms - sum(parts.values())
    return tuple(parts.values())


def _spans(timeline: Timeline, began: float, ended: float) -> Iterator[tuple[Wait, float]]:
    for (start, cause), (end, _) in pairwise([*timeline, (ended, Wait.GITHUB)]):
        yield cause, max(0.0, min(end, ended) - max(start, began))
