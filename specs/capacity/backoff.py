"""When runners fail alike, the set backs off as a whole, and one probe finds out when they work again."""

from events.notes import ClearFailures, PlanRunners, Purpose, RunnerStep
from specs.capacity.counts import Tag
from specs.capacity.phases import HEALTH
from specs.capacity.phases import HealthPhase as P
from specs.capacity.scaling import can_build_runners, new_names, trial_length
from specs.fold.calls import Effects, retry_requested
from specs.fold.views import View, present
from specs.runner_set.queries import current_shape, is_outdated, runner_spec_key, usable_shapes
from specs.scale_set.options import is_paused
from specs.status.diagnosis import Reason
from statemachine import Machine, Phase, after, at, go, stay

FAILURES_TO_BACK_OFF = 3
REMOVALS_TO_BACK_OFF = 8
STREAK_MEMORY_S = 300.0
# A probe of GitHub costs one call, so it starts sooner and stays more frequent than one that makes a pod.
SERVICE_PAUSES_S = (2.0, 10.0)
FIRST_POD_PAUSE_S = 5.0


def runner_is_outdated(v: View) -> bool:
    return is_outdated(v.state)


def has_failures(v: View) -> bool:
    return v.state.streak is not None


def runners_keep_failing(v: View) -> bool:
    streak = v.state.streak
    if not streak:
        return False
    return (
        streak.conclusive or streak.count >= FAILURES_TO_BACK_OFF or streak.removals >= REMOVALS_TO_BACK_OFF
    )


def runner_spec_changed(v: View) -> bool:
    return v.state.streak is not None and v.state.streak.design != runner_spec_key(v.state)


def no_runner_is_allowed(v: View) -> bool:
    """With a maximum of 0 no probe can run, so the back-off would never end."""
    return v.state.accepted is not None and v.load.maximum == 0


def probe_is_running(v: View) -> bool:
    return v.counts.count(Tag.PROBE) > 0


def can_probe(v: View) -> bool:
    idle_on_purpose = is_paused(v.state) and v.load.shortfall <= 0
    return v.load.free_slots > 0 and can_build_runners(v) and not idle_on_purpose


def has_runners(v: View) -> bool:
    return bool(v.state.runners)


def canary_time(v: View) -> float | None:
    interval = v.deadlines.canary_interval
    return v.state.last_runner_at + interval if interval else None


def streak_expiry(v: View) -> float | None:
    return v.state.streak.last_at + STREAK_MEMORY_S if v.state.streak else None


def probe_time(v: View) -> float | None:
    streak, deadlines = present(v.state.streak), v.deadlines
    asks_github = streak.last.step == RunnerStep.LAUNCH and streak.last.reason != Reason.PODS_REFUSED
    stale = (
        streak.canary and not asks_github
    ) or streak.last_at - streak.since > deadlines.outdated_probe_delay
    if stale and v.load.shortfall <= 0:
        pause = outdated_probe_interval(v) if streak.probes else outdated_probe_delay(v)
        return None if pause is None else streak.last_at + pause
    first, longest = SERVICE_PAUSES_S if asks_github else (FIRST_POD_PAUSE_S, deadlines.failure_backoff)
    pause = min(first * 2.0 ** min(streak.probes, 10), longest, deadlines.failure_backoff)
    # The time that the last runner took to fail is part of the pause.
    return streak.last_at + max(pause - streak.last.lifetime_s, streak.last.retry_after_s)


def outdated_probe_delay(v: View) -> float | None:
    return min(v.deadlines.outdated_probe_delay, v.deadlines.outdated_probe_interval) or None


def outdated_probe_interval(v: View) -> float | None:
    return v.deadlines.outdated_probe_interval or None


def clear_failures(v: View) -> Effects:
    yield ClearFailures()


def launch_probe(v: View) -> Effects:
    long_trial = runner_is_outdated(v) or present(v.state.streak).canary
    # The fault may lie with one shape, so they take turns.
    shapes, probes = usable_shapes(v.state), v.state.streak.probes if v.state.streak else 0
    trial_s = v.deadlines.probe_uptime if long_trial else trial_length(v)
    yield PlanRunners(new_names(v, 1), Purpose.PROBE, trial_s, shapes[probes % len(shapes)])


def launch_canary(v: View) -> Effects:
    yield PlanRunners(new_names(v, 1), Purpose.CANARY, v.deadlines.probe_uptime, current_shape(v.state))


_WHILE_FAILING = (
    go(P.PARKED, when=runner_is_outdated),
    go(P.HEALTHY, unless=has_failures),
    go(P.HEALTHY, when=runner_spec_changed, do=clear_failures),
    go(P.HEALTHY, when=no_runner_is_allowed, do=clear_failures),
)
_RECOVER = go(P.HEALTHY, unless=runner_is_outdated, do=clear_failures)
_RETRY = go(P.PARKED_PROBING, when=(retry_requested, can_probe), do=launch_probe)

HEALTH_MACHINE = Machine[View](
    HEALTH,
    "Stops launching runners that cannot work, and probes until they can.",
    Phase(
        P.HEALTHY,
        "Runners are launched as demand asks.",
        go(P.PARKED, when=runner_is_outdated),
        stay(when=runner_spec_changed, do=clear_failures),
        go(P.BACKING_OFF, when=runners_keep_failing),
        at(streak_expiry, do=clear_failures),
        at(canary_time, when=can_probe, unless=has_runners, do=launch_canary),
    ),
    Phase(
        P.BACKING_OFF,
        "Runners keep failing, so none is launched; Ready gives the last failure.",
        *_WHILE_FAILING,
        go(P.PROBING, when=(retry_requested, can_probe), do=launch_probe),
        at(probe_time, go=P.PROBING, when=can_probe, do=launch_probe),
    ),
    Phase(
        P.PROBING,
        "One runner shows whether the cause has gone.",
        *_WHILE_FAILING,
        go(P.BACKING_OFF, unless=probe_is_running),
        waits_for="the probe, which has the deadlines of any runner",
    ),
    Phase(
        P.PARKED,
        "GitHub refused a runner as too old; Ready says RunnerOutdated.",
        _RECOVER,
        _RETRY,
        after(outdated_probe_delay, go=P.PARKED_PROBING, when=can_probe, do=launch_probe),
    ),
    Phase(
        P.PARKED_PROBING,
        "One runner shows whether GitHub accepts this version again.",
        _RECOVER,
        go(P.STILL_PARKED, unless=probe_is_running),
        waits_for="the probe, which has the deadlines of any runner",
    ),
    Phase(
        P.STILL_PARKED,
        "The last probe did not end the refusal.",
        _RECOVER,
        _RETRY,
        after(outdated_probe_interval, go=P.PARKED_PROBING, when=can_probe, do=launch_probe),
    ),
)
