import shutil
import subprocess

import pytest
import yaml

from events.settings import Settings
from sandbox.manifests import CONTROLLER_NAMESPACE
from sandbox.processes import free_port
from specs.kube.crds import crds
from tests.cli.support import arcfold, needs_upstream, only_line, upstream_crds
from tests.waiting import eventually
from workers.process import preflight
from workers.process.config import Config
from workers.process.preflight import INSTALL_CRDS, StartupProblem, check_cluster

pytestmark = pytest.mark.cluster


def problem(kubeconfig, namespace=CONTROLLER_NAMESPACE, watch=""):
    try:
        check_cluster(Config("", Settings(namespace), watch), str(kubeconfig))
    except StartupProblem as error:
        return str(error)
    return ""


def account(box, name, rules_by_namespace):
    objects = [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "default"}}
    ]
    for namespace, (resources, verbs) in rules_by_namespace.items():
        common = {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "metadata": {"name": name, "namespace": namespace},
        }
        subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
        objects += [
            {
                **common,
                "kind": "Role",
                "rules": [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}],
            },
            {
                **common,
                "kind": "RoleBinding",
                "roleRef": {"kind": "Role", "name": name},
                "subjects": [subject],
            },
        ]
    box.cluster.apply(objects)
    return box.plane.write_kubeconfig(name, box.cluster.token("default", name))


@pytest.fixture
def restored_crds(box):
    yield
    box.cluster.apply(crds())
    eventually(lambda: problem(box.controller_kubeconfig) == "")


def test_upstreams_rights_pass_and_nothing_is_stored(box):
    assert problem(box.controller_kubeconfig) == ""
    assert box.cluster.list("AutoscalingListener") == []


def test_an_unreachable_cluster_is_one_line(box, tmp_path):
    kubeconfig = yaml.safe_load(box.controller_kubeconfig.read_text())
    kubeconfig["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_port()}"
    (tmp_path / "config").write_text(yaml.safe_dump(kubeconfig))
    assert "cannot reach the API server" in only_line(arcfold("run", KUBECONFIG=str(tmp_path / "config")), 1)


@pytest.mark.parametrize("command", ["listen", "run"])
def test_a_wrong_password_for_redis_is_one_line_without_it(box, command):
    url = f"redis://nobody:hunter2@127.0.0.1:{box.redis.port}"
    line = only_line(arcfold(command, **{**box.controller_env(), "REDIS_URL": url}), 1)
    assert "REDIS_URL" in line
    assert "hunter2" not in line


def test_the_rights_of_arc_give_landmarks_and_lesser_ones_give_none(box):
    def landmarks(kubeconfig, watch=""):
        return check_cluster(Config("", Settings(CONTROLLER_NAMESPACE), watch), str(kubeconfig))

    eventually(lambda: set(landmarks(box.controller_kubeconfig)) == {CONTROLLER_NAMESPACE, "kube-system"})
    assert landmarks(box.controller_kubeconfig) == landmarks(box.admin_kubeconfig)
    kinds = ["pods", "autoscalingrunnersets", "ephemeralrunnersets", "ephemeralrunners"]
    rules = {"default": (kinds, ["list", "watch"]), CONTROLLER_NAMESPACE: (["autoscalinglisteners"], ["*"])}
    blind = account(box, "blind", rules)
    eventually(lambda: problem(blind, watch="default") == "")
    assert landmarks(blind, "default") == {}


def test_a_missing_kubeconfig_is_named(tmp_path):
    assert "absent does not exist" in problem(tmp_path / "absent")


def test_a_missing_namespace_is_named(box):
    assert "namespace nowhere does not exist" in problem(box.controller_kubeconfig, "nowhere")


def test_rights_in_one_namespace_need_the_setting_for_it(box):
    rules = {"default": (["*"], ["list", "watch"]), CONTROLLER_NAMESPACE: (["autoscalinglisteners"], ["*"])}
    kubeconfig = account(box, "narrow", rules)
    eventually(lambda: problem(kubeconfig, watch="default") == "")
    refusal = problem(kubeconfig)
    assert "may not list autoscalingrunnersets.actions.github.com in all namespaces" in refusal
    assert "--watch-single-namespace" in refusal


def test_a_missing_crd_is_named(box, restored_crds, monkeypatch):
    monkeypatch.setattr(preflight, "DISCOVERY_PATIENCE_S", 0.0)
    place = ("CustomResourceDefinition", None, "ephemeralrunnersets.actions.github.com")
    box.cluster.delete(*place)
    expected = f"lacks the CRD of EphemeralRunnerSet: run `{INSTALL_CRDS}`"
    eventually(lambda: expected in problem(box.controller_kubeconfig) and not box.cluster.get(*place))


def test_crds_that_lack_a_status_field_are_refused(box, restored_crds):
    [listeners] = [crd for crd in crds() if crd["spec"]["names"]["kind"] == "AutoscalingListener"]
    listeners["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = {"type": "object"}
    box.cluster.apply([listeners])
    eventually(lambda: "would drop fields" in problem(box.controller_kubeconfig))


@needs_upstream
@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not installed")
def test_upstreams_crds_are_refused_until_the_named_command_replaces_them(box, restored_crds, tmp_path):
    box.cluster.apply(upstream_crds())
    eventually(lambda: INSTALL_CRDS in problem(box.controller_kubeconfig))
    kubectl = INSTALL_CRDS.partition("|")[2].split()
    kubectl += ["--kubeconfig", box.admin_kubeconfig, "--cache-dir", tmp_path]
    subprocess.run(kubectl, input=arcfold("crds").stdout, text=True, check=True, capture_output=True)
    eventually(lambda: problem(box.controller_kubeconfig) == "")
    for crd in crds():
        stored = box.cluster.get("CustomResourceDefinition", None, crd["metadata"]["name"])
        assert stored["spec"]["versions"] == crd["spec"]["versions"]
