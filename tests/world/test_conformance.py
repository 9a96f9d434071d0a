"""The same requests get the same answers from the cluster in memory and from a real API server."""

from random import Random

import pytest

from events.failures import CallFailed
from events.objects import Kind
from sandbox.manifests import release
from specs.kube.names import API_VERSION
from tests.waiting import eventually
from tests.world import URL, World
from workers.kube import Cluster

pytestmark = pytest.mark.cluster

REQUESTS = 250
NAMES = ("one", "two")
FINALIZERS = ("example.com/first", "example.com/second")
OTHER_UID = "00000000-0000-4000-8000-000000000000"
POD_SPEC = {"containers": [{"name": "main", "image": "main:1"}], "automountServiceAccountToken": False}
BODIES = {
    Kind.RUNNER_SET.value: {"spec": {"replicas": 1, "unknown": 1}, "status": {"phase": "Running"}},
    "Secret": {"stringData": {"key": "value"}},
}


@pytest.fixture
def real(box):
    cluster = Cluster.connect(kubeconfig=box.admin_kubeconfig)
    yield cluster
    cluster.close()


def random_request(random, cluster, ns):
    """Draws the same numbers whatever the cluster holds."""
    kind, name = random.choice(list(BODIES)), random.choice(NAMES)
    about = (cluster.find(kind, ns, name) or {}).get("metadata", {})
    uid = random.choice((about.get("uid", OTHER_UID), about.get("uid", OTHER_UID), OTHER_UID))
    version = random.choice((about.get("resourceVersion", "1"), about.get("resourceVersion", "1"), "1"))
    finalizers, colour = random.sample(FINALIZERS, random.randrange(3)), random.choice(("red", "blue", None))
    number = random.choice((0, 1, 2))
    metadata = {"name": name, "finalizers": finalizers, "labels": {"colour": colour} if colour else {}}
    same_uid = {"op": "test", "path": "/metadata/uid", "value": uid}
    release_all = [
        same_uid,
        {"op": "test", "path": "/metadata/finalizers", "value": finalizers[:1] or [FINALIZERS[0]]},
        {"op": "remove", "path": "/metadata/finalizers"},
    ]
    requests = [
        *[("create", (kind, ns, {"metadata": metadata, **BODIES[kind]}), {})] * 3,
        ("get", (kind, ns, name), {}),
        ("list", (kind, ns), {"labels": "colour=red"}),
        ("list", (kind, ns), {"fields": f"metadata.name={name}"}),
        ("patch", (kind, ns, name, {"metadata": {"labels": {"colour": colour}, "uid": uid}}), {}),
        (
            "patch",
            (kind, ns, name, {"metadata": {"finalizers": finalizers or None, "resourceVersion": version}}),
            {},
        ),
        ("json_patch", (kind, ns, name, release_all), {}),
        ("delete", (kind, ns, name), {"uid": uid}),
        ("delete", (kind, ns, name), {"resource_version": version}),
    ]
    if kind != "Secret":
        status, to_status = {"currentReplicas": number, "unknown": 1}, {"subresource": "status"}
        requests += [
            ("patch", (kind, ns, name, {"spec": {"replicas": number or None}, "status": status}), {}),
            ("patch", (kind, ns, name, {"spec": {"replicas": 9}, "status": status}), to_status),
            (
                "json_patch",
                (kind, ns, name, [same_uid, {"op": "add", "path": "/status", "value": status}]),
                to_status,
            ),
            (
                "json_patch",
                (kind, ns, name, [same_uid, {"op": "add", "path": "/spec/patchID", "value": number}]),
                {},
            ),
        ]
    return kind, name, random.choice(requests)


def essence(obj):
    """Without the values that each server makes up."""
    if obj is None or obj["kind"] == "Status":
        return obj and "Status"
    about = obj["metadata"]
    kept = ("name", "labels", "finalizers", "generation", "deletionGracePeriodSeconds")
    parts = ("data",) if obj["kind"] == "Secret" else ("spec", "status")
    return (
        [about.get(key) or None for key in kept],
        "deletionTimestamp" in about,
        [obj.get(key) for key in parts],
    )


