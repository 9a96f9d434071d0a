"""A small Kubernetes client on plain dicts."""

import builtins
import ssl
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec
import urllib3

from sandbox.errors import SandboxError
from sandbox.processes import wait_until

Object = dict[str, Any]
MERGE_PATCH = "application/merge-patch+json"
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ClusterError(SandboxError):
    """The API server refused a request. `status` is 0 if it could not be reached."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Resource(NamedTuple):
    root: str
    plural: str
    namespaced: bool


class Cluster:
    """Safe to share between threads. Kinds are named as in manifests: "Pod", "AutoscalingRunnerSet"."""

    def __init__(self, url: str, token: str, authority: Path) -> None:
        self._authorization = f"Bearer {token}"
        self._pool = urllib3.connection_from_url(
            url, ssl_context=ssl.create_default_context(cafile=authority), maxsize=32, retries=False
        )
        self._resources: dict[str, _Resource] = {}

    def create(self, obj: Mapping[str, Any]) -> Object:
        return self.request("POST", self._path(obj["kind"], obj["metadata"].get("namespace")), obj)

    def apply(self, objects: Iterable[Mapping[str, Any]]) -> builtins.list[Object]:
        """Create or update each object in turn, by server-side apply."""
        applied = []
        for obj in objects:
            path = self._path(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"])
            path += "?fieldManager=sandbox&force=true"
            applied.append(self.request("PATCH", path, obj, content_type="application/apply-patch+yaml"))
        return applied

    def get(self, kind: str, namespace: str | None, name: str) -> Object | None:
        return self._unless_absent("GET", self._path(kind, namespace, name))

    def list(
        self, kind: str, namespace: str | None = None, labels: Mapping[str, str] | str | None = None
    ) -> builtins.list[Object]:
        path = self._path(kind, namespace)
        if labels:
            selector = labels if isinstance(labels, str) else ",".join(f"{k}={v}" for k, v in labels.items())
            path += "?" + urlencode({"labelSelector": selector})
        listing = self.request("GET", path)
        # Items of built-in kinds come without their kind.
        return [{"apiVersion": listing["apiVersion"], "kind": kind, **item} for item in listing["items"]]

    def has_any(self, kind: str, namespace: str | None = None) -> bool:
        return bool(self.request("GET", self._path(kind, namespace) + "?limit=1")["items"])

    def patch(
        self,
        kind: str,
        namespace: str | None,
        name: str,
        merge_patch: Mapping[str, Any],
        subresource: str | None = None,
    ) -> Object:
        path = self._path(kind, namespace, name, subresource)
        return self.request("PATCH", path, merge_patch, content_type=MERGE_PATCH)

    def delete(
        self, kind: str, namespace: str | None, name: str, grace_s: int | None = None, uid: str | None = None
    ) -> bool:
        """Ask for deletion, without waiting for it. False if there was no such object."""
        options = {"gracePeriodSeconds": grace_s, "preconditions": {"uid": uid}}
        return self._unless_absent("DELETE", self._path(kind, namespace, name), options) is not None

    def create_namespace(self, name: str) -> None:
        """Make sure that the namespace exists and admits pods, which takes its default ServiceAccount."""
        self.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}])
        wait_until(lambda: self.get("ServiceAccount", name, "default"), f"namespace {name} to be ready")

    def token(self, namespace: str, service_account: str) -> str:
        path = self._path("ServiceAccount", namespace, service_account, "token")
        answer = self.request("POST", path, {"spec": {"expirationSeconds": 30 * 24 * 3600}})
        return str(answer["status"]["token"])

    def is_ready(self) -> bool:
        try:
            self.send("GET", "/readyz")
        except ClusterError:
            return False
        return True

    def serves(self, kind: str) -> bool:
        if kind not in self._resources:
            self._discover()
        return kind in self._resources

    def request(
        self, method: str, path: str, body: object = None, *, content_type: str = "application/json"
    ) -> Object:
        return msgspec.json.decode(self.send(method, path, body, content_type=content_type).data, type=Object)

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        accept: str = "application/json, */*",
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        try:
            response = self._pool.urlopen(
                method,
                path,
                body=None if body is None else msgspec.json.encode(body),
                headers={
                    "Authorization": self._authorization,
                    "Content-Type": content_type,
                    "Accept": accept,
                },
                timeout=urllib3.Timeout(connect=10, read=None if stream else 60),
                preload_content=not stream,
            )
        except urllib3.exceptions.HTTPError as error:
            raise ClusterError(0, f"{method} {path}: the API server did not answer: {error}") from error
        if response.status >= 400:
            raise ClusterError(response.status, f"{method} {path}: {response.status} {_words(response.data)}")
        return response

    def close(self) -> None:
        self._pool.close()

    def _unless_absent(self, method: str, path: str, body: object = None) -> Object | None:
        try:
            return self.request(method, path, body)
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    def _path(self, kind: str, namespace: str | None, *rest: str | None) -> str:
        if not self.serves(kind):
            raise SandboxError(f"The API server has no kind {kind!r}. Was its CRD given to the sandbox?")
        root, plural, namespaced = self._resources[kind]
        scope = f"namespaces/{namespace}" if namespaced and namespace else None
        return "/".join(part for part in (root, scope, plural, *rest) if part)

    def _discover(self) -> None:
        # The core group comes first, and so wins the kinds that two groups serve, such as Event.
        for base in ("/api", "/apis"):
            for group in msgspec.json.decode(self.send("GET", base, accept=_DISCOVERY).data)["items"]:
                preferred = group["versions"][0]
                root = "/".join(filter(None, (base, group["metadata"].get("name"), preferred["version"])))
                for resource in preferred.get("resources", ()):
                    found = _Resource(root, resource["resource"], resource["scope"] == "Namespaced")
                    self._resources.setdefault(resource["responseKind"]["kind"], found)


def _words(body: bytes) -> str:
    try:
        return str(msgspec.json.decode(body, type=Object)["message"])
    except (msgspec.DecodeError, KeyError):
        return " ".join(body.decode(errors="replace").split())[:300]
