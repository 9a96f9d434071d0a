"""Reads from a pod's status whether its runner is up, blocked or has ended."""

from typing import Any

from events.objects import Exit, Obstacle, PodObject
from events.scrub import scrub
from specs import names

Raw = dict[str, Any]

UNSCHEDULABLE = "Unschedulable"
MESSAGE_LIMIT = 600
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing", "", None)


def pod_object(raw: Raw, identity: Raw, owner_uid: str) -> PodObject:
    spec, status = raw.get("spec") or {}, raw.get("status") or {}
    conditions = {each.get("type"): each for each in status.get("conditions") or ()}
    containers = status.get("containerStatuses") or ()
    runner: Raw = next((each for each in containers if each.get("name") == names.RUNNER_CONTAINER), {})
    ending = _exit(spec, status, runner, conditions)
    up = "running" in (runner.get("state") or {}) if runner else status.get("phase") == "Running"
    labels = raw["metadata"].get("labels") or {}
    return PodObject(
        **identity,
        owner_uid=owner_uid,
        phase=status.get("phase") or "Pending",
        up=up and not ending,
        ready=conditions.get("Ready", {}).get("status") == "True",
        node=spec.get("nodeName") or "",
        grace_s=raw["metadata"].get("deletionGracePeriodSeconds") or 0,
        exit=ending,
        obstacle=None if up or ending else _obstacle(spec, status, conditions),
        shows_job=names.JOB_ID in labels,
        unwatched=labels.get(names.RUNNER_POD_LABEL) != "True",
    )


def last_words(text: str) -> str:
    """The end of some output, scrubbed before it is cut, so that no half of a credential survives."""
    return scrub(text[-16_000:], limit=32_000).strip()[-MESSAGE_LIMIT:]


def _exit(spec: Raw, status: Raw, runner: Raw, conditions: dict[str, Raw]) -> Exit | None:
    state = runner.get("state") or {}
    # A container that waits to be restarted has used up its JIT config.
    earlier = (runner.get("lastState") or {}).get("terminated") if "waiting" in state else None
    pod_failed = status.get("phase") == "Failed"
    if terminated := state.get("terminated") or earlier:
        return _container_exit(names.RUNNER_CONTAINER, terminated, status if pod_failed else {})
    sidecars = {each.get("name") for each in spec.get("initContainers") or () if each.get("restartPolicy")}
    for init in status.get("initContainerStatuses") or ():
        terminated = (init.get("state") or {}).get("terminated") or {}
        if terminated.get("exitCode") and init.get("name") not in sidecars:
            return _container_exit(init.get("name", ""), terminated, {})
    if pod_failed:
        said = status if status.get("reason") else conditions.get("DisruptionTarget", {})
        return Exit(reason=said.get("reason") or "Failed", message=last_words(said.get("message") or ""))
    return Exit(names.RUNNER_CONTAINER, 0) if status.get("phase") == "Succeeded" else None


def _container_exit(name: str, terminated: Raw, pod_status: Raw) -> Exit:
    """The pod's own reason, such as an eviction, says more than its container's."""
    said = pod_status if pod_status.get("reason") else terminated
    return Exit(
        name, terminated.get("exitCode") or 0, said.get("reason") or "", last_words(said.get("message") or "")
    )


def _obstacle(spec: Raw, status: Raw, conditions: dict[str, Raw]) -> Obstacle | None:
    scheduled = conditions.get("PodScheduled", {})
    if scheduled.get("status") == "False" and not spec.get("nodeName"):
        return Obstacle(UNSCHEDULABLE, scrub(scheduled.get("message") or "", MESSAGE_LIMIT))
    declared = [*(spec.get("initContainers") or ()), *(spec.get("containers") or ())]
    images = {each.get("name"): each.get("image") or "" for each in declared}
    for container in (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())):
        waiting = (container.get("state") or {}).get("waiting") or {}
        if waiting.get("reason") not in _ORDINARY_WAITS:
            message = scrub(waiting.get("message") or "", MESSAGE_LIMIT)
            return Obstacle(waiting["reason"], message, images.get(container.get("name"), ""))
    return None
