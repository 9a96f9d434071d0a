"""What goes wrong with the runners of stock ARC. Runners and pods are believed over the counters."""

from collections.abc import Iterator

from arcfold.explain.pods import blocked_pods, crashed_sidecars, describe_trouble, slow_pods
from arcfold.report.findings import Finding, note
from arcfold.report.scene import Part, Runner, RunnerState, Scene, Seen, Source
from arcfold.report.words import counted, earliest, grouped, kubectl, some
from events.objects import PodObject
from specs.runner.guards import TOO_OLD_EXIT_CODE
from specs.status.diagnosis import Reason

POD_CREATION_S = 30.0
UNUSED_S = 300.0
# GitHub keeps the job of a dead runner, and so its registration, for about ten minutes.
CLEAN_UP_S = 900.0

_COUNTERS = ("pendingEphemeralRunners", "runningEphemeralRunners", "failedEphemeralRunners")


def runner_findings(scene: Scene) -> Iterator[Finding]:
    for diagnose in (_failed, _phantoms, _terminating, _unreachable, _crashing):
        yield from diagnose(scene)
    for diagnose in (_without_work, _never_launched, _not_removed, _counters):
        yield from diagnose(scene)
    yield from blocked_pods(scene, "ARC sets no deadline for this, and counts these runners as capacity.")
    yield from crashed_sidecars(scene)
    yield from slow_pods(scene)
    yield from _unserved(scene)


def is_refused(runner: Runner) -> bool:
    """As too old."""
    ending = runner.pod.object.exit if runner.pod else None
    return runner.status("phase") == "Outdated" or bool(ending and ending.code == TOO_OLD_EXIT_CODE)


def exits_without_work(scene: Scene, evidence: tuple[str, ...], since: float) -> Finding:
    return Finding(
        Reason.RUNNERS_FAILING,
        "Runners exit without taking a job, while ARC reports nothing wrong.",
        evidence,
        f"The usual cause is a runner version that GitHub has deprecated: update the image {scene.image}. "
        "Otherwise read a runner pod's log while it is up, and check that it can reach GitHub.",
        since,
    )


def _last_change(runner: Runner) -> float:
    return max(each.changed_at for each in (runner.record, runner.pod) if each) or runner.created_at


def _delete(scene: Scene, runners: list[Runner]) -> str:
    command = kubectl(scene.namespace, "delete", "ephemeralrunner", *(each.name for each in runners[:5]))
    return command + (f", and the rest that `arcfold status {scene.key}` lists" if runners[5:] else "")


def _failed(scene: Scene) -> Iterator[Finding]:
    failed = [each for each in scene.runners_that_are(RunnerState.FAILED) if each.status("phase") == "Failed"]
    if not failed:
        return
    counts, current = scene.counts(), scene.current
    evidence = grouped(
        (each.name, f"Failed: {describe_trouble(each) or 'no reason given'}") for each in failed
    )
    if current:
        serving = counts[RunnerState.BUSY] + counts[RunnerState.IDLE]
        evidence += (f"ARC wants {counted(current.replicas, 'runner')}, and {serving} can serve a job",)
    yield Finding(
        "FailedRunnersHoldSlots",
        f"ARC counts {counted(len(failed), 'failed runner')} as capacity, and starts no others for jobs.",
        evidence,
        f"Remove the cause of the failures, then run {_delete(scene, failed)}.",
        earliest(map(_last_change, failed)),
    )


def _phantoms(scene: Scene) -> Iterator[Finding]:
    lost = [
        each
        for each in scene.runners_that_are(RunnerState.NO_POD)
        if each.status("phase") == "Running" and not each.failures
    ]
    if lost:
        yield Finding(
            "RunnersWithoutPods",
            f"ARC counts {counted(len(lost), 'runner')} with no pod as capacity.",
            grouped((each.name, "the status says Running, but there is no pod") for each in lost),
            f"Check that ARC's controller runs, then run {_delete(scene, lost)}.",
            earliest(map(_last_change, lost)),
            fleeting=frozenset(each.name for each in lost),
        )


