"""The cluster as the controller's account sees it: with RBAC, injected faults and a record of writes."""

from typing import NamedTuple

from events.failures import CallFailed, Cause
from sandbox import manifests
from tests.world.cluster import CONTROLLER
from tests.world.faults import KUBERNETES
from workers.kube import RESOURCES


class Write(NamedTuple):
    """One attempt to write. `cause` is None if the cluster took it."""

    at: float
    verb: str
    kind: str
    namespace: str
    name: str
    subresource: str
    body: object
    cause: Cause | None


class Account:
    def __init__(self, world, further_rights):
        self.writes = []
        self.on_write = lambda write: None
        self._world, self._cluster = world, world.cluster
        granted = manifests.controller_account() + (manifests.further_rights() if further_rights else [])
        self._everywhere = _rights(each for each in granted if each["kind"] == "ClusterRole")
        self._by_namespace = {}
        self._cluster.observers.append(self._notice_grants)
        self._cluster.apply(each for each in granted if "namespace" in each["metadata"])

    def may(self, verb, kind, ns, subresource=""):
        right = verb, "/".join(filter(None, (RESOURCES[kind].plural, subresource)))
        if right in self._everywhere:
            return True
        if ns not in self._by_namespace:
            self._by_namespace[ns] = _rights(self._bound_roles(ns))
        return right in self._by_namespace[ns]

    def get(self, kind, ns, name):
        return self._request("get", kind, ns, name, lambda: self._cluster.get(kind, ns, name))

    def find(self, kind, ns, name):
        return self._request("get", kind, ns, name, lambda: self._cluster.find(kind, ns, name))

    def list(self, kind, ns, **selectors):
        return self._request("list", kind, ns, "", lambda: self._cluster.list(kind, ns, **selectors))

    def pages(self, kind, ns, size=0, **selectors):
        yield self.list(kind, ns, **selectors)

    def pod_log(self, ns, name, container, tail_lines, limit_bytes):
        def read():
            return self._world.kubelet.output_of(self._cluster.get("Pod", ns, name), container)

        return self._request("get", "Pod", ns, name, read, "log")

    def create(self, kind, ns, body):
        name = body["metadata"]["name"]
        return self._request("create", kind, ns, name, lambda: self._cluster.create(kind, ns, body), "", body)

    def create_fenced(self, kind, ns, body, fence, timeout_s):
        fence()
        deadline = self._world.now + timeout_s

        def create():
            if self._world.now > deadline:
                raise CallFailed(Cause.UNAVAILABLE, "Timeout: request did not complete in time", 504)
            return self._cluster.create(kind, ns, body)

        return self._request("create", kind, ns, body["metadata"]["name"], create, "", body)

    def patch(self, kind, ns, name, merge_patch, *, subresource=""):
        def patch():
            return self._cluster.patch(kind, ns, name, merge_patch, subresource=subresource)

        return self._request("patch", kind, ns, name, patch, subresource, merge_patch)

    def json_patch(self, kind, ns, name, operations, *, subresource=""):
        def patch():
            return self._cluster.json_patch(kind, ns, name, operations, subresource=subresource)

        return self._request("patch", kind, ns, name, patch, subresource, operations)

    def delete(self, kind, ns, name, **options):
        return self._request(
            "delete", kind, ns, name, lambda: self._cluster.delete(kind, ns, name, **options)
        )

    def _request(self, verb, kind, ns, name, action, subresource="", body=None):
        def authorized():
            cause = None
            try:
                if not self.may(verb, kind, ns, subresource):
                    what = RESOURCES[kind].plural
                    words = f'{what} "{name}" is forbidden: the controller cannot {verb} {what} in {ns}'
                    raise CallFailed(Cause.FORBIDDEN, words, 403)
                with self._cluster.acting_as(CONTROLLER):
                    return action()
            except CallFailed as failed:
                cause = failed.cause
                raise
            finally:
                if verb not in ("get", "list") and kind != "Event":
                    self.writes.append(
                        Write(self._world.now, verb, str(kind), ns, name, subresource, body, cause)
                    )
                    self.on_write(self.writes[-1])

        operation = f"{verb} {kind}/{subresource}".rstrip("/")
        return self._world.faults.attempt(KUBERNETES, operation, authorized)

    def _bound_roles(self, ns):
        for binding in self._cluster.scan("RoleBinding", ns):
            if any(each["name"] == manifests.CONTROLLER_ACCOUNT for each in binding.get("subjects", ())):
                yield self._cluster.peek("Role", ns, binding["roleRef"]["name"]) or {}

    def _notice_grants(self, change):
        if change.kind in ("Role", "RoleBinding"):
            self._by_namespace.clear()


def _rights(roles):
    rules = (rule for role in roles for rule in role.get("rules", ()))
    return {(verb, resource) for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}
