"""Commands on what a set leaves behind: its chart's objects, and its listeners in other namespaces."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial

import msgspec

from events import commands as c
from events.failures import CallFailed, Cause
from events.objects import Kind, Ref, SetObject
from specs.kube import chart, names
from specs.kube.parse import observe
from workers.kube import RESOURCES, Cluster
from workers.kube.cluster import unless_crd_is_gone
from workers.worker.handlers.objects import amend, without_finalizers
from workers.worker.handlers.task import Raw, Task

_STRIP = """--type merge -p '{"metadata":{"finalizers":null}}'"""


def find_chart_objects(
    cluster: Cluster, owner: Ref, *, terminating: bool = False, optional: Collection[str] = ("Secret",)
) -> list[Ref]:
    """Those with the chart's finalizer, by its labels. An `optional` kind may be forbidden to us."""
    found = []
    for kind in chart.KINDS:
        try:
            listed, _ = cluster.list(kind, owner.namespace, labels=chart.SELECTOR)
        except CallFailed as error:
            if error.cause != Cause.FORBIDDEN or kind not in optional:
                raise
            continue
        for raw in listed:
            if chart.set_held_for(raw) == owner.name and (_is_terminating(raw) or not terminating):
                found.append(Ref(kind, owner.namespace, raw["metadata"]["name"]))
    return found


def with_named(found: Iterable[Ref], named: Sequence[Ref]) -> tuple[Ref, ...]:
    return chart.in_order_of_release((*(ref for ref in found if ref not in named), *named))


def release_chart_objects(task: Task, command: c.ReleaseChartObjects) -> None:
    owner = command.owner

    def may_go(ref: Ref, raw: Raw) -> bool:
        present = read_set(task, owner) if owner else None
        return present["metadata"]["uid"] == owner.uid if present and owner else _is_terminating(raw)

    found = find_chart_objects(task.cluster, owner, optional=chart.KINDS) if owner else ()
    _release(task, with_named(found, command.refs), may_go, owner)


def release_leftovers(task: Task, command: c.ReleaseLeftovers) -> None:
    owner, refusal = command.owner, None
    for listener in (ref for ref in command.refs if ref.kind == Kind.LISTENER):
        try:
            _remove_listener(task, listener, owner.namespace)
        except CallFailed as error:
            if error.cause != Cause.FORBIDDEN:
                raise
            # Raised last, since the chart's objects may well be within our rights.
            refusal = _refusal(error, listener, f"{_by_hand([listener])}; {_kubectl('delete', [listener])}")
    refs: Sequence[Ref] = [ref for ref in command.refs if ref.kind != Kind.LISTENER]
    if refs and not owner.uid:  # the watcher may not list Secrets
        refs = with_named(find_chart_objects(task.cluster, owner, terminating=True), refs)
    _release(task, refs, partial(_is_left_over, task, owner), None if owner.uid else owner)
    if refusal:
        raise refusal


def _is_left_over(task: Task, owner: Ref, ref: Ref, raw: Raw) -> bool:
    """The set is read before each patch, since an installation or a rollback takes these objects over."""
    present = read_set(task, owner)
    if not present:
        return _is_terminating(raw)
    found, bodies = observe(Kind.SET, present)
    assert isinstance(found, SetObject)
    if found.uid != owner.uid or chart.is_used(ref, found, bodies):
        raise CallFailed(Cause.CONFLICT, f"{ref.kind} {ref.name} is in use again")
    return True


def _release(
    task: Task, refs: Sequence[Ref], may_go: Callable[[Ref, Raw], bool], deleted_set: Ref | None
) -> None:
    """Stops at the first failure, so that the manager's rights last for another attempt."""

    def patch_for(ref: Ref, raw: Raw) -> Raw | None:
        patch = without_finalizers(raw, (names.CHART_FINALIZER,))
        return patch if patch and may_go(ref, raw) else None

    for done, ref in enumerate(refs):
        try:
            amend(task, ref, partial(patch_for, ref))
        except CallFailed as error:
            if error.cause != Cause.FORBIDDEN:
                raise
            if ref.kind != "Secret":
                cleanup = deleted_set and f"arcfold cleanup {deleted_set.namespace}/{deleted_set.name}"
                raise _refusal(error, ref, cleanup or _by_hand(refs[done:])) from None


def _remove_listener(task: Task, ref: Ref, set_namespace: str) -> None:
    """The garbage collector takes what ARC made for it, but for the two parts in the set's namespace."""
    with unless_crd_is_gone(task.cluster, Kind.LISTENER):
        if not task.delete(ref):
            return
        for kind in ("RoleBinding", "Role"):
            with suppress(CallFailed):  # they grant nothing without the listener's account
                task.delete(Ref(kind, set_namespace, ref.name))
        # Without its UID it is not observed, and so not taken for its namesake in our own namespace.
        unobserved = msgspec.structs.replace(ref, uid="")
        amend(task, unobserved, lambda raw: _without_ours(raw) if _is_terminating(raw) else None)


def _without_ours(listener: Raw) -> Raw | None:
    return without_finalizers(listener, (names.LISTENER_FINALIZER,))


def read_set(task: Task, owner: Ref) -> Raw | None:
    with unless_crd_is_gone(task.cluster, Kind.SET):
        return task.read(owner)
    return None


def _is_terminating(raw: Raw) -> bool:
    return bool(raw["metadata"].get("deletionTimestamp"))


def _refusal(error: CallFailed, ref: Ref, remedy: str) -> CallFailed:
    words = f"{ref.kind} {ref.namespace}/{ref.name} keeps its finalizer ({error})"
    return CallFailed(Cause.FORBIDDEN, f"{words}; an administrator can finish with `{remedy}`", 403)


def _by_hand(refs: Sequence[Ref]) -> str:
    return f"{_kubectl('patch', refs)} {_STRIP}"


def _kubectl(verb: str, refs: Sequence[Ref]) -> str:
    objects = " ".join(f"{RESOURCES[ref.kind].plural}/{ref.name}" for ref in refs)
    return f"kubectl -n {refs[0].namespace} {verb} {objects}" + " --ignore-not-found" * (verb == "delete")
