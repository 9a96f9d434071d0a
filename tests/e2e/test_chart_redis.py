"""The chart's Redis: what Helm checks and makes, and the trial of its files."""

import os
import subprocess

import pytest

from sandbox import binaries
from sandbox.processes import Workspace
from sandbox.redis_server import RedisServer
from tests.e2e.helm import (
    Helm,
    Release,
    container_of,
    memory_of,
    of_kind,
    persistence,
    released_chart,
    storage_class,
    volume,
)

pytestmark = pytest.mark.cluster


@pytest.fixture
def release(stage):
    release = Release(Helm(stage.box.admin_kubeconfig, stage.directory), stage.cluster, stage.namespace)
    yield release
    release.uninstall()
    for kind in ("StorageClass", "PersistentVolume"):
        for name in [each["metadata"]["name"] for each in stage.cluster.list(kind)]:
            stage.cluster.patch(kind, None, name, {"metadata": {"finalizers": None}})
            stage.cluster.delete(kind, None, name)


def test_a_claim_that_nothing_would_bind_is_refused_with_the_fixes(release):
    def passes(values):
        return release.attempt(values, "--dry-run=server").returncode == 0

    release.cluster.apply([storage_class("gp2"), volume("small", size="1.1Gi"), volume("other", "local")])

    words = release.refusal({})
    assert "no default StorageClass (it has gp2)" in words
    assert all(fix in words for fix in ("storageClass", "enabled=false", "redis.external.secretName"))
    assert 'no StorageClass "gp3"' in release.refusal(persistence(storageClass="gp3"))
    for values in ({"storageClass": "gp2"}, {"storageClass": "local"}, {"size": "1Gi"}, {"enabled": False}):
        assert passes(persistence(**values))
    release.cluster.apply([storage_class("gp2", default=True)])
    assert passes({})


def test_rendering_without_the_cluster_checks_nothing_and_gives_a_claim_that_is_kept(release):
    [claim] = of_kind(release.helm.render({}), "PersistentVolumeClaim")
    marks = claim["metadata"]["annotations"]
    assert "helm.sh/hook" not in marks and "Delete=false" in marks["argocd.argoproj.io/sync-options"]


def test_an_installer_with_rights_in_one_namespace_is_not_stopped(stage, release):
    about, rbac = {"name": "installer", "namespace": stage.namespace}, "rbac.authorization.k8s.io"
    stage.cluster.create({"kind": "ServiceAccount", "metadata": about})
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", **about}],
    }
    confined = {"flags": {"watchSingleNamespace": stage.namespace}}
    assert "no default StorageClass" in release.refusal(confined)
    stage.cluster.create({"kind": "RoleBinding", "metadata": about, **binding})
    token = stage.cluster.token(stage.namespace, "installer")
    release.helm = Helm(stage.box.plane.write_kubeconfig("installer", token), stage.directory)

    assert "checkClass=false" in release.refusal({**confined, **persistence(checkClass=True)})
    assert "has not looked for a StorageClass" in release.apply(confined)
    assert release.claim


@pytest.mark.slow
def test_a_change_that_the_claim_cannot_follow_names_its_step_and_the_claim_outlives_all(release):
    release.cluster.apply([storage_class("gp2", default=True)])
    release.apply({})
    claim = release.claim

    assert "kubectl patch" in release.refusal(persistence(size="10Gi"))
    assert "cannot shrink" in release.refusal(persistence(size="1Gi"))
    assert "kubectl delete" in release.refusal(persistence(storageClass="gp3"))
    release.apply(persistence(enabled=False))
    assert "emptyDir" in release.stateful_set["spec"]["template"]["spec"]["volumes"][0]
    release.roll_back(1)
    assert "WARNING: redis" not in release.apply(persistence(size="5120Mi", storageClass="gp2"))
    release.uninstall()
    assert "kubectl delete" in release.refusal(persistence(storageClass="gp3"))
    assert release.claim == claim


@pytest.mark.slow
def test_an_upgrade_from_the_release_keeps_its_claim_and_lowers_memory_only_after_trimming(release, tmp_path):
    release.apply({}, chart=released_chart(tmp_path))
    released = release.stateful_set["spec"]

    release.apply(None, "--reuse-values")
    upgraded = release.stateful_set
    assert memory_of(upgraded) == (1216, "1824Mi")
    assert container_of(upgraded)["image"] == "docker.io/library/redis:8.8.0"
    [data, _] = upgraded["spec"]["template"]["spec"]["volumes"]
    assert data["persistentVolumeClaim"]["claimName"] == release.claim["metadata"]["name"]
    release.apply({}, "--dry-run")

    lower = {"retention": {"total": "128Mi"}}
    assert "The next upgrade lowers it to 256Mi" in release.apply(lower)
    assert release.stateful_set["spec"] == upgraded["spec"]
    release.apply(lower)
    assert memory_of(release.stateful_set) == (256, "384Mi")

    release.roll_back(1)
    assert release.stateful_set["spec"] == released


def test_files_are_dropped_only_if_they_outgrow_the_memory_limit(release, tmp_path):
    def try_files(limit):
        values = {"retention": {"total": "1Mi"}, "redis": {"resources": {"limits": {"memory": limit}}}}
        [stateful_set] = of_kind(release.helm.render(values), "StatefulSet")
        [trial] = stateful_set["spec"]["template"]["spec"]["initContainers"]
        argv = [*trial["command"], *(tmp_path if each == "/data" else each for each in trial["args"])]
        path = f"{binaries.find('redis-server').parent}{os.pathsep}{os.defpath}"
        env = {"PATH": path, "TMPDIR": str(workspace.directory)}
        return subprocess.run(argv, env=env, check=True, capture_output=True, text=True, timeout=60).stdout

    def entries_after_start():
        server.start(args=["--appendonly", "yes", "--dir", str(tmp_path)])
        with server.client() as client:
            found = client.xlen("log")
            for _ in range(100 - found):
                client.xadd("log", {"1": bytes(1_000_000)})
        server.stop()
        return found

    workspace = Workspace()
    try:
        server = RedisServer(workspace)
        assert (try_files("80Mi"), entries_after_start()) == ("", 0)
        assert "dropped" not in try_files("160Mi")
        assert entries_after_start() == 100
        assert "dropped" in try_files("80Mi")
        assert entries_after_start() == 0
    finally:
        workspace.close()
