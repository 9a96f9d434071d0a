"""`arcfold/rollout: canary`, and runners on a cordoned node."""

import pytest

from events import commands as c
from sandbox.manifests import RUNNER_IMAGE
from tests.machines.support import (
    assert_survives,
    created,
    image_of,
    names,
    online,
    only,
    reasons_within,
    start_job,
    until_online,
)
from tests.world import NAMESPACE, fates
from tests.world.kubelet import NODE_NAME

CANARY = {"arcfold/rollout": "canary"}
NEW = "runner:new"


def images(ci):
    return sorted(image_of(pod) for pod in ci.live_pods)


def ready_of_this_generation(ci):
    condition = only(ci.status["conditions"])
    return (
        condition["status"] == "True"
        and condition["observedGeneration"] == ci.object["metadata"]["generation"]
    )


def test_warm_runners_stay_until_one_runner_has_proven_the_template(world):
    ci = world.serve(min_runners=3, annotations=CANARY)
    warm = names(ci.pods)
    ci.set_image(NEW)
    while warm <= names(ci.live_pods):
        assert not ready_of_this_generation(ci) or images(ci).count(NEW) > 0
        assert images(ci).count(NEW) <= 1 or world.elapsed > 16
        world.run(0.5)
    assert world.calls("get_runner")
    world.until(lambda: images(ci) == [NEW] * 3 and ready_of_this_generation(ci))


@pytest.mark.parametrize(
    ("fate", "words"),
    [
        (fates.ImagePullError(), "ImagePullBackOff"),
        (fates.Crash(), f"Runners of image {NEW} end"),
        (fates.Deprecated(), f"Runners of image {NEW} end"),
        (fates.ExitsWithoutWorking(), f"Runners of image {NEW} end"),
        (fates.NeverConnects(), "did not connect to GitHub"),
        (fates.Unschedulable(), "Insufficient cpu"),
    ],
)
def test_a_failing_template_is_reported_and_the_set_serves_on(world, fate, words):
    ci = world.serve(min_runners=2, max_runners=6, annotations=CANARY)
    warm = names(ci.pods)
    rule = world.kubelet.set_fate(fate, image=NEW)
    ci.set_image(NEW)
    while ci.ready.reason != "RolloutFailing":
        assert not ready_of_this_generation(ci) and world.elapsed < 400
        world.run(1)
    assert words in ci.ready.message
    assert warm <= names(ci.live_pods)
    assert ci.session.capacity == 6

    assert world.until_done(ci.queue(5)) < 15
    assert ci.ready.reason == "RolloutFailing"
    rule.clear()
    world.until(lambda: images(ci) == [NEW] * 2 and ready_of_this_generation(ci), within=120)


def test_the_last_good_template_outlives_the_log(world):
    ci = world.serve(annotations=CANARY)
    world.kubelet.set_fate(fates.ImagePullError(), image=NEW)
    ci.set_image(NEW)
    ci.until_ready("RolloutFailing")
    world.lose_log()
    world.run(5)
    assert ci.ready.reason == "RolloutFailing"
    assert image_of(ci.pod_of(start_job(world, ci))) == RUNNER_IMAGE


def test_a_rollout_begins_again_after_a_loss_of_the_log(world):
    ci = world.serve(annotations=CANARY)
    ci.set_image(NEW)
    until_online(world, ci, 1)
    world.lose_log()
    world.until(lambda: ready_of_this_generation(ci))
    assert image_of(ci.pod_of(start_job(world, ci))) == NEW


@pytest.mark.parametrize("after_s", [0.5, 5, 20])
@pytest.mark.parametrize("image", [RUNNER_IMAGE, "runner:third"])
def test_another_edit_ends_the_canary(world, image, after_s):
    ci = world.serve(min_runners=1, annotations=CANARY)
    world.kubelet.set_fate(fates.ImagePullError(), image=NEW)
    ci.set_image(NEW)
    world.run(after_s)
    ci.set_image(image)
    world.until(lambda: images(ci) == [image] and ready_of_this_generation(ci), within=30)


def test_a_retry_starts_a_canary_at_once(world):
    ci = world.serve(annotations=CANARY)
    with world.kubelet.set_fate(fates.ImagePullError(), image=NEW):
        ci.set_image(NEW)
        ci.until_ready("RolloutFailing")
    world.run(1)
    ci.edit(annotations={"arcfold/retry": "now"})
    ci.until_ready(within=15)


def test_an_error_of_github_is_not_blamed_on_the_template(world):
    ci = world.serve(annotations=CANARY)
    world.fail(c.RegisterRunner, times=1)
    ci.set_image(NEW)
    assert reasons_within(world, ci, 40) == {"Reconciling", "Serving"}


def test_a_job_on_the_canary_proves_it(world):
    ci = world.serve(max_runners=1, annotations=CANARY)
    ci.set_image(NEW)
    until_online(world, ci, 1)
    job = start_job(world, ci)
    assert ready_of_this_generation(ci)
    assert_survives(world, ci, job)


def test_at_the_maximum_one_idle_runner_gives_its_place(world):
    ci = world.serve(min_runners=3, max_runners=3, annotations=CANARY)
    world.kubelet.set_fate(fates.ImagePullError(), image=NEW)
    ci.set_image(NEW)
    for _ in range(200):
        world.run(1)
        assert len(online(ci)) >= 2
    assert ci.ready.reason == "RolloutFailing"


@pytest.mark.parametrize("image", [NEW, "runner:third", RUNNER_IMAGE])
def test_when_every_runner_is_busy_the_canary_waits(world, image):
    ci = world.serve(max_runners=1, annotations=CANARY)
    job = start_job(world, ci)
    ci.set_image(NEW)
    world.run(30)
    assert "waits for a free place" in ci.ready.message
    ci.set_image(image)
    assert_survives(world, ci, job, 5)
    world.until(lambda: ready_of_this_generation(ci))


def test_a_paused_set_is_not_ready_with_an_unproven_template(world):
    ci = world.serve(annotations={**CANARY, "arcfold/ready-when-paused": "true"})
    ci.edit(annotations={"arcfold/paused": "true"})
    ci.set_image(NEW)
    world.run(30, or_until=lambda: ready_of_this_generation(ci))
    assert (ci.ready.status, ci.ready.reason) == ("False", "Paused")
    assert "not proven" in ci.ready.message

    ci.edit(annotations={"arcfold/paused": None})
    world.until(lambda: ready_of_this_generation(ci))


def test_a_refused_canary_holds_no_launch_back(world):
    ci = world.serve(min_runners=1, annotations=CANARY)
    world.cluster.pod_quota[NAMESPACE] = 1
    ci.set_image(NEW)
    ci.until_ready("RolloutFailing")
    assert "quota" in ci.ready.message


def test_a_parked_set_has_no_good_template_to_keep(world):
    world.kubelet.set_fate(fates.Deprecated(), image=RUNNER_IMAGE)
    ci = world.install(min_runners=2, annotations=CANARY)
    ci.until_ready("RunnerOutdated")
    ci.set_image(NEW)
    assert until_online(world, ci, 2) < 10


def test_idle_runners_leave_a_cordoned_node_and_busy_ones_stay(world):
    ci = world.serve(min_runners=2)
    job = start_job(world, ci)
    idle = names(ci.pods) - {job.runner_name}
    world.clear_records()

    world.watcher.cordon(NODE_NAME)
    assert world.until(lambda: not idle & {each.name for each in ci.registrations}) < 1
    assert {each.name for each in world.commands(c.DeregisterRunner)} == idle
    until_online(world, ci, 3, within=5)
    assert_survives(world, ci, job)
    assert len(created(world)) == 2
