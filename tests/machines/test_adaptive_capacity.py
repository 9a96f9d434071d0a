"""A set that cannot start pods tells GitHub only what it can serve."""

import pytest

from events import commands as c
from events.failures import Cause
from tests.machines.support import created, start_job, template
from tests.world import NAMESPACE, fates

SHARED = {"spec": {"runnerScaleSetLabels": ["gpu"]}}
SOON = {"arcfold/job-wait-limit": "20s"}


def told(scale_set):
    return scale_set.session.capacity


def until_told(world, scale_set, capacity, within=60):
    return world.until(lambda: told(scale_set) == capacity, within)


@pytest.mark.parametrize(
    ("fate", "reason"),
    [
        (fates.Crash(), "RunnersFailing"),
        (fates.ImagePullError(), "PodsNotStarting"),
        (fates.Unschedulable(), "PodsNotStarting"),
    ],
)
def test_new_jobs_go_to_the_twin_and_the_set_widens_by_itself(world, fate, reason):
    spot = world.serve("spot", max_runners=10, annotations=SOON, **SHARED)
    rule = world.kubelet.set_fate(fate, namespace=NAMESPACE)
    [first] = spot.queue()
    until_told(world, spot, 0)
    world.cancel(first)
    twin = world.serve("on-demand", "other", max_runners=10, **SHARED)

    world.until_done(twin.queue(4, runs_on="gpu"))
    world.run(400)
    assert spot.ready.reason == reason
    assert "GitHub is told a capacity of 0" in spot.ready.message
    assert spot.status["capacity"] == {"advertised": 0, "reason": reason}

    rule.clear()
    until_told(world, spot, 10, within=60)
    spot.until_ready()
    assert "capacity" not in spot.status
    world.until(lambda: not spot.live_pods)


def test_a_set_that_waits_for_an_autoscaler_sheds_nothing(world):
    ci = world.serve(max_runners=10)
    with world.kubelet.set_fate(fates.Unschedulable()):
        jobs = ci.queue(3)
        world.run(240)
    world.until_done(jobs)
    assert {each.capacity for each in world.commands(c.HoldSession)} == {10}


def test_a_node_that_comes_late_widens_the_set_before_the_image_is_pulled(world):
    ci = world.serve(max_runners=10)
    world.kubelet.set_fate(fates.SlowStart(420))
    with world.kubelet.set_fate(fates.Unschedulable()):
        ci.queue()
        until_told(world, ci, 0, within=310)
    world.run(20)
    assert told(ci) == 10


def test_fixed_capacity_stays_at_the_maximum(world):
    ci = world.serve(max_runners=10, annotations={"arcfold/capacity": "Fixed"})
    world.kubelet.set_fate(fates.Crash())
    ci.queue()
    ci.until_ready("RunnersFailing")
    world.run(30)
    assert told(ci) == 10


def test_under_a_quota_jobs_are_taken_as_places_come_free(world):
    world.cluster.pod_quota[NAMESPACE] = 2
    ci = world.serve(max_runners=20)
    jobs = ci.queue(3, duration_s=20)
    ci.until_ready("PodsRefused")
    until_told(world, ci, 2)
    jobs += ci.queue(10, duration_s=20)

    most_waiting = 0
    while not all(job.started_at for job in jobs):
        world.run(1)
        most_waiting = max(most_waiting, len(ci.at_github.waiting))
        assert world.elapsed < 200
    assert most_waiting <= 3
    until_told(world, ci, 20)


def test_a_raised_quota_is_noticed_without_any_job(world):
    world.cluster.pod_quota[NAMESPACE] = 1
    ci = world.serve(max_runners=5)
    start_job(world, ci)
    [second] = ci.queue()
    until_told(world, ci, 1)
    world.cancel(second)
    world.run(1000)
    assert (told(ci), ci.ready.reason) == (1, "PodsRefused")

    del world.cluster.pod_quota[NAMESPACE]
    until_told(world, ci, 5, within=15)


def test_less_room_is_noted_so_that_the_first_new_node_widens_the_set(world):
    world.cluster.pod_quota[NAMESPACE] = 3
    ci = world.serve(max_runners=9)
    jobs = ci.queue(4, duration_s=None)
    until_told(world, ci, 3)
    world.cluster.pod_quota[NAMESPACE] = 1
    world.run(5)
    world.finish(*[job for job in jobs if job.started_at][:2])
    world.run(60)

    world.cluster.pod_quota[NAMESPACE] = 2
    world.clear_records()
    world.until(lambda: any(each.capacity == 9 for each in world.commands(c.HoldSession)), within=7)


