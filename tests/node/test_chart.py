"""The chart's own pods: an upgrade, and what befalls Redis."""

import json

import pytest

from tests.e2e.harness import HOME, all_run, all_succeed
from tests.node.rig import PATIENCE, soon

pytestmark = [pytest.mark.node, pytest.mark.timeout(900)]


def role_images(rig):
    pods = rig.cluster.list("Pod", HOME, "app.kubernetes.io/component in (watch,listen,work)")
    return [each["spec"]["containers"][0]["image"] for each in pods]


def finish(rig, jobs):
    assert {job.state for job in jobs} == {"running"}
    for job in jobs:
        rig.github.finish_job(job)
    all_succeed(jobs, PATIENCE)


def test_an_upgrade_from_the_release_loses_no_job_and_no_history(rig, add_set, monkeypatch):
    # The release asks for another token whenever a new one is refused, and so would never sign in.
    monkeypatch.setattr(rig.github.settings, "registration_token_lag_s", 0)
    rig.remove()
    rig.deploy("released")
    assert role_images(rig) == ["arcfold:released"] * 3
    linux = add_set("upgraded", min_runners=1)
    early = linux.serve(3, within=PATIENCE)
    running = linux.queue(3, duration_s=None)
    all_run(running, PATIENCE)
    before, registered = rig.history(linux), rig.github.scale_set(linux.name)

    rig.kubectl("apply", "--server-side", "--force-conflicts", "-f", rig.charts["working"] / "crds")
    rig.deploy("working", wait=False)
    meanwhile = linux.queue(3)
    rig.settle()

    assert role_images(rig) == ["arcfold:working"] * 3
    all_succeed(meanwhile, PATIENCE)
    finish(rig, running)
    linux.serve(within=PATIENCE)
    linux.says("Serving", PATIENCE)
    assert rig.github.scale_set(linux.name) is registered
    assert rig.history(linux) > before
    story = rig.arcfold("replay", "-", "--job", early[0].id, given=rig.export(linux))
    assert early[0].runner_name in story.stdout, story.stderr


def test_deleting_the_pod_of_redis_loses_no_job_and_no_history(rig, controller, add_set):
    linux = add_set("redis-deleted")
    running = linux.queue(2, duration_s=None)
    all_run(running, PATIENCE)
    before, old = rig.history(linux), rig.redis_pod

    rig.cluster.delete("Pod", HOME, old["metadata"]["name"])
    meanwhile = linux.queue(2)
    soon(lambda: (pod := rig.redis_pod) and pod["metadata"]["uid"] != old["metadata"]["uid"])
    rig.settle()

    all_succeed(meanwhile, PATIENCE)
    finish(rig, running)
    linux.serve(within=PATIENCE)
    linux.says("Serving", PATIENCE)
    assert rig.history(linux) > before


def test_a_rollback_heals_a_redis_whose_image_does_not_exist(rig, controller, add_set):
    linux = add_set("rolled-back")
    running = linux.queue(duration_s=None)
    all_run(running, PATIENCE)
    before, good = rig.history(linux), rig.installed

    rig.deploy("working", wait=False, redis={"image": {"tag": "no-such-tag"}})
    soon(lambda: (pod := rig.redis_pod) and "ImagePull" in json.dumps(pod["status"]))
    rig.helm("rollback", "arcfold", "-n", HOME)
    rig.settle()
    rig.installed = good

    finish(rig, running)
    linux.serve(within=PATIENCE)
    assert rig.history(linux) > before


def test_redis_comes_up_again_when_the_retention_is_lowered_below_what_it_holds(rig, controller, add_set):
    linux = add_set("lowered")
    linux.serve(within=PATIENCE)
    # The worst case: no worker can trim these keys before the memory limit falls.
    rig.redis("eval", "for i = 1, 5000 do redis.call('set', 'ballast:' .. i, string.rep('x', 50000)) end", 0)

    # The first upgrade leaves Redis its memory, and the second takes it.
    for _ in range(2):
        rig.deploy("working", retention={"size": "8Mi", "total": "24Mi"})

    pod = rig.redis_pod
    assert pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "150Mi"
    assert "OOMKilled" not in json.dumps(pod["status"])
    linux.serve(within=PATIENCE)
    linux.says("Serving", PATIENCE)
