"""Releases of the scale-set chart in its other container modes."""

from copy import deepcopy

GH = "actions.github.com/"
_RBAC = "rbac.authorization.k8s.io"


def in_kubernetes_mode(objects, *, annotated=True):
    """Chart 0.13.1 leaves out the annotations in the mode kubernetes-novolume."""
    account, *others, scale_set = deepcopy(objects)
    name = account["metadata"]["name"] = f"{scale_set['metadata']['name']}-gha-rs-kube-mode"
    role = {"apiVersion": f"{_RBAC}/v1", "kind": "Role", "metadata": deepcopy(account["metadata"])}
    binding = {
        **deepcopy(role),
        "kind": "RoleBinding",
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name}],
    }
    annotations = scale_set["metadata"]["annotations"]
    del annotations[f"{GH}cleanup-no-permission-service-account-name"]
    for part in ("role-binding", "role", "service-account") if annotated else ():
        annotations[f"{GH}cleanup-kubernetes-mode-{part}-name"] = name
    scale_set["spec"]["template"]["spec"]["serviceAccountName"] = name
    return [account, role, binding, *others, scale_set]


def upgrade(cluster, release, objects):
    """As Helm does: it writes the new objects, and then deletes those that are no longer among them."""
    before, after = (
        {(each["kind"], each["metadata"]["name"]) for each in its} for its in (release.objects, objects)
    )
    old, new = release.objects[-1]["metadata"]["annotations"], objects[-1]
    patch = {
        "metadata": {"annotations": {**dict.fromkeys(old), **new["metadata"]["annotations"]}},
        "spec": new["spec"],
    }
    cluster.apply(objects[:-1])
    cluster.patch(new["kind"], release.namespace, release.name, patch)
    for kind, name in sorted(before - after):
        cluster.delete(kind, release.namespace, name)
    release.objects = objects
