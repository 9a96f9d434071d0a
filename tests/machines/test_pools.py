"""Shared pools. The world checks at every new pod that no pool is exceeded."""

import pytest
from msgspec.structs import replace

from events import commands as c
from events.pools import PoolClaim
from events.settings import DEFAULT_SETTINGS
from specs.pool.shares import Shares
from tests.machines.support import assert_survives, force_delete, online, start_job, until_online
from tests.world import fates


@pytest.fixture
def world(make_world):
    return make_world(replace(DEFAULT_SETTINGS, pools={"gpu": 4, "arm": 2}))


def member(world, name, pool="gpu", more=None, **options):
    annotations = {
        "arcfold/pool": pool,
        **{f"arcfold/{key}": str(each) for key, each in (more or {}).items()},
    }
    return world.serve(name, f"team-{name}", annotations=annotations, **options)


def running(jobs):
    return [job for job in jobs if job.started_at and not job.result]


def fill(world, scale_set, count=4):
    jobs = scale_set.queue(count, duration_s=None)
    world.until_running(jobs)
    world.run(7)
    return jobs


def test_sets_in_any_namespace_share_the_places(world):
    a, b = member(world, "a"), member(world, "b", more={"pool-units": 2})
    world.until_done([*a.queue(10), *b.queue(5)])
    world.run(30)
    assert a.status["pool"] == {"name": "gpu", "size": 4, "priority": 0, "held": 0, "waiting": 0}


def test_idle_runners_yield_to_waiting_jobs_and_come_back(world):
    warm, busy = member(world, "warm", min_runners=4, more={"priority": 9}), member(world, "busy")
    assert len(warm.live_pods) == 4
    jobs = busy.queue(3, duration_s=None)
    assert world.until_running(jobs) < 5
    assert len(warm.live_pods) == 1
    world.finish(*jobs)
    until_online(world, warm, 4, within=15)


def test_a_place_goes_to_the_higher_priority_and_no_job_is_preempted(world):
    low, high = member(world, "low"), member(world, "high", more={"priority": 1})
    first = fill(world, low)
    later, urgent = low.queue(2, duration_s=None), high.queue(2, duration_s=None)
    world.run(30)
    assert len(running(first)) == 4
    assert "wait for a place in the shared pool gpu" in high.ready.message
    assert high.status["pool"]["waiting"] == 2

    world.finish(*first[:2])
    assert world.until_running(urgent) < 4
    assert not running(later)


def test_equal_priorities_get_equal_shares(world):
    a, b = member(world, "a"), member(world, "b")
    first = fill(world, a)
    of_a = a.queue(4, duration_s=None)
    world.run(5)
    of_b = b.queue(4, duration_s=None)
    world.run(5)
    world.finish(*first)
    world.run(15)
    assert (len(running(of_a)), len(running(of_b))) == (2, 2)


def test_a_job_of_low_priority_starts_before_github_fails_it(world):
    low, high = member(world, "low"), member(world, "high", more={"priority": 1})
    high.queue(200, duration_s=30)
    world.run(10)
    jobs = low.queue()
    low.until_ready("PodsRefused", within=130)
    assert low.session.capacity == 1
    assert world.until_running(jobs, within=200) > 100
    low.until_ready()
    world.until(lambda: low.session.capacity == 5)


def test_a_crowded_set_gives_back_a_runner_whose_job_was_cancelled(world):
    a, b = member(world, "a"), member(world, "b")
    first = fill(world, a)
    [job] = b.queue()
    b.until_ready("PodsRefused", within=130)
    waiting = a.queue()
    with world.kubelet.set_fate(fates.SlowStart(100), namespace=b.namespace):
        world.finish(first[0])
        world.until(lambda: b.pods)
        world.cancel(job)
        world.until_running(waiting, within=12)


def test_small_runners_do_not_pass_a_large_one_for_ever(world):
    small, large = member(world, "small"), member(world, "large", more={"pool-units": 4})
    for duration_s in range(11, 40):
        small.queue(duration_s=duration_s)
    world.run(5)
    world.until_running(large.queue(), within=30)


