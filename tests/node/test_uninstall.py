import pytest

from tests.e2e.harness import HOME, KINDS, all_run, all_succeed
from tests.node.rig import PATIENCE, soon

pytestmark = [pytest.mark.node, pytest.mark.timeout(900)]

OF_THE_CHART = (
    "all,secrets,serviceaccounts,networkpolicies,roles,rolebindings,clusterroles,clusterrolebindings"
)


def test_uninstalling_lets_the_job_finish_and_leaves_the_crds_and_the_claim(rig, controller, add_set):
    def of_the_chart():
        return rig.kubectl("get", OF_THE_CHART, "-A", "-l", "app.kubernetes.io/name=arcfold", "-o", "name")

    linux = add_set("uninstalled", min_runners=1)
    [job] = linux.queue(duration_s=None)
    all_run([job], PATIENCE)

    linux.uninstall()
    linux.says("Deleting", PATIENCE)
    soon(lambda: [each["metadata"]["name"] for each in linux.pods] == [job.runner_name])
    rig.github.finish_job(job)
    all_succeed([job], PATIENCE)
    soon(lambda: not linux.remaining and not linux.leftovers)
    assert linux.name not in [each.name for each in rig.github.scale_sets()]

    assert "deployment.apps/arcfold-work" in of_the_chart()
    rig.helm("uninstall", "arcfold", "-n", HOME)
    rig.installed = None
    soon(lambda: not of_the_chart())
    assert [rig.cluster.list(kind) for kind in KINDS] == [[]] * len(KINDS)
    assert [each["status"]["phase"] for each in rig.cluster.list("PersistentVolumeClaim", HOME)] == ["Bound"]
