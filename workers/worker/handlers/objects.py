"""Commands on the custom resources, and on what they own."""

from collections.abc import Callable
from typing import Any

from events import commands as c
from events.failures import CallFailed, Cause
from events.objects import Kind, Ref
from events.results import Written
from specs.kube import names
from specs.kube.parse import has_anchor
from workers.kube.cluster import is_for_want_of_crd, unless_crd_is_gone
from workers.worker.handlers.task import Raw, Task

CONFLICT_RETRIES = 4


def create(task: Task, command: c.Create) -> None:
    """Safe to repeat: an object that an earlier attempt made is the answer."""
    kind, about = task.body["kind"], task.body["metadata"]
    task.fence()
    try:
        task.saw(kind, task.cluster.create(kind, about["namespace"], task.body))
    except CallFailed as error:
        if error.cause != Cause.ALREADY_EXISTS:
            raise
        existing = task.read(Ref(kind, about["namespace"], about["name"]))
        if not existing or _parent(existing) != _parent(task.body):
            raise
        task.saw(kind, existing)


def update(task: Task, command: c.Update) -> None:
    def patch_for(raw: Raw) -> Raw:
        has = raw.get("spec") or {}
        spec = {key: _replacing(has.get(key), value) for key, value in task.body.items()}
        about = {"labels": command.labels, "annotations": command.annotations}
        return {"metadata": {key: value for key, value in about.items() if value}, "spec": spec}

    amend(task, command.ref, patch_for)


def add_finalizer(task: Task, command: c.AddFinalizer) -> None:
    def patch_for(raw: Raw) -> Raw | None:
        finalizers = raw["metadata"].get("finalizers") or []
        if command.finalizer in finalizers or raw["metadata"].get("deletionTimestamp"):
            return None
        return {"metadata": {"finalizers": [*finalizers, command.finalizer]}}

    amend(task, command.ref, patch_for)


def release(task: Task, command: c.Release) -> None:
    ref = command.ref
    if command.others or not command.ours or not _release_unread(task, command):
        amend(task, ref, lambda raw: without_finalizers(raw, command.ours))
    if command.delete and ref not in task.gone:
        delete(task, c.Delete(ref))


def delete(task: Task, command: c.Delete) -> None:
    if left := task.delete(command.ref):
        task.saw(command.ref.kind, left)
    else:
        task.seen.clear()
        task.gone.append(command.ref)


def write_status(task: Task, command: c.WriteStatus) -> None:
    _write(task, command.ref, {"/status": command.status}, "status")


def write_replicas(task: Task, command: c.WriteReplicas) -> None:
    _write(task, command.ref, {"/spec/replicas": command.replicas, "/spec/patchID": 0})


def look(task: Task, command: c.Look) -> None:
    for ref in command.refs:
        try:
            raw = task.read_same(ref) if ref.uid else task.read(ref)
        except CallFailed as error:
            if not is_for_want_of_crd(task.cluster, ref.kind, error):
                raise
            raw = None
            task.gone += [ref] if ref.uid else []
        if raw:
            task.saw(ref.kind, raw)


def find_runners(task: Task, command: c.FindRunners) -> None:
    with unless_crd_is_gone(task.cluster, Kind.RUNNER):
        runners, _ = task.cluster.list(Kind.RUNNER, command.runner_set.namespace, labels=command.selector)
        for raw in runners:
            if _parent(raw) == command.runner_set.uid:
                task.saw(Kind.RUNNER, raw)


def keep_budget(task: Task, command: c.KeepBudget) -> None:
    kind, namespace = "PodDisruptionBudget", command.owner.namespace
    with task.rights.using("manage poddisruptionbudgets", namespace, quietly=not command.wanted):
        for budget in task.body["items"]:
            name, spec = budget["metadata"]["name"], budget["spec"]
            existing = task.cluster.find(kind, namespace, name)
            if existing and _parent(existing) != command.owner.uid:
                continue  # a namesake that somebody else made
            if existing and not command.wanted:
                task.delete(Ref(kind, namespace, name, existing["metadata"]["uid"]))
            elif existing and any(existing["spec"].get(key) != value for key, value in spec.items()):
                task.fence()
                task.cluster.patch(kind, namespace, name, {"spec": spec})
            elif command.wanted and not existing:
                task.fence()
                task.cluster.create(kind, namespace, budget)


