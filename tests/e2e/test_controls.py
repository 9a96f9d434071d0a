from datetime import UTC, datetime, timedelta

import pytest

from sandbox import Sandbox
from sandbox.cluster import ClusterError
from sandbox.kubelet import fates
from specs.kube.crds import crds
from tests.e2e.harness import SCRIPTS, all_run, all_succeed, eventually

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def box():
    with Sandbox(crds=crds(), audit=True, extra_controllers=["disruption-controller"]) as sandbox:
        yield sandbox


def evict(stage, name):
    """The status with which the API server answers."""
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        stage.cluster.request("POST", f"/api/v1/namespaces/{stage.namespace}/pods/{name}/eviction", eviction)
    except ClusterError as error:
        return error.status
    return 201


def names_of(objects):
    return {each["metadata"]["name"] for each in objects}


def budgets(stage):
    return stage.cluster.list("PodDisruptionBudget", stage.namespace)


def test_a_busy_pod_shows_its_job_and_cannot_be_evicted_while_an_idle_one_can(stage):
    stage.grant_further_rights()
    stage.start()
    release = stage.install(min_runners=1)
    [job] = release.queue(duration_s=None, name="test (ubuntu, 3.11) ✓", repository="example-org/web")
    [pod] = eventually(lambda: stage.cluster.list("Pod", stage.namespace, "arcfold/job=test_ubuntu_3.11"))
    eventually(lambda: release.status.get("runningEphemeralRunners") == 2)
    [idle] = names_of(release.pods) - {job.runner_name}
    eventually(lambda: budget_is_met(budgets(stage)[0]))

    assert (evict(stage, job.runner_name), evict(stage, idle)) == (429, 201)

    eventually(lambda: len(now := names_of(release.pods)) == 2 and idle not in now)
    assert idle not in {each.name for each in release.registrations}
    annotations = pod["metadata"]["annotations"]
    assert (annotations["arcfold/job"], annotations["arcfold/repository"]) == (job.name, "example-org/web")
    assert annotations["karpenter.sh/do-not-disrupt"] == "true"
    assert annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
    patches = [each for each in stage.box.plane.audit_events() if each["verb"] == "patch"]
    assert sum(f"/pods/{job.runner_name}" in each["requestURI"] for each in patches) == 1

    release.edit(annotations={"arcfold/drain-protection": "false"})
    eventually(lambda: not budgets(stage))
    [unprotected] = release.queue(duration_s=None, name="unprotected")
    [pod] = eventually(lambda: stage.cluster.list("Pod", stage.namespace, "arcfold/job=unprotected"))
    assert "karpenter.sh/do-not-disrupt" not in pod["metadata"]["annotations"]
    assert unprotected.state == job.state == "running"


def test_without_the_optional_rights_jobs_run_and_each_right_costs_one_warning(stage):
    controller = stage.start()

    rights = ("patch pods", "manage poddisruptionbudgets")

    jobs = stage.install().queue(5, duration_s=None)
    eventually(lambda: all(right in controller.log for right in rights))
    all_run(jobs)
    for job in jobs:
        stage.github.finish_job(job)
    all_succeed(jobs)

    assert [controller.log.count(right) for right in rights] == [1, 1]


def test_a_paused_set_finishes_its_job_takes_no_other_and_resumes(stage):
    stage.start("run", "--scale-down-delay=0")
    release = stage.install(min_runners=2)
    [job] = release.queue(duration_s=None)
    all_run([job])

    assert stage.arcfold("pause", release.key, "--wait", "--timeout=1s").returncode == 1
    waiting = stage.spawn([SCRIPTS / "arcfold", "pause", release.key, "--wait"])
    eventually(lambda: stage.github.sessions()[0].capacity == 0 and len(release.pods) == 1)
    later = release.queue()
    assert waiting.popen.poll() is None
    stage.github.finish_job(job)

    assert waiting.popen.wait(60) == 0
    assert (release.pods, job.result, later[0].state) == ([], "succeeded", "queued")
    assert "has drained" in release.says("Paused")
    assert stage.arcfold("resume", release.key).returncode == 0
    all_succeed(later)


def test_a_set_that_is_ready_when_paused_says_both(stage):
    stage.start()
    release = stage.install(annotations={"arcfold/paused": "true", "arcfold/ready-when-paused": "true"})
    release.says("Paused")
    eventually(lambda: release.status.get("observedGeneration") == 1)

    assert release.ready["status"] == "True"
    assert stage.arcfold("status", f"{stage.namespace}/").stdout.splitlines()[1].split()[2:4] == [
        "True",
        "Paused",
    ]


