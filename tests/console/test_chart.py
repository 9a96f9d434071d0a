import subprocess

import httpx
import pytest
import redis

from sandbox.processes import LOOPBACK, free_port
from tests.console.support import address_of, documented_reader
from tests.e2e.conftest import stage
from tests.e2e.harness import eventually
from tests.e2e.helm import CHART, Helm, Node, Release, container_of, of_kind, released_chart
from tests.e2e.test_chart import offline

__all__ = ["offline", "stage"]

ON = {"enabled": True}
PROXY = [{"podSelector": {"matchLabels": {"app": "proxy"}}}]
SHARED = {**ON, "hosts": ["ci.example.com"], "allowFrom": PROXY}


def of_console(objects):
    return [each for each in objects if "-console" in each["metadata"]["name"]]


def test_it_is_off_by_default_and_then_listens_on_loopback_with_rights_that_only_read(offline):
    objects = offline.render({})
    assert "reader" not in str(objects) and not of_console(objects)

    objects = offline.render({"console": ON})
    own = of_console(objects)
    assert not of_kind(own, "Service")
    assert "--listen=127.0.0.1:8088" in container_of(*of_kind(own, "Deployment"))["args"]
    rules = [rule for each in own for rule in each.get("rules", ())]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"list", "watch"}
    assert not {"secrets", "pods/log", "*"} & {name for rule in rules for name in rule["resources"]}
    assert {who["name"] for each in own for who in each.get("subjects", ())} == {"arcfold-console"}
    assert container_of(*of_kind(objects, "StatefulSet"))["args"][-5:] == documented_reader()


def test_with_hosts_only_the_proxy_reaches_it_and_it_reaches_redis(offline):
    objects = offline.render({"console": SHARED})
    [pod] = (each["spec"]["template"] for each in of_kind(of_console(objects), "Deployment"))
    assert {"--listen=:8088", "--allowed-host=ci.example.com"} <= {*pod["spec"]["containers"][0]["args"]}
    peers = {
        each["metadata"]["name"]: each["spec"]["ingress"][0]["from"]
        for each in of_kind(objects, "NetworkPolicy")
    }
    assert peers["arcfold-console"] == PROXY
    assert (
        peers["arcfold-redis"][1]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    )


def test_one_namespace_and_your_own_redis_give_no_cluster_wide_right_and_no_writers_login(offline):
    values = {
        "flags": {"watchSingleNamespace": "ci"},
        "redis": {"external": {"secretName": "writer"}},
        "console": {**ON, "externalRedis": {"secretName": "looker"}},
    }
    own = of_console(offline.render(values))
    assert {each["kind"] for each in own} == {"ServiceAccount", "Role", "RoleBinding", "Deployment"}
    assert "looker" in str(own) and "writer" not in str(own)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"console": {**ON, "hosts": ["ci.example.com"]}}, "console.allowFrom"),
        ({"console": {**SHARED, "hosts": ["https://ci.example.com"]}}, "is not a host name"),
        ({"console": ON, "redis": {"external": {"secretName": "url"}}}, "console.externalRedis.secretName"),
        ({"console": ON, "redis": {"passwordSecret": "given"}}, "console.passwordSecret"),
    ],
)
def test_values_that_cannot_work_are_refused_with_the_fix(offline, values, words):
    result = offline.attempt("template", "arcfold", CHART, values=values)
    assert result.returncode == 1 and words in result.stderr


@pytest.mark.slow
@pytest.mark.cluster
def test_after_an_upgrade_from_the_release_it_runs_with_its_own_account_and_user(stage, tmp_path):
    home, cluster = stage.new_namespace(), stage.cluster
    release = Release(Helm(stage.box.admin_kubeconfig, tmp_path), cluster, home)
    node = Node(stage.box, tmp_path, home)
    try:
        release.apply({"redis": {"persistence": {"enabled": False}}}, chart=released_chart(tmp_path))
        release.apply(None, "--reuse-values")
        assert not cluster.get("Deployment", home, "arcfold-console")
        release.apply({"console": ON}, "--reuse-values")
        password = cluster.get("Secret", home, "arcfold-console")["data"]
        release.apply(None, "--reuse-values")
        assert cluster.get("Secret", home, "arcfold-console")["data"] == password

        server = node.run_redis(release.stateful_set)
        eventually(lambda: "Ready to accept" in server.log)
        stage.install("linux")
        deployment, port = cluster.get("Deployment", home, "arcfold-console"), str(free_port())
        container, env = container_of(deployment), node.environment(deployment)
        argv, probe = (
            [each.replace("8088", port) for each in words]
            for words in (
                container["command"] + container["args"],
                container["readinessProbe"]["exec"]["command"],
            )
        )
        url = address_of(stage.spawn(argv, **env))
        assert url == f"http://{LOOPBACK}:{port}"
        assert subprocess.run(probe, env=env, check=False).returncode == 0
        found = httpx.get(f"{url}/api/sets", trust_env=False, timeout=60).json()
        assert ([each["name"] for each in found["sets"]], found["notices"]) == (["linux"], [])
        with (
            redis.Redis.from_url(env["REDIS_URL"]) as client,
            pytest.raises(redis.exceptions.NoPermissionError),
        ):
            client.set("arcfold:x", 1)
    finally:
        stage.processes += node.processes
        release.uninstall()
