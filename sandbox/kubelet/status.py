"""The `status` of a pod at each point of its life, as a real kubelet words it."""

import time
from dataclasses import dataclass

from sandbox.cluster import Object
from sandbox.processes import LOOPBACK

RUNNER = "runner"
_MESSAGE_LINES, _MESSAGE_BYTES = 80, 2048


@dataclass(frozen=True)
class Exit:
    """How a container ended. `pod_reason` and `pod_message` are set when the whole pod was ended."""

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


class StatusWriter:
    """Builds merge patches for one pod that has a node."""

    def __init__(self, spec: Object) -> None:
        self._init: list[Object] = spec.get("initContainers", [])
        self._containers: list[Object] = spec["containers"]
        self._started_at = now()

    def waiting(self, container_name: str, reason: str, message: str | None = None) -> Object:
        """One container cannot start. Those before it have run, and those after it wait."""
        state = {"waiting": {"reason": reason, **({"message": message} if message else {})}}
        return self._status("Pending", self._states_up_to(container_name, state))

    def init_failed(self, container: Object, code: int, output: str) -> Object:
        states = self._states_up_to(container["name"], self._terminated(container, Exit(code), output))
        return self._status("Failed", self._stopped(states, Exit(0)))

    def running(self) -> Object:
        self._started_at = now()
        return self._status("Running", self._states_up_to(None, {}))

    def exited(self, container: Object, end: Exit, output: str) -> Object:
        """One container has ended. Other ordinary containers keep the pod running; sidecars do not."""
        states = self._states_up_to(None, {}) | {container["name"]: self._terminated(container, end, output)}
        if len(self._containers) > 1:
            return self._status("Running", states)
        return self._status("Failed" if end.code else "Succeeded", self._stopped(states, Exit(0)))

    def killed(self, last: Object | None, end: Exit) -> Object:
        """Everything that still runs, by the `last` status written, ends."""
        last = last or self.waiting(self._containers[0]["name"], "ContainerCreating")
        statuses = [*last["initContainerStatuses"], *last["containerStatuses"]]
        states = self._stopped({status["name"]: status["state"] for status in statuses}, end)
        return self._status("Failed", states) | {"reason": end.pod_reason, "message": end.pod_message}

    def _states_up_to(self, blocked: str | None, blocked_state: Object) -> dict[str, Object]:
        states: dict[str, Object] = {}
        initializing = False
        for container in (*self._init, *self._containers):
            name, is_init = container["name"], container in self._init
            if name == blocked:
                states[name], initializing = blocked_state, is_init
            elif initializing:
                states[name] = {"waiting": {"reason": "PodInitializing"}}
            elif is_init and not is_sidecar(container):
                states[name] = self._terminated(container, Exit(0), "")
            else:
                states[name] = {"running": {"startedAt": self._started_at}}
        return states

    def _stopped(self, states: dict[str, Object], end: Exit) -> dict[str, Object]:
        stopped = self._terminated({}, end, "")
        return {name: stopped if "running" in state else state for name, state in states.items()}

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

    def _status(self, phase: str, states: dict[str, Object]) -> Object:
        def report(container: Object) -> Object:
            state = states[container["name"]]
            has_initialized = (
                container in self._init
                and not is_sidecar(container)
                and state.get("terminated", {}).get("exitCode") == 0
            )
            return {
                "name": container["name"],
                "image": container.get("image", ""),
                "imageID": "",
                "restartCount": 0,
                "started": "running" in state,
                "ready": "running" in state or has_initialized,
                "state": state,
            }

        init, containers = list(map(report, self._init)), list(map(report, self._containers))
        ready, changed_at = all(status["ready"] for status in containers), now()
        initialized = all(
            state.get("waiting", {}).get("reason") != "PodInitializing" for state in states.values()
        )
        not_ready = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase, "ContainersNotReady")
        why = {} if ready else {"reason": not_ready}
        return {
            "phase": phase,
            "hostIP": LOOPBACK,
            "startTime": self._started_at,
            "initContainerStatuses": init,
            "containerStatuses": containers,
            "conditions": [
                _condition("PodScheduled", True, self._started_at),
                _condition("Initialized", initialized, self._started_at),
                _condition("ContainersReady", ready, changed_at) | why,
                _condition("Ready", ready, changed_at) | why,
            ],
        }


def _condition(kind: str, holds: bool, since: str) -> Object:
    return {"type": kind, "status": str(holds), "lastTransitionTime": since}
