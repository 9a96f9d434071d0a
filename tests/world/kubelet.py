"""A scheduler, a node and the runner program, with the fates of `sandbox.kubelet.fates`."""

import base64

from sandbox.github.model import RunnerEnd
from sandbox.kubelet import fates, status
from sandbox.kubelet.process import JIT_CONFIG, REPORT_DEPRECATION
from sandbox.kubelet.status import RUNNER, Exit, StatusWriter
from tests.world.cluster import FINAL_PHASES, NODE

NODE_NAME = "node-1"
SECRET_RETRY_S = 5.0


class Kubelet:
    def __init__(self, world):
        self.rules = fates.Rules()
        self.pods = {}  # by UID
        self._world = world
        world.cluster.observers.append(self._observe)

    def set_fate(self, fate, namespace=None, image=None, times=None):
        rule = fates.Rule(fate, namespace, image, times, self.clear_fates)
        self.rules.add(rule)
        return rule

    def clear_fates(self, rule=None):
        self.rules.remove(rule)
        for pod in self.pods.values():
            pod.sync_soon()

    def oom_kill(self, pod):
        self.pod_of(pod).end(Exit(137, "OOMKilled"))

    def evict(self, pod):
        self.pod_of(pod).end(Exit(137, None, "Evicted", "The node was low on resource: memory."))

    def vanish(self, pod):
        """Its node is lost, and the object goes without a last status."""
        about = pod["metadata"]
        with self._world.cluster.acting_as(NODE):
            self._world.cluster.delete("Pod", about["namespace"], about["name"], grace_s=0)

    def output_of(self, pod):
        return self.pod_of(pod).output

    def pod_of(self, pod):
        return self.pods[pod["metadata"]["uid"]]

    def _observe(self, change):
        if change.kind != "Pod":
            return
        uid = change.new["metadata"]["uid"]
        if change.old is None:
            self.pods[uid] = Pod(self._world, change.new)
            self._world.soon("pod start", self.pods[uid].become_due)
        pod = self.pods.pop(uid) if change.gone else self.pods[uid]
        pod.object, pod.gone = change.new, change.gone
        if (change.gone or "deletionTimestamp" in change.new["metadata"]) and not pod.terminating:
            pod.terminating = True
            pod.kill()
            self._world.soon("pod stop", pod.sync)


class Pod:
    def __init__(self, world, obj):
        self.object, self.output, self.runner = obj, "", None
        self.gone = self.terminating = False
        self._world = world
        spec = obj["spec"]
        self._init = [each for each in spec.get("initContainers", ()) if not status.is_sidecar(each)]
        self._main = next(
            (each for each in spec["containers"] if each["name"] == RUNNER), spec["containers"][0]
        )
        self._images = frozenset(each.get("image", "") for each in (*self._init, *spec["containers"]))
        self._writer = StatusWriter(spec)
        self._created_at = world.now
        self._due = self._started = self._killed = False
        self._exit = self._last_step = None

    @property
    def is_working(self):
        return bool(self.runner and self.runner.job and self.runner.online)

    def become_due(self):
        self._due = True
        self.sync()

    def sync_soon(self):
        self._world.soon("pod status", self.sync)

    def kill(self):
        self._killed = True
        if self.runner:
            self._world.github.disconnect_runner(self.runner)

    def end(self, how):
        self.kill()
        self._exit = self._exit or how
        self.sync_soon()

    def sync(self):
        if self.gone or (self.terminating and self._fate(fates.StuckTerminating)):
            return
        finished = self.object["status"].get("phase") in FINAL_PHASES
        if self.terminating:
            if not finished:
                self._report_end(self._exit or Exit(143))
            about = self.object["metadata"]
            with self._world.cluster.acting_as(NODE):
                self._world.cluster.delete("Pod", about["namespace"], about["name"], grace_s=0)
        elif self._exit and not finished:
            self._report_end(self._exit)
        elif self._due and not self._started and not finished:
            self._start()

    def _report_end(self, how):
        if self._started and not how.pod_reason and how is self._exit:
            self._report("exited", self._writer.exited(self._main, how, self.output))
        else:
            last = self.object["status"] if "containerStatuses" in self.object["status"] else None
            ended = self._writer.killed(last, how)
            self._report("killed", {key: value for key, value in ended.items() if value is not None})

    def _start(self):
        slow = self._fate(fates.SlowStart)
        if not self.object["spec"].get("nodeName") and (full := self._fate(fates.Unschedulable)):
            self._report("unschedulable", {"phase": "Pending", **status.unschedulable(full.message)}, None)
        elif slow and (left_s := self._created_at + slow.seconds - self._world.now) > 0.001:
            self._wait("ContainerCreating")
            self._world.after(left_s, self.sync)
        elif pull := self._fate(fates.ImagePullError):
            self._wait("ImagePullBackOff", f'Back-off pulling image "{self._main["image"]}": {pull.message}')
        elif self._init and (broken := self._fate(fates.InitFails)):
            self._report("failed", self._writer.init_failed(self._init[0], broken.exit_code, broken.message))
        else:
            try:
                environment = {each["name"]: self._value_of(each) for each in self._main.get("env", ())}
            except LookupError as missing:
                self._wait("CreateContainerConfigError", str(missing))
                self._world.after(SECRET_RETRY_S, self.sync)
                return
            self._started = True
            self._report("running", self._writer.running())
            self._run(environment)

    def _value_of(self, variable):
        source = variable.get("valueFrom", {}).get("secretKeyRef")
        if not source:
            return variable.get("value", "")
        secret = self._world.cluster.peek("Secret", self.object["metadata"]["namespace"], source["name"])
        if source["key"] not in (secret or {}).get("data", {}):
            raise LookupError(f'secret "{source["name"]}" not found')
        return base64.b64decode(secret["data"][source["key"]]).decode()

    def _run(self, environment):
        runner = self._world.github.claim_jit_config(environment.get(JIT_CONFIG, ""))
        if crash := self._fate(fates.Crash):
            hidden = isinstance(crash, fates.Deprecated) and environment.get(REPORT_DEPRECATION) != "1"
            code = 0 if hidden else crash.exit_code
            self._world.after(crash.after_s, lambda: self._exit_with(code, crash.message))
        elif runner is None or self._fate(fates.NeverConnects):
            self.output += "Runner connect error. Retrying until reconnected.\n"
        else:
            self.runner = runner
            self._world.soon("connect", self._connect)

    def _connect(self):
        if not self._killed:
            self.output += "Connected to GitHub\nListening for Jobs\n"
            self._world.github.connect_runner(self.runner, self._on_end)

    def _on_end(self, why):
        if why is RunnerEnd.JOB_FINISHED:
            if not self._fate(fates.HangsAfterJob):
                self._exit_with(0, "Job completed")
        elif not self._fate(fates.StaysUpWhenDeregistered):
            self._exit_with(0, "The runner registration has been deleted from the server.")

    def _exit_with(self, code, last_words):
        if not self._killed:
            self.output += last_words + "\n"
            self._exit = Exit(code)
            self.sync_soon()

    def _wait(self, reason, message=None):
        self._report(reason, self._writer.waiting(self._main["name"], reason, message))

    def _report(self, step, new_status, node=NODE_NAME):
        if step != self._last_step:
            self._last_step = step
            with self._world.cluster.acting_as(NODE):
                self._world.cluster.report_pod(self.object, new_status, node)

    def _fate(self, kind):
        about = self.object["metadata"]
        return self._world.kubelet.rules.fate_of(kind, about["uid"], about["namespace"], self._images)
