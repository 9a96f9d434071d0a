"""Diagnoses a scale set that arcfold runs: its Ready condition, and what that does not show at once."""

from collections.abc import Iterator

from arcfold.explain.pods import blocked_pods, crashed_sidecars, slow_pods
from arcfold.report.findings import Finding, note
from arcfold.report.scene import Ready, RunnerState, Scene, Seen, Source
from arcfold.report.words import counted, describe_pool, earliest, some
from events.objects import SetObject
from events.settings import TRACKING_PREFIXES
from specs.fold.views import present
from specs.kube import names
from specs.status.diagnosis import INTERNAL_ERROR, Diagnosis, Reason, sentences, stored
from specs.status.fixes import Fix
from specs.status.reasons import worth_quoting

UNATTENDED_S = 120.0
SLOW_LAUNCH_S = 10.0

PROBLEMS: dict[str, str] = {
    Reason.RECONCILING: "The set is not serving yet.",
    Reason.PAUSED: "The set is paused.",
    Reason.DELETING: "The set is being deleted.",
    Reason.INVALID_SPEC: "The spec, or an annotation, cannot be used as it is.",
    Reason.UNSUPPORTED_VERSION: "The set comes from a chart version that is not served.",
    Reason.CREDENTIALS_MISSING: "The credentials for GitHub cannot be read.",
    Reason.CREDENTIALS_REJECTED: "The credentials for GitHub are not accepted.",
    Reason.RUNNER_GROUP_NOT_FOUND: "The runner group does not exist at GitHub.",
    Reason.SERVICE_UNAVAILABLE: "GitHub cannot be reached, or fails.",
    Reason.RATE_LIMITED: "GitHub is rate-limiting these credentials.",
    Reason.SESSION_CONFLICT: "Another client holds this scale set's session, and gets its jobs.",
    Reason.RUNNER_OUTDATED: "The set is parked, because its runner version is too old.",
    Reason.RUNNERS_FAILING: "Runners keep ending without taking a job.",
    Reason.PODS_REFUSED: "Kubernetes, or a shared pool, refuses more runners.",
    Reason.PODS_NOT_STARTING: "Runner pods do not start.",
    Reason.JOBS_NOT_STARTING: "Jobs wait, and no runner takes them.",
    Reason.WRITE_REFUSED: "The cluster refuses or undoes a write of the controller.",
    Reason.ROLLOUT_FAILING: "The new template does not work, so the last good one serves on.",
    Reason.STALLED: "The set gets nowhere, for a cause that arcfold has no name for.",
    Reason.CONTROLLER_UNAVAILABLE: "The controller is not at work, so new jobs wait.",
    INTERNAL_ERROR: "arcfold has met a fault of its own on this set.",
}
_USUAL_FIXES: dict[str, str] = {
    Reason.RECONCILING: "Wait a moment. If this lasts, check that all three roles of arcfold run.",
    Reason.DELETING: "Wait; the deletion goes on by itself.",
    Reason.INVALID_SPEC: "Correct what the evidence names; the set recovers by itself.",
}


def of_diagnosis(found: Diagnosis) -> Finding:
    reason = found.reason
    fix = found.fix or _USUAL_FIXES.get(reason, f"See {reason} in docs/troubleshooting.md.")
    is_our_own = found.fix == Fix.LISTENER  # its reason is that of any session that fails
    problem = PROBLEMS.get(Reason.CONTROLLER_UNAVAILABLE if is_our_own else reason, "The set is not ready.")
    return Finding(
        reason, problem, (sentences(found.evidence),), sentences(fix, found.meanwhile), found.since
    )


def own_findings(scene: Scene, seen: Seen[SetObject], ready: Ready) -> Iterator[Finding]:
    if scene.source is not Source.LOG and ready.reason != Reason.CONTROLLER_UNAVAILABLE:
        yield from _stale(scene, seen, ready)
    if not ready.ok:
        yield of_diagnosis(stored(ready.reason, ready.message, scene.key, since=ready.since))
    elif ready.reason == Reason.PAUSED:
        yield note(Reason.PAUSED, ready.message, ready.since)
    if scene.deleting:
        return
    for finding in blocked_pods(scene, "A pod that is not up by the start timeout is replaced."):
        if ready.reason != Reason.PODS_NOT_STARTING or not _is_told(finding, scene, ready):
            yield finding
    yield from crashed_sidecars(scene)
    yield from (each for each in slow_pods(scene) if not each.fault)
    if ready.ok:
        yield from _slow_launches(scene)
    yield from _holders(scene)
    yield from _labels(scene, seen.object)


