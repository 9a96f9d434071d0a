"""The kinds that the controller touches, and where the API server keeps them."""

from typing import Any, TypeAlias
from urllib.parse import quote

import msgspec

from events.failures import CallFailed, Cause
from events.scrub import scrub

Object: TypeAlias = dict[str, Any]

CUSTOM_API_VERSION = "actions.github.com/v1alpha1"


class Resource(msgspec.Struct, frozen=True):
    kind: str
    api_version: str
    plural: str

    @property
    def is_custom(self) -> bool:
        return self.api_version == CUSTOM_API_VERSION

    @property
    def full_name(self) -> str:
        """As kubectl spells it; for a custom kind, the name of its CRD."""
        group = self.api_version.rpartition("/")[0]
        return f"{self.plural}.{group}" if group else self.plural

    def collection_path(self, namespace: str | None) -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = "" if namespace is None else f"/namespaces/{self._segment(namespace, 'namespace')}"
        return f"{root}/{self.api_version}{scope}/{self.plural}"

    def object_path(self, namespace: str, name: str, subresource: str = "") -> str:
        path = f"{self.collection_path(namespace)}/{self._segment(name, 'name')}"
        return f"{path}/{self._segment(subresource, 'subresource')}" if subresource else path

    def _segment(self, value: str, role: str) -> str:
        # Encoding does not protect these: the server would read another path, such as the collection's.
        if value in ("", ".", "..") or "/" in value:
            raise CallFailed(Cause.INVALID, scrub(f"{value!r} is no valid {role} for a {self.kind}"))
        return quote(value, safe="", errors="replace")


RESOURCES = {
    resource.kind: resource
    for resource in (
        Resource("Pod", "v1", "pods"),
        Resource("Secret", "v1", "secrets"),
        Resource("ConfigMap", "v1", "configmaps"),
        Resource("ServiceAccount", "v1", "serviceaccounts"),
        Resource("Node", "v1", "nodes"),
        Resource("Event", "v1", "events"),
        Resource("Role", "rbac.authorization.k8s.io/v1", "roles"),
        Resource("RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings"),
        Resource("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets"),
        Resource("AutoscalingRunnerSet", CUSTOM_API_VERSION, "autoscalingrunnersets"),
        Resource("AutoscalingListener", CUSTOM_API_VERSION, "autoscalinglisteners"),
        Resource("EphemeralRunnerSet", CUSTOM_API_VERSION, "ephemeralrunnersets"),
        Resource("EphemeralRunner", CUSTOM_API_VERSION, "ephemeralrunners"),
    )
}
CUSTOM_KINDS = tuple(kind for kind, resource in RESOURCES.items() if resource.is_custom)