@pytest.mark.parametrize("fault", ["lose_log", "crash_worker"])
def test_the_limit_outlives_the_log_and_the_worker(world, fault):
    sets = [member(world, name) for name in "abc"]
    jobs = [job for each in sets for job in each.queue(6, duration_s=8)]
    for pause_s in (0.07, 0.5, 3, 9, 0.1, 11):
        world.run(pause_s)
        getattr(world, fault)()
    world.until_done(jobs, within=400)


def test_nothing_is_granted_until_every_set_has_been_counted(world):
    a, b = member(world, "a"), member(world, "b")
    jobs = fill(world, a)
    waiting = b.queue()
    wake = world.worker.wake
    world.worker.wake = lambda key: key == a.key or wake(key)
    world.lose_log()
    world.run(45)
    assert not b.pods

    world.worker.wake = wake
    world.finish(*jobs)
    world.until_done(waiting)


def test_a_failing_set_holds_only_the_place_of_its_probe(world):
    broken, good = member(world, "broken", more={"priority": 1}), member(world, "good")
    world.kubelet.set_fate(fates.Crash(), namespace=broken.namespace)
    broken.queue(4)
    broken.until_ready("RunnersFailing")
    world.until_running(good.queue(3, duration_s=None), within=20)


def test_the_old_job_of_a_failing_set_does_not_take_every_turn(make_world):
    world = make_world(replace(DEFAULT_SETTINGS, pools={"gpu": 1}))
    broken, good = member(world, "broken"), member(world, "good")
    world.kubelet.set_fate(fates.ImagePullError(), namespace=broken.namespace)
    broken.queue()
    world.run(250)
    world.until_running(good.queue(), within=100)


def test_a_set_out_of_quota_holds_one_place_beyond_its_pods(world):
    short, good = member(world, "short"), member(world, "good")
    world.cluster.pod_quota[short.namespace] = 1
    short.queue(4, duration_s=None)
    short.until_ready("PodsRefused")
    world.until_running(good.queue(2, duration_s=None), within=15)


def test_pods_that_find_no_node_yield_to_jobs_that_can_run(world):
    short, good = member(world, "short", more={"job-wait-limit": "20s"}), member(world, "good")
    with world.kubelet.set_fate(fates.Unschedulable(), namespace=short.namespace):
        held_up = short.queue(4)
        short.until_ready("PodsNotStarting")
        world.until_done(good.queue(3, duration_s=10), within=18)
    world.until_done(held_up, within=30)


def test_a_paused_set_keeps_no_place_for_a_probe(world):
    broken, warm = member(world, "broken"), member(world, "warm", min_runners=4)
    world.kubelet.set_fate(fates.Crash(), namespace=broken.namespace)
    jobs = broken.queue()
    broken.until_ready("RunnersFailing")
    broken.edit(annotations={"arcfold/paused": "true"})
    world.cancel(*jobs)
    until_online(world, warm, 4, within=30)


@pytest.mark.parametrize("kept_by", ["warm runners", "jobs"])
def test_a_failing_set_recovers_in_a_full_pool(world, kept_by):
    broken, other = member(world, "broken"), member(world, "other", min_runners=4, more={"priority": 1})
    with world.kubelet.set_fate(fates.Crash(), namespace=broken.namespace):
        [job] = broken.queue()
        broken.until_ready("RunnersFailing")
        world.cancel(job)
        other.queue(100 * (kept_by == "jobs"), duration_s=60)
        world.run(60)
    world.until_done(broken.queue(), within=60 if kept_by == "warm runners" else 400)


@pytest.mark.parametrize("crowded", [False, True])
@pytest.mark.parametrize("pool", ["arm", None])
def test_a_set_that_leaves_frees_its_places(world, pool, crowded):
    a, b = member(world, "a"), member(world, "b")
    fill(world, a)
    a.queue()
    world.run(130 if crowded else 5)
    a.edit(annotations={"arcfold/pool": pool})
    world.until_running(b.queue(4), within=10)


