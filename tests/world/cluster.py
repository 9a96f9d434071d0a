"""An API server in memory, with the interface of `workers.kube.Cluster` and an administrator's rights."""

import base64
import itertools
import time
from collections import defaultdict
from contextlib import contextmanager
from typing import NamedTuple

from events.failures import CallFailed, Cause
from specs.kube.crds import crds
from tests.world.documents import PatchDoesNotApply, clone, merged, patched, pruned, selects
from workers.kube import RESOURCES

USER, CONTROLLER, NODE = "user", "controller", "node"
DEFAULT_GRACE_S = 30
FINAL_PHASES = ("Succeeded", "Failed")

_SCHEMAS = {
    crd["spec"]["names"]["kind"]: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] for crd in crds()
}
_GATED = {"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}
_SERVER_FIELDS = ("uid", "creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds")


class Change(NamedTuple):
    """`old` is None for a new object. A garbage collection is charged to whoever removed the owner."""

    kind: str
    old: dict | None
    new: dict
    gone: bool
    actor: str


def is_live(pod):
    return "deletionTimestamp" not in pod["metadata"] and pod["status"].get("phase") not in FINAL_PHASES


class MemoryCluster:
    """Stored objects are never changed in place, so `peek`, `scan` and observers get them without a copy."""

    def __init__(self, clock, collect_later):
        self.observers = []
        self.version = 1
        self.policies = []  # each changes a written object in place
        self.pod_quota = {}  # by namespace
        self.terminating = set()  # namespaces
        self._clock = clock
        self._collect_later = collect_later
        self._objects = {kind: {} for kind in RESOURCES}
        self._dependents = defaultdict(dict)  # by the owner's UID
        self._existing_uids = set()
        self._uids = itertools.count(1)
        self._actor = USER

    @contextmanager
    def acting_as(self, actor):
        before, self._actor = self._actor, actor
        try:
            yield
        finally:
            self._actor = before

    def peek(self, kind, ns, name):
        return self._objects[kind].get((ns, name))

    def scan(self, kind, ns=None):
        return [obj for (its_ns, _), obj in self._objects[kind].items() if ns in (None, its_ns)]

    def get(self, kind, ns, name):
        return clone(self._require(kind, ns, name))

    def find(self, kind, ns, name):
        return clone(self.peek(kind, ns, name))

    def list(self, kind, ns, *, labels="", fields=""):
        found = [obj for obj in self.scan(kind, ns) if selects(obj, labels, fields)]
        found.sort(key=lambda obj: (obj["metadata"]["namespace"], obj["metadata"]["name"]))
        return clone(found), str(self.version)

    def pages(self, kind, ns, size=0, **selectors):
        yield self.list(kind, ns, **selectors)

    def create(self, kind, ns, body):
        obj = clone({"apiVersion": RESOURCES[kind].api_version, "kind": kind, **body})
        about = obj["metadata"]
        self._admit(kind, ns, about["name"])
        about |= {"namespace": ns, "uid": f"uid-{next(self._uids)}", "creationTimestamp": self._timestamp()}
        if kind in _SCHEMAS:
            obj.pop("status", None)
            about["generation"] = 1
        elif kind == "Pod":
            gated = {"conditions": [_GATED]} if obj["spec"].get("schedulingGates") else {}
            obj["status"] = {"phase": "Pending", **gated}
        self._store(kind, None, _normalized(kind, self.mutated(obj), None))
        for owner in about.get("ownerReferences", ()):
            if owner["uid"] not in self._existing_uids:
                self._collect(owner["uid"])
        return self.get(kind, ns, about["name"])

    def patch(self, kind, ns, name, merge_patch, *, subresource=""):
        old = self._require(kind, ns, name)
        return self._update(kind, old, merged(old, clone(merge_patch)), subresource)

    def json_patch(self, kind, ns, name, operations, *, subresource=""):
        old = self._require(kind, ns, name)
        try:
            new = patched(old, clone(operations))
        except PatchDoesNotApply:
            tests = any(operation["op"] == "test" for operation in operations)
            raise CallFailed(
                Cause.CONFLICT if tests else Cause.INVALID, "the patch does not apply", 422
            ) from None
        return self._update(kind, old, new, subresource)

    def delete(self, kind, ns, name, *, uid="", resource_version="", grace_s=None):
        old = self._require(kind, ns, name)
        about = old["metadata"]
        if uid not in ("", about["uid"]) or resource_version not in ("", about["resourceVersion"]):
            raise CallFailed(Cause.CONFLICT, f'Precondition failed for {kind} "{name}"', 409)
        grace = _grace_of(old, grace_s) if kind == "Pod" else 0
        if kind != "Pod" and not about.get("finalizers"):
            self._store(kind, old, old, gone=True)
            return {"kind": "Status", "status": "Success", "metadata": {}}
        new = old
        if grace < about.get("deletionGracePeriodSeconds", grace + 1):
            marks = {"deletionTimestamp": self._timestamp(grace), "deletionGracePeriodSeconds": grace}
            if "generation" in about and "deletionTimestamp" not in about:
                marks["generation"] = about["generation"] + 1
            new = self._store(kind, old, {**old, "metadata": {**about, **marks}})
        if _is_released(new):
            new = self._store(kind, new, new, gone=True)
        return clone(new)

    def apply(self, objects):
        """Creates each object, or merges it into the one that exists."""
        for obj in objects:
            kind, ns, name = obj["kind"], obj["metadata"]["namespace"], obj["metadata"]["name"]
            if self.peek(kind, ns, name):
                self.patch(kind, ns, name, obj)
            else:
                self.create(kind, ns, obj)

    def delete_namespace(self, ns):
        self.terminating.add(ns)
        for kind in RESOURCES:
            for obj in self.scan(kind, ns):
                self.delete(kind, ns, obj["metadata"]["name"])

    def report_pod(self, pod, status, node=None):
        """The kubelet's write, which replaces the whole status."""
        spec = {**pod["spec"], "nodeName": node} if node else pod["spec"]
        if (status, spec) != (pod["status"], pod["spec"]):
            self._store("Pod", pod, {**pod, "spec": spec, "status": status})

    def _require(self, kind, ns, name):
        obj = self.peek(kind, ns, name)
        if obj is None:
            raise CallFailed(Cause.NOT_FOUND, f'{RESOURCES[kind].full_name} "{name}" not found', 404)
        return obj

    def _admit(self, kind, ns, name):
        what = f'{RESOURCES[kind].full_name} "{name}"'
        if ns in self.terminating:
            words = f"unable to create new content in namespace {ns} because it is being terminated"
            raise CallFailed(Cause.FORBIDDEN, f"{what} is forbidden: {words}", 403)
        if kind == "Pod" and (limit := self.pod_quota.get(ns)) is not None:
            used = sum(pod["status"].get("phase") not in FINAL_PHASES for pod in self.scan(kind, ns))
            if used >= limit:
                words = f"exceeded quota: pods, requested: pods=1, used: pods={used}, limited: pods={limit}"
                raise CallFailed(Cause.QUOTA_EXCEEDED, f"{what} is forbidden: {words}", 403)
        if self.peek(kind, ns, name):
            raise CallFailed(Cause.ALREADY_EXISTS, f"{what} already exists", 409)

    def mutated(self, obj):
        obj = clone(obj) if self.policies else obj
        for policy in self.policies:
            policy(obj)
        return obj

    def _update(self, kind, old, new, subresource):
        had, asked = old["metadata"], new["metadata"]
        if asked.get("resourceVersion", had["resourceVersion"]) != had["resourceVersion"]:
            raise CallFailed(Cause.CONFLICT, f'{kind} "{had["name"]}" has been modified', 409)
        if asked.get("uid", had["uid"]) != had["uid"] and not (subresource and kind in _SCHEMAS):
            raise CallFailed(Cause.CONFLICT, "metadata.uid: Invalid value: field is immutable", 422)
        if subresource:
            new = _with_status_of(new, old)
        else:
            added = set(asked.get("finalizers", ())) - set(had.get("finalizers", ()))
            if added and "deletionTimestamp" in had:
                raise CallFailed(Cause.INVALID, "no new finalizers can be added if it is being deleted", 422)
            about = {**asked, **{key: had[key] for key in _SERVER_FIELDS if key in had}}
            new = _with_status_of(old, {**new, "metadata": about})
        new = _normalized(kind, self.mutated(new), old)
        if kind in _SCHEMAS and new.get("spec") != old.get("spec"):
            new["metadata"]["generation"] += 1
        if _is_released(new):
            self._store(kind, old, old, gone=True)
            return clone(new)
        return clone(old if new == old else self._store(kind, old, new))

    def _store(self, kind, old, new, gone=False):
        self.version += 1
        about = {**new["metadata"], "resourceVersion": str(self.version)}
        new, place, uid = {**new, "metadata": about}, (about["namespace"], about["name"]), about["uid"]
        if gone:
            del self._objects[kind][place]
            self._existing_uids.remove(uid)
            self._collect(uid)
        else:
            self._objects[kind][place] = new
            self._existing_uids.add(uid)
            for owner in about.get("ownerReferences", ()):
                self._dependents[owner["uid"]][uid] = kind, place
        change = Change(kind, old, new, gone, self._actor)
        for observer in self.observers:
            observer(change)
        return new

    def _collect(self, owner_uid):
        dependents, actor = self._dependents.pop(owner_uid, {}), self._actor

        def collect():
            for uid, (kind, place) in dependents.items():
                about = self.peek(kind, *place)["metadata"] if uid in self._existing_uids else {}
                owners = {owner["uid"] for owner in about.get("ownerReferences", ())}
                if owners and not owners & self._existing_uids:
                    with self.acting_as(actor):
                        self.delete(kind, *place)
                elif owners - self._existing_uids:
                    left = [each for each in about["ownerReferences"] if each["uid"] in self._existing_uids]
                    self.patch(kind, *place, {"metadata": {"ownerReferences": left}})

        if not self._existing_uids.isdisjoint(dependents):
            self._collect_later(collect)

    def _timestamp(self, later_s=0):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self._clock() + later_s))


def _grace_of(pod, asked_s):
    if not pod["spec"].get("nodeName") or pod["status"].get("phase") in FINAL_PHASES:
        return 0
    return pod["spec"].get("terminationGracePeriodSeconds", DEFAULT_GRACE_S) if asked_s is None else asked_s


def _is_released(obj):
    return obj["metadata"].get("deletionGracePeriodSeconds") == 0 and not obj["metadata"].get("finalizers")


def _with_status_of(source, obj):
    rest = {key: value for key, value in obj.items() if key != "status"}
    return {**rest, "status": source["status"]} if "status" in source else rest


def _normalized(kind, obj, old):
    obj = {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if value or value == 0}}
    for part in ("spec", "status") if kind in _SCHEMAS else ():
        if part in obj and obj[part] is not (old or {}).get(part):
            obj[part] = pruned(obj[part], _SCHEMAS[kind]["properties"][part])
    if kind == "Secret" and (plain := obj.pop("stringData", None)):
        encoded = {key: base64.b64encode(value.encode()).decode() for key, value in plain.items()}
        obj["data"] = {**obj.get("data", {}), **encoded}
    return obj
