"""Every status that a real kubelet (1.34, with containerd) wrote for 30 pods, and a pod to repeat them."""

import json
from pathlib import Path

from tests.world.cluster import NODE
from tests.world.kubelet import NODE_NAME, Pod

_LINES = Path(__file__).with_name("pod-statuses.jsonl").read_text().splitlines()
RECORDED = {each["case"]: each["writes"] for each in map(json.loads, _LINES)}
STEP_S = 2.0


def runner_state(status):
    return next((each["state"] for each in status.get("containerStatuses", ())), {})


def spec_of(case):
    """What the statuses show of the pod's spec."""
    init = {
        each["name"] for write in RECORDED[case] for each in write["status"].get("initContainerStatuses", ())
    }
    containers = [{"name": each, "image": f"{each}:1"} for each in init]
    for sidecar in (each for each in containers if each["name"] == "dind"):
        sidecar["restartPolicy"] = "Always"
    gates = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]} if "gate" in case else {}
    return {"initContainers": containers, **gates}


class RecordedPod(Pod):
    """Where the recording deleted a running pod, this does; else it waits for the controller to."""

    def __init__(self, case, job_completes, world, obj):
        super().__init__(world, obj)
        self._writes, self._job_completes = list(RECORDED[case][1:]), job_completes

    def become_due(self):
        self._world.after(STEP_S, self._step)

    def sync(self):
        pass

    def kill(self):
        """The recorded statuses say when the runner ends."""

    def _step(self):
        if self.gone:
            return
        self._world.after(STEP_S, self._step)
        cluster, about = self._world.cluster, self.object["metadata"]
        with cluster.acting_as(NODE):
            if not self._writes:
                if self.terminating:
                    cluster.delete("Pod", about["namespace"], about["name"], grace_s=0)
                return
            write = self._writes[0]
            if write["deleting"] and not self.terminating:
                if "running" not in runner_state(self.object["status"]):
                    return
                cluster.delete("Pod", about["namespace"], about["name"])
            self._play_runner("running" in runner_state(write["status"]))
            scheduled = "startTime" in write["status"]
            cluster.report_pod(self.object, self._writes.pop(0)["status"], NODE_NAME if scheduled else None)

    def _play_runner(self, running):
        if running and not self._started:
            self._started = True
            self._run({each["name"]: self._value_of(each) for each in self._main["env"]})
        elif self.runner and not running:
            if self._job_completes and self.runner.job:
                self._world.finish(self.runner.job)
            super().kill()
