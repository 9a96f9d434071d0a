"""A scale set on the whole sandbox, and the checks on the cluster and Redis."""

import json

import pytest
import yaml

from sandbox import Sandbox
from sandbox.manifests import CONTROLLER_ACCOUNT, further_rights, release
from sandbox.processes import free_port
from specs.kube.crds import crds
from tests.cli.support import arcfold
from tests.waiting import eventually

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def box():
    """Its own, since these tests replace its CRDs and reconfigure its Redis."""
    with Sandbox(crds=crds()) as box:
        yield box


@pytest.fixture
def install(box, github, request):
    """Installs a release in a namespace of the test's own, and returns the name of its scale set."""
    namespace = request.node.name.removeprefix("test_").replace("_", "-")[:40].strip("-")

    def apply(credentials=None, without="", **options):
        box.cluster.create_namespace(namespace)
        objects = release(
            "linux", namespace, github.config_url(), credentials or github.issue_pat(), **options
        )
        box.cluster.apply(each for each in objects if each["kind"] != without)
        return f"{namespace}/linux"

    return apply


@pytest.fixture
def redis(box):
    with box.redis.client() as client:
        yield client
        client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")


def test_a_scale_set_passes_with_the_controllers_own_rights(box, github, install):
    github.add_runner_group("big")
    name = install(github.issue_app(), spec={"runnerGroup": "big", "runnerScaleSetLabels": ["gpu"]})
    before = box.cluster.get("AutoscalingRunnerSet", *name.split("/"))
    result = arcfold("doctor", name, "-o", "json", **box.controller_env())
    others = {each["name"] for each in json.loads(result.stdout)["checks"] if each["status"] != "pass"}
    assert others == {"optional-rights", "public-repositories", "label-change", "message-ids"}
    assert result.returncode == 0 and "in the runner group big" in result.stderr
    assert box.cluster.get("AutoscalingRunnerSet", *name.split("/")) == before
    assert (github.scale_sets(), box.cluster.list("AutoscalingListener")) == ([], [])
    assert not box.redis.client().keys("arcfold:doctor*")


def test_an_administrator_is_told_of_the_controllers_rights(box, doctor, install):
    name, admin = install(without="Role"), str(box.admin_kubeconfig)
    for kubeconfig, who in [(admin, CONTROLLER_ACCOUNT), (str(box.controller_kubeconfig), "this account")]:
        rights = doctor(name, KUBECONFIG=kubeconfig).checks["rights"]
        assert rights["status"] == "fail" and f"{who} may not get pods in" in rights["detail"]
    install()
    box.cluster.apply(further_rights(name.partition("/")[0]))
    eventually(lambda: "rights" in doctor(name, KUBECONFIG=admin).those("pass"))
    assert doctor(name, KUBECONFIG=admin).checks["optional-rights"]["detail"].endswith("lacks nodes")


def test_without_the_charts_binding_an_administrators_rights_prove_nothing(box, doctor, install):
    outcome = doctor(install(without="RoleBinding"), KUBECONFIG=str(box.admin_kubeconfig))
    assert "rights" in outcome.those("warn")


def test_a_missing_secret_fails(box, doctor, install):
    outcome = doctor(install("absent"), KUBECONFIG=str(box.admin_kubeconfig))
    assert (outcome.code, outcome.those("fail")) == (1, {"credentials"})


def test_dropped_labels_fail_a_set_that_has_some(box, doctor, github, install):
    github.inject("get_scale_set", status=200, body={"id": 1})
    name = install(spec={"runnerScaleSetLabels": ["gpu"]})
    assert "labels" in doctor(name, KUBECONFIG=str(box.admin_kubeconfig)).those("fail")


def test_an_unwatched_set_fails(box, doctor, install):
    outcome = doctor(install(), "--watch-single-namespace", "default", KUBECONFIG=str(box.admin_kubeconfig))
    assert outcome.those("fail") == {"cluster"}


def test_a_set_that_does_not_exist_is_bad_usage(box, invoke):
    result = invoke("default/absent", **box.controller_env())
    assert result.exit_code == 2 and "there is no scale set default/absent" in result.stderr


def test_an_unreachable_cluster_and_redis_fail(box, doctor, tmp_path):
    kubeconfig = yaml.safe_load(box.controller_kubeconfig.read_text())
    kubeconfig["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_port()}"
    (tmp_path / "config").write_text(yaml.safe_dump(kubeconfig))
    redis_url = f"redis://:hunter2@127.0.0.1:{free_port()}"
    outcome = doctor("ci/linux", KUBECONFIG=str(tmp_path / "config"), REDIS_URL=redis_url)
    assert (outcome.code, outcome.those("fail"), outcome.those("pass")) == (1, {"cluster", "redis"}, set())
    assert "hunter2" not in outcome.output


def test_a_redis_that_evicts_is_full_or_bars_channels(box, examine, redis):
    redis.config_set("maxmemory-policy", "volatile-lru")
    assert "redis-eviction" in examine("--redis-url", box.redis_url).those("warn")
    redis.execute_command("ACL", "SETUSER", "mute", "on", ">secret", "~*", "+@all", "resetchannels")
    mute = examine("--redis-url", box.redis_url.replace("//", "//mute:secret@")).checks["redis"]
    assert mute["status"] == "fail" and "channels" in mute["detail"]
    redis.config_set("maxmemory", 1)
    assert examine("--redis-url", box.redis_url).those("fail") == {"redis"}


def test_crds_that_drop_a_field_or_are_missing(box, examine):
    def says(status, words):
        found = examine("--kubeconfig", box.controller_kubeconfig).checks["crds"]
        return found["status"] == status and words in found["detail"] and "arcfold crds" in found["fix"]

    [listeners] = [crd for crd in crds() if crd["spec"]["names"]["kind"] == "AutoscalingListener"]
    listeners["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = {"type": "object"}
    place = ("CustomResourceDefinition", None, listeners["metadata"]["name"])
    try:
        box.cluster.apply([listeners])
        eventually(lambda: says("fail", "would drop fields"))
        box.cluster.delete(*place)
        eventually(lambda: says("fail", "no CRD of AutoscalingListener") and not box.cluster.get(*place))
    finally:
        box.cluster.apply(crds())
    eventually(lambda: says("pass", "all four"))
