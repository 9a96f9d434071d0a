"""What a runner's machines ask for."""

import msgspec

from events import commands as c
from events import notes as n
from events.failures import Cause
from events.objects import Exit, Kind, Template
from events.settings import format_duration
from specs.fold.calls import Effects, release_of
from specs.fold.views import RunnerView, present
from specs.kube import names
from specs.kube.output import joined_lines
from specs.kube.pods import describe_exit
from specs.runner import guards
from specs.runner.phases import VERDICT, VerdictPhase
from specs.runner.queries import is_deleted, suits_the_set
from specs.scale_set.options import annotation, settings_of
from specs.status import reasons
from specs.status.diagnosis import Reason, sentences, stored

_STEPS = tuple(n.RunnerStep)
# A worker's death says nothing about the next runner.
_OUR_OWN = (Cause.NOT_STARTED, Cause.UNKNOWN_OUTCOME)
_LIMITS = (Cause.RATE_LIMITED, Cause.REGISTRATIONS_CAPPED)
_ANY_DELETION_GIVES = ("", "Error", "Completed", "ContainerStatusUnknown", guards.POD_LOST)


def create_runner(v: RunnerView) -> Effects:
    yield c.CreateRunner(v.subject)


def register(v: RunnerView) -> Effects:
    spec = present(v.picture.current).spec
    yield c.RegisterRunner(v.access, v.ref, v.runner.scale_set_id, _template(v).work_folder, spec.secret_meta)


def create_pod(v: RunnerView) -> Effects:
    yield c.CreatePod(v.subject, settings_of(v.state).pod_create_timeout)


def look_for_pod(v: RunnerView) -> Effects:
    yield c.Look((v.pod_ref,))


def read_log(v: RunnerView) -> Effects:
    ending = v.runner.pod.exit if v.runner.pod else None
    yield c.ReadLog(
        v.pod_ref, ending.container if ending and ending.container != names.RUNNER_CONTAINER else ""
    )


def remove_pod(v: RunnerView) -> Effects:
    hooks = v.runner.object is not None and v.runner.object.uses_hooks and guards.has_had_a_pod(v)
    yield c.RemovePod(v.pod_ref if v.pod else msgspec.structs.replace(v.pod_ref, uid=""), hooks)


def deregister(v: RunnerView) -> Effects:
    runner, binding = v.runner, annotation(v.state, names.MANAGER_BINDING)
    # Only a job ends a registration by itself, so one that is still there shows that the runner had none.
    look_first = guards.exited_0_without_a_job(v) or v.state.phase(VERDICT, v.subject) == VerdictPhase.DIED
    yield c.DeregisterRunner(
        v.access, runner.name, runner.scale_set_id, runner.runner_id, look_first, binding
    )


def release(v: RunnerView) -> Effects:
    yield release_of(present(v.runner.object), names.RUNNER_FINALIZERS, delete=True)


def forget(v: RunnerView) -> Effects:
    yield n.Forget(Kind.RUNNER)


def record_ending(v: RunnerView) -> Effects:
    last_seen = v.runner.pod
    ending = (last_seen and (last_seen.exit or last_seen.disruption)) or Exit(reason=guards.POD_LOST)
    if last_seen and last_seen.deleting and ending.reason in _ANY_DELETION_GIVES:
        ending = msgspec.structs.replace(ending, reason=guards.POD_DELETED)
    if v.runner.log_tail:
        ending = msgspec.structs.replace(ending, message=v.runner.log_tail, cut=False)
    yield n.RecordEnding(ending, last_seen.node if last_seen else "")


def abandon(v: RunnerView) -> Effects:
    yield n.RecordEnding(Exit(reason=guards.ABANDONED))
    yield from report_orphan(v)


def report_orphan(v: RunnerView) -> Effects:
    why = present(v.track.failure).message
    message = (
        f"Runner {v.subject} (id {v.runner.runner_id or 'unknown'}) stays registered at {v.runner.url}: "
        f"{why}. GitHub removes an ephemeral runner after a day without a connection."
    )
    yield c.RecordEvent(v.set_ref, "RunnerOrphaned", message)


def record_launch_failure(v: RunnerView) -> Effects:
    failure = v.track.failure
    if failure and failure.cause not in _OUR_OWN and guards.is_of_current_revision(v):
        asked_github = isinstance(v.track.request, c.RegisterRunner) and not v.runner.runner_id
        describe = reasons.of_service_failure if asked_github else reasons.of_refused_runner
        found = describe(failure)
        message = _without_name(v, found.message)
        conclusive = failure.cause in _LIMITS or (failure.timed_out and not asked_github)
        step, pause_s = n.RunnerStep.LAUNCH, failure.retry_after_s
        if not (v.runner.candidate and asked_github):  # that is no fault of its template
            yield _blame(v, n.RecordFailure(step, str(found.reason), message, pause_s, conclusive=conclusive))
    elif is_deleted(v.runner):
        yield from record_early_removal(v)


def record_start_failure(v: RunnerView) -> Effects:
    waited = format_duration(v.deadlines.start_timeout)
    obstacle = v.pod.obstacle if v.pod else None
    message = reasons.pod_not_starting(obstacle, f"was not up after {waited}", v.runner.warnings).message
    yield _blame(
        v, n.RecordFailure(n.RunnerStep.START, Reason.PODS_NOT_STARTING.value, message, conclusive=True)
    )


