"""Runs one command to its outcome."""

import time
from collections.abc import Callable
from typing import Any

import structlog

from events import commands as c
from events.facts import Outcome
from events.failures import CallFailed, Cause, Failure
from events.objects import Ref
from events.scrub import scrub
from specs.fold.engine import Dispatch
from workers.github import Connections
from workers.kube import Cluster
from workers.worker.handlers import objects, runners, scale_sets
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
    c.ReleaseChartObjects: objects.release_chart_objects,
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
    if not command.manager_binding or command.access.vault:
        return failure
    try:
        binding = task.read(Ref("RoleBinding", command.access.namespace, command.manager_binding))
    except CallFailed:
        return failure
    if binding:
        return failure
    return Failure(
        Cause.CREDENTIALS_MISSING, f"{failure.message}; RoleBinding {command.manager_binding} is gone"
    )
