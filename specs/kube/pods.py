"""Reads from a pod's status and Events whether its runner is up, is held up or has ended, and why."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from events.objects import NO_REQUESTS, Exit, Obstacle, PodObject, PodWarning
from events.scrub import scrub
from specs.kube import names
from specs.kube.output import MESSAGE_LIMIT, joined_lines, last_words, shows_error
from specs.kube.requests import requests_of

Raw = dict[str, Any]

UNSCHEDULABLE = "Unschedulable"
GATED = "SchedulingGated"
SIDECAR_CRASHING = "SidecarCrashing"
MOST_WARNINGS = 3

# The reasons for which a cluster stops a pod that has done nothing wrong.
DISRUPTIONS = {
    **dict.fromkeys(("PreemptionByScheduler", "Preempting"), "it was preempted"),
    "EvictionByEvictionAPI": "it was evicted, as by a drain",
    "Evicted": "it was evicted by the kubelet",
    **dict.fromkeys(("Shutdown", "NodeShutdown", "Terminated"), "its node was shut down"),
    "TerminationByKubelet": "it was stopped by the kubelet, for a shutdown or for want of resources",
    "DeletionByTaintManager": "its node was lost or tainted",
    **dict.fromkeys(("DeletionByPodGC", "NodeLost"), "its node was lost"),
    **dict.fromkeys(("Unknown", "ContainerStatusUnknown"), "its node restarted, or lost the container"),
    "Disrupted": "it was stopped from outside",
}
_DISRUPTION_CONDITIONS = ("DisruptionTarget", "TerminationTarget")  # the second is Kueue's

_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing", "", None)
_PROGRESS = ("Pulling", "Pulled", "Created", "Started", "SuccessfulAttachVolume")
# Most other warnings, such as those of probes and of policies in audit mode, hold up nothing.
_BLOCKING = re.compile(
    r"Failed(?!ToRetrieveImagePullSecret).*|NetworkNotReady|InspectFailed|ErrImage.*|BackOff"
)
_MISSING_CLAIM = re.compile(r'persistentvolumeclaim "[^"]*" (?:not found|is being deleted)')
# The kubelet keeps this much of a failed container's output, less any character that it would split.
_KEPT_LINES, _KEPT_BYTES = 80, 2044


def pod_object(raw: Raw, identity: Raw, owner_uid: str) -> PodObject:
    spec, status = raw.get("spec") or {}, raw.get("status") or {}
    conditions = {each.get("type"): each for each in status.get("conditions") or ()}
    containers = status.get("containerStatuses") or ()
    runner: Raw = next((each for each in containers if each.get("name") == names.RUNNER_CONTAINER), {})
    ending, disruption = _exit(spec, status, runner), _disruption(status, conditions)
    if ending and disruption:
        ending = msgspec.structs.replace(disruption, container=ending.container, code=ending.code)
    up = "running" in (runner.get("state") or {}) if runner else status.get("phase") == "Running"
    labels = raw["metadata"].get("labels") or {}
    # Sidecars are stopped, by force if need be, once the runner has ended or the pod is deleted.
    crash = None if ending or identity["deleting"] else _sidecar_crash(spec, status, up)
    return PodObject(
        **identity,
        owner_uid=owner_uid,
        phase=status.get("phase") or "Pending",
        up=up and not ending,
        ready=conditions.get("Ready", {}).get("status") == "True",
        node=spec.get("nodeName") or "",
        grace_s=raw["metadata"].get("deletionGracePeriodSeconds") or 0,
        exit=ending,
        obstacle=None if up or ending else _obstacle(spec, status, conditions, crash),
        disruption=disruption,
        sidecar_crash=crash,
        requests=requests if any(requests := requests_of(spec)) else NO_REQUESTS,
        shows_job=names.JOB_ID in labels,
        unwatched=labels.get(names.RUNNER_POD_LABEL) != "True",
    )


def warnings_among(events: Iterable[Raw]) -> tuple[PodWarning, ...]:
    """The newest of each reason, from all Events of one pod. Their times are too coarse to order them."""
    found: dict[str, PodWarning] = {}
    overcome = False
    for event in sorted(events, key=_age_order, reverse=True):
        reason = scrub(str(event.get("reason") or ""), 80)
        overcome |= reason in _PROGRESS
        if event.get("type") == "Warning" and reason not in found:
            message = joined_lines(scrub(str(event.get("message") or ""), MESSAGE_LIMIT))
            # While the scheduler's complaint holds, the pod's status has it too.
            found[reason] = PodWarning(reason, message, overcome or reason == "FailedScheduling")
    return tuple(found.values())[:MOST_WARNINGS]


def blocks(warning: PodWarning) -> bool:
    return not warning.overcome and _BLOCKING.fullmatch(warning.reason) is not None


def is_gated(pod: PodObject | None) -> bool:
    return pod is not None and pod.obstacle is not None and pod.obstacle.reason == GATED


def waits_for_node(obstacle: Obstacle) -> bool:
    return obstacle.reason == UNSCHEDULABLE and not _MISSING_CLAIM.search(obstacle.message)


def describe_exit(ending: Exit) -> str:
    how = ending.reason or "no reason given"
    if ending.reason in DISRUPTIONS:
        how = f"{DISRUPTIONS[ending.reason]} ({ending.reason})"
    elif ending.code is not None:
        how = f"container {ending.container} exited with code {ending.code}"
        how += f" ({ending.reason})" if ending.reason else ""
    return f"{how}: {joined_lines(ending.message)}" if ending.message else how


def _exit(spec: Raw, status: Raw, runner: Raw) -> Exit | None:
    state = runner.get("state") or {}
    # A container that waits to be restarted has used up its JIT config.
    earlier = (runner.get("lastState") or {}).get("terminated") if "waiting" in state else None
    pod_failed = status.get("phase") == "Failed"
    if terminated := state.get("terminated") or earlier:
        return _container_exit(names.RUNNER_CONTAINER, terminated, status if pod_failed else {})
    sidecars = _native_sidecars(spec)
    for init in status.get("initContainerStatuses") or ():
        terminated = (init.get("state") or {}).get("terminated") or {}
        if terminated.get("exitCode") and init.get("name") not in sidecars:
            return _container_exit(init.get("name", ""), terminated, {})
    if pod_failed:
        return Exit(reason=status.get("reason") or "Failed", message=last_words(status.get("message") or ""))
    return Exit(names.RUNNER_CONTAINER, 0) if status.get("phase") == "Succeeded" else None


def _container_exit(name: str, terminated: Raw, pod_status: Raw) -> Exit:
    """The pod's own reason, such as a deadline, says more than its container's."""
    said = pod_status if pod_status.get("reason") else terminated
    output = said.get("message") or ""
    at_limit = len(output.encode(errors="replace")) >= _KEPT_BYTES or output.count("\n") >= _KEPT_LINES
    code, reason = terminated.get("exitCode") or 0, said.get("reason") or ""
    return Exit(name, code, reason, output and last_words(output), at_limit and not shows_error(output))


def _disruption(status: Raw, conditions: dict[str, Raw]) -> Exit | None:
    marked = (conditions[each] for each in _DISRUPTION_CONDITIONS if each in conditions)
    said = next((each for each in marked if each.get("status") != "False"), None)
    if status.get("reason") in DISRUPTIONS and status.get("phase") in ("Failed", "Succeeded"):
        said = status
    if not said:
        return None
    reason, message = said.get("reason") or "", said.get("message") or ""
    if reason not in DISRUPTIONS:
        reason, message = "Disrupted", ": ".join(filter(None, (reason, message)))
    return Exit(reason=reason, message=scrub(message, MESSAGE_LIMIT))


def _sidecar_crash(spec: Raw, status: Raw, runner_is_up: bool) -> Exit | None:
    """Between restarts, a native sidecar is `terminated` or `waiting`, and for a moment it runs."""
    native = _native_sidecars(spec)
    restarted = (each for each in status.get("initContainerStatuses") or () if each.get("name") in native)
    for container in (*restarted, *(status.get("containerStatuses") or ())):
        name, state = container.get("name", ""), container.get("state") or {}
        terminated = state.get("terminated")
        is_back = container.get("started") and (runner_is_up or container.get("restartCount", 0) <= 1)
        if not terminated and not is_back:
            terminated = (container.get("lastState") or {}).get("terminated")
        if terminated and name != names.RUNNER_CONTAINER and (name in native or terminated.get("exitCode")):
            return _container_exit(name, terminated, {})
    return None


def _native_sidecars(spec: Raw) -> set[str]:
    return {each.get("name") for each in spec.get("initContainers") or () if each.get("restartPolicy")}


def _obstacle(spec: Raw, status: Raw, conditions: dict[str, Raw], crash: Exit | None) -> Obstacle | None:
    scheduled = conditions.get("PodScheduled", {})
    if gates := spec.get("schedulingGates"):
        return Obstacle(GATED, scrub(", ".join(str(each.get("name")) for each in gates), MESSAGE_LIMIT))
    # The condition still blames the gates for a moment after they are lifted.
    if scheduled.get("status") == "False" and not spec.get("nodeName") and scheduled.get("reason") != GATED:
        return Obstacle(UNSCHEDULABLE, scrub(scheduled.get("message") or "", MESSAGE_LIMIT))
    declared = [*(spec.get("initContainers") or ()), *(spec.get("containers") or ())]
    images = {each.get("name"): each.get("image") or "" for each in declared}
    if crash and crash.container in _native_sidecars(spec):
        return Obstacle(SIDECAR_CRASHING, describe_exit(crash), images.get(crash.container, ""))
    for container in (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())):
        waiting = (container.get("state") or {}).get("waiting") or {}
        if waiting.get("reason") not in _ORDINARY_WAITS:
            message = scrub(waiting.get("message") or "", MESSAGE_LIMIT)
            return Obstacle(waiting["reason"], message, images.get(container.get("name"), ""))
    return None


def _age_order(event: Raw) -> tuple[int, str]:
    version = str((event.get("metadata") or {}).get("resourceVersion"))
    time = str(event.get("lastTimestamp") or event.get("eventTime") or "")
    return int(version) if version.isdecimal() and len(version) < 20 else 0, time