def add_anchor(task: Task, command: c.AddAnchor) -> None:
    kind, name = names.ANCHOR_KIND, names.ANCHOR_NAME
    anchor = task.read(Ref(kind, command.ref.namespace, name))
    if not anchor or anchor["metadata"].get("deletionTimestamp"):
        raise CallFailed(Cause.NOT_FOUND, f"the namespace has no {kind} {name}")
    owner = {"apiVersion": "v1", "kind": kind, "name": name, "uid": anchor["metadata"]["uid"]}

    def patch_for(raw: Raw) -> Raw | None:
        owners = raw["metadata"].get("ownerReferences")
        return {"metadata": {"ownerReferences": [*owners, owner]}} if owners and not has_anchor(raw) else None

    amend(task, command.ref, patch_for)


def remove_listener_parts(task: Task, command: c.RemoveListenerParts) -> None:
    home, name = command.listener.namespace, command.listener.name
    secrets = (Ref("Secret", home, name + suffix) for suffix in ("-config", "-proxy", ""))
    for ref in (Ref("Pod", home, name), *secrets, Ref("ServiceAccount", home, name)):
        task.delete(ref)
    for kind in ("RoleBinding", "Role"):
        try:
            task.delete(Ref(kind, command.set_namespace, name))
        except CallFailed as error:
            # With the manager's rights gone, nobody can remove them; they grant nothing without the account.
            if error.cause != Cause.FORBIDDEN:
                raise


def amend(task: Task, ref: Ref, patch_for: Callable[[Raw], Raw | None]) -> None:
    """Reads, then patches on condition that nothing changed between. A ref with no UID is not observed."""
    for attempts_left in reversed(range(CONFLICT_RETRIES)):
        raw = task.read_same(ref) if ref.uid else task.read(ref)
        if not raw:
            return
        if patch := patch_for(raw):
            patch["metadata"]["resourceVersion"] = raw["metadata"]["resourceVersion"]
            task.fence()
            try:
                raw = task.cluster.patch(ref.kind, ref.namespace, ref.name, patch)
            except CallFailed as error:
                if error.cause in (Cause.CONFLICT, Cause.NOT_FOUND) and attempts_left:
                    continue
                raise
        if ref.uid:
            _note(task, ref, raw)
        return


def _release_unread(task: Task, command: c.Release) -> bool:
    """One request instead of two, for the usual object that has no finalizers but ours."""
    ref = command.ref
    operations: list[Raw] = [
        {"op": "test", "path": "/metadata/uid", "value": ref.uid},
        {"op": "test", "path": "/metadata/finalizers", "value": list(command.ours)},
        {"op": "remove", "path": "/metadata/finalizers"},
    ]
    if command.delete:  # working out who owns each field is a third of what its last two writes cost
        operations.append({"op": "add", "path": "/metadata/managedFields", "value": [{}]})
    task.fence()
    try:
        _note(task, ref, task.cluster.json_patch(ref.kind, ref.namespace, ref.name, operations))
    except CallFailed as error:
        if error.cause not in (Cause.CONFLICT, Cause.NOT_FOUND):
            raise
        return False
    return True


def _write(task: Task, ref: Ref, values: Raw, subresource: str = "") -> None:
    """A JSON patch, because the server ignores a UID in a merge patch of the status."""
    operations = [{"op": "test", "path": "/metadata/uid", "value": ref.uid}]
    operations += [{"op": "add", "path": path, "value": value} for path, value in values.items()]
    task.fence()
    try:
        raw = task.cluster.json_patch(ref.kind, ref.namespace, ref.name, operations, subresource=subresource)
    except CallFailed as error:
        if error.cause not in (Cause.NOT_FOUND, Cause.CONFLICT) or task.read_same(ref):
            raise
        return
    task.result = Written(int(raw["metadata"]["resourceVersion"]))


def _note(task: Task, ref: Ref, raw: Raw) -> None:
    if raw["metadata"].get("deletionTimestamp") and not raw["metadata"].get("finalizers"):
        task.gone.append(ref)
    else:
        task.saw(ref.kind, raw)


def without_finalizers(raw: Raw, ours: tuple[str, ...]) -> Raw | None:
    has = raw["metadata"].get("finalizers") or []
    kept = [each for each in has if each not in ours]
    return {"metadata": {"finalizers": kept or None}} if kept != has else None


def _replacing(has: Any, wanted: Any) -> Any:
    """The merge patch that turns one value into exactly the other."""
    if not isinstance(has, dict) or not isinstance(wanted, dict):
        return wanted
    return {**dict.fromkeys(has), **{key: _replacing(has.get(key), value) for key, value in wanted.items()}}


def _parent(raw: Raw) -> object:
    owners = [each["uid"] for each in raw["metadata"].get("ownerReferences") or () if each.get("controller")]
    spec = raw.get("spec") or {}
    return (
        owners[0]
        if owners
        else (spec.get("autoscalingRunnerSetNamespace"), spec.get("autoscalingRunnerSetName"))
    )
