"""One pod's life on the node. `sync` takes whatever step is due, and is safe to repeat after an error."""

import base64
import time
from collections.abc import Callable, Sequence

from sandbox.cluster import MERGE_PATCH, Cluster, Object
from sandbox.github.simulator import GitHub
from sandbox.kubelet import status
from sandbox.kubelet.fates import (
    Crash,
    F,
    ImagePullError,
    InitFails,
    Rules,
    SetUpFails,
    SidecarCrashes,
    SlowStart,
    StuckTerminating,
    Unschedulable,
)
from sandbox.kubelet.process import RunnerProcess
from sandbox.kubelet.status import FINAL_PHASES, RUNNER, Exit, StatusWriter

NODE_NAME = "sandbox-node"
_SECRET_RETRY_S = 1.0
_FINAL_PHASE_LAG_S = 1.0
_SIGTERM = Exit(143)
_STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class _MissingSecretError(Exception):
    pass


class Pod:
    def __init__(
        self,
        obj: Object,
        cluster: Cluster,
        simulators: Sequence[GitHub],
        rules: Rules,
        schedule: Callable[["Pod", float], None],
    ) -> None:
        metadata, spec = obj["metadata"], obj["spec"]
        self.uid: str = metadata["uid"]
        self.namespace: str = metadata["namespace"]
        self.name: str = metadata["name"]
        self.terminating = False
        self.gone = False
        self.process = RunnerProcess(simulators, self._fate, self._sync_after)
        self._cluster = cluster
        self._rules = rules
        self._schedule = schedule
        self._path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self._init: list[Object] = spec.get("initContainers", [])
        self._containers: list[Object] = spec["containers"]
        self._runner = next((each for each in self._containers if each["name"] == RUNNER), None)
        self._main = self._runner or self._containers[0]
        self._images = frozenset(each.get("image", "") for each in (*self._init, *self._containers))
        self._writer = StatusWriter(spec)
        self._seen_at = time.monotonic()
        self._bound = bool(spec.get("nodeName"))
        self._finished = obj.get("status", {}).get("phase") in FINAL_PHASES
        self._started = False
        self._removed = False
        self._forced_exit: Exit | None = None
        self._last_step: str | None = None
        self._over_at: float | None = None
        self._object = obj
        self._init_output: dict[str, str] = {}

    def output(self, container: str) -> str:
        return self.process.output if container == RUNNER else self._init_output.get(container, "")

    def observe(self, obj: Object, *, gone: bool = False) -> None:
        """Take in what the watch saw. The runner dies here, since a backlog of writes must not spare it."""
        if self._is_gated and not obj.get("spec", {}).get("schedulingGates"):
            self._sync_after(0)
        self._object = self._object if gone else obj
        self._bound |= bool(obj.get("spec", {}).get("nodeName"))
        self._finished |= obj.get("status", {}).get("phase") in FINAL_PHASES
        self.gone |= gone
        if not self.terminating and (gone or "deletionTimestamp" in obj["metadata"]):
            self.process.kill(pod_deleted=not status.disruptions_of(obj))
            self.terminating = True
            self._sync_after(0)

    def force_exit(self, end: Exit) -> None:
        self.process.kill(pod_deleted=False)
        self._forced_exit = end
        self._sync_after(0)

    def disrupt(self, reason: str, message: str) -> None:
        """What the scheduler or the taint manager writes before it deletes the pod."""
        patch = {"status": {"conditions": [status.disruption(reason, message)]}}
        self._cluster.send("PATCH", f"{self._path}/status", patch, content_type=_STRATEGIC_PATCH)

    def sync(self) -> None:
        if self.gone:
            return
        if self.terminating:
            self._terminate()
        elif self._finished:
            return
        elif self._forced_exit and self._forced_exit.pod_reason:
            self._warn(self._forced_exit.pod_reason, self._forced_exit.pod_message or "")
            self._report("evicted", self._writer.evicted(self._forced_exit))
        elif self._over_at is not None:
            if (left_s := self._over_at + _FINAL_PHASE_LAG_S - time.monotonic()) > 0:
                self._sync_after(left_s)
            else:
                self._report("stopped", self._writer.stopped(Exit(0)))
        elif not self._started:
            if self._bind():
                self._start()
        elif end := self.process.exit or self._forced_exit:
            self._report("exited", self._writer.exited(self._main, end, self.process.output))

    @property
    def _is_gated(self) -> bool:
        return bool(self._object["spec"].get("schedulingGates"))

    def _bind(self) -> bool:
        if self._bound or self._is_gated:
            return self._bound
        if (fate := self._fate(Unschedulable)) and fate.holds_for(self._object["spec"]):
            self._patch(f"unschedulable: {fate.message}", status.unschedulable(fate.message))
            return False
        binding = {"metadata": {"name": self.name, "uid": self.uid}, "target": {"name": NODE_NAME}}
        self._cluster.send("POST", f"{self._path}/binding", binding)
        self._bound = True
        return True

    def _start(self) -> None:
        slow = self._fate(SlowStart)
        if slow and (remaining_s := self._seen_at + slow.seconds - time.monotonic()) > 0:
            self._report("creating", self._writer.creating())
            self._sync_after(remaining_s)
        elif set_up := self._fate(SetUpFails):
            self._warn(set_up.reason, set_up.message)
            self._report("creating", self._writer.creating())
        elif pull := self._fate(ImagePullError):
            image = self._main.get("image")
            first_user = next(each for each in (*self._init, self._main) if each.get("image") == image)
            self._wait(first_user, "ImagePullBackOff", f'Back-off pulling image "{image}": {pull.message}')
        elif not self._fail_init():
            self._run()

    def _fail_init(self) -> bool:
        for container in self._init:
            if fate := self._fate(SidecarCrashes) if status.is_sidecar(container) else self._fate(InitFails):
                output = self._init_output[container["name"]] = fate.message + "\n"
                self._report("init ended", self._writer.init_ended(container, fate.exit_code, output))
                return True
        return False

    def _run(self) -> None:
        try:
            environment = self._environment(self._runner) if self._runner else None
        except _MissingSecretError as missing:
            self._wait(self._main, "CreateContainerConfigError", str(missing))
            self._sync_after(_SECRET_RETRY_S)
            return
        if not (crash := self._fate(Crash)) or crash.after_s:
            self._report("running", self._writer.running())
        self._started = True
        if environment is not None:
            self.process.start(environment)
        if self._forced_exit:
            self._sync_after(0)

    def _environment(self, container: Object) -> dict[str, str]:
        environment: dict[str, str] = {}
        secrets: dict[str, Object | None] = {}
        for variable in container.get("env", ()):
            reference = variable.get("valueFrom", {}).get("secretKeyRef")
            if reference is None:
                environment[variable["name"]] = variable.get("value", "")
                continue
            name, key = reference["name"], reference["key"]
            if name not in secrets:
                secrets[name] = self._cluster.get("Secret", self.namespace, name)
            data = (secrets[name] or {}).get("data", {})
            if key in data:
                environment[variable["name"]] = base64.b64decode(data[key]).decode(errors="replace")
            elif not reference.get("optional"):
                raise _MissingSecretError(
                    f"couldn't find key {key} in Secret {self.namespace}/{name}"
                    if secrets[name]
                    else f'secret "{name}" not found'
                )
        return environment

    def _terminate(self) -> None:
        if self._removed or not self._bound or self._fate(StuckTerminating):
            return
        if not self._finished:
            # A runner that had exited before the deletion keeps its own exit code.
            if self._started and (end := self.process.exit or self._forced_exit):
                self._writer.exited(self._main, end, self.process.output)
            self._report("stopped", self._writer.stopped(_SIGTERM))
        self._cluster.delete("Pod", self.namespace, self.name, grace_s=0, uid=self.uid)
        self._removed = True

    def _wait(self, container: Object, reason: str, message: str) -> None:
        self._report(f"{reason}: {message}", self._writer.waiting(container["name"], reason, message))

    def _report(self, step: str, new_status: Object) -> None:
        new_status["conditions"] += status.disruptions_of(self._object)
        self._patch(step, new_status)
        self._finished |= new_status["phase"] in FINAL_PHASES
        if self._writer.is_over and self._over_at is None:
            self._over_at = time.monotonic()
            self._sync_after(_FINAL_PHASE_LAG_S)

    def _warn(self, reason: str, message: str) -> None:
        self._cluster.apply([status.warning(self._object, reason, message)])

    def _patch(self, step: str, new_status: Object) -> None:
        if step != self._last_step:
            # With the UID, the patch cannot land on a later pod of the same name.
            patch = {"metadata": {"uid": self.uid}, "status": new_status}
            self._cluster.send("PATCH", f"{self._path}/status", patch, content_type=MERGE_PATCH)
            self._last_step = step

    def _fate(self, kind: type[F]) -> F | None:
        return self._rules.fate_of(kind, self.uid, self.namespace, self._images)

    def _sync_after(self, delay_s: float) -> None:
        self._schedule(self, delay_s)