def test_a_set_that_is_removed_by_force_holds_its_places_while_its_jobs_run(world):
    a, b = member(world, "a", "arm"), member(world, "b", "arm")
    jobs = fill(world, a, 2)
    force_delete(world, a.object)
    waiting = b.queue()
    world.run(30)
    assert not b.pods
    world.finish(*jobs)
    world.until_done(waiting)


def test_a_set_that_is_being_deleted_holds_only_the_places_of_its_jobs(world):
    going = member(world, "going", min_runners=2, more={"priority": 1})
    warm = member(world, "warm", min_runners=4)
    start_job(world, going)
    going.delete()
    until_online(world, warm, 3, within=30)


def test_a_set_that_has_just_left_answers_the_roll_call(world):
    a, b = member(world, "a"), member(world, "b")
    wake = world.worker.wake
    world.worker.wake = lambda key: key == a.key or wake(key)
    world.lose_log()
    world.run(5)
    a.edit(annotations={"arcfold/pool": None})
    world.worker.wake = wake
    world.until_done(b.queue(4), within=15)


@pytest.mark.parametrize(
    ("annotations", "words"),
    [
        ({"arcfold/pool": "gpus"}, "there is no pool 'gpus': name one of arm, gpu"),
        ({"arcfold/pool": "arm", "arcfold/pool-units": "3"}, "pool arm has 2 place(s)"),
    ],
)
def test_a_pool_that_cannot_be_used_is_an_invalid_spec(world, annotations, words):
    ci = world.serve()
    job = start_job(world, ci)
    ci.edit(annotations=annotations)
    ci.until_ready("InvalidSpec")
    assert words in ci.ready.message
    [queued] = ci.queue()
    assert_survives(world, ci, job, 10)
    world.run(10)
    assert not queued.started_at

    ci.edit(annotations={"arcfold/pool": "gpu", "arcfold/pool-units": None})
    world.until_done([queued])


def test_a_canary_takes_a_place_of_the_pool(world):
    ci = member(world, "ci", min_runners=4, more={"rollout": "canary"})
    ci.set_image()
    world.run(2)
    ci.until_ready(within=30)


def test_a_failing_canary_costs_one_warm_runner_of_a_full_pool(world):
    ci = member(world, "ci", min_runners=4, more={"rollout": "canary"})
    world.kubelet.set_fate(fates.ImagePullError(), image="typo")
    ci.set_image("typo")
    world.run(30, or_until=lambda: len(online(ci)) < 3)
    assert ci.ready.reason == "RolloutFailing"


def test_a_set_outside_sends_nothing_and_a_pool_at_rest_is_quiet(world):
    world.until_done(world.serve().queue(3))
    assert list(world.streams) == ["runners/ci"]

    member(world, "a", min_runners=3), member(world, "b", min_runners=3)
    world.run(30)
    length = len(world.streams["_pools/gpu"].entries)
    world.clear_records()
    world.run(600)
    assert len(world.streams["_pools/gpu"].entries) == length
    assert not world.commands(c.Call)


def test_warm_places_are_shared_by_priority_and_then_evenly():
    claims = [PoolClaim("p", key, units=1, wanted=3, priority=int(key == "c")) for key in "abc"]
    assert Shares(7, claims, 0.0).of == {"a": 2, "b": 2, "c": 3}


def test_a_set_that_backs_off_beside_an_idle_runner_gets_a_place_for_its_probe(world):
    ci = member(world, "ci", min_runners=1, max_runners=2)
    until_online(world, ci, 1)
    with world.fail(c.RegisterRunner):
        ci.edit(spec={"minRunners": 2})
        ci.until_ready("ServiceUnavailable")
        ci.edit(spec={"minRunners": 0})
        world.run(5)
    ci.until_ready()
