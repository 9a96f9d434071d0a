"""The controller's account, and the objects of a scale-set chart release."""

import base64
import copy
from collections.abc import Mapping, Sequence
from typing import Any

Object = dict[str, Any]

CONTROLLER_NAMESPACE = "arc-systems"
CONTROLLER_ACCOUNT = "arc-gha-rs-controller"
FURTHER_RIGHTS_ROLE = f"{CONTROLLER_ACCOUNT}-further-rights"
CHART_VERSION = "0.14.2"
RUNNER_IMAGE = "example.invalid/actions-runner:latest"

_ARC = "actions.github.com"
_RBAC = "rbac.authorization.k8s.io"
_KINDS = ("autoscalingrunnersets", "autoscalinglisteners", "ephemeralrunnersets", "ephemeralrunners")
_POD_RULES = (("", "pods", "create delete get"), ("", "pods/status", "get"))

Rule = tuple[str, str, str]
"""An API group, then resources and verbs, each separated by spaces."""


def controller_account() -> list[Object]:
    """The ServiceAccount, with exactly the rights that ARC's controller chart gives it."""
    cluster_rules = [
        (_ARC, " ".join(_KINDS), "create delete get list patch update watch"),
        (_ARC, " ".join(f"{kind}/status" for kind in _KINDS), "get patch update"),
        (_ARC, " ".join(f"{kind}/finalizers" for kind in _KINDS), "patch update"),
        ("", "pods serviceaccounts", "list watch"),
        (_RBAC, "rolebindings", "list watch"),
        (_RBAC, "roles", "list patch watch"),
    ]
    listener_rules = [*_POD_RULES, ("", "secrets serviceaccounts", "create delete get patch update")]
    metadata = {"name": CONTROLLER_ACCOUNT, "namespace": CONTROLLER_NAMESPACE}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        *_grant({"name": CONTROLLER_ACCOUNT}, cluster_rules),
        *_grant({**metadata, "name": f"{CONTROLLER_ACCOUNT}-listener"}, listener_rules),
    ]


def further_rights(namespace: str | None = None) -> list[Object]:
    """The optional rights that ARC's chart does not give: in one namespace, or else in all."""
    rules = [
        ("", "events", "create list patch"),
        ("events.k8s.io", "events", "create patch"),
        ("", "pods/log", "get"),
        ("", "pods", "patch"),
        ("", "nodes", "list watch"),
        ("policy", "poddisruptionbudgets", "create delete get list patch update watch"),
    ]
    return _grant({"name": FURTHER_RIGHTS_ROLE, **({"namespace": namespace} if namespace else {})}, rules)


def release(
    name: str,
    namespace: str,
    config_url: str,
    credentials: Mapping[str, str] | str,
    *,
    min_runners: int | None = None,
    max_runners: int | None = None,
    image: str = RUNNER_IMAGE,
    spec: Mapping[str, Any] | None = None,
    annotations: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
) -> list[Object]:
    """What the scale-set chart installs, in order; the AutoscalingRunnerSet is last.

    `credentials` are the keys of a Secret that the release owns, or the name of one that it does not.
    `spec` is laid over the set's spec as a merge patch: maps merge, lists replace, None removes.
    `annotations` and `labels` go on the set alone.
    """
    chart_labels = {
        "helm.sh/chart": f"gha-rs-{CHART_VERSION}",
        "app.kubernetes.io/name": name,
        "app.kubernetes.io/instance": name,
        "app.kubernetes.io/version": CHART_VERSION,
        "app.kubernetes.io/managed-by": "Helm",
        "app.kubernetes.io/part-of": "gha-rs",
        f"{_ARC}/scale-set-name": name,
        f"{_ARC}/scale-set-namespace": namespace,
    }

    def protected(object_name: str) -> Object:
        return {
            "name": object_name,
            "namespace": namespace,
            "labels": dict(chart_labels),
            "finalizers": [f"{_ARC}/cleanup-protection"],
        }

    account, manager = f"{name}-gha-rs-no-permission", f"{name}-gha-rs-manager"
    objects: list[Object] = [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": protected(account)}]
    cleanup = {
        f"{_ARC}/cleanup-no-permission-service-account-name": account,
        f"{_ARC}/cleanup-manager-role-binding": manager,
        f"{_ARC}/cleanup-manager-role-name": manager,
    }
    if isinstance(credentials, str):
        secret = credentials
    else:
        secret = cleanup[f"{_ARC}/cleanup-github-secret-name"] = f"{name}-gha-rs-github-secret"
        data = {key: base64.b64encode(value.encode()).decode() for key, value in credentials.items()}
        objects.append({"apiVersion": "v1", "kind": "Secret", "metadata": protected(secret), "data": data})

    manager_rules = [
        *_POD_RULES,
        ("", "secrets serviceaccounts", "create delete get list patch update"),
        (_RBAC, "roles rolebindings", "create delete get patch update"),
    ]
    if spec and spec.get("githubServerTLS"):
        manager_rules.append(("", "configmaps", "get"))
    objects += _grant(protected(manager), manager_rules)

    runner = {"name": "runner", "image": image, "command": ["/home/runner/run.sh"]}
    chart_spec = {
        "githubConfigUrl": config_url,
        "githubConfigSecret": secret,
        "template": {
            "spec": {"restartPolicy": "Never", "serviceAccountName": account, "containers": [runner]}
        },
    }
    bounds = {"minRunners": min_runners, "maxRunners": max_runners}
    scale_set = {
        "apiVersion": f"{_ARC}/v1alpha1",
        "kind": "AutoscalingRunnerSet",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {
                **chart_labels,
                "app.kubernetes.io/component": "autoscaling-runner-set",
                **(labels or {}),
            },
            "annotations": {**cleanup, **(annotations or {})},
        },
        "spec": _merged(chart_spec, {**bounds, **(spec or {})}),
    }
    return [*objects, scale_set]


def _grant(metadata: Object, rules: Sequence[Rule]) -> list[Object]:
    """A role, and its binding to the controller. Without a namespace, both are cluster-wide."""
    kind = "Role" if "namespace" in metadata else "ClusterRole"
    role = {
        "apiVersion": f"{_RBAC}/v1",
        "kind": kind,
        "metadata": metadata,
        "rules": [
            {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
            for group, resources, verbs in rules
        ],
    }
    binding = {
        "apiVersion": f"{_RBAC}/v1",
        "kind": f"{kind}Binding",
        "metadata": copy.deepcopy(metadata),
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": metadata["name"]},
        "subjects": [
            {"kind": "ServiceAccount", "name": CONTROLLER_ACCOUNT, "namespace": CONTROLLER_NAMESPACE}
        ],
    }
    return [role, binding]


def _merged(base: Mapping[str, Any], patch: Mapping[str, Any]) -> Object:
    result = dict(base)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(result.get(key), Mapping):
            result[key] = _merged(result[key], value)
        else:
            result[key] = copy.deepcopy(value)
    return result
