"""What goes wrong with the listeners of stock ARC. Without a working one, no job is ever assigned."""

import re
from collections.abc import Iterator

from arcfold.explain.pods import advice_for, describe_pod
from arcfold.report.findings import Finding, note
from arcfold.report.scene import Part, Scene, Seen, Source
from arcfold.report.words import kubectl, some, span
from events.objects import ListenerObject
from specs.kube import names
from specs.kube.output import joined_lines
from specs.status.diagnosis import Reason

YOUNG_POD_S = 60.0
REMOVAL_S = 120.0

_DEAD_ID = re.compile(r"(?i)RunnerScaleSetNotFound|no runner scale set found|scale ?set\b[^|]{0,60}not found")
_CONFLICT = re.compile(r"(?i)SessionConflict|already has an active session")
_REFUSED = re.compile(r"(?i)\b40[13]\b|bad credentials|unauthorized")


def listener_findings(scene: Scene) -> Iterator[Finding]:
    live = [each for each in scene.listeners if not each.object.deleting]
    for listener in live:
        if cause := _on_dead_id(scene, listener) or _without_runner_set(scene, listener):
            yield cause
        else:
            yield from filter(None, (_no_runner_set_dumped(scene, listener.object), _pod(scene, listener)))
    for listener in scene.listeners:
        if scene.has_lasted(listener.deleted_at, REMOVAL_S):
            yield Finding(
                "ListenerMissing",
                "The listener is stuck in deletion, and ARC makes no other until it is gone.",
                (f"{listener.object.name} is held by {', '.join(listener.object.finalizers)}",),
                "Check that ARC's controller runs, and that the listener's pod is not stuck terminating.",
                listener.deleted_at,
            )
    if len(live) > 1:
        live.sort(key=lambda each: each.created_at)
        yield Finding(
            Reason.SESSION_CONFLICT,
            "The set has several listeners, which ARC leaves behind when the group or the URL is edited.",
            (some([each.object.name for each in live]),),
            f"Delete the oldest: {_delete(live[0].object)}.",
            live[-1].created_at,
            fleeting=frozenset({live[0].object.name}),
        )
    if Part.LISTENERS in scene.shown and scene.scale_set_id and not scene.listeners:
        yield Finding(
            "ListenerMissing",
            "The set has no listener, so it gets no jobs.",
            (f"no AutoscalingListener names {scene.key}",),
            "Read the controller's log. With updateStrategy: eventual, ARC first waits for all old runners "
            "to go, which idle ones never do: delete those.",
            fleeting=frozenset({scene.name}),
        )


def has_young_pod(scene: Scene, listener: Seen[ListenerObject]) -> bool:
    """ARC replaces a listener's pod as soon as it fails, so a crash loop shows only as one that stays new."""
    pod = scene.listener_pods.get(listener.object.name)
    if not pod or not listener.created_at or scene.has_lasted(pod.created_at, YOUNG_POD_S):
        return False
    return pod.created_at > listener.created_at + 1


def forget_registration(scene: Scene) -> str:
    return kubectl(scene.namespace, "annotate", "autoscalingrunnerset", scene.name, f"{names.SCALE_SET_ID}-")


def _delete(listener: ListenerObject) -> str:
    return kubectl(listener.namespace, "delete", "autoscalinglistener", listener.name)


def _last_words(scene: Scene, name: str) -> str:
    pod = scene.listener_pods.get(name)
    ending = pod.object.exit if pod else None
    return joined_lines((ending.message if ending else "") or scene.listener_logs.get(name, ""))


def _register_again(scene: Scene, listener: ListenerObject) -> str:
    return f"run {forget_registration(scene)} and then {_delete(listener)}"


def _on_dead_id(scene: Scene, seen: Seen[ListenerObject]) -> Finding | None:
    listener, recorded = seen.object, scene.scale_set_id
    polled, words = listener.spec.scale_set_id, _last_words(scene, listener.name)
    problem = f"The listener is on a dead scale set id, {polled}, so it gets no jobs."
    if polled and recorded and polled != recorded:
        evidence = f"{listener.name} has runnerScaleSetId {polled}, but the set is registered as {recorded}"
        fix = f"Run {_delete(listener)}; ARC makes a new one with the right id."
        return Finding("ListenerOnDeadId", problem, (evidence,), fix)
    if _DEAD_ID.search(words) and "ephemeralrunnerset" not in words.lower():
        fix = (
            f"The scale set was deleted at GitHub. To register it again, {_register_again(scene, listener)}."
        )
        return Finding("ListenerOnDeadId", problem, (f"{listener.name}: {words}",), fix)
    return None


