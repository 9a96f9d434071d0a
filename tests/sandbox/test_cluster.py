import io
import itertools
import json

import pytest
import urllib3

from sandbox import Sandbox
from sandbox.cluster import Cluster, ClusterError
from sandbox.kubelet import fates
from sandbox.kubelet.process import JIT_CONFIG, REPORT_DEPRECATION
from sandbox.manifests import release
from tests.sandbox.support import eventually

pytestmark = pytest.mark.cluster

OPEN_SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "autoscalingrunnersets.actions.github.com"},
    "spec": {
        "group": "actions.github.com",
        "scope": "Namespaced",
        "names": {"kind": "AutoscalingRunnerSet", "plural": "autoscalingrunnersets"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": OPEN_SCHEMA}],
    },
}
DIND = [
    {"name": "copy", "image": "tools"},
    {"name": "dind", "image": "dind", "restartPolicy": "Always", "securityContext": {"privileged": True}},
]
numbers = itertools.count()


@pytest.fixture(scope="module")
def box():
    with Sandbox(crds=[CRD], audit=True) as box:
        yield box
    assert not box.directory.exists()


class Site:
    """A namespace and a scope of the same name, where the test plays the controller for one runner."""

    def __init__(self, box):
        self.box, self.github, self.name = box, box.github, f"site-{next(numbers)}"
        box.cluster.create_namespace(self.name)
        with self.github.locked() as core:
            scope = core.scope(self.name)
            scale_set = scope.create_scale_set("linux")
            scope.poll(scope.create_session(scale_set.id, "test"), capacity=10)
            self.runner = scope.register_runner(scale_set.id, "runner")

    def create_secret(self):
        metadata = {"name": "jit", "namespace": self.name}
        data = {"jitToken": self.runner.jit_config}
        self.box.cluster.create({"kind": "Secret", "metadata": metadata, "stringData": data})

    def create_pod(self, name="runner", container="runner", init=DIND):
        env = [
            {"name": JIT_CONFIG, "valueFrom": {"secretKeyRef": {"name": "jit", "key": "jitToken"}}},
            {"name": REPORT_DEPRECATION, "value": "1"},
        ]
        main = {
            "name": container,
            "image": "r:1",
            "env": env,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        spec = {"restartPolicy": "Never", "initContainers": init, "containers": [main]}
        self.box.cluster.create(
            {"kind": "Pod", "metadata": {"name": name, "namespace": self.name}, "spec": spec}
        )

    def start(self):
        self.create_secret()
        self.create_pod()

    def start_job(self, duration_s=None):
        [job] = self.github.queue_jobs("linux", duration_s=duration_s, scope=self.name)
        self.start()
        eventually(lambda: job.runner_name)
        return job

    def fate(self, fate):
        return self.box.kubelet.set_fate(fate, namespace=self.name)

    def pod(self):
        return self.box.cluster.get("Pod", self.name, "runner")

    def status_with(self, text):
        eventually(lambda: text in json.dumps(self.pod()["status"]))
        return self.pod()["status"]

    def ending(self, phase):
        return self.status_with(f'"phase": "{phase}"')["containerStatuses"][0]["state"]["terminated"]

    def violations(self):
        return [violation.kind for violation in self.github.violations if violation.scope == self.name]


@pytest.fixture
def site(box):
    return Site(box)


def test_a_runner_waits_for_its_secret_and_then_serves_a_job(box, site):
    site.create_pod()
    assert site.status_with("CreateContainerConfigError")["phase"] == "Pending"
    site.create_secret()
    eventually(lambda: site.runner.online)
    status = site.pod()["status"]
    assert {condition["status"] for condition in status["conditions"]} == {"True"}
    assert [list(each["state"]) for each in status["initContainerStatuses"]] == [["terminated"], ["running"]]
    [job] = box.github.queue_jobs("linux", duration_s=0.01, scope=site.name)
    assert (site.ending("Succeeded")["exitCode"], job.result) == (0, "succeeded")
    eventually(lambda: box.kubelet.live_pods(site.name) == 0)
    assert (box.kubelet.peak_live_pods(site.name), box.kubelet.pods_created(site.name)) == (1, 1)


@pytest.mark.parametrize(
    ("fate", "phase", "code", "message"),
    [
        (fates.Crash(3, "no disk"), "Failed", 3, "no disk\n"),
        (fates.Deprecated(message="too old"), "Failed", 7, "too old\n"),
        (fates.ExitsWithoutWorking(message="bye"), "Succeeded", 0, None),
    ],
)
def test_early_exits_leave_their_last_words(box, site, fate, phase, code, message):
    site.fate(fate)
    site.start()
    ending = site.ending(phase)
    assert (ending["exitCode"], ending.get("message")) == (code, message)
    log = box.cluster.send("GET", f"/api/v1/namespaces/{site.name}/pods/runner/log?tailLines=1")
    assert log.data.decode() == fate.message + "\n"


@pytest.mark.parametrize(
    ("fate", "sign"),
    [(fates.Unschedulable(), "Unschedulable"), (fates.ImagePullError(), "ImagePullBackOff")],
)
def test_a_held_pod_starts_once_its_fate_is_cleared(site, fate, sign):
    with site.fate(fate):
        site.start()
        assert site.status_with(sign)["phase"] == "Pending"
    eventually(lambda: site.runner.online)


def test_a_fate_spares_other_images(box, site):
    with box.kubelet.set_fate(fates.Crash(), image="other") as rule:
        site.start()
        eventually(lambda: site.runner.online)
    assert rule.hits == 0


def test_a_failed_init_container_fails_the_pod(site):
    site.fate(fates.InitFails(2))
    site.start()
    status = site.status_with('"phase": "Failed"')
    assert status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"] == 2
    assert "waiting" in status["containerStatuses"][0]["state"]


def test_a_runner_may_never_connect(box, site):
    site.fate(fates.NeverConnects())
    site.start()
    log = f"/api/v1/namespaces/{site.name}/pods/runner/log"
    site.status_with('"phase": "Running"')
    eventually(lambda: b"connect error" in box.cluster.send("GET", log).data)
    assert not site.runner.online


def test_a_deregistered_runner_exits(box, site):
    site.start()
    eventually(lambda: site.runner.online)
    box.github.drop_runner("runner", site.name)
    assert site.ending("Succeeded")["exitCode"] == 0


def test_a_runner_that_hangs_after_its_job_may_be_deleted(box, site):
    rule = site.fate(fates.HangsAfterJob())
    site.start_job(duration_s=0)
    eventually(lambda: rule.hits)
    with site.fate(fates.StuckTerminating()) as stuck:
        box.cluster.delete("Pod", site.name, "runner")
        eventually(lambda: stuck.hits)
        assert site.pod()["status"]["phase"] == "Running"
    eventually(lambda: site.pod() is None)
    assert site.violations() == []


@pytest.mark.parametrize("grace_s", [None, 0])
def test_deleting_a_busy_runners_pod_is_a_violation(box, site, grace_s):
    site.start_job()
    box.cluster.delete("Pod", site.name, "runner", grace_s)
    eventually(lambda: site.pod() is None and site.violations())
    assert site.violations() == ["busy-runner-killed"]


def test_a_second_pod_on_one_jit_config_is_a_violation(site):
    site.start()
    site.create_pod("twin")
    eventually(site.violations)
    assert site.violations() == ["jit-config-reused"]


@pytest.mark.parametrize(
    ("accident", "sign"), [("oom_kill", "OOMKilled"), ("evict", "Evicted"), ("vanish", None)]
)
def test_accidents_are_no_violations(box, site, accident, sign):
    site.start_job()
    getattr(box.kubelet, accident)(site.name, "runner")
    if sign:
        eventually(lambda: site.status_with(sign)["phase"] == "Failed")
        box.cluster.delete("Pod", site.name, "runner")
    eventually(lambda: site.pod() is None)
    assert (site.runner.busy, site.runner.online, site.violations()) == (True, False, [])


def test_other_pods_just_run(site):
    site.create_pod(container="job", init=[])
    assert site.status_with('"phase": "Running"')["containerStatuses"][0]["ready"]


def test_the_controller_gets_its_rights_from_a_release(box, site):
    token = json.loads(box.controller_kubeconfig.read_text())["users"][0]["user"]["token"]
    controller = Cluster(box.plane.url, token, box.plane.certificate.path)
    with pytest.raises(ClusterError, match="403"):
        controller.list("Secret", site.name)
    box.cluster.apply(release("linux", site.name, box.github.config_url(), box.github.issue_pat()))
    assert len(controller.list("AutoscalingRunnerSet", labels={"app.kubernetes.io/name": "linux"})) == 1
    assert len(controller.list("Secret", site.name)) == 1

    def audited():
        events = [e for e in box.plane.audit_events() if e.get("objectRef", {}).get("resource") == "secrets"]
        return [event["responseStatus"]["code"] for event in events]

    eventually(lambda: audited() == [403, 200])


def test_redis_restarts_with_all_some_or_none_of_its_data(box):
    def keys_after_restart(key, save, **options):
        box.redis.client().set(key, 1)
        box.redis.stop(save=save)
        box.redis.start(**options)
        return box.redis.client().keys()

    assert keys_after_restart("saved", save=True) == [b"saved"]
    assert keys_after_restart("unsaved", save=False) == [b"saved"]
    assert keys_after_restart("last", save=True, keep_data=False, password="p@ss") == []


def test_the_kubelet_survives_a_restart_of_the_api_server(box, site):
    job = site.start_job()
    box.plane.stop_api_server()
    box.github.finish_job(job)
    box.plane.start_api_server()
    assert site.ending("Succeeded")["exitCode"] == 0
    box.cluster.delete("Pod", site.name, "runner")
    site.create_pod(container="job")
    assert site.status_with('"phase": "Running"')


def test_the_kubelet_lists_again_after_a_garbled_watch(box, site, monkeypatch):
    send, garbled = box.cluster.send, [urllib3.HTTPResponse(io.BytesIO(b"\x17\x03\n"), preload_content=False)]

    def garble_once(method, path, *args, **options):
        return garbled.pop() if "watch=1" in path and garbled else send(method, path, *args, **options)

    monkeypatch.setattr(box.cluster, "send", garble_once)
    box.kubelet._watch_response.shutdown()
    eventually(lambda: not garbled)
    site.create_pod(container="job")
    assert site.status_with('"phase": "Running"')
