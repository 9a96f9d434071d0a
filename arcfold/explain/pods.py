"""Diagnoses of pods that do not start, which are the same under either controller."""

from collections.abc import Iterator

from arcfold.report.findings import Finding, note
from arcfold.report.scene import Runner, RunnerState, Scene
from arcfold.report.words import counted, earliest, grouped, kubectl, some, span
from events.objects import Obstacle, PodObject
from specs.kube.output import joined_lines
from specs.kube.pods import GATED, SIDECAR_CRASHING, UNSCHEDULABLE, describe_exit
from specs.status import reasons
from specs.status.diagnosis import Reason, sentences
from specs.status.fixes import Fix

SLOW_START_S = 60.0
TOO_SLOW_START_S = 900.0

_MEND_SIDECAR = "Correct that container in the template; its log says more."


def describe_obstacle(obstacle: Obstacle) -> str:
    image = f" (image {obstacle.image})" if obstacle.image else ""
    return f"{obstacle.reason}{image}: {joined_lines(obstacle.message)}".removesuffix(": ")


def describe_pod(pod: PodObject) -> str:
    if pod.exit:
        return describe_exit(pod.exit)
    if pod.deleting:
        return "its pod is terminating"
    return describe_obstacle(pod.obstacle) if pod.obstacle else f"its pod is {pod.phase}"


def describe_trouble(runner: Runner) -> str:
    """In the words of its pod, or else of its status."""
    pod = runner.pod.object if runner.pod else None
    if pod and (pod.exit or pod.obstacle):
        return describe_pod(pod)
    return ": ".join(filter(None, (runner.status("reason"), joined_lines(runner.status("message"))[-600:])))


def advice_for(obstacle: Obstacle) -> str:
    if obstacle.reason == GATED or reasons.fix_for(obstacle) is Fix.CLAIM:
        return sentences(reasons.fix_for(obstacle))
    if obstacle.reason == UNSCHEDULABLE:
        return (
            "Unless a node autoscaler is about to add a node, add one, or change the template's requests, "
            "selector or tolerations."
        )
    if obstacle.reason == SIDECAR_CRASHING:
        return _MEND_SIDECAR
    if "Image" in obstacle.reason:
        return "Correct the image's name or its pull secret."
    return "Correct the template, or create what the kubelet's message names."


def blocked_pods(scene: Scene, afterwards: str = "") -> Iterator[Finding]:
    """One finding for each kind of advice. `afterwards` says what the controller then needs."""
    by_advice: dict[str, list[tuple[Runner, Obstacle]]] = {}
    for runner in scene.runners_that_are(RunnerState.BLOCKED):
        if obstacle := runner.obstacle:
            in_status = runner.pod and runner.pod.object.obstacle
            advice = advice_for(obstacle) if in_status else sentences(Fix.WARNING)
            by_advice.setdefault(advice, []).append((runner, obstacle))
    for advice, blocked in by_advice.items():
        reason = blocked[0][1].reason
        what = "be scheduled" if reason in (UNSCHEDULABLE, GATED) else "start"
        events = (
            (runner.name, f"Event {each.reason}: {each.message}")
            for runner, obstacle in blocked
            for each in reasons.worth_quoting(obstacle, runner.warnings)
        )
        yield Finding(
            Reason.PODS_NOT_STARTING,
            f"{counted(len(blocked), 'runner pod')} cannot {what}.",
            grouped((runner.name, describe_obstacle(obstacle)) for runner, obstacle in blocked)
            + grouped(events),
            advice if reason == GATED else f"{advice} {afterwards}".strip(),
            earliest((each.pod.changed_at if each.pod else 0.0) or each.created_at for each, _ in blocked),
        )


def crashed_sidecars(scene: Scene) -> Iterator[Finding]:
    """Beside runners that are up, and so take jobs all the same."""
    pods = (
        each.pod.object for each in scene.runners_that_are(RunnerState.IDLE, RunnerState.BUSY) if each.pod
    )
    if crashes := [(pod.name, describe_exit(pod.sidecar_crash)) for pod in pods if pod.sidecar_crash]:
        problem = (
            f"A sidecar has crashed in {counted(len(crashes), 'runner pod')}; jobs that need it will fail."
        )
        yield Finding(SIDECAR_CRASHING, problem, grouped(crashes), _MEND_SIDECAR)


def slow_pods(scene: Scene) -> Iterator[Finding]:
    slow = [
        each
        for each in scene.runners_that_are(RunnerState.STARTING)
        if scene.has_lasted(_began(each), SLOW_START_S)
    ]
    # One that is between two failed pods is not slow.
    slow = [each for each in slow if each.pod or not each.failures]
    if not slow:
        return
    since, named = earliest(map(_began, slow)), some([each.name for each in slow])
    problem = f"{counted(len(slow), 'runner')} not up after {span(scene.now - since)}"
    if not scene.has_lasted(since, TOO_SLOW_START_S):
        yield note("SlowStart", f"{problem}: {named}. {_what_is_known(slow)}", since)
        return
    look = kubectl(scene.namespace, "describe", "pod", slow[0].name)
    yield Finding(
        Reason.PODS_NOT_STARTING,
        f"{problem}.",
        (f"{named}: still pending, with no cause in the status",),
        f"Look at the events in {look}, for instance for a volume that cannot attach.",
        since,
    )


def _what_is_known(slow: list[Runner]) -> str:
    earlier = next(filter(None, (each.warnings for each in slow)), ())
    return sentences(
        reasons.quote_warnings(earlier),
        "Pulling a large image can take that long; `kubectl describe pod` tells",
    )


def _began(runner: Runner) -> float:
    return (runner.pod.created_at if runner.pod else 0.0) or runner.created_at