def _without_runner_set(scene: Scene, seen: Seen[ListenerObject]) -> Finding | None:
    listener, wanted = seen.object, seen.object.spec.runner_set
    target = next((each for each in scene.runner_sets if each.object.name == wanted), None)
    gone = Part.RUNNER_SETS in scene.shown or f'"{wanted}" not found' in _last_words(scene, listener.name)
    if not wanted or not (target.object.deleting if target else gone):
        return None
    evidence = f"{listener.name} scales EphemeralRunnerSet {wanted}, which "
    evidence += "is being deleted" if target else "does not exist"
    current = scene.current
    return Finding(
        "ListenerWithoutRunnerSet",
        "The listener points at a missing runner set, so it crashes and no runner is started.",
        (evidence + (f"; the current one is {current.name}" if current else ""),),
        f"Run {_delete(listener)}; ARC makes a new one for the current runner set.",
        target.deleted_at if target else max(current.created_at, seen.created_at) if current else 0.0,
        fleeting=frozenset({listener.name}),
    )


def _no_runner_set_dumped(scene: Scene, listener: ListenerObject) -> Finding | None:
    """A cluster whose only runner set is gone gives the same dump as one that was not asked for them."""
    wanted = listener.spec.runner_set
    if scene.source is not Source.DUMP or Part.RUNNER_SETS in scene.shown or not (wanted and scene.set):
        return None
    evidence = f"{listener.name} scales EphemeralRunnerSet {wanted}, which is not in the dump"
    check = kubectl(scene.namespace, "get", "ephemeralrunnerset", wanted)
    has_runners = any(name.startswith(f"{wanted}-runner-") for name in scene.runners)
    if has_runners or not scene.shown & {Part.RUNNERS, Part.PODS, Part.LISTENER_PODS}:
        return note("ListenerWithoutRunnerSet", f"{evidence}. Check that it exists: {check}.")
    return Finding(
        "ListenerWithoutRunnerSet",
        "The listener points at a missing runner set, so no runner is started, "
        "unless the dump left runner sets out.",
        (evidence,),
        f"If {check} finds none, check that ARC's controller runs, then run {_delete(listener)}.",
    )


def _pod(scene: Scene, seen: Seen[ListenerObject]) -> Finding | None:
    listener, pod = seen.object, scene.listener_pods.get(seen.object.name)
    # A listener with no image is arcfold's, and never has a pod.
    if listener.stopped or Part.LISTENER_PODS not in scene.shown or not (pod or listener.spec.image):
        return None
    if not pod:
        return _crashing(scene, listener, "it has no pod", fleeting=frozenset({listener.name}))
    ending, obstacle = pod.object.exit, pod.object.obstacle
    if obstacle and obstacle.reason != "CrashLoopBackOff":
        evidence = (f"{listener.name}: {describe_pod(pod.object)}",)
        fix = f"{advice_for(obstacle)} The listener's template is listenerTemplate."
        problem = "The listener's pod cannot start, so the set gets no jobs."
        return Finding("ListenerNotStarting", problem, evidence, fix, pod.created_at)
    if obstacle or (ending and not (ending.code == 0 and pod.object.deleting)):
        how = describe_pod(pod.object).replace(f"container {names.RUNNER_CONTAINER} ", "", 1)
        return _crashing(scene, listener, how + (f", after {pod.failures} restarts" if pod.failures else ""))
    if listener.name in scene.replaced_listener_pods:
        return _crashing(scene, listener, "its pod was new, and was replaced again within seconds")
    if has_young_pod(scene, seen):
        return note(
            "ListenerRestarted",
            f"The listener's pod is {span(pod.created_at - seen.created_at)} newer than the listener. "
            "If it is new again whenever you look, it is crash-looping: read its log.",
            pod.created_at,
        )
    return None


def _crashing(
    scene: Scene, listener: ListenerObject, how: str, fleeting: frozenset[str] = frozenset()
) -> Finding:
    words = _last_words(scene, listener.name)
    fix = (
        f"Read {kubectl(listener.namespace, 'logs', listener.name)}. If GitHub answers 404, the listener "
        f"is on a dead id ({listener.spec.scale_set_id}): {_register_again(scene, listener)}."
    )
    if _CONFLICT.search(words):
        fix = "Another listener holds this scale set's session: stop it, or rename one of the two sets."
    elif _REFUSED.search(words):
        fix = f"GitHub refuses the credentials. Renew them, then run {_delete(listener)}."
    said = (f"its last words: {words}",) if words and words not in how else ()
    problem = "The listener is crash-looping or down, so the set gets no jobs."
    return Finding("ListenerCrashing", problem, (f"{listener.name}: {how}", *said), fix, fleeting=fleeting)
