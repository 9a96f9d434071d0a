"""The chart's own pods: an upgrade, and what befalls Redis."""

import pytest

from tests.e2e.harness import HOME, all_run, all_succeed
from tests.node.rig import PATIENCE, REDIS, soon

pytestmark = [pytest.mark.node, pytest.mark.timeout(900)]


def role_images(rig):
    pods = rig.cluster.list("Pod", HOME, "app.kubernetes.io/component in (watch,listen,work)")
    return [each["spec"]["containers"][0]["image"] for each in pods]


def finish(rig, jobs):
    assert {job.state for job in jobs} == {"running"}
    for job in jobs:
        rig.github.finish_job(job)
    all_succeed(jobs, PATIENCE)


def test_an_upgrade_from_the_release_loses_no_job_and_no_history(rig, add_set):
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

    rig.cluster.delete("Pod", HOME, REDIS)
    meanwhile = linux.queue(2)
    soon(lambda: (pod := rig.redis_pod) and pod["metadata"]["uid"] != old["metadata"]["uid"])
    rig.settle()

    all_succeed(meanwhile, PATIENCE)
    finish(rig, running)
    linux.serve(within=PATIENCE)
    linux.says("Serving", PATIENCE)
    assert rig.history(linux) > before