def transcript(cluster, ns, seed):
    random = Random(seed)
    for _ in range(REQUESTS):
        kind, name, (method, arguments, options) = random_request(random, cluster, ns)
        before = cluster.find(kind, ns, name)
        try:
            answer = getattr(cluster, method)(*arguments, **options)
            answer = [essence(each) for each in answer[0]] if method == "list" else essence(answer)
        except CallFailed as failed:
            answer = failed.cause
        after = cluster.find(kind, ns, name)
        versions = [each and each["metadata"]["resourceVersion"] for each in (before, after)]
        yield method, kind, name, answer, essence(after), versions[0] == versions[1]


@pytest.mark.parametrize("seed", [1, 2])
def test_random_requests_are_answered_alike(box, real, seed):
    ns = f"conformance-{seed}"
    box.cluster.create_namespace(ns)
    for expected, got in zip(transcript(real, ns, seed), transcript(World().cluster, ns, seed), strict=True):
        assert got == expected


def life_of_a_pod(cluster, ns, until):
    """A running pod ends gracefully and is then held by its finalizer; a Secret goes with its owner."""
    owner = cluster.create(Kind.RUNNER, ns, {"metadata": {"name": "owner"}})["metadata"]
    reference = {"apiVersion": API_VERSION, "kind": "EphemeralRunner", "name": "owner", "uid": owner["uid"]}
    about = {"name": "pod", "ownerReferences": [reference], "finalizers": [FINALIZERS[0]]}
    created = cluster.create("Pod", ns, {"metadata": about, "spec": POD_SPEC})
    yield created["status"]["phase"]

    def pod():
        return cluster.find("Pod", ns, "pod")

    until(lambda: pod()["status"]["phase"] == "Running")
    yield cluster.delete("Pod", ns, "pod")["metadata"]["deletionGracePeriodSeconds"]
    until(lambda: pod()["metadata"]["deletionGracePeriodSeconds"] == 0)
    yield pod()["status"]["phase"]
    cluster.patch("Pod", ns, "pod", {"metadata": {"finalizers": None}})
    yield pod()
    cluster.create("Secret", ns, {"metadata": {"name": "dependent", "ownerReferences": [reference]}})
    yield essence(cluster.delete(Kind.RUNNER, ns, "owner"))
    until(lambda: cluster.find("Secret", ns, "dependent") is None)


def test_pods_end_and_dependents_are_collected_alike(box, real):
    ns, world = "conformance-pods", World()
    box.cluster.create_namespace(ns)
    assert list(life_of_a_pod(world.cluster, ns, world.until)) == list(life_of_a_pod(real, ns, eventually))


def refusals(cluster, ns):
    def is_refused(request, *arguments):
        try:
            request(*arguments)
        except CallFailed as failed:
            return failed.cause == "forbidden"
        return False

    kinds = ("Pod", "Secret", "ConfigMap", "ServiceAccount", "Role", "RoleBinding", Kind.RUNNER.value)
    return {
        kind: (
            is_refused(cluster.find, kind, ns, "absent"),
            is_refused(cluster.list, kind, ns),
            is_refused(cluster.patch, kind, ns, "absent", {}),
            is_refused(cluster.delete, kind, ns, "absent"),
        )
        for kind in kinds
    }


def test_the_controller_has_the_same_rights_with_and_without_its_binding(box):
    ns, world = "conformance-rights", World()
    controller = Cluster.connect(kubeconfig=box.controller_kubeconfig)
    box.cluster.create_namespace(ns)
    without = refusals(world.account, ns)
    assert refusals(controller, ns) == without
    grant = [each for each in release("ci", ns, URL, "credentials") if each["kind"].startswith("Role")]
    for cluster in (box.cluster, world.cluster):
        cluster.apply(grant)
    eventually(lambda: refusals(controller, ns) != without)
    assert refusals(controller, ns) == refusals(world.account, ns)
    controller.close()
