"""Answers from a live cluster. Where one look could mislead, it takes a second."""

import time
from functools import partial

import msgspec

from arcfold.errors import BadInput
from arcfold.explain.arc.churn import PROVEN_UPTIME_S, Churn
from arcfold.explain.arc.listeners import has_young_pod
from arcfold.explain.diagnose import report_on
from arcfold.explain.history import History
from arcfold.explain.logs import Logs
from arcfold.explain.stories import stories_in_log, stories_in_scene
from arcfold.explain.target import Target, not_found, one_set, sets_of
from arcfold.record import Recorder
from arcfold.report.findings import Answer, Finding, SetReport, StoryReport
from arcfold.report.from_cluster import Reader
from arcfold.report.scene import Scene
from events.facts import Observed
from events.objects import PodObject
from specs.fold.engine import Fold

SECOND_LOOK_S = 1.5
WATCH_S = 4.0


def answer_from_cluster(reader: Reader, logs: Logs, target: Target) -> Answer:
    scenes = reader.scenes(target.namespace)
    if not target.name:
        if not scenes:
            raise BadInput(f"there is no scale set in {target.namespace or reader.watched or 'the cluster'}")
        return Answer(_of_all(reader, scenes, target))
    if sets_of(scenes, target):
        return Answer([_of_one(reader, logs, one_set(scenes, target))])
    for key in logs.keys:
        if target.fits(*key.split("/", 1)) and (history := logs.read(key, History)):
            return Answer([report_on(history.scene(time.time()), history)])
    reader.add_pod_warnings([_only(target.name, each) for each in scenes if target.name in each.runners])
    if stories := _stories(scenes, logs, target):
        return Answer(stories=stories)
    gone = "" if logs.keys else " (one that is gone can be found only with REDIS_URL)"
    raise not_found(f"there is no scale set, runner, pod or job {target}{gone}", scenes)


def _only(runner: str, scene: Scene) -> Scene:
    return msgspec.structs.replace(scene, runners={runner: scene.runners[runner]})


def _of_all(reader: Reader, scenes: list[Scene], target: Target) -> list[SetReport]:
    first = _reports(reader, scenes)
    if not any(map(_is_doubtful, first.values())):
        return list(first.values())
    time.sleep(SECOND_LOOK_S)
    second = _reports(reader, reader.scenes(target.namespace))
    return [_confirmed(first.get(key), report) for key, report in second.items()]


def _reports(reader: Reader, scenes: list[Scene]) -> dict[str, SetReport]:
    reader.check_secrets(scenes)
    reader.add_pod_warnings(scenes)
    return {scene.key: report_on(scene) for scene in scenes}


def _of_one(reader: Reader, logs: Logs, scene: Scene) -> SetReport:
    look_closer(reader, scene)
    first = report_on(scene)
    churn, last_words = None, scene.listener_logs
    young = {
        each.object.name: scene.listener_pods[each.object.name].object.uid
        for each in scene.listeners
        if has_young_pod(scene, each)
    }
    if _may_churn(scene):
        churn = _watch(reader, scene, last_words)
    elif _is_doubtful(first):
        time.sleep(SECOND_LOOK_S)
    else:
        return report_on(scene, logs.read(scene.key, History))
    again = sets_of(reader.scenes(scene.namespace), Target(scene.namespace, scene.name))
    scene = again[0] if again else Scene(scene.namespace, scene.name, scene.source, time.time(), scene.shown)
    scene.listener_logs = last_words
    scene.replaced_listener_pods = frozenset(
        name for name, pod in scene.listener_pods.items() if young.get(name) not in (None, pod.object.uid)
    )
    if churn:
        churn.add_to(scene)
    look_closer(reader, scene)
    return _confirmed(first, report_on(scene, logs.read(scene.key, History), churn))


def look_closer(reader: Reader, scene: Scene) -> None:
    reader.check_secrets([scene])
    reader.add_pod_warnings([scene])
    if scene.run_by_arcfold:
        reader.add_events(scene)
        reader.add_holders(scene)
    for name, pod in scene.listener_pods.items():
        if pod.object.exit and not scene.listener_logs.get(name):
            scene.listener_logs[name] = reader.listener_log(pod.object.namespace, name)


def _may_churn(scene: Scene) -> bool:
    if scene.run_by_arcfold or scene.deleting:
        return False
    runners = scene.runners.values()
    all_new = not any(each.job or scene.has_lasted(each.created_at, PROVEN_UPTIME_S) for each in runners)
    wants_runners = scene.current is not None and scene.current.replicas > 0
    pods = scene.listener_pods
    restarting = any(
        has_young_pod(scene, each) or each.object.name not in pods or pods[each.object.name].object.exit
        for each in scene.listeners
        if each.object.spec.image and not each.object.stopped
    )
    return restarting or (wants_runners and all_new)


def _watch(reader: Reader, scene: Scene, last_words: dict[str, str]) -> Churn:
    churn, fold = Churn(), Fold(scene.namespace, scene.name)
    recorder, end = Recorder(reader, scene.namespace, scene.name), time.monotonic() + WATCH_S
    for entry in recorder.entries(lambda: time.monotonic() >= end):
        churn.see(entry, fold.state)
        fold.apply(entry)
        pod = entry.event.object if isinstance(entry.event, Observed) else None
        # At once, since ARC is about to delete the pod and its log.
        if isinstance(pod, PodObject) and pod.name in churn.crashed_listeners:
            last_words[pod.name] = last_words.get(pod.name) or reader.listener_log(pod.namespace, pod.name)
    return churn


def _is_doubtful(report: SetReport) -> bool:
    return any(each.fleeting for each in report.faults)


def _confirmed(first: SetReport | None, second: SetReport) -> SetReport:
    def has_lasted(finding: Finding) -> bool:
        before = first.faults if first else ()
        return any(each.reason == finding.reason and each.fleeting & finding.fleeting for each in before)

    kept = [each for each in second.findings if not each.fleeting or has_lasted(each)]
    return msgspec.structs.replace(second, findings=kept)


def _stories(scenes: list[Scene], logs: Logs, target: Target) -> list[StoryReport]:
    """A log tells more than the objects that are left."""
    present = [story for scene in scenes for story in stories_in_scene(scene, target.name)]
    keys = [key for key in logs.keys if target.namespace in (None, key.partition("/")[0])]
    likely = {f"{each.namespace}/{each.scale_set}" for each in present}
    likely |= {key for key in keys if target.name.startswith(f"{key.partition('/')[2]}-")}
    for key in sorted(keys, key=lambda each: each not in likely):
        if stories := logs.read(key, partial(stories_in_log, name=target.name, now=time.time())):
            return stories
    return present
