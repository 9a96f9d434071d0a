"""What `status` prints. The verdict is that of `explain`, from a single look."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from arcfold.explain.findings import SetReport
from arcfold.explain.pods import describe_pod, describe_trouble
from arcfold.explain.render import finding_fields, reason_of
from arcfold.explain.scene import Doing, Part, Runner, Scene, Seen
from arcfold.explain.words import describe_job, plain, span, timestamp
from arcfold.replay.words import counted
from events.objects import ListenerObject

MOST_TROUBLED_RUNNERS = 30

_HEALTHY = (Doing.BUSY, Doing.IDLE, Doing.STARTING, Doing.FINISHED, Doing.LEAVING)
_COLUMNS = (
    *("NAMESPACE", "NAME", "READY", "REASON", "MIN", "MAX", "WANTED"),
    *("BUSY", "IDLE", "STARTING", "TROUBLED", "AGE"),
)
_JUST_MADE_S = 10.0


class Status(NamedTuple):
    scene: Scene
    report: SetReport


class _Node(NamedTuple):
    text: str
    children: tuple["_Node", ...] = ()


def table(statuses: list[Status]) -> str:
    rows = [_COLUMNS, *map(_row, statuses)]
    if any(changes := [each.scene.next_change for each in statuses]):
        rows = [(*row, plain(cell or "-")) for row, cell in zip(rows, ("NEXT CHANGE", *changes), strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def tree(status: Status) -> str:
    scene, report = status
    children = [_Node(f"{each.reason}: {each.problem}") for each in report.faults]
    children += [_listener(scene, each) for each in scene.listeners]
    unowned = dict(sorted(scene.runners.items()))
    for seen in scene.runner_sets:
        runner_set = seen.object
        mine = [
            each
            for each in unowned.values()
            if each.record and each.record.object.owner_uid == runner_set.uid
        ]
        unowned = {name: unowned[name] for name in sorted(unowned.keys() - {each.name for each in mine})}
        state = "being deleted" if runner_set.deleting else str(runner_set.status.get("phase") or "")
        about = _joined(state, f"wants {runner_set.replicas}", runner_set.spec.template.image)
        children.append(_Node(f"EphemeralRunnerSet {runner_set.name}: {about}", _runners(scene, mine)))
    children += _runners(scene, list(unowned.values()))
    least, most = scene.bounds
    about = _joined(
        "Ready" if not report.faults else "not ready",
        f"min {least}, max {'none' if most is None else most}",
        f"next change {scene.next_change}" if scene.next_change else "",
        scene.set.object.spec.access.url if scene.set else "",
        report.controller and f"run by {report.controller}",
    )
    lines = [plain(f"AutoscalingRunnerSet {scene.key}: {about}"), *_branches(children, "")]
    if report.faults:
        lines.append(plain(f"For the evidence and the fix: arcfold explain {scene.key}"))
    return "\n".join(lines)


def fields(status: Status, *, with_runners: bool) -> dict[str, Any]:
    scene, report = status
    least, most = scene.bounds
    found = {
        "namespace": scene.namespace,
        "name": scene.name,
        "ready": not report.faults,
        "reason": reason_of(report),
        "problems": [finding_fields(each) for each in report.faults],
        "controller": report.controller,
        "phase": str(scene.set.object.status.get("phase") or "") if scene.set else "",
        "scaleSetId": scene.scale_set_id or None,
        "minRunners": least,
        "maxRunners": most,
        "nextChange": scene.next_change,
        "wanted": scene.current.replicas if scene.current else None,
        "counts": _counts(scene),
    }
    if with_runners:
        found["listeners"] = [each.object.name for each in scene.listeners]
        found["runnerSets"] = [each.object.name for each in scene.runner_sets]
        found["runners"] = [_runner_fields(scene, each) for _, each in sorted(scene.runners.items())]
    return found


def _doing(scene: Scene, runner: Runner) -> Doing:
    """Every runner is without a pod for a moment."""
    doing = scene.doing(runner)
    is_new = doing is Doing.NO_POD and not scene.has_lasted(runner.created_at, _JUST_MADE_S)
    return Doing.STARTING if is_new and runner.status("phase") != "Running" else doing


def _counts(scene: Scene) -> dict[str, int] | None:
    if Part.RUNNERS not in scene.shown:
        return None
    doings = [_doing(scene, each) for each in scene.runners.values()]
    counts = {doing.value: doings.count(doing) for doing in (Doing.BUSY, Doing.IDLE, Doing.STARTING)}
    return {**counts, "troubled": sum(each not in _HEALTHY for each in doings)}


def _row(status: Status) -> tuple[str, ...]:
    scene, report = status
    counts = _counts(scene)
    cells = (
        *(scene.namespace, scene.name, not report.faults, reason_of(report), *scene.bounds),
        scene.current.replicas if scene.current else None,
        *(counts.values() if counts else "????"),
        span(scene.now - scene.set.created_at) if scene.set else None,
    )
    return tuple("-" if cell is None else plain(str(cell)) for cell in cells)


def _listener(scene: Scene, seen: Seen[ListenerObject]) -> _Node:
    listener, pod = seen.object, scene.listener_pods.get(seen.object.name)
    if listener.deleting or listener.stopped:
        state = "being deleted" if listener.deleting else "stopped"
    elif pod:
        state = describe_pod(pod.object).replace("container runner ", "its pod ", 1)
    elif listener.spec.image:
        state = "no pod" if Part.LISTENER_PODS in scene.shown else ""
    else:
        state = "session open" if listener.status.get("sessionId") else "no session"
    about = _joined(f"scale set {listener.spec.scale_set_id}", state)
    return _Node(f"AutoscalingListener {listener.namespace}/{listener.name}: {about}")


def _runners(scene: Scene, runners: list[Runner]) -> tuple[_Node, ...]:
    doings = [_doing(scene, each) for each in runners]
    nodes = [_Node(f"{counted(doings.count(each), 'runner')} {each}") for each in _HEALTHY if each in doings]
    troubled = [(each, doing) for each, doing in zip(runners, doings, strict=True) if doing not in _HEALTHY]
    for runner, doing in troubled[:MOST_TROUBLED_RUNNERS]:
        age = f"{span(scene.now - runner.created_at)} old"
        about = _joined(doing, age, describe_job(runner.job) if runner.job else "", describe_trouble(runner))
        nodes.append(_Node(f"{runner.name}: {about}"))
    if rest := troubled[MOST_TROUBLED_RUNNERS:]:
        nodes.append(_Node(f"{len(rest)} more in trouble; -o json lists them"))
    return tuple(nodes)


def _runner_fields(scene: Scene, runner: Runner) -> dict[str, Any]:
    job = runner.job
    return {
        "name": runner.name,
        "state": _doing(scene, runner),
        "createdAt": timestamp(runner.created_at),
        "node": runner.pod.object.node if runner.pod else "",
        "job": {"id": job.id, "name": job.name, "repository": job.repository, "runId": job.run_id}
        if job
        else None,
        "message": describe_trouble(runner),
    }


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _branches(nodes: list[_Node] | tuple[_Node, ...], indent: str) -> Iterator[str]:
    for number, node in enumerate(nodes, 1):
        fork, stem = ("└─ ", "   ") if number == len(nodes) else ("├─ ", "│  ")
        yield indent + fork + plain(node.text)
        yield from _branches(node.children, indent + stem)
