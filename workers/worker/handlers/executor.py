"""Runs one command to its outcome."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from events import commands as c
from events.facts import Outcome
from events.failures import CallFailed, Cause, Failure
from events.objects import Kind, Ref
from events.scrub import scrub
from specs.fold.engine import Dispatch
from specs.kube import names
from workers.github import Connections
from workers.kube import Cluster
from workers.kube.cluster import is_for_want_of_crd
from workers.worker.handlers import leftovers, objects, runners, scale_sets
from workers.worker.handlers.notices import Notices
from workers.worker.handlers.rights import OptionalRights
from workers.worker.handlers.task import ClaimLost, Task

log = structlog.get_logger()

HANDLERS: dict[type, Callable[[Task, Any], None]] = {
    c.Create: objects.create,
    c.Update: objects.update,
    c.WriteStatus: objects.write_status,
    c.WriteReplicas: objects.write_replicas,
    c.AddFinalizer: objects.add_finalizer,
    c.Release: objects.release,
    c.Delete: objects.delete,
    c.Look: objects.look,
    c.FindRunners: objects.find_runners,
    c.RemoveListenerParts: objects.remove_listener_parts,
    c.ReleaseChartObjects: leftovers.release_chart_objects,
    c.ReleaseLeftovers: leftovers.release_leftovers,
    c.CreateRunner: runners.create_runner,
    c.CreatePod: runners.create_pod,
    c.RemovePod: runners.remove_pod,
    c.MarkPod: runners.mark_pod,
    c.KeepBudget: objects.keep_budget,
    c.AddAnchor: objects.add_anchor,
    c.ReadLog: runners.read_log,
    c.ReadWarnings: runners.read_warnings,
    c.RegisterRunner: runners.register,
    c.DeregisterRunner: runners.deregister,
    c.CheckRunners: runners.check_runners,
    c.CheckAccess: scale_sets.check_access,
    c.RegisterScaleSet: scale_sets.register,
    c.GetScaleSet: scale_sets.get,
    c.MoveScaleSet: scale_sets.move,
    c.RenameScaleSet: scale_sets.rename,
    c.LabelScaleSet: scale_sets.label,
    c.DeleteScaleSet: scale_sets.delete,
}

_ON_ONE_OBJECT = (c.Update, c.WriteStatus, c.WriteReplicas, c.AddFinalizer, c.AddAnchor, c.Release, c.Delete)


class Executor:
    def __init__(
        self,
        cluster: Cluster,
        connections: Connections,
        controller_namespace: str,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._cluster, self._connections = cluster, connections
        self._rights = OptionalRights(clock)
        self._notices = Notices(cluster, self._rights, controller_namespace)

    def run(self, dispatch: Dispatch, fence: Callable[[], None]) -> Outcome | None:
        """`fence` is called just before each side effect, and raises ClaimLost to prevent it."""
        command = dispatch.command
        if isinstance(command, c.RecordEvent):
            self._notices.record(command)
            return None
        task = Task(self._cluster, self._connections, self._rights, dispatch.body or {}, fence)
        failure = None
        try:
            HANDLERS[type(command)](task, command)
        except CallFailed as error:
            if isinstance(command, _ON_ONE_OBJECT) and is_for_want_of_crd(
                task.cluster, command.ref.kind, error
            ):
                task.gone.append(command.ref)
            else:
                failure = _given_the_binding(task, command, error.failure)
        except ClaimLost:
            raise
        except Exception as error:
            words = scrub(f"{type(command).__name__} failed unexpectedly: {type(error).__name__}: {error}")
            log.error(words)
            failure = Failure(Cause.UNAVAILABLE, words)
        return Outcome(dispatch.call, failure, task.result, tuple(task.seen), tuple(task.gone))


def _given_the_binding(task: Task, command: object, failure: Failure) -> Failure:
    """Credentials that we may not read are as good as missing once the binding that let us is gone."""
    if failure.cause != Cause.CREDENTIALS_FORBIDDEN or not isinstance(
        command, c.DeleteScaleSet | c.DeregisterRunner
    ):
        return failure
    if command.access.vault or not (name := command.manager_binding or _binding_of_lost_set(task, command)):
        return failure
    fate = _fate_of(task, Ref("RoleBinding", command.access.namespace, name))
    words = f"{failure.message}; RoleBinding {name} {fate}"
    return Failure(Cause.CREDENTIALS_MISSING, words) if fate else failure


def _binding_of_lost_set(task: Task, command: c.DeleteScaleSet | c.DeregisterRunner) -> str:
    """A set that was removed by force took its annotations with it, so the chart's name is assumed."""
    if not isinstance(command, c.DeregisterRunner):
        return ""
    namespace = command.access.namespace
    with suppress(CallFailed):
        runner = task.read(Ref(Kind.RUNNER.value, namespace, command.name))
        name = runner and (runner["metadata"].get("labels") or {}).get(names.SET_NAME_LABEL)
        if name and not leftovers.read_set(task, Ref(Kind.SET.value, namespace, name)):
            return f"{name}-gha-rs-manager"
    return ""


def _fate_of(task: Task, ref: Ref) -> str:
    """Empty while the binding serves us, or may yet be mended."""
    try:
        binding = task.read(ref)
    except CallFailed:
        return ""
    if not binding:
        return "is gone"
    if binding["metadata"].get("deletionTimestamp"):
        try:
            # Its Role allows this, so a refusal means that the Role is gone or another account is named.
            task.cluster.find(ref.kind, ref.namespace, ref.name)
        except CallFailed as error:
            if error.cause == Cause.FORBIDDEN:
                return "is being deleted, and grants this controller nothing"
    return ""
