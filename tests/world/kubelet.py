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
        self.next_pod = Pod  # what the next one is played by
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

    def kill_listener(self, pod, reason=None):
        self.pod_of(pod).end(Exit(0, reason))

    def evict(self, pod, exit_code=137):
        self.pod_of(pod).end(Exit(exit_code, None, "Evicted", "The node was low on resource: memory."))

    def preempt(self, pod):
        self._remove(pod, status.PREEMPTED)

    def drain(self, pod):
        self._remove(pod, status.DRAINED)

    def lose_node(self, pod):
        self._remove(pod, status.NODE_LOST, grace_s=0)

    def vanish(self, pod):
        self._remove(pod, grace_s=0)

    def _remove(self, pod, why=None, grace_s=None):
        cluster, pod = self._world.cluster, self.pod_of(pod).object
        with cluster.acting_as(NODE):
            if why:
                conditions = [*pod["status"].get("conditions", ()), status.disruption(*why)]
                cluster.report_pod(pod, {**pod["status"], "conditions": conditions})
            cluster.delete("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"], grace_s=grace_s)

    def output_of(self, pod, container=RUNNER):
        found = self.pod_of(pod)
        return found.output if container == RUNNER else found.init_output.get(container, "")

    def pod_of(self, pod):
        return self.pods[pod["metadata"]["uid"]]

    def _observe(self, change):
        if change.kind != "Pod":
            return
        uid = change.new["metadata"]["uid"]
        if change.old is None:
            self.pods[uid], self.next_pod = self.next_pod(self._world, change.new), Pod
            self._world.soon("pod start", self.pods[uid].become_due)
        pod = self.pods.pop(uid) if change.gone else self.pods[uid]
        if pod.is_gated and not change.new["spec"].get("schedulingGates"):
            pod.sync_soon()
        pod.object, pod.gone = change.new, change.gone
        if (change.gone or "deletionTimestamp" in change.new["metadata"]) and not pod.terminating:
            pod.terminating = True
            pod.kill()
            self._world.soon("pod stop", pod.sync)


class Pod:
    def __init__(self, world, obj):
        self.object, self.output, self.runner = obj, "", None
        self.gone = self.terminating = False
        self.init_output = {}
        self._world = world
        spec = obj["spec"]
        self._init = spec.get("initContainers", ())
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

    @property
    def is_gated(self):
        return bool(self.object["spec"].get("schedulingGates"))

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
                if self._started and self._exit:
                    self._writer.exited(self._main, self._exit, self.output)
                self._report("stopped", self._writer.stopped(Exit(143)))
            about = self.object["metadata"]
            with self._world.cluster.acting_as(NODE):
                self._world.cluster.delete("Pod", about["namespace"], about["name"], grace_s=0)
        elif finished or self._writer.is_over:
            return
        elif self._exit:
            self._report_end(self._exit)
        elif self._due and not self._started and not self.is_gated:
            self._start()

    def _report_end(self, how):
        if how.pod_reason:
            self._warn(how.pod_reason, how.pod_message)
            self._report("evicted", self._writer.evicted(how))
        elif self._started:
            self._report("exited", self._writer.exited(self._main, how, self.output))
        else:
            self._report("stopped", self._writer.stopped(how))

    def _start(self):
        slow = self._fate(fates.SlowStart)
        full = not self.object["spec"].get("nodeName") and self._fate(fates.Unschedulable)
        if full and full.holds_for(self.object["spec"]):
            self._report("unschedulable", {"phase": "Pending", **status.unschedulable(full.message)}, None)
        elif slow and (left_s := self._created_at + slow.seconds - self._world.now) > 0.001:
            self._report("creating", self._writer.creating())
            self._world.after(left_s, self.sync)
        elif set_up := self._fate(fates.SetUpFails):
            self._warn(set_up.reason, set_up.message)
            self._report("creating", self._writer.creating())
        elif pull := self._fate(fates.ImagePullError):
            self._wait("ImagePullBackOff", f'Back-off pulling image "{self._main["image"]}": {pull.message}')
        elif not self._fail_init():
            try:
                environment = {each["name"]: self._value_of(each) for each in self._main.get("env", ())}
            except LookupError as missing:
                self._wait("CreateContainerConfigError", str(missing))
                self._world.after(SECRET_RETRY_S, self.sync)
                return
            self._started = True
            if not (crash := self._fate(fates.Crash)) or crash.after_s:
                self._report("running", self._writer.running())
            self._run(environment)

    def _fail_init(self):
        for container in self._init:
            if fate := self._fate(fates.SidecarCrashes if status.is_sidecar(container) else fates.InitFails):
                self.init_output[container["name"]] = fate.message
                self._report("init ended", self._writer.init_ended(container, fate.exit_code, fate.message))
                return True
        return False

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
        elif why is RunnerEnd.JOB_NOT_FOUND:
            self._exit_with(0, "The job no longer exists, so this ephemeral runner stops.")
        elif not self._fate(fates.StaysUpWhenDeregistered):
            self._exit_with(0, "The runner registration has been deleted from the server.")

    def _exit_with(self, code, last_words):
        if not self._killed:
            self.output += last_words + "\n"
            self._exit = Exit(code)
            self.sync_soon()

    def _wait(self, reason, message):
        self._report(reason, self._writer.waiting(self._main["name"], reason, message))

    def _report(self, step, new_status, node=NODE_NAME):
        if step != self._last_step:
            self._last_step = step
            new_status["conditions"] += status.disruptions_of(self.object)
            with self._world.cluster.acting_as(NODE):
                self._world.cluster.report_pod(self.object, new_status, node)
            if self._writer.is_over:
                self._world.soon("pod stop", self._finish)

    def _finish(self):
        if not self.gone and not self.terminating and self.object["status"]["phase"] not in FINAL_PHASES:
            self._report("stopped", self._writer.stopped(Exit(0)))

    def _warn(self, reason, message):
        with self._world.cluster.acting_as(NODE):
            self._world.cluster.apply([status.warning(self.object, reason, message)])

    def _fate(self, kind):
        about = self.object["metadata"]
        return self._world.kubelet.rules.fate_of(kind, about["uid"], about["namespace"], self._images)
