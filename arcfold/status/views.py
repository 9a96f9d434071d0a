"""What `status` prints. The verdict is that of `explain`, from a single look."""

from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import msgspec

from arcfold.explain.pods import describe_pod, describe_trouble
from arcfold.explain.render import finding_fields, reason_of
from arcfold.report.findings import SetReport
from arcfold.report.scene import Part, Runner, RunnerState, Scene, Seen
from arcfold.report.sharing import capacity_in, pools_of, share_in
from arcfold.report.words import columns, counted, describe_job, describe_pool, plain, some, span, timestamp
from events.jobs import Job
from events.objects import ListenerObject

MOST_TROUBLED_RUNNERS = 30
MOST_RUNS = 10

_HEALTHY = (
    RunnerState.BUSY,
    RunnerState.IDLE,
    RunnerState.STARTING,
    RunnerState.FINISHED,
    RunnerState.LEAVING,
)
_COLUMNS = (
    *("NAMESPACE", "NAME", "READY", "REASON", "MIN", "MAX", "WANTED"),
    *("BUSY", "IDLE", "STARTING", "TROUBLED", "AGE"),
)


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
    pools = pools_of((each.scene.key, each.scene.status) for each in statuses)
    remarks = [
        *map(describe_pool, pools),
        *(f"{each.scene.key}: {told}" for each in statuses if (told := _told(each.scene))),
    ]
    return "\n".join([*columns(rows), *[""] * bool(remarks), *map(plain, remarks)])


def tree(status: Status) -> str:
    scene, report = status
    children = [_Node(f"{each.reason}: {each.problem}") for each in report.faults]
    children += [_Node(each) for each in (_told(scene), scene.pool and describe_pool(scene.pool)) if each]
    children += [_listener(scene, each) for each in scene.listeners]
    by_owner: dict[str | None, list[Runner]] = {}
    owners = {each.object.uid for each in scene.runner_sets}
    for _, runner in sorted(scene.runners.items()):
        uid = runner.record.object.owner_uid if runner.record else None
        by_owner.setdefault(uid if uid in owners else None, []).append(runner)
    for runner_set in (each.object for each in scene.runner_sets):
        state = "being deleted" if runner_set.deleting else str(runner_set.status.get("phase") or "")
        about = _joined(state, f"wants {runner_set.replicas}", runner_set.spec.template.image)
        runners = _runners(scene, by_owner.pop(runner_set.uid, []))
        children.append(_Node(f"EphemeralRunnerSet {runner_set.name}: {about}", runners))
    children += _runners(scene, by_owner.get(None, []))
    least, most = ("none" if bound is None else bound for bound in scene.bounds)
    scheduled = " and ".join(compress(("min", "max"), scene.scheduled))
    about = _joined(
        "Ready" if not report.faults else "not ready",
        f"min {least}, max {most}",
        f"next change {scene.next_change}" if scene.next_change else "",
        scheduled and f"{scheduled} by the schedule",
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
        "capacity": msgspec.to_builtins(capacity_in(scene.status)),
        "pool": msgspec.to_builtins(share_in(scene.status)),
    }
    if with_runners:
        found["listeners"] = [each.object.name for each in scene.listeners]
        found["runnerSets"] = [each.object.name for each in scene.runner_sets]
        found["runners"] = [_runner_fields(scene, each) for _, each in sorted(scene.runners.items())]
    return found


def _told(scene: Scene) -> str:
    capacity = capacity_in(scene.status)
    return f"GitHub is told a capacity of {capacity.advertised}, for {capacity.reason}" if capacity else ""


def _counts(scene: Scene) -> dict[str, int] | None:
    if Part.RUNNERS not in scene.shown:
        return None
    states = scene.counts()
    counts = {each.value: states[each] for each in (RunnerState.BUSY, RunnerState.IDLE, RunnerState.STARTING)}
    return {**counts, "troubled": sum(states[each] for each in states if each not in _HEALTHY)}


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
    states = [scene.state_of(each) for each in runners]
    users = _users([each for each, state in zip(runners, states, strict=True) if state is RunnerState.BUSY])
    nodes = [
        _Node(f"{counted(states.count(each), 'runner')} {each}", users if each is RunnerState.BUSY else ())
        for each in _HEALTHY
        if each in states
    ]
    troubled = [(each, state) for each, state in zip(runners, states, strict=True) if state not in _HEALTHY]
    for runner, state in troubled[:MOST_TROUBLED_RUNNERS]:
        age = f"{span(scene.now - runner.created_at)} old"
        about = _joined(state, age, describe_job(runner.job) if runner.job else "", describe_trouble(runner))
        nodes.append(_Node(f"{runner.name}: {about}"))
    if rest := troubled[MOST_TROUBLED_RUNNERS:]:
        nodes.append(_Node(f"{len(rest)} more in trouble; -o json lists them"))
    return tuple(nodes)


def _users(busy: list[Runner]) -> tuple[_Node, ...]:
    """Who holds the runners, by workflow run."""
    runs: dict[tuple[str, int], list[Job]] = {}
    for job in (each.job for each in busy if each.job):
        runs.setdefault((job.repository, job.run_id), []).append(job)
    nodes = []
    for (repository, run_id), jobs in sorted(runs.items(), key=lambda run: (-len(run[1]), run[0])):
        about = _joined(
            repository or "an unknown repository", jobs[0].workflow, f"run {run_id}" * bool(run_id)
        )
        nodes.append(_Node(f"{len(jobs)} for {about}: {some([job.name or job.id for job in jobs])}"))
    if rest := nodes[MOST_RUNS:]:
        nodes[MOST_RUNS:] = [_Node(f"{counted(len(rest), 'more run')}; -o json lists them")]
    return tuple(nodes)


def _runner_fields(scene: Scene, runner: Runner) -> dict[str, Any]:
    job = runner.job
    return {
        "name": runner.name,
        "state": scene.state_of(runner),
        "createdAt": timestamp(runner.created_at),
        "node": runner.pod.object.node if runner.pod else "",
        "job": job and {"id": job.id, "name": job.name, "repository": job.repository, "runId": job.run_id},
        "message": describe_trouble(runner),
    }


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _branches(nodes: list[_Node] | tuple[_Node, ...], indent: str) -> Iterator[str]:
    for number, node in enumerate(nodes, 1):
        fork, stem = ("└─ ", "   ") if number == len(nodes) else ("├─ ", "│  ")
        yield indent + fork + plain(node.text)
        yield from _branches(node.children, indent + stem)
