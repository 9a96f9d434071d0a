"""The three commands on a real API server, with no more rights than ARC's controller has."""

import json
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from arcfold.explain.from_cluster import answer_from_cluster
from arcfold.explain.logs import Logs
from arcfold.explain.target import Target
from arcfold.report.from_cluster import Reader
from events.failures import CallFailed
from sandbox.manifests import RUNNER_IMAGE
from specs.kube import names
from tests.cli.support import arcfold, only_line
from tests.e2e.harness import HOME, SCRIPTS, all_run, eventually
from tests.explain import support
from tests.explain.support import LISTENER, RUNNER_SET, explain, reasons, report
from workers.kube import Cluster

pytestmark = pytest.mark.cluster

FAILED = f"{RUNNER_SET}-runner-aaaaa"


def create(stage, raw, owner=None):
    about, kind = raw["metadata"], raw["kind"]
    about["namespace"] = stage.namespace if about["namespace"] == "ci" else about["namespace"]
    for key in ("uid", "creationTimestamp"):
        about.pop(key)
    if owner:
        about["ownerReferences"][0]["uid"] = owner["metadata"]["uid"]
    made = stage.cluster.create({**raw, "status": None})
    if raw["status"]:
        stage.cluster.patch(kind, about["namespace"], about["name"], {"status": raw["status"]}, "status")
    return made


@pytest.fixture
def stock(stage):
    """What ARC leaves of a set whose only runner has failed."""
    scale_set = create(stage, support.scale_set())
    runner_set = create(stage, support.runner_set(), scale_set)
    create(stage, support.listener(autoscalingRunnerSetNamespace=stage.namespace, image=""))
    create(stage, support.runner(phase="Failed", message="\x1b[31m[red]no disk"), runner_set)
    return f"{stage.namespace}/linux"


def test_stock_arc_is_explained_and_shown_with_no_redis(stage, stock):
    told = stage.arcfold("explain", stock, REDIS_URL=None, ARCFOLD_NAMESPACE="elsewhere")
    assert (told.returncode, told.stdout.splitlines()[0]) == (1, f"{stock}: FailedRunnersHoldSlots")
    assert "a missing credentials Secret: this account may not read Secrets" in told.stdout
    assert "AutoscalingListeners" not in told.stdout

    header, row = stage.arcfold("status").stdout.splitlines()
    shown = dict(zip(header.split(), row.split(), strict=True))
    assert (shown["READY"], shown["REASON"], shown["TROUBLED"]) == ("False", "FailedRunnersHoldSlots", "1")
    tree = stage.arcfold("status", "linux").stdout
    assert f"AutoscalingListener {HOME}/{LISTENER}" in tree
    assert [line for line in tree.splitlines() if FAILED in line and line.endswith(", [red]no disk")]