def _terminating(scene: Scene) -> Iterator[Finding]:
    leaving = [
        each.pod for each in scene.runners_that_are(RunnerState.TERMINATING) if each.pod and not each.failures
    ]
    if pods := [pod for pod in leaving if scene.has_lasted(pod.deleted_at, pod.object.grace_s)]:
        force = kubectl(scene.namespace, "delete", "pod", "--force", *(pod.object.name for pod in pods[:5]))
        yield Finding(
            "RunnersWithoutPods",
            f"ARC counts {counted(len(pods), 'runner')} with a pod that is stuck terminating as capacity.",
            _where(pods),
            f"Check the node and the pod's finalizers. If the node is gone, run {force}.",
            earliest(pod.deleted_at for pod in pods),
            fleeting=frozenset(pod.object.name for pod in pods),
        )
    # A dump's clock stops at its newest timestamp, so on a dead set a grace period never seems to end.
    elif leaving and scene.source is Source.DUMP:
        since, named = earliest(pod.deleted_at for pod in leaving), some([pod.object.name for pod in leaving])
        if scene.has_runner_up:
            yield note("PodsTerminating", f"Terminating, within the grace period: {named}.", since)
            return
        yield Finding(
            "RunnersWithoutPods",
            f"ARC counts {counted(len(leaving), 'runner')} with a terminating pod as capacity; none is up.",
            _where(leaving),
            "The dump ends within the grace period. If the pod stays, check its node and finalizers.",
            since,
        )


def _where(pods: list[Seen[PodObject]]) -> tuple[str, ...]:
    return grouped((pod.object.name, f"terminating on node {pod.object.node or 'unknown'}") for pod in pods)


def _unreachable(scene: Scene) -> Iterator[Finding]:
    if lost := scene.runners_that_are(RunnerState.UNREACHABLE):
        pods = [each.pod.object for each in lost if each.pod]
        yield Finding(
            "RunnersWithoutPods",
            f"ARC counts {counted(len(lost), 'runner')} on a node that does not answer as capacity.",
            grouped(
                (pod.name, f"its pod is in phase Unknown on node {pod.node or 'unknown'}") for pod in pods
            ),
            f"Check the node. If it is gone, run {_delete(scene, lost)}.",
            earliest(map(_last_change, lost)),
        )


def _crashing(scene: Scene) -> Iterator[Finding]:
    dead = [each for each in scene.runners_that_are(RunnerState.FAILED) if each.status("phase") != "Failed"]
    down = scene.runners_that_are(RunnerState.NO_POD, RunnerState.STARTING, RunnerState.TERMINATING)
    retried = (each for each in down if each.failures)
    crashing = [each for each in (*dead, *retried) if not each.job and not is_refused(each)]
    failed_pods = sum(each.failures + (scene.state_of(each) is RunnerState.FAILED) for each in crashing)
    if failed_pods == 1 and scene.has_runner_up:
        text = (
            f"ARC retries runner {crashing[0].name}, while others are up: {_describe_failures(crashing[0])}"
        )
        yield note("RunnerRetried", text, _last_change(crashing[0]))
    elif crashing:
        yield Finding(
            Reason.RUNNERS_FAILING,
            f"The pods of {counted(len(crashing), 'runner')} fail before they take a job.",
            grouped((each.name, _describe_failures(each)) for each in crashing),
            f"Correct the template or the image {scene.image}. ARC deletes a failed pod at once, so follow "
            "the log of the next one with `kubectl logs -f`.",
            earliest(each.created_at for each in crashing),
        )
    for runner in dead:
        if runner.job:
            yield note("JobLost", f"Runner {runner.name} died during its job: {describe_trouble(runner)}")


def _describe_failures(runner: Runner) -> str:
    tries = counted(runner.failures, "failed pod") if runner.failures else ""
    return "; ".join(filter(None, (tries, describe_trouble(runner))))


def _without_work(scene: Scene) -> Iterator[Finding]:
    idlers = [each for each in scene.runners_that_are(RunnerState.FINISHED) if each.record and not each.job]
    # The listener records jobs with some delay, so this proves nothing while others are at work.
    if idlers and not any(each.job for each in scene.runners.values()):
        evidence = grouped((each.name, "exited with code 0, and never had a job") for each in idlers)
        yield exits_without_work(scene, evidence, earliest(each.created_at for each in idlers))