def rule_out_shape(v: RunnerView) -> Effects:
    shape, candidate = v.runner.shape, v.runner.candidate
    if v.pod and v.pod.obstacle:
        yield n.DismissRunners((v.subject,), "its shape has no node")
        yield n.RuleOutShape(shape, joined_lines(v.pod.obstacle.message), candidate=candidate)
    else:
        yield n.RuleOutShape(shape, _without_name(v, v.runner.over_quota), by_quota=True, candidate=candidate)


def refuse_shape(v: RunnerView) -> Effects:
    yield n.RefuseShape(v.runner.shape, _without_name(v, present(v.track.failure).message))


def record_crash(v: RunnerView) -> Effects:
    runner = v.runner
    message = reasons.runners_failing(
        _template(v).image, present(runner.ending), runner.log_tail, runner.warnings
    ).message
    lifetime_s = round(runner.ended_at - runner.up_at, 3) if runner.up_at else 0.0
    yield _blame(
        v, n.RecordFailure(n.RunnerStep.WORK, Reason.RUNNERS_FAILING.value, message, lifetime_s=lifetime_s)
    )


def record_early_removal(v: RunnerView) -> Effects:
    """A policy that deletes every new pod or runner would otherwise have them replaced without end."""
    runner, last_seen = v.runner, v.runner.pod
    removed = last_seen is not None and (last_seen.deleting or runner.pod_gone) and not guards.disruption(v)
    found = reasons.PODS_REMOVED
    if is_deleted(runner):  # users do that to idle runners, to have them replaced
        removed, found = not runner.up_at, reasons.RUNNERS_REMOVED
    elif last_seen is None and runner.ending:  # one that was in doubt has waited for longer
        removed = runner.ended_at - runner.first_seen < settings_of(v.state).pod_create_timeout
        found = reasons.PODS_DISOWNED
    is_young = runner.planned and v.now - runner.first_seen < v.deadlines.probe_uptime
    if removed and is_young and suits_the_set(runner, v.context) and not guards.has_a_job(v):
        lifetime_s = round(v.now - runner.first_seen, 3)
        reason, message = Reason.RUNNERS_FAILING.value, found.message
        yield _blame(
            v, n.RecordFailure(n.RunnerStep.WORK, reason, message, lifetime_s=lifetime_s, removal=True)
        )


def record_refusal(v: RunnerView) -> Effects:
    yield n.RecordRefusal(present(v.runner.ending).message)


def report_lost_job(v: RunnerView) -> Effects:
    runner = v.runner
    if not runner.pod and runner.object and runner.object.status.get("phase") == "Failed":
        return  # an earlier epoch has reported it, and knew the cause
    how = describe_exit(guards.disruption(v) or present(runner.ending))
    message = f"Runner {runner.name} on node {runner.node or 'unknown'} died during its job: {how}."
    yield c.RecordEvent(v.set_ref, "JobLost", message, job=runner.job)


def report_disruption(v: RunnerView) -> Effects:
    """Without the runner's name, so that those of one node count up in one Event."""
    node, how = present(v.runner.pod).node or "unknown", describe_exit(present(guards.disruption(v)))
    message = sentences(f"A runner without a job lost its pod on node {node}: {how}")
    yield c.RecordEvent(v.set_ref, "RunnerDisrupted", message)
    if not guards.was_up_for_long(v):
        yield n.RecordDisruption(how)


def record_launch_success(v: RunnerView) -> Effects:
    yield from _record_success(v, n.RunnerStep.LAUNCH)


def record_start_success(v: RunnerView) -> Effects:
    yield from _record_success(v, n.RunnerStep.START)


def record_success(v: RunnerView) -> Effects:
    yield from _record_success(v, n.RunnerStep.WORK)
    if v.runner.trial_s:
        yield n.PassTrial()
    if v.runner.candidate and guards.is_of_current_revision(v):
        yield n.ProveTemplate(v.runner.candidate)


def _record_success(v: RunnerView, cleared: n.RunnerStep) -> Effects:
    """A runner from before the failures began proves nothing about those that are made now."""
    streak = v.state.streak
    if not streak or v.runner.first_seen < streak.first_planned or not guards.is_of_current_revision(v):
        return
    if _STEPS.index(cleared) >= _STEPS.index(streak.last.step) and not v.runner.candidate:
        yield n.ClearFailures()


def _blame(v: RunnerView, failure: n.RecordFailure) -> n.Note:
    """The canary of a rollout says nothing about the template that serves."""
    if not v.runner.candidate:
        return failure
    return n.FailRollout(v.runner.candidate, stored(failure.reason, failure.message).evidence)


def _without_name(v: RunnerView, message: str) -> str:
    """Each attempt gives the API server's message another name, which would rewrite the status each time."""
    return message.replace(v.subject, f"{v.state.name}-runner-*")


def _template(v: RunnerView) -> Template:
    holder = v.state.accepted if v.runner.candidate else v.picture.current
    return holder.spec.template if holder else Template()
