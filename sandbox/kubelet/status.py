"""The `status` of a pod at each point of its life, in the shapes that were recorded on a real node."""

import time
from dataclasses import dataclass

from sandbox.cluster import Object
from sandbox.processes import LOOPBACK

RUNNER = "runner"
FINAL_PHASES = ("Succeeded", "Failed")
DISRUPTION = "DisruptionTarget"
PREEMPTED = "PreemptionByScheduler", "default-scheduler: preempting to accommodate a higher priority pod"
DRAINED = "EvictionByEvictionAPI", "Eviction API: evicting"
NODE_LOST = "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint"

_MESSAGE_LINES, _MESSAGE_BYTES = 80, 2048
_CREATING = {"waiting": {"reason": "ContainerCreating"}}
_INITIALIZING = {"waiting": {"reason": "PodInitializing"}}
_NOT_FOUND = {
    "terminated": {
        "exitCode": 137,
        "reason": "ContainerStatusUnknown",
        "message": "The container could not be located when the pod was terminated",
    }
}


@dataclass(frozen=True)
class Exit:
    """How a container ended. `pod_reason` and `pod_message` are set when the kubelet evicted the pod."""

    code: int
    reason: str | None = None
    pod_reason: str | None = None
    pod_message: str | None = None


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def is_sidecar(init_container: Object) -> bool:
    return init_container.get("restartPolicy") == "Always"


def unschedulable(message: str) -> Object:
    condition = _condition("PodScheduled", False, now()) | {"reason": "Unschedulable", "message": message}
    return {"conditions": [condition]}


def disruption(reason: str, message: str) -> Object:
    """The condition that is added to a pod just before it is deleted."""
    return _condition(DISRUPTION, True, now()) | {"reason": reason, "message": message}


def disruptions_of(pod: Object) -> list[Object]:
    return [each for each in pod.get("status", {}).get("conditions", ()) if each["type"] == DISRUPTION]


def warning(pod: Object, reason: str, message: str) -> Object:
    """The Event in which the kubelet says what no status shows."""
    about = {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": about["namespace"], "name": f"{about['name']}.{reason.lower()}"},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
        "source": {"component": "kubelet"},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "count": 1,
        "firstTimestamp": now(),
        "lastTimestamp": now(),
    }


class StatusWriter:
    """Builds the statuses of one pod that has a node. Each follows from the one before."""

    def __init__(self, spec: Object) -> None:
        self._init: list[Object] = spec.get("initContainers", [])
        self._containers: list[Object] = spec["containers"]
        self._started_at = now()
        self._phase = "Pending"
        self._states: dict[str, Object] = {
            each["name"]: _INITIALIZING if self._init else _CREATING for each in self._all
        }
        self._earlier: dict[str, Object] = {}  # the last state of each container that was restarted

    @property
    def is_over(self) -> bool:
        """No ordinary container runs or ever will, so only the final phase is left to write."""
        once = (self._states[each["name"]] for each in self._init if not is_sidecar(each))
        return any(map(_exit_code, once)) or all(
            "terminated" in self._states[each["name"]] for each in self._containers
        )

    def creating(self) -> Object:
        return self._status()

    def waiting(self, container_name: str, reason: str, message: str) -> Object:
        """One container cannot start. Those before it have run, and those after it wait."""
        self._run_up_to(container_name, {"waiting": {"reason": reason, "message": message}})
        return self._status()

    def init_ended(self, container: Object, code: int, output: str) -> Object:
        """A sidecar is restarted, but stays `terminated` in between."""
        ended = self._terminated(container, Exit(code), output)
        self._run_up_to(container["name"], ended)
        if is_sidecar(container):
            self._earlier[container["name"]] = ended
        return self._status()

    def running(self) -> Object:
        self._started_at, self._phase = now(), "Running"
        self._run_up_to(None, {})
        return self._status()

    def exited(self, container: Object, end: Exit, output: str) -> Object:
        """The container's end comes first, and the phase only later."""
        if self._phase == "Pending":
            self._run_up_to(None, {})
        self._states[container["name"]] = self._terminated(container, end, output)
        return self._status()

    def stopped(self, end: Exit) -> Object:
        """Whatever still runs ends with `end`, and the phase is final."""
        for name, state in self._states.items():
            if "running" in state:
                self._states[name] = self._terminated({}, end, "")
            elif "waiting" in state and state != _INITIALIZING:
                self._states[name] = _NOT_FOUND
        codes = {_exit_code(self._states[each["name"]]) for each in self._containers}
        self._phase = "Succeeded" if codes == {0} else "Failed"
        return self._status()

    def evicted(self, end: Exit) -> Object:
        """Containers that exit 0 when they are told to stop leave no trace of the eviction."""
        if not end.code:
            return self.stopped(end)
        self._earlier |= {name: _NOT_FOUND for name, state in self._states.items() if "running" in state}
        self._states |= dict.fromkeys(self._earlier, _CREATING)
        self._phase = "Failed"
        return self._status() | {"reason": end.pod_reason, "message": end.pod_message}

    @property
    def _all(self) -> list[Object]:
        return [*self._init, *self._containers]

    def _run_up_to(self, blocked: str | None, blocked_state: Object) -> None:
        for container in self._all:
            name, is_init = container["name"], container in self._init
            if name == blocked:
                self._states[name] = blocked_state
                if is_init:
                    return
            elif is_init and not is_sidecar(container):
                self._states[name] = self._terminated(container, Exit(0), "")
            else:
                self._states[name] = {"running": {"startedAt": self._started_at}}

    def _terminated(self, container: Object, end: Exit, output: str) -> Object:
        state = {
            "exitCode": end.code,
            "reason": end.reason or ("Error" if end.code else "Completed"),
            "startedAt": self._started_at,
            "finishedAt": now(),
        }
        if end.code and output and container.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            tail = "".join(output.splitlines(keepends=True)[-_MESSAGE_LINES:])
            state["message"] = tail.encode()[-_MESSAGE_BYTES:].decode(errors="ignore")
        return {"terminated": state}

    def _status(self) -> Object:
        def report(container: Object) -> Object:
            state, earlier = self._states[container["name"]], self._earlier.get(container["name"])
            has_initialized = container in self._init and not is_sidecar(container) and _exit_code(state) == 0
            return {
                "name": container["name"],
                "image": container.get("image", ""),
                "imageID": "",
                "restartCount": 1 if earlier else 0,
                "started": "running" in state,
                "ready": "running" in state or has_initialized,
                "state": state,
                "lastState": earlier or {},
            }

        init, containers = list(map(report, self._init)), list(map(report, self._containers))
        ready, changed_at = all(status["ready"] for status in containers), now()
        not_ready = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(
            self._phase, "ContainersNotReady"
        )
        why = {} if ready else {"reason": not_ready}
        return {
            "phase": self._phase,
            "hostIP": LOOPBACK,
            "startTime": self._started_at,
            "initContainerStatuses": init,
            "containerStatuses": containers,
            "conditions": [
                _condition("PodScheduled", True, self._started_at),
                _condition("Initialized", _INITIALIZING not in self._states.values(), self._started_at),
                _condition("ContainersReady", ready, changed_at) | why,
                _condition("Ready", ready, changed_at) | why,
            ],
        }


def _exit_code(state: Object) -> int | None:
    code: int | None = state.get("terminated", {}).get("exitCode")
    return code


def _condition(kind: str, holds: bool, since: str) -> Object:
    return {"type": kind, "status": str(holds), "lastTransitionTime": since}
