"""With `arcfold/rollout: canary`, one runner proves a new template before the runner set gets it."""

from events.notes import BeginRollout, DismissRunners, FailRollout, PlanRunners, ProveTemplate
from events.results import RunnersChecked, Standing
from events.settings import format_duration
from specs.capacity.counts import Tag
from specs.capacity.idle_audit import check_of
from specs.capacity.scaling import SHORTEST_TRIAL_S, can_build_runners, first_to_go, new_names
from specs.fold.calls import Effects, awaiting_answer, retry_requested
from specs.fold.state import Runner
from specs.fold.views import View, present
from specs.runner.phases import RUNNER, RunnerPhase
from specs.runner.queries import started_at
from specs.runner_set.phases import ROLLOUT
from specs.runner_set.phases import RolloutPhase as P
from specs.runner_set.queries import current_shape
from specs.scale_set.options import is_paused
from specs.status import reasons
from statemachine import Machine, Phase, after, at, go

CHECK_INTERVAL_S = 5.0
POOL_PATIENCE_S = 5.0
FIRST_PAUSE_S = 15.0
LONGEST_PAUSE_S = 300.0


def template_is_unproven(v: View) -> bool:
    return v.picture.context.candidate != ""


def template_is_new(v: View) -> bool:
    return not v.state.rollout or v.state.rollout.digest != v.picture.context.candidate


def canary_exists(v: View) -> bool:
    return v.counts.count(Tag.CANDIDATE) > 0


def can_launch(v: View) -> bool:
    return can_build_runners(v) and not is_paused(v.state)


def has_a_free_place(v: View) -> bool:
    return v.load.free_slots > 0


def a_runner_must_give_way(v: View) -> bool:
    """Only if no place is about to come free."""
    kept = v.load.without_job + v.counts.count(Tag.HAS_JOB)
    return kept >= v.counts.count(Tag.SLOT) and bool(_dispensable(v))


def canary_is_stuck(v: View) -> bool:
    return v.state.phase(RUNNER, _canary(v).name) == RunnerPhase.STUCK


def canary_has_no_node(v: View) -> bool:
    return v.state.phase(RUNNER, _canary(v).name) == RunnerPhase.UNSCHEDULABLE


def canary_has_a_next_shape(v: View) -> bool:
    return _canary(v).shape < v.picture.context.last_shape


def canary_is_idle(v: View) -> bool:
    return v.state.phase(RUNNER, _canary(v).name) == RunnerPhase.IDLE


def canary_is_online(v: View) -> bool:
    standings = v.track.result.standings if isinstance(v.track.result, RunnersChecked) else {}
    return standings.get(_canary(v).name) not in (None, Standing.GONE, Standing.OFFLINE)


def canary_is_overdue(v: View) -> bool:
    """Only on GitHub's word, so that its outage does not count against the template."""
    return v.track.failure is None and v.now >= _canary(v).up_at + v.deadlines.probe_uptime


def pool_patience(v: View) -> float:
    """Below the maximum it is a pool that has no place. It may yet grant one, such as that just freed."""
    if v.counts.count(Tag.SLOT) >= v.load.maximum:
        return v.since
    return max(v.since, v.state.room_freed_at) + POOL_PATIENCE_S


def scheduling_limit(v: View) -> float:
    return started_at(_canary(v)) + v.deadlines.job_wait_limit


def check_time(v: View) -> float:
    """A runner that GitHub refuses as too old connects first, and exits within seconds."""
    uptime = min(SHORTEST_TRIAL_S, v.deadlines.probe_uptime)
    return max(_canary(v).up_at + uptime, v.track.answered_at + CHECK_INTERVAL_S)


def pause(v: View) -> float:
    failures = present(v.state.rollout).failures
    return min(FIRST_PAUSE_S * 2.0 ** min(failures, 10), LONGEST_PAUSE_S)


def begin(v: View) -> Effects:
    yield BeginRollout(v.picture.context.candidate)


def launch_canary(v: View) -> Effects:
    shape = current_shape(v.state, at_least=present(v.state.rollout).first_left)
    yield PlanRunners(new_names(v, 1), shape=shape, candidate=v.picture.context.candidate)


def make_room(v: View) -> Effects:
    yield DismissRunners(_dispensable(v)[:1], "a rollout needs its place")


def check_canary(v: View) -> Effects:
    yield check_of(v, [_canary(v).name])


def accept_template(v: View) -> Effects:
    yield ProveTemplate(v.picture.context.candidate)


def fail_for_its_pod(v: View) -> Effects:
    canary = _canary(v)
    yield from _fail(
        v, reasons.pod_not_starting(present(canary.pod).obstacle, "cannot start", canary.warnings).evidence
    )


def fail_as_offline(v: View) -> Effects:
    image, waited = v.accepted.spec.template.image, format_duration(v.deadlines.probe_uptime)
    yield from _fail(v, f"A runner of image {image} was up for {waited}, but did not connect to GitHub")


def _fail(v: View, evidence: str) -> Effects:
    yield FailRollout(v.picture.context.candidate, evidence)
    yield DismissRunners((_canary(v).name,), "it has failed")


def _canary(v: View) -> Runner:
    return v.state.runners[min(v.counts.members(Tag.CANDIDATE))]


def _dispensable(v: View) -> tuple[str, ...]:
    """While jobs wait, only a runner that would not take one."""
    held_up = v.counts.members(Tag.STUCK) | v.counts.members(Tag.UNSCHEDULABLE)
    return tuple(name for name in first_to_go(v) if name in held_up or not v.load.waiting)


_ALWAYS = (go(P.SETTLED, unless=template_is_unproven), go(P.WAITING, when=template_is_new, do=begin))

ROLLOUT_MACHINE = Machine[View](
    ROLLOUT,
    "Has one runner prove a new template, while jobs run on the last good one.",
    Phase(
        P.SETTLED,
        "The runner set follows the spec.",
        go(P.WAITING, when=template_is_unproven, do=begin),
        waits_for="a new template",
    ),
    Phase(
        P.WAITING,
        "The canary takes the next free place below the maximum.",
        *_ALWAYS,
        go(P.PROVING, when=canary_exists),
        go(P.PROVING, when=(can_launch, has_a_free_place), do=launch_canary),
        at(pool_patience, when=(can_launch, a_runner_must_give_way), do=make_room),
        waits_for="a job to end; Ready says Reconciling",
    ),
    Phase(
        P.PROVING,
        "The canary starts. Taking a job proves the template too.",
        *_ALWAYS,
        go(P.PAUSING, unless=canary_exists),
        go(P.PAUSING, when=canary_is_stuck, do=fail_for_its_pod),
        at(
            scheduling_limit,
            go=P.PAUSING,
            when=canary_has_no_node,
            unless=canary_has_a_next_shape,
            do=fail_for_its_pod,
        ),
        at(check_time, go=P.CHECKING, when=canary_is_idle),
        waits_for="the canary, which has the deadlines of any runner",
    ),
    Phase(
        P.CHECKING,
        "GitHub is asked whether the canary is online.",
        go(P.PROVING, when=(canary_exists, canary_is_idle, canary_is_online), do=accept_template),
        go(P.PAUSING, when=(canary_exists, canary_is_idle, canary_is_overdue), do=fail_as_offline),
        go(P.PROVING),
        call=check_canary,
    ),
    Phase(
        P.PAUSING,
        "The canary failed, and Ready says RolloutFailing; or it found no room, or the cluster took it away.",
        *_ALWAYS,
        go(P.WAITING, when=retry_requested),
        after(pause, go=P.WAITING),
    ),
    awaiting=awaiting_answer,
)
