"""The chart's Redis under Kubernetes's own controllers and scheduler. The test plays the kubelet."""

import re
import shlex
import shutil
import subprocess

import pytest

from sandbox import binaries
from sandbox.plane import ControlPlane
from sandbox.processes import Workspace
from tests.e2e.harness import ROOT, eventually
from tests.e2e.helm import Helm, Release, persistence, released_chart, storage_class, volume

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

HOME = "arc-systems"
OLD, NEW = "arcfold-redis-0", "arcfold-log-redis-0"
CONTROLLERS = ("statefulset", "persistentvolume-binder", "persistentvolumeclaim-protection")


@pytest.fixture
def plane():
    workspace = Workspace()
    try:
        plane = ControlPlane(workspace, extra_controllers=[f"{each}-controller" for each in CONTROLLERS])
        flags = [f"--kubeconfig={plane.admin_kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        workspace.spawn(binaries.find("kube-apiserver").with_name("kube-scheduler"), flags)
        for name in ("one", "two"):
            labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": name}
            room = {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "100"}}
            plane.cluster.create(
                {"kind": "Node", "metadata": {"name": name, "labels": labels}, "status": room}
            )
            plane.cluster.patch("Node", None, name, {"spec": {"taints": None}})
        plane.cluster.apply([storage_class("gp2", default=True), volume("a", "gp2"), volume("b", "gp3")])
        plane.cluster.create_namespace(HOME)
        yield plane
    finally:
        workspace.close()


@pytest.fixture
def release(plane, tmp_path):
    return Release(Helm(plane.admin_kubeconfig, tmp_path), plane.cluster, HOME)


def pod(release, name):
    return release.cluster.get("Pod", HOME, name) or {"metadata": {}, "spec": {}}


def placed(release, name):
    eventually(lambda: pod(release, name)["spec"].get("nodeName"))
    return pod(release, name)


def end(release, name):
    eventually(lambda: "deletionTimestamp" in pod(release, name)["metadata"])
    release.cluster.delete("Pod", HOME, name, grace_s=0)


def hand_over(release, leaving, coming):
    eventually(lambda: "anti-affinity" in str(pod(release, coming).get("status")))
    assert "nodeName" not in pod(release, coming)["spec"]
    end(release, leaving)
    if coming == OLD:  # as the docs advise, since the scheduler would try again only after minutes
        release.cluster.delete("Pod", HOME, OLD)
    [data] = [each for each in placed(release, coming)["spec"]["volumes"] if each["name"] == "data"]
    assert data["persistentVolumeClaim"]["claimName"] == release.CLAIM


def test_an_upgrade_and_a_rollback_hand_the_volume_over_with_never_two_servers(release, tmp_path):
    release.apply({}, chart=released_chart(tmp_path))
    placed(release, OLD)
    claim = release.claim

    release.apply({})
    hand_over(release, OLD, NEW)
    release.roll_back(1)
    hand_over(release, NEW, OLD)
    release.apply(None, "--reuse-values")
    hand_over(release, OLD, NEW)
    release.uninstall()
    end(release, NEW)

    assert release.claim == claim


def test_a_rollback_replaces_a_pod_that_never_became_ready(release):
    release.apply({})
    good = placed(release, NEW)["spec"]["containers"][0]["image"]
    release.apply({"redis": {"image": {"tag": "broken"}}})
    end(release, NEW)
    assert placed(release, NEW)["spec"]["containers"][0]["image"].endswith("broken")

    release.roll_back(1)
    end(release, NEW)
    assert placed(release, NEW)["spec"]["containers"][0]["image"] == good


@pytest.mark.skipif(not shutil.which("kubectl"), reason="needs kubectl")
def test_the_steps_that_an_upgrade_names_work_and_are_those_of_the_docs(plane, release):
    def take_step(values):
        command = re.search(r"`(kubectl .*?)`", release.refusal(values))[1]
        assert command in docs
        kubeconfig = f"--kubeconfig={plane.admin_kubeconfig}"
        return subprocess.Popen([*shlex.split(command), kubeconfig, "--cache-dir="])

    def upgrade_as_documented(value):
        assert f"-n {HOME} --reuse-values --set {value}" in docs
        return release.apply(None, "--reuse-values", "--set", value)

    docs = (ROOT / "docs" / "redis.md").read_text()
    release.apply({})
    before = placed(release, NEW)["metadata"]["uid"]

    assert take_step(persistence(size="10Gi")).wait(60) == 0
    assert "WARNING: redis" not in upgrade_as_documented("redis.persistence.size=10Gi")
    release.roll_back(1)
    assert "cannot shrink" in release.apply({})
    assert release.claim["spec"]["resources"]["requests"]["storage"] == "10Gi"
    assert pod(release, NEW)["metadata"]["uid"] == before

    deleting = take_step(persistence(storageClass="gp3"))
    end(release, NEW)
    assert deleting.wait(60) == 0
    upgrade_as_documented("redis.persistence.storageClass=gp3")
    placed(release, NEW)
    assert release.claim["spec"]["volumeName"] == "b"