def test_retry_probes_a_parked_set_at_once(stage):
    stage.start("run", "--probe-uptime=1s")
    with stage.kubelet.set_fate(fates.Deprecated()):
        release = stage.install(min_runners=1)
        release.says("RunnerOutdated")
        eventually(lambda: not release.pods)

    assert stage.arcfold("retry", release.key).returncode == 0

    release.says("Serving")


def test_the_controls_name_what_is_wrong_with_their_target(stage):
    for target, fix in ((f"{stage.namespace}/absent", "arcfold status"), ("linux", "NAMESPACE/NAME")):
        answer = stage.arcfold("pause", target)
        assert (answer.returncode, answer.stderr.count("\n")) == (2, 1)
        assert fix in answer.stderr


def test_a_window_keeps_warm_runners_and_a_bad_schedule_leaves_the_bounds_of_the_spec(stage):
    stage.start("run", "--scale-down-delay=0")
    now = datetime.now(UTC)
    opens, closes = now - timedelta(hours=1), now + timedelta(hours=1)
    release = stage.install(
        annotations={"arcfold/schedule": f"daily {opens:%H:%M}-{closes:%H:%M} UTC min=2 max=7"}
    )

    eventually(lambda: release.status.get("runningEphemeralRunners") == 2)
    next_change = f"{closes:%Y-%m-%dT%H:%M}:00Z"
    assert release.status["schedule"] == {"minRunners": 2, "maxRunners": 7, "nextChange": next_change}
    eventually(lambda: stage.github.sessions()[0].capacity == 7)
    assert f"min 2, max 7, next change {next_change}" in stage.arcfold("status", release.key).stdout
    assert next_change in stage.arcfold("status").stdout

    release.edit(annotations={"arcfold/schedule": "daily 08:00-18:00 Mars/Olympus min=2"})
    assert "Mars/Olympus" in release.says("InvalidSpec")
    eventually(lambda: not release.pods)


def test_runners_past_the_maximum_idle_age_are_replaced(stage):
    stage.start()
    release = stage.install(min_runners=2)
    eventually(lambda: release.status.get("runningEphemeralRunners") == 2)
    first = names_of(release.pods)

    release.edit(annotations={"arcfold/max-idle-age": "1s"})

    eventually(lambda: len(now := names_of(release.pods)) == 2 and len(now & first) == 1)


def budget_is_met(budget):
    """What the standard alerts compare."""
    status = budget.get("status", {})
    return "observedGeneration" in status and status["currentHealthy"] >= status["desiredHealthy"]


def test_the_pods_of_a_job_in_kubernetes_mode_cannot_be_evicted_and_idle_budgets_are_met(stage):
    stage.grant_further_rights()
    stage.start()
    hooks = {"name": "ACTIONS_RUNNER_CONTAINER_HOOKS", "value": "/hooks/index.js"}
    container = {"name": "runner", "image": "runner:1", "env": [hooks]}
    release = stage.install(min_runners=1, spec={"template": {"spec": {"containers": [container]}}})
    eventually(lambda: list(map(budget_is_met, budgets(stage))) == [True, True])
    [job] = release.queue(duration_s=None)
    all_run([job])
    for name, runner in (("ours", job.runner_name), ("theirs", "another-runner")):
        about = {"namespace": stage.namespace, "name": name, "labels": {"runner-pod": runner}}
        spec = {"containers": [{"name": "job", "image": "job:1"}]}
        stage.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": spec})
    eventually(lambda: stage.cluster.get("Pod", stage.namespace, "ours")["status"]["phase"] == "Running")
    eventually(lambda: [each["status"]["currentHealthy"] for each in budgets(stage)][1] == 1)

    assert (evict(stage, "ours"), evict(stage, "theirs")) == (429, 201)

    stage.github.finish_job(job)
    eventually(lambda: not stage.cluster.get("Pod", stage.namespace, "ours"))
    eventually(lambda: all(map(budget_is_met, budgets(stage))))


def test_a_deletion_in_the_foreground_waits_for_the_running_job(stage):
    stage.start()
    release = stage.install(min_runners=1)
    [job] = release.queue(duration_s=None)
    all_run([job])
    eventually(lambda: len(release.runner_sets[0]["metadata"]["ownerReferences"]) == 2)

    # As Argo CD prunes: every object of the release at once.
    for each in release.objects:
        path = stage.cluster._path(each["kind"], stage.namespace, each["metadata"]["name"])
        stage.cluster.request("DELETE", path, {"propagationPolicy": "Foreground"})

    eventually(lambda: "foregroundDeletion" not in release.object["metadata"]["finalizers"])
    eventually(lambda: "1 running job" in release.ready["message"] and len(release.pods) == 1)
    stage.github.finish_job(job)
    assert job.result == "succeeded"
    eventually(lambda: not (release.remaining or release.leftovers or release.runner_sets))
    assert stage.github.scale_sets() == []