def test_an_account_of_two_namespaces_finds_the_listener_and_does_without_pods(stage, stock):
    account = {"kind": "ServiceAccount", "name": f"reader-{stage.namespace}", "namespace": HOME}
    stage.cluster.create({"kind": "ServiceAccount", "metadata": {"name": account["name"], "namespace": HOME}})
    rule = {
        "apiGroups": ["actions.github.com", "rbac.authorization.k8s.io"],
        "resources": ["*"],
        "verbs": ["list"],
    }
    for namespace in (stage.namespace, HOME):
        about = {"name": f"{stage.namespace}-gha-rs-manager", "namespace": namespace}
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": about["name"]}
        stage.cluster.create({"kind": "Role", "metadata": about, "rules": [rule]})
        stage.cluster.create(
            {"kind": "RoleBinding", "metadata": about, "roleRef": role, "subjects": [account]}
        )
    kubeconfig = stage.box.plane.write_kubeconfig(account["name"], stage.cluster.token(HOME, account["name"]))
    cluster = Cluster.connect(kubeconfig=kubeconfig)
    lost = Reader(cluster, "elsewhere")
    eventually(lambda: lost.listed("AutoscalingListener", HOME))

    [found] = answer_from_cluster(lost, Logs(None), Target(stage.namespace, "linux")).sets
    assert [each.reason for each in found.faults] == ["FailedRunnersHoldSlots"]
    assert [line.rpartition("read ")[2] for line in found.unchecked] == ["runner Pods", "Secrets"]
    assert [scene.key for scene in Reader(cluster, HOME).scenes(None)] == [stock]
    with pytest.raises(CallFailed, match="name a set as NS/NAME"):
        lost.scenes(None)
    cluster.close()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_recording_only_reads_and_ends_cleanly(stage, stock, tmp_path, ending):
    path, requests_before = tmp_path / "recording.jsonl", len(stage.box.plane.audit_events())
    labels = {f"{names.K8S}component": "runner-scale-set-listener"}
    pod = {"metadata": {"namespace": HOME, "name": LISTENER, "labels": labels}, "kind": "Pod"}
    with path.open("wb") as out:
        command = [SCRIPTS / "arcfold", "record", stock]
        process = subprocess.Popen(command, env=stage.environment(REDIS_URL=None), stdout=out)
    try:
        eventually(lambda: b"PictureComplete" in path.read_bytes())
        stage.cluster.delete("EphemeralRunner", stage.namespace, FAILED)
        stage.cluster.create({**pod, "spec": {"containers": [{"name": "listener", "image": RUNNER_IMAGE}]}})
        eventually(lambda: stage.cluster.get("Pod", HOME, LISTENER)["status"]["phase"] == "Running")
        stage.kubelet.evict(HOME, LISTENER)
        eventually(lambda: all(word in path.read_bytes() for word in (b"Vanished", b"PodObject")))
        process.send_signal(ending)
        assert process.wait(30) == 0
    finally:
        process.kill()
        stage.cluster.delete("Pod", HOME, LISTENER, 0)
    requests = stage.box.plane.audit_events()[requests_before:]
    assert {each["verb"] for each in requests if "arc-gha" in each["user"]["username"]} <= {"list", "watch"}
    assert reasons(report(path.read_bytes()))[0] == "ListenerCrashing"
    assert "no disk" in explain(path.read_bytes(), FAILED).text
    assert FAILED in stage.arcfold("replay", path).stdout


def test_watch_prints_each_change(stage, stock):
    process = stage.start("status", "--watch", "-o", "json")
    eventually(lambda: "FailedRunnersHoldSlots" in process.log)
    stage.cluster.delete("EphemeralRunner", stage.namespace, FAILED)
    eventually(lambda: process.log.count("\n") > 1)
    assert [json.loads(line)[0]["counts"]["troubled"] for line in process.log.splitlines()[:2]] == [1, 0]


@pytest.mark.slow
def test_under_arcfold_the_log_adds_history_and_a_stopped_controller_is_noticed(stage):
    controller, ci = stage.start(), stage.install(max_runners=3)
    jobs = ci.queue(3, None)
    all_run(jobs)
    eventually(lambda: sum("jobId" in each.get("status", {}) for each in ci.runners) == 3)
    assert "└─ 3 runners busy" in stage.arcfold("status", ci.key).stdout
    victim = jobs[0].runner_name
    stage.kubelet.oom_kill(ci.namespace, victim)
    eventually(lambda: not stage.cluster.get("Pod", ci.namespace, victim))

    story = stage.arcfold("explain", f"{ci.namespace}/{victim}")
    assert (story.returncode, "OOMKilled" in story.stdout) == (1, True)
    [found] = json.loads(stage.arcfold("explain", ci.key, "-o", "json").stdout)["sets"]
    assert (found["controller"], reasons(found), reasons(found, "earlier")) == ("arcfold", [], ["JobLost"])

    controller.stop()
    asked_at = datetime.now(UTC) + timedelta(seconds=1)
    eventually(lambda: datetime.now(UTC) > asked_at + timedelta(seconds=1))
    [told] = json.loads(stage.arcfold("explain", f"{ci.namespace}/{victim}", "-o", "json").stdout)["stories"]
    assert datetime.fromisoformat(told["asOf"]) >= asked_at
    ci.edit({"maxRunners": 4})
    stale = stage.arcfold("explain", ci.key, REDIS_URL=f"unix://{stage.directory}/none")
    assert (stale.returncode, stale.stdout.split()[1].rstrip(",")) == (1, "NoController")
    assert "going on without the logs" in stale.stderr


def test_what_cannot_be_found_or_reached_exits_2(stage, stock):
    assert stock in only_line(stage.arcfold("explain", f"{stage.namespace}/lnux"), 2)
    assert "there is no scale set" in only_line(stage.arcfold("record", "nowhere/linux"), 2)
    assert "does not exist" in only_line(arcfold("explain", stock), 2)