def _never_launched(scene: Scene) -> Iterator[Finding]:
    waiting = [
        each
        for each in scene.runners_that_are(RunnerState.NO_POD)
        if each.status("phase") != "Running" and not each.failures
    ]
    overdue = [each for each in waiting if scene.has_lasted(each.created_at or 1.0, POD_CREATION_S)]
    if overdue:
        remarks = ("not registered with GitHub, and has no pod", "registered, but has no pod")
        yield Finding(
            "RunnersWithoutPods",
            f"ARC counts {counted(len(overdue), 'runner')} that got no pod as capacity.",
            grouped((each.name, remarks[bool(each.status("runnerId"))]) for each in overdue),
            "Read the controller's log. A runner that is not registered points to the credentials, an "
            "outage, or a scale set that was deleted at GitHub; one that is, to a quota or a webhook.",
            earliest(each.created_at for each in overdue),
        )
    elif waiting and scene.source is Source.DUMP:
        text = f"{counted(len(waiting), 'runner')} had no pod yet, which is normal only for a few seconds."
        yield note("RunnersWithoutPods", text, earliest(each.created_at for each in waiting))
    current = scene.current
    if current and current.replicas > 0 and Part.RUNNERS in scene.shown and not scene.runners:
        yield Finding(
            "RunnersNotCreated",
            f"The listener asks for {counted(current.replicas, 'runner')}, and there is none.",
            (f"EphemeralRunnerSet {current.name} has replicas {current.replicas}",),
            "Check that ARC's controller runs, and read its log.",
            fleeting=frozenset({f"{current.name}/{current.patch_id}"}),
        )


def _not_removed(scene: Scene) -> Iterator[Finding]:
    records = (each.record for each in scene.runners_that_are(RunnerState.LEAVING) if each.record)
    stuck = [each for each in records if scene.has_lasted(each.deleted_at, CLEAN_UP_S)]
    if stuck:
        yield Finding(
            "RunnersNotRemoved",
            f"ARC cannot finish deleting {counted(len(stuck), 'runner')}.",
            grouped((each.object.name, f"held by {', '.join(each.object.finalizers)}") for each in stuck),
            "Read the controller's log: GitHub probably refuses to deregister them. Check the credentials' "
            "permissions, and the rate limit.",
            earliest(each.deleted_at for each in stuck),
        )


def _unserved(scene: Scene) -> Iterator[Finding]:
    """The listener asks for minRunners plus the assigned jobs, which is all that shows of demand."""
    jobless = scene.runners_that_are(RunnerState.STARTING, RunnerState.IDLE, RunnerState.LEAVING)
    if not (scene.set and scene.current and jobless):
        return
    runners = scene.runners.values()
    working = sum(bool(each.job) for each in runners)
    waiting = scene.current.replicas - scene.set.object.spec.min_runners - working
    old = [each for each in runners if scene.has_lasted(each.created_at, UNUSED_S)]
    if waiting > 0 and len(old) == len(runners) and scene.runners_that_are(RunnerState.IDLE):
        yield note(
            "IdleRunnersUnused",
            f"GitHub counts {counted(waiting, 'job')} that no idle runner takes. If jobs are really queued, "
            "those runners are offline: delete them. Otherwise GitHub's counter is stale.",
        )
    elif waiting > 0 and scene.source is Source.DUMP and not old and not working:
        yield note(
            "RunnersAllNew",
            "Every runner is new, and none has a job. If they keep being replaced, they exit without "
            "work, which a dump cannot show: run `arcfold record` for a minute.",
        )


def _counters(scene: Scene) -> Iterator[Finding]:
    statuses = [each.status for each in (scene.set.object if scene.set else None, scene.current) if each]
    counts = [{key: value for key, value in each.items() if isinstance(value, int)} for each in statuses]
    if Part.RUNNERS not in scene.shown:
        # The set's counters are a copy of the runner set's, and may lag or leave the failed out.
        counts.sort(key=lambda each: -each.get("failedEphemeralRunners", 0))
    numbers = counts[0] if counts else {}
    pending, running, failed = (numbers.get(key, 0) for key in _COUNTERS)
    total = numbers.get("currentRunners", numbers.get("currentReplicas", 0))
    said = f"{total} current, {pending} pending, {running} running and {failed} failed"
    if Part.RUNNERS in scene.shown:
        up = len(scene.runners_that_are(RunnerState.BUSY, RunnerState.IDLE))
        if running > up:
            yield note("CountersWrong", f"The counters say {said}, but the runners that are up number {up}.")
    elif dead := max(failed, total - pending - running if pending + running == 0 else 0):
        yield Finding(
            "FailedRunnersHoldSlots",
            f"By its own counters, ARC counts {counted(dead, 'failed runner')} as capacity.",
            (f"the status says {said}; counters can be wrong, and the runners are not shown",),
            f"Find the Failed ones with {kubectl(scene.namespace, 'get', 'ephemeralrunners')}, remove the "
            "cause in their message, and delete them.",
        )