def _holders(scene: Scene) -> Iterator[Finding]:
    if scene.pool:
        yield note("SharedPool", sentences(describe_pool(scene.pool)))
    if scene.quota_users:
        users = [f"{counted(count, 'pod')} of {user}" for user, count in scene.quota_users.most_common()]
        yield note("QuotaUsers", f"The quota of namespace {scene.namespace} is used by {some(users, 10)}.")


def _is_told(finding: Finding, scene: Scene, ready: Ready) -> bool:
    """Ready lacks the pods' Events where the controller may not read them."""
    for runner in scene.runners_that_are(RunnerState.BLOCKED):
        obstacle = present(runner.obstacle)
        said = [obstacle.reason, *(each.reason for each in worth_quoting(obstacle, runner.warnings))]
        if all(each in ready.message for each in said) and any(said[0] in line for line in finding.evidence):
            return True
    return False


def _stale(scene: Scene, seen: Seen[SetObject], ready: Ready) -> Iterator[Finding]:
    scale_set, evidence, since = seen.object, [], 0.0
    if 0 < ready.generation < scale_set.generation:
        what = "deletion" if scale_set.deleting else "edit"
        evidence.append(
            f"the {what} that made generation {scale_set.generation} has not been seen: "
            f"Ready is of generation {ready.generation}"
        )
        since = seen.deleted_at
    if names.SET_FINALIZER not in scale_set.finalizers and not scale_set.deleting:
        evidence.append("the set lacks the controller's finalizer")
    ended = (
        each.pod
        for each in scene.runners_that_are(RunnerState.FINISHED, RunnerState.FAILED, RunnerState.DISRUPTED)
        if each.pod
    )
    if ready.ok and (left := [pod for pod in ended if scene.has_lasted(pod.changed_at, UNATTENDED_S)]):
        evidence.append(
            f"pods that ended long ago are still there: {some([pod.object.name for pod in left])}"
        )
        since = earliest([since, *(pod.changed_at for pod in left)])
    if evidence:
        yield stale_status(tuple(evidence), since, frozenset({str(ready.generation)}))


def stale_status(evidence: tuple[str, ...], since: float, fleeting: frozenset[str] = frozenset()) -> Finding:
    return Finding(
        "NoController",
        "No controller is working on this set, so its status is stale.",
        evidence,
        "Check that arcfold's watcher and worker run, reach Redis, and cover this namespace.",
        since,
        fleeting=fleeting,
    )


def _slow_launches(scene: Scene) -> Iterator[Finding]:
    waiting = [each for each in scene.runners_that_are(RunnerState.NO_POD) if not each.status("runnerId")]
    if slow := [each for each in waiting if scene.has_lasted(each.created_at, SLOW_LAUNCH_S)]:
        yield Finding(
            "RegistrationsHanging",
            f"GitHub has not answered the registration of {counted(len(slow), 'runner')}.",
            (f"{some([each.name for each in slow])}: no runner id, and no pod",),
            "Check GitHub's status, and any proxy. The calls time out and are made again; other sets go on.",
            earliest(each.created_at for each in slow),
            fleeting=frozenset(each.name for each in slow),
        )


def _labels(scene: Scene, scale_set: SetObject) -> Iterator[Finding]:
    if names.IGNORED_LABELS in scale_set.meta.annotations:
        wanted, kept = ", ".join(scale_set.spec.scale_set_labels), scene.annotation(names.IGNORED_LABELS)
        yield Finding(
            "LabelsIgnored",
            "GitHub ignored a change of the scale set's labels, so jobs that ask for the new ones wait.",
            (f"runnerScaleSetLabels is [{wanted}], but GitHub kept {kept or '[]'}",),
            "Delete the scale set in GitHub's runner settings; it is registered again with them. GitHub "
            "Enterprise Server needs 3.18 or later, with custom scale set labels turned on.",
        )
    copied = scene.current.meta.labels if scene.current else scale_set.meta.labels
    if kept_back := sorted(
        key for key in scale_set.meta.labels.keys() - copied if key.startswith(TRACKING_PREFIXES)
    ):
        text = (
            f"Not copied to the set's children, so that Argo CD or Flux leaves them alone: {some(kept_back)}."
        )
        yield note("TrackingLabels", text)
