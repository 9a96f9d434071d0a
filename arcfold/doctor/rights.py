"""The rights that the controller needs, and whether an account has them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from events.failures import CallFailed, Cause
from workers.kube.transport import Transport

_ARC, _RBAC = "actions.github.com", "rbac.authorization.k8s.io"
_OWNERS = ("autoscalingrunnersets", "ephemeralrunnersets", "ephemeralrunners")
_REVIEWS = "/apis/authorization.k8s.io/v1"

_Rule = tuple[str, str, str]  # an API group, then resources and verbs, each separated by spaces

_WHERE_IT_WATCHES: tuple[_Rule, ...] = (
    (_ARC, "autoscalingrunnersets", "get list watch patch"),
    (_ARC, "ephemeralrunnersets ephemeralrunners", "get list watch create patch delete"),
    (_ARC, " ".join(f"{each}/status" for each in _OWNERS), "patch"),
    (_ARC, " ".join(f"{each}/finalizers" for each in _OWNERS), "update"),
    ("", "pods", "list watch"),
    ("", "serviceaccounts", "list"),
    (_RBAC, "rolebindings", "list"),
    (_RBAC, "roles", "list patch"),
)
_AT_HOME: tuple[_Rule, ...] = (
    (_ARC, "autoscalinglisteners", "get create patch delete"),
    (_ARC, "autoscalinglisteners/status", "patch"),
)
_BESIDE_A_SET: tuple[_Rule, ...] = (("", "pods secrets", "get create delete"),)
# By their names under the chart's `rbac.optional`.
OPTIONAL: dict[str, _Rule] = {
    "events": ("", "events", "create patch list"),
    "podLogs": ("", "pods/log", "get"),
    "patchPods": ("", "pods", "patch"),
    "podDisruptionBudgets": ("policy", "poddisruptionbudgets", "get create patch delete"),
    "nodes": ("", "nodes", "list watch"),
}


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    namespace: str  # empty is all

    def __str__(self) -> str:
        return f"{self.verb} {self.resource} in {self.namespace or 'all namespaces'}"


class Account(NamedTuple):
    namespace: str
    name: str


def rights(rules: Iterable[_Rule], namespace: str) -> Iterator[Right]:
    for group, resources, verbs in rules:
        for resource in resources.split():
            where = "" if resource == "nodes" else namespace
            yield from (Right(verb, group, resource, where) for verb in verbs.split())


def required(home: str, watched: str, set_namespace: str) -> list[Right]:
    return [
        *rights(_WHERE_IT_WATCHES, watched),
        *rights([(_ARC, "autoscalinglisteners", "list watch")], home if watched else ""),
        *rights(_AT_HOME, home),
        *rights(_BESIDE_A_SET if set_namespace else (), set_namespace),
    ]


def may_ask_about_others(transport: Transport) -> bool:
    return is_allowed(transport, Right("create", "authorization.k8s.io", "subjectaccessreviews", ""))


def may_create_listeners(transport: Transport, home: str) -> bool:
    return is_allowed(transport, Right("create", _ARC, "autoscalinglisteners", home))


def is_allowed(transport: Transport, right: Right, account: Account | None = None) -> bool:
    """For `account`, or else for our own. Raises `CallFailed`, with FORBIDDEN if we may not ask."""
    resource, _, subresource = right.resource.partition("/")
    attributes = {**right._asdict(), "resource": resource, "subresource": subresource}
    spec: dict[str, object] = {"resourceAttributes": attributes}
    if account:
        accounts = "system:serviceaccounts"
        spec["user"] = f"system:serviceaccount:{account.namespace}:{account.name}"
        spec["groups"] = [accounts, f"{accounts}:{account.namespace}", "system:authenticated"]
    response = transport.send(
        "POST",
        f"{_REVIEWS}/{'' if account else 'self'}subjectaccessreviews",
        body=msgspec.json.encode({"spec": spec}),
        headers={"Content-Type": "application/json"},
    )
    if response.status != 201:
        cause = Cause.FORBIDDEN if response.status == 403 else Cause.UNAVAILABLE
        raise CallFailed(cause, f"the cluster answers a question about rights with HTTP {response.status}")
    return bool(msgspec.json.decode(response.data)["status"].get("allowed"))
