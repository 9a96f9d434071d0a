"""The operations on Kubernetes objects. Objects are plain dicts, so unknown fields pass untouched."""

import builtins
import math
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import msgspec
import urllib3

from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.kube.config import Destination, find_kubeconfig
from workers.kube.decoding import decode
from workers.kube.refusals import read_status, refusal
from workers.kube.resources import CUSTOM_API_VERSION, CUSTOM_KINDS, RESOURCES, Object, Resource
from workers.kube.transport import Transport, retry_after
from workers.kube.watch import Watch

_PAGE_SIZE = 500
_QUOTA_PAUSES_S = (0.05, 0.1, 0.2, 0.4, 0.8, 0.8)  # at most; each is drawn at random
_OBJECT = msgspec.json.Decoder(dict[str, Any])


class Cluster:
    """Thread-safe. Every method raises `CallFailed`, with the API server's own words."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    @classmethod
    def connect(
        cls,
        pool_size: int = 32,
        qps: float = 0.0,
        *,
        kubeconfig: str | os.PathLike[str] | None = None,
        timeout_s: float = 20.0,
        context: str = "",
    ) -> Self:
        """Loads the configuration, or raises `ClusterError`; makes no request. `qps` 0 is no limit.

        `timeout_s` is for reads. A write is waited for as long as the server allows it.
        """
        return cls(Transport(find_kubeconfig(kubeconfig), pool_size, qps, timeout_s, context))

    @property
    def destination(self) -> Destination:
        return self._transport.destination

    @property
    def host(self) -> str:
        return self._transport.host

    def close(self) -> None:
        self._transport.close()

    def get(self, kind: str, ns: str, name: str) -> Object:
        resource = RESOURCES[kind]
        return self._read(resource, resource.object_path(ns, name))

    def find(self, kind: str, ns: str, name: str) -> Object | None:
        try:
            return self.get(kind, ns, name)
        except CallFailed as failed:
            if failed.cause is Cause.NOT_FOUND:
                return None
            raise

    def list(
        self, kind: str, ns: str | None, *, labels: str = "", fields: str = ""
    ) -> tuple[builtins.list[Object], str]:
        """The objects in one namespace, or in all for None, and the list's resourceVersion."""
        pages = tuple(self.pages(kind, ns, labels=labels, fields=fields))
        return [item for items, _ in pages for item in items], pages[-1][1]

    def pages(
        self, kind: str, ns: str | None, *, labels: str = "", fields: str = "", size: int = _PAGE_SIZE
    ) -> Iterator[tuple[builtins.list[Object], str]]:
        """Yields at least one page. All pages show the same moment, and so have the same version."""
        resource = RESOURCES[kind]
        query: dict[str, str | int] = {"labelSelector": labels, "fieldSelector": fields, "limit": size}
        while True:
            page = self._read(resource, resource.collection_path(ns), query)
            metadata = page.get("metadata") or {}
            if "items" not in page:  # taking it for an empty list would say that everything is gone
                raise CallFailed(
                    Cause.UNAVAILABLE, f"the answer to a list of {resource.full_name} is no list"
                )
            items = page["items"] or []
            for item in items:
                item["kind"], item["apiVersion"] = kind, resource.api_version
            yield items, metadata.get("resourceVersion", "")
            if not metadata.get("continue"):
                return
            query["continue"] = metadata["continue"]

    def watch(
        self,
        kind: str,
        ns: str | None,
        resource_version: str,
        *,
        labels: str = "",
        fields: str = "",
        timeout_s: float = 120,
        grace_s: float = 10.0,
    ) -> Watch:
        """The server ends the watch after `timeout_s`; one still open `grace_s` later has gone silent."""
        resource = RESOURCES[kind]
        query = {"resourceVersion": resource_version, "labelSelector": labels, "fieldSelector": fields}
        whole_seconds = max(1, math.ceil(timeout_s))
        return Watch(self._transport, resource, resource.collection_path(ns), query, whole_seconds, grace_s)

    def create(self, kind: str, ns: str, body: Mapping[str, Any]) -> Object:
        resource = RESOURCES[kind]
        typed = {"apiVersion": resource.api_version, "kind": kind, **body}
        response = _past_quota_conflicts(lambda: self._write("POST", resource.collection_path(ns), typed))
        return self._written(response, resource, _secret_values(kind, body))

    def create_fenced(
        self, kind: str, ns: str, body: Mapping[str, Any], fence: Callable[[], None], timeout_s: float
    ) -> Object:
        """The object is created within `timeout_s` of `fence` passing, or never, even if this process stalls.

        The server starts that clock when the headers arrive, and `fence` runs between them and the body.
        """
        resource = RESOURCES[kind]
        data = msgspec.json.encode({"apiVersion": resource.api_version, "kind": kind, **body})
        response = _past_quota_conflicts(
            lambda: self._transport.send(
                "POST",
                resource.collection_path(ns),
                {"timeout": f"{round(timeout_s * 1000)}ms"},
                _FencedBody(data, fence),
                {"Content-Type": "application/json", "Content-Length": str(len(data))},
                server_limit_s=timeout_s,
            )
        )
        return self._written(response, resource, _secret_values(kind, body))

    def patch(
        self,
        kind: str,
        ns: str,
        name: str,
        merge_patch: Mapping[str, Any],
        *,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Object:
        """A `metadata.uid` or `metadata.resourceVersion` in the patch is a precondition.

        The server ignores the UID in a patch of a custom object's status: use `json_patch` to test it.
        """
        resource = RESOURCES[kind]
        path = resource.object_path(ns, name, subresource)
        query = {"dryRun": "All"} if dry_run else None
        response = self._write("PATCH", path, merge_patch, "application/merge-patch+json", query)
        return self._written(response, resource, _secret_values(kind, merge_patch))

    def json_patch(
        self, kind: str, ns: str, name: str, operations: Sequence[Mapping[str, Any]], *, subresource: str = ""
    ) -> Object:
        """With a `test` among the operations, a patch that does not apply is a CONFLICT."""
        resource = RESOURCES[kind]
        path = resource.object_path(ns, name, subresource)
        response = self._write("PATCH", path, operations, "application/json-patch+json")
        tests_values = any(operation.get("op") == "test" for operation in operations)
        return self._written(response, resource, tests_values=tests_values)

    def delete(
        self,
        kind: str,
        ns: str,
        name: str,
        *,
        uid: str = "",
        resource_version: str = "",
        grace_s: int | None = None,
    ) -> Object:
        """Returns the object, or for most kinds a `Status` if it is gone at once."""
        resource = RESOURCES[kind]
        options: Object = {"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"}
        preconditions = {"uid": uid, "resourceVersion": resource_version}
        if uid or resource_version:
            options["preconditions"] = {key: value for key, value in preconditions.items() if value}
        if grace_s is not None:
            options["gracePeriodSeconds"] = int(grace_s)
        return self._written(self._write("DELETE", resource.object_path(ns, name), options), resource)

    def pod_log(self, ns: str, name: str, container: str, tail_lines: int, limit_bytes: int) -> str:
        """The end of a container's log, scrubbed: a runner may print its own credentials."""
        resource = RESOURCES["Pod"]
        query: dict[str, str | int] = {
            "container": container,
            "tailLines": tail_lines,
            "limitBytes": limit_bytes,
        }
        response = self._transport.send(
            "GET", resource.object_path(ns, name, "log"), query, headers={"Accept": "*/*"}
        )
        return scrub(self._check(response, resource).decode(errors="replace"), limit_bytes)

    def missing_kinds(self) -> builtins.list[str]:
        """The custom kinds that discovery lacks. Any account may ask this, unlike reading CRDs."""
        response = self._transport.send("GET", f"/apis/{CUSTOM_API_VERSION}")
        if response.status == 404:
            return [*CUSTOM_KINDS]
        served = {entry.get("name") for entry in self._decode(self._check(response)).get("resources") or ()}
        return [kind for kind in CUSTOM_KINDS if RESOURCES[kind].plural not in served]

    def crd_is_gone(self, kind: str) -> bool:
        """Only on discovery's own word: a bare 404 may come from a proxy or a wrong address."""
        groups = self._decode(self._check(self._transport.send("GET", "/apis")))
        if groups.get("kind") != "APIGroupList":
            return False
        versions = (each for group in groups.get("groups") or () for each in group.get("versions") or ())
        if all(each.get("groupVersion") != CUSTOM_API_VERSION for each in versions):
            return True
        found = self._decode(self._check(self._transport.send("GET", f"/apis/{CUSTOM_API_VERSION}")))
        served = {entry.get("name") for entry in found.get("resources") or ()}
        return found.get("kind") == "APIResourceList" and RESOURCES[kind].plural not in served

    def _read(self, resource: Resource, path: str, query: Mapping[str, str | int] | None = None) -> Object:
        return self._decode(self._check(self._transport.send("GET", path, query), resource))

    def _write(
        self,
        method: str,
        path: str,
        body: object,
        content_type: str = "application/json",
        query: Mapping[str, str] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        return self._transport.send(
            method, path, query, msgspec.json.encode(body), {"Content-Type": content_type}
        )

    def _written(
        self,
        response: urllib3.BaseHTTPResponse,
        resource: Resource,
        secrets: Iterable[str] = (),
        *,
        tests_values: bool = False,
    ) -> Object:
        return self._decode(
            self._check(response, resource, secrets, tests_values=tests_values, is_write=True)
        )

    def _check(
        self,
        response: urllib3.BaseHTTPResponse,
        resource: Resource | None = None,
        secrets: Iterable[str] = (),
        *,
        tests_values: bool = False,
        is_write: bool = False,
    ) -> bytes:
        if 200 <= response.status < 300:
            return response.data
        raise refusal(
            read_status(response.status, response.data),
            resource,
            secrets=[*secrets, *self._transport.secrets()],
            retry_after_s=retry_after(response),
            tests_values=tests_values,
            is_write=is_write,
        )

    def _decode(self, body: bytes) -> Object:
        try:
            return decode(_OBJECT, body)
        except (ValueError, RecursionError):
            words = f"{self.host} did not answer like a Kubernetes API server: check the cluster's address"
            raise CallFailed(Cause.UNAVAILABLE, scrub(words)) from None


def is_for_want_of_crd(cluster: Cluster, kind: str, failed: CallFailed) -> bool:
    """Whether a request failed because this kind's CRD is gone, and so all of its objects are."""
    if (failed.cause, failed.failure.status) != (Cause.UNAVAILABLE, 404) or kind not in CUSTOM_KINDS:
        return False
    try:
        return cluster.crd_is_gone(kind)
    except CallFailed:
        return False


@contextmanager
def unless_crd_is_gone(cluster: Cluster, kind: str) -> Iterator[None]:
    """For requests that have nothing to find or do if there is no object of this kind."""
    try:
        yield
    except CallFailed as failed:
        if not is_for_want_of_crd(cluster, kind, failed):
            raise


class _FencedBody:
    def __init__(self, data: bytes, fence: Callable[[], None]) -> None:
        self._data, self._fence = data, fence

    def __iter__(self) -> Iterator[bytes]:
        self._fence()
        yield self._data


def _past_quota_conflicts(send: Callable[[], urllib3.BaseHTTPResponse]) -> urllib3.BaseHTTPResponse:
    for longest_s in _QUOTA_PAUSES_S:
        response = send()
        if response.status != 409 or not read_status(409, response.data).is_a_quota_conflict:
            return response
        time.sleep(random.uniform(longest_s / 4, longest_s))
    return send()


def _secret_values(kind: str, body: Mapping[str, Any]) -> Iterator[str]:
    """What an admission webhook might quote when it refuses a Secret. Its name and ids stay readable."""
    if kind == "Secret":
        name = (body.get("metadata") or {}).get("name")
        for field in ("data", "stringData"):
            for value in (body.get(field) or {}).values():
                if isinstance(value, str) and value != name and not value.isdigit():
                    yield value
