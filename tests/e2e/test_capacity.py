"""Adaptive capacity, fallback shapes, shared pools, rollouts and cordons, on the real stack."""

import json

import pytest

from sandbox.kubelet import fates
from sandbox.kubelet.pod import NODE_NAME
from sandbox.manifests import RUNNER_IMAGE
from tests.e2e.harness import all_run, all_succeed, eventually
from tests.e2e.rig import deadlines, holds_for, names, start_job, warm, with_image

pytestmark = pytest.mark.cluster

POOL = {"arcfold/pool": "gpu"}


def test_a_pool_holds_across_workers_and_a_loss_of_redis_and_says_who_has_it(stage):
    stage.start_roles("--shared-pool=gpu=3")
    stage.start("work", ARCFOLD_SHARED_POOL="gpu=3")
    idle = stage.install("idle", min_runners=3, annotations=POOL)
    warm(idle, 3)
    busy = stage.install("busy", annotations=POOL)
    jobs = busy.queue(4, duration_s=None)
    eventually(lambda: sum(job.state == "running" for job in jobs) == 3 and not idle.pods)

    eventually(lambda: idle.status["pool"]["held"] == 0 and busy.status["pool"]["waiting"] == 1)
    said = f"Shared pool gpu: 3 of 3 places held, by {busy.key} (3); 1 job waiting"
    assert said in stage.arcfold("status").stdout
    assert said in " ".join(stage.arcfold("explain", idle.key).stdout.split())
    assert json.loads(stage.arcfold("status", busy.key, "-o", "json").stdout)["pool"]["held"] == 3
    log = stage.directory / "pool.jsonl"
    log.write_text(stage.arcfold("export", "_pools/gpu").stdout)
    assert stage.arcfold("replay", log, "--verify").returncode == 0
    assert "SharedPool" in stage.arcfold("replay", log).stdout

    jobs += idle.queue(3)
    stage.box.redis.flush()
    holds_for(4, lambda: stage.kubelet.live_pods(stage.namespace) == 3)
    for job in jobs[:4]:
        eventually(lambda job=job: job.state == "running")
        stage.github.finish_job(job)
    all_succeed(jobs)
    assert stage.kubelet.peak_live_pods(stage.namespace) == 3


def test_a_pool_that_is_declared_later_is_found_by_a_quiet_set(stage):
    roles = stage.start_roles()
    release = stage.install(annotations=POOL)
    assert "there is no pool 'gpu'" in release.says("InvalidSpec")
    roles["work"].stop()
    stage.start("work", "--shared-pool=gpu=1")
    release.says("Serving", within=30)
    release.serve(2)


def test_a_quota_narrows_a_set_and_its_fallback_and_rollout_work(stage):
    stage.grant_further_rights()
    stage.start()
    runner = {"name": "runner", "image": RUNNER_IMAGE}
    spot = stage.install(
        "spot",
        namespace=stage.new_namespace(),
        spec={"template": {"spec": {"containers": [runner], "nodeSelector": {"kind": "spot"}}}},
        annotations={
            "arcfold/fallback": "- nodeSelector: {kind: on-demand}",
            **deadlines(fallback_after="2s"),
        },
    )
    stage.kubelet.set_fate(fates.Unschedulable(selecting=("spot",)))
    on_fallback = spot.queue(duration_s=None)

    canary = stage.install(
        "canary",
        namespace=stage.new_namespace(),
        min_runners=2,
        annotations={"arcfold/rollout": "canary", **deadlines(stuck_pod_delay="1s", probe_uptime="2s")},
    )
    pool = warm(canary, 2)
    stage.kubelet.set_fate(fates.ImagePullError(), image="typo")
    with_image(canary, "typo")

    about = {"namespace": stage.namespace, "name": "pods"}
    stage.cluster.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": about, "spec": {"hard": {"pods": "1"}}}
    )
    eventually(
        lambda: stage.cluster.get("ResourceQuota", stage.namespace, "pods").get("status", {}).get("used")
    )
    small = stage.install("small", max_runners=5)
    start_job(small)
    waiting = small.queue()
    eventually(lambda: "GitHub is told a capacity of 1" in small.ready["message"])
    eventually(lambda: stage.github.scale_set("small").session.capacity == 1)
    assert "is used by 1 pod of scale set small" in stage.arcfold("explain", small.key).stdout
    assert "capacity of 1, for PodsRefused" in stage.arcfold("status", small.key).stdout
    stage.cluster.delete("ResourceQuota", stage.namespace, "pods")
    all_succeed(waiting)
    eventually(lambda: stage.github.scale_set("small").session.capacity == 5)

    all_run(on_fallback)
    [pod] = eventually(lambda: len(pods := spot.pods) == 1 and pods)
    assert (pod["metadata"]["labels"]["arcfold/shape"], pod["spec"]["nodeSelector"]) == (
        "1",
        {"kind": "on-demand"},
    )
    stage.github.finish_job(on_fallback[0])
    [record] = eventually(lambda: json.loads(stage.arcfold("jobs", spot.key, "-o", "json").stdout)["jobs"])
    assert record["shape"] == 1

    assert "image typo" in canary.says("RolloutFailing")
    assert pool <= names(canary.pods)
    with_image(canary, "mended")
    eventually(lambda: [pod["spec"]["containers"][0]["image"] for pod in canary.pods] == ["mended"] * 2)
    canary.says("Serving")


def test_idle_runners_leave_a_cordoned_node(stage, request):
    def cordon(is_on):
        stage.cluster.patch("Node", None, NODE_NAME, {"spec": {"unschedulable": is_on}})

    stage.grant_further_rights()
    stage.start()
    release = stage.install(min_runners=2)
    job = start_job(release)
    eventually(lambda: sum(each.online for each in release.registrations) == 3)
    idle = names(release.pods) - {job.runner_name}

    request.addfinalizer(lambda: cordon(False))
    cordon(True)
    eventually(lambda: not idle & {each.name for each in release.registrations})
    # The simulated scheduler ignores the cordon, as it would for a pod that tolerates it.
    replaced = eventually(lambda: len(found := names(release.pods)) == 3 and not idle & found and found)
    holds_for(2, lambda: names(release.pods) == replaced)
    assert job.state == "running"
