"""Diagnoses a scale set that stock ARC runs, from any release since 0.9.3."""

from collections.abc import Iterator, Sized

from arcfold.explain.arc.listeners import forget_registration, listener_findings
from arcfold.explain.arc.runners import is_refused, runner_findings
from arcfold.explain.pods import describe_trouble
from arcfold.report.findings import Finding, note
from arcfold.report.scene import Part, RunnerState, Scene, Seen, Source
from arcfold.report.words import counted, earliest, grouped, some
from events.objects import SetObject
from events.settings import TRACKING_PREFIXES
from specs.kube import names
from specs.scale_set.validation import spec_problem
from specs.status.diagnosis import Reason, sentences


def arc_findings(scene: Scene) -> Iterator[Finding]:
    """The gravest first. A set that is parked or being deleted has no listener on purpose."""
    if scene.set and scene.deleting:
        yield _deletion(scene, scene.set)
        return
    if scene.set:
        yield from _registration(scene, scene.set)
    elif Part.SETS in scene.shown:
        yield _left_behind(scene)
        return
    if parked := _parked(scene):
        yield parked
        yield from (each for each in runner_findings(scene) if each.reason != "RunnersNotCreated")
        return
    yield from listener_findings(scene)
    yield from runner_findings(scene)
    yield from _tracking_labels(scene)


def _children(scene: Scene) -> str:
    numbers: dict[str, Sized] = {
        "listener": scene.listeners,
        "runner set": scene.runner_sets,
        "runner": scene.runners,
    }
    return ", ".join(counted(len(found), noun) for noun, found in numbers.items() if found)


def _no_secret(scene: Scene) -> str:
    return f"Secret {scene.namespace}/{scene.secret_name}, which githubConfigSecret names, does not exist"


def _left_behind(scene: Scene) -> Finding:
    return Finding(
        "SetGone",
        "The AutoscalingRunnerSet is gone, but some of its objects are left.",
        (f"left: {_children(scene)}",),
        "Delete them. If they stay, the controller cannot clean up after them: remove their finalizers.",
        fleeting=frozenset({scene.name}),
    )


def _deletion(scene: Scene, seen: Seen[SetObject]) -> Finding:
    secret, busy = scene.secret_name, scene.runners_that_are(RunnerState.BUSY)
    held = f"held by {', '.join(seen.object.finalizers) or 'no finalizer'}"
    evidence: tuple[str, ...] = (held + (f"; left: {_children(scene)}" if _children(scene) else ""),)
    restore = f"create Secret {secret} in namespace {scene.namespace} again, with working credentials"
    needs_github = scene.scale_set_id or scene.runners
    if scene.secret_is_missing and needs_github:
        return Finding(
            "DeletionBlocked",
            "The deletion is blocked by a missing Secret, which ARC needs to deregister at GitHub.",
            (_no_secret(scene), *evidence),
            f"Either {restore}; or remove the finalizers of any runners that are left, run "
            f"{forget_registration(scene)}, and delete the scale set in GitHub's runner settings.",
            seen.deleted_at,
        )
    if busy:
        problem = f"The set is being deleted, and waits for {counted(len(busy), 'running job')}."
        evidence += (f"busy: {some([each.name for each in busy])}",)
        return Finding(Reason.DELETING, problem, evidence, "Wait, or cancel the jobs.", seen.deleted_at)
    fix = "If this lasts, read the controller's log"
    if secret and needs_github and Part.SECRETS not in scene.shown:
        fix = f"The usual cause is a missing Secret, which could not be checked. If it is gone, {restore}. "
        fix += "Otherwise read the controller's log"
    if scene.scale_set_id:
        fix += f". If GitHub answers 404 for id {scene.scale_set_id}, run {forget_registration(scene)}"
    problem = "The set is being deleted, and ARC has not finished."
    return Finding(Reason.DELETING, problem, evidence, f"{fix}.", seen.deleted_at)


def _registration(scene: Scene, seen: Seen[SetObject]) -> Iterator[Finding]:
    scale_set, spec = seen.object, seen.object.spec
    has_run = any(value for key, value in scale_set.status.items() if key != "phase")
    untouched = not (scene.scale_set_id or _children(scene) or has_run)
    untouched &= scale_set.status.get("phase") in (None, "Pending")
    bad_bounds = spec.max_runners is not None and spec.min_runners > spec.max_runners
    if untouched and names.SET_FINALIZER not in scale_set.finalizers:
        yield Finding(
            "NoController",
            "No controller has taken up this set.",
            ("it has no finalizer, no registration and no status",),
            "Start arcfold or ARC's controller, and check that it watches this namespace.",
            seen.created_at,
        )
        untouched = False
    # A dump may hold only some of the Secrets, and a runner that is up had credentials.
    unproven = scene.secret_is_missing and scene.source is Source.DUMP and scene.has_runner_up
    if unproven:
        yield note(
            Reason.CREDENTIALS_MISSING,
            f"Secret {scene.namespace}/{scene.secret_name}, which githubConfigSecret names, is not in the "
            "dump. If it does not exist, no further runner can be registered.",
        )
    if scene.secret_is_missing and not unproven:
        yield Finding(
            Reason.CREDENTIALS_MISSING,
            "The credentials are missing, so no runner can be registered.",
            (_no_secret(scene),),
            "Create it, or correct its name in the spec.",
        )
    elif (untouched or bad_bounds) and (problem := spec_problem(spec)):
        yield Finding(
            Reason.INVALID_SPEC, "The spec cannot work.", (sentences(problem),), "Correct the spec."
        )
    elif untouched:
        yield Finding(
            "NotRegistered",
            "The set is not registered with GitHub.",
            (f"it has no annotation {names.SCALE_SET_ID}",),
            "Read the controller's log. Check the credentials, githubConfigUrl and runnerGroup.",
            seen.created_at,
        )


def _parked(scene: Scene) -> Finding | None:
    holders = (scene.set.object if scene.set else None, scene.current)
    parked = [each for each in holders if each and each.status.get("phase") == "Outdated"]
    refused = [each for each in scene.runners.values() if is_refused(each)]
    if not parked and not refused:
        return None
    evidence = tuple(f"{each.kind} {each.name} has phase Outdated" for each in parked[:1])
    evidence += grouped((each.name, describe_trouble(each) or "Outdated") for each in refused)
    what = "ARC has parked the set: " if parked else ""
    return Finding(
        Reason.RUNNER_OUTDATED,
        f"{what}GitHub refused the runner in image {scene.image or '(not shown)'} as too old.",
        evidence,
        "Update the image in the template. ARC 0.14 may stay parked even then; if so, reinstall the release.",
        earliest(each.created_at for each in refused) or (scene.set.changed_at if scene.set else 0.0),
    )


def _tracking_labels(scene: Scene) -> Iterator[Finding]:
    labels = scene.current.meta.labels if scene.current else {}
    if copied := sorted(key for key in labels if key.startswith(TRACKING_PREFIXES)):
        yield note(
            "TrackingLabels",
            f"ARC copied {some(copied)} to the set's children, so Argo CD or Flux may prune them. "
            "Set the controller's flags.excludeLabelPropagationPrefixes.",
        )
