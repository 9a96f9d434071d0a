"""Commands that make and remove one runner: its object, registration, Secret and pod."""

import base64
from contextlib import suppress

from events import commands as c
from events.failures import CallFailed, Cause
from events.objects import Kind, PodWarning, Ref
from events.results import (
    LogRead,
    RunnerDeregistered,
    RunnerRegistered,
    RunnersChecked,
    Standing,
    WarningsRead,
)
from specs.kube import names
from specs.kube.build import object_metadata
from specs.kube.output import last_words
from specs.kube.pods import warnings_among
from workers.github import ActionsClient, Runner
from workers.worker.handlers.task import ClaimLost, Task

LAST_REMOVAL_ATTEMPTS = 3
# Enough to reach back past a long stack.
LOG_TAIL_LINES = 300
LOG_TAIL_BYTES = 128_000


def create_runner(task: Task, command: c.CreateRunner) -> None:
    task.fence()
    task.saw(Kind.RUNNER, task.cluster.create(Kind.RUNNER, task.body["metadata"]["namespace"], task.body))


def create_pod(task: Task, command: c.CreatePod) -> None:
    namespace = task.body["metadata"]["namespace"]
    task.saw(
        Kind.POD, task.cluster.create_fenced(Kind.POD, namespace, task.body, task.fence, command.timeout_s)
    )


def register(task: Task, command: c.RegisterRunner) -> None:
    client, runner = task.connections.client(command.access), command.runner
    if task.body:
        _ensure_proxy_secret(task, command)
    task.fence()
    config = client.generate_jit_config(command.scale_set_id, runner.name, command.work_folder)
    task.result = RunnerRegistered(config.runner.id)
    values = {
        names.JIT_KEY: config.encoded,
        "runnerName": runner.name,
        "runnerId": str(config.runner.id),
        "scaleSetId": str(command.scale_set_id),
    }
    about = object_metadata(runner.namespace, runner.name, command.secret_meta, runner)
    try:
        task.fence()
    except ClaimLost:
        # Whoever took over may have looked for this registration before it existed.
        for _ in range(LAST_REMOVAL_ATTEMPTS):
            with suppress(CallFailed):
                client.remove_runner(config.runner.id)
                break
        raise
    task.cluster.create("Secret", runner.namespace, {"metadata": about, "stringData": values})


def deregister(task: Task, command: c.DeregisterRunner) -> None:
    client, runner_id, existed = task.connections.client(command.access), command.runner_id, None
    if command.look_first or not runner_id:
        found = _find(client, command.name, runner_id)
        # A namesake in another scale set is not ours to remove.
        existed = found is not None and found.scale_set_id in (0, command.scale_set_id)
        runner_id = found.id if found and existed else 0
    if runner_id:
        task.fence()
        client.remove_runner(runner_id)
    task.result = RunnerDeregistered(existed)


def check_runners(task: Task, command: c.CheckRunners) -> None:
    client = task.connections.client(command.access)
    task.fence()
    found = {name: _find(client, name, runner_id) for name, runner_id in command.runner_ids.items()}
    task.result = RunnersChecked({name: _standing(runner) for name, runner in found.items()})


def remove_pod(task: Task, command: c.RemovePod) -> None:
    pod = command.pod
    if pod.uid:
        task.delete(pod)
        # Terminating is as good as gone: it neither serves nor counts toward maxRunners.
        task.gone.append(pod)
    task.delete(Ref("Secret", pod.namespace, pod.name))
    for kind in ("Pod", "Secret") if command.hooks else ():
        for raw in task.cluster.list(kind, pod.namespace, labels=f"{names.HOOK_LABEL}={pod.name}")[0]:
            task.delete(Ref(kind, pod.namespace, raw["metadata"]["name"], raw["metadata"]["uid"]))


def mark_pod(task: Task, command: c.MarkPod) -> None:
    pod = command.pod
    with task.rights.using("patch pods", pod.namespace):
        task.fence()
        task.cluster.patch(Kind.POD, pod.namespace, pod.name, task.body)


def read_log(task: Task, command: c.ReadLog) -> None:
    pod, container, tail = command.pod, command.init_container or names.RUNNER_CONTAINER, ""
    warnings: tuple[PodWarning, ...] = ()
    with suppress(CallFailed), task.rights.using("get pods/log", pod.namespace):
        tail = task.cluster.pod_log(pod.namespace, pod.name, container, LOG_TAIL_LINES, LOG_TAIL_BYTES)
    with suppress(CallFailed):
        warnings = _warnings(task, pod)
    task.result = LogRead(last_words(tail), warnings)


def read_warnings(task: Task, command: c.ReadWarnings) -> None:
    task.result = WarningsRead({pod.name: _warnings(task, pod) for pod in command.pods})


def _warnings(task: Task, pod: Ref) -> tuple[PodWarning, ...]:
    about = f"involvedObject.kind={Kind.POD},involvedObject.name={pod.name}"
    with task.rights.using("list events", pod.namespace):
        return warnings_among(task.cluster.list("Event", pod.namespace, fields=about)[0])


def _find(client: ActionsClient, name: str, runner_id: int) -> Runner | None:
    return client.get_runner(runner_id) if runner_id else client.find_runner(name)


def _standing(runner: Runner | None) -> Standing:
    if runner is None:
        return Standing.GONE
    if runner.online is False:  # first, since GitHub has called offline runners busy that never had a job
        return Standing.OFFLINE
    if runner.busy:
        return Standing.BUSY
    return Standing.REGISTERED if runner.busy is None else Standing.IDLE


def _ensure_proxy_secret(task: Task, command: c.RegisterRunner) -> None:
    """Compared before each registration, so that rotated proxy credentials reach the next runner."""
    about = task.body["metadata"]
    values = task.connections.proxy_environment(command.access)
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    existing = task.cluster.find("Secret", about["namespace"], about["name"])
    if existing and existing.get("data") == data:
        return
    task.fence()
    if existing:
        task.cluster.patch("Secret", about["namespace"], about["name"], {"data": data})
        return
    try:
        task.cluster.create("Secret", about["namespace"], {**task.body, "data": data})
    except CallFailed as error:
        if error.cause != Cause.ALREADY_EXISTS:
            raise