def test_one_stuck_pod_among_good_ones_sheds_nothing(world):
    ci = world.serve(max_runners=10)
    world.kubelet.set_fate(fates.ImagePullError(), times=1)
    ci.queue(4, duration_s=None)
    world.run(120)
    assert {each.capacity for each in world.commands(c.HoldSession)} == {10}


def test_a_stuck_probe_is_replaced_at_a_gentle_rate(world):
    ci = world.serve(max_runners=10)
    world.kubelet.set_fate(fates.ImagePullError(), times=3)
    world.until_done(ci.queue(), within=150)
    assert len(created(world)) == 4
    assert told(ci) == 10


def test_warm_runners_that_are_up_still_count(world):
    ci = world.serve(min_runners=2, max_runners=10)
    world.fail(c.CreatePod, Cause.FORBIDDEN)
    start_job(world, ci)
    ci.until_ready("PodsRefused")
    until_told(world, ci, 2)
    world.until_done(ci.queue())


@pytest.mark.parametrize("fate", [fates.Unschedulable(), fates.ImagePullError()])
def test_a_loss_of_the_log_does_not_widen_it(world, fate):
    ci = world.serve(max_runners=10, annotations=SOON)
    world.kubelet.set_fate(fate)
    [job] = ci.queue()
    until_told(world, ci, 0)
    world.cancel(job)
    world.run(5)
    world.clear_records()

    world.lose_log()
    world.run(100)
    assert told(ci) == 0
    assert ci.ready.message.count("GitHub is told") == 1


@pytest.mark.parametrize(
    "edit", [{"annotations": {"arcfold/retry": "now"}}, {"spec": template({"image": "other"})}]
)
def test_an_edit_or_a_retry_gives_it_a_fresh_start(world, edit):
    ci = world.serve(max_runners=10)
    rule = world.kubelet.set_fate(fates.ImagePullError())
    ci.queue()
    until_told(world, ci, 0)
    world.kubelet.set_fate(fates.SlowStart(200))
    rule.clear()
    world.run(2)

    ci.edit(**edit)
    world.until(lambda: told(ci) == 10, within=5)


def out_of_quota(world, ci):
    world.cluster.pod_quota[NAMESPACE] = 1
    start_job(world, ci)
    ci.queue(2, duration_s=None)


def easing(world, ci):
    world.cluster.pod_quota[NAMESPACE] = 1
    first = start_job(world, ci)
    ci.queue(duration_s=None)
    until_told(world, ci, 1)
    world.finish(first)
    world.until(lambda: ci.fold.state.phase("EphemeralRunnerSet.capacity") == "Easing")


def stuck(world, ci):
    world.kubelet.set_fate(fates.ImagePullError())
    ci.queue()


@pytest.mark.parametrize("trouble", [out_of_quota, easing, stuck])
def test_turning_it_off_widens_at_once(world, trouble):
    ci = world.serve(max_runners=10)
    trouble(world, ci)
    world.until(lambda: told(ci) < 10)
    ci.edit(annotations={"arcfold/capacity": "fixed"})
    until_told(world, ci, 10, within=2)


@pytest.mark.parametrize("trouble", [out_of_quota, easing, stuck])
def test_a_back_off_on_top_keeps_it_narrow(world, trouble):
    ci = world.serve(max_runners=10)
    trouble(world, ci)
    world.until(lambda: told(ci) < 10)
    world.cluster.pod_quota.clear()
    world.fail(c.RegisterRunner, Cause.RATE_LIMITED)
    world.fail(c.CreatePod, Cause.RATE_LIMITED)
    ci.edit(spec={"minRunners": 2})
    world.until(lambda: ci.fold.state.phase("EphemeralRunnerSet.capacity") == "BackingOff")
    assert told(ci) <= 1


def test_pods_that_find_room_and_then_stick_do_not_count(world):
    ci = world.serve(max_runners=10, annotations=SOON)
    no_node = world.kubelet.set_fate(fates.Unschedulable())
    ci.queue(2)
    until_told(world, ci, 0)
    world.kubelet.set_fate(fates.ImagePullError())
    no_node.clear()
    world.run(30)
    assert told(ci) == 0
    assert "ImagePullBackOff" in ci.ready.message
