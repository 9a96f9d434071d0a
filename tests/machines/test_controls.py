"""Pause, retry and the maximum idle age."""

import pytest

from events.failures import Cause
from tests.machines.support import (
    assert_survives,
    created,
    land_job_as_runner_is_retired,
    most_within,
    names,
    online,
    only,
    park,
    start_job,
    times_of,
    until_online,
)
from tests.world import fates

PAUSED, RETRY, MAX_IDLE_AGE = "arcfold/paused", "arcfold/retry", "arcfold/max-idle-age"


def pause(ci, value="true"):
    ci.edit(annotations={PAUSED: value})


def is_drained(ci):
    return ci.status.get("drained", False)


def test_a_paused_set_finishes_what_it_has_takes_nothing_and_resumes(world):
    ci = world.serve(min_runners=2)
    running = start_job(world, ci)
    pause(ci)
    ci.until_ready("Paused", 2)
    world.run(10)
    late = only(ci.queue())
    assert (ci.live_pods, is_drained(ci)) == ([ci.pod_of(running)], False)
    assert_survives(world, ci, running)
    world.until(lambda: is_drained(ci), 10)
    assert (ci.pods, late.assigned_at, ci.at_github.id, ci.ready.status) == ([], None, 1, "False")
    pause(ci, None)
    world.until_done([late])
    until_online(world, ci, 2)
    assert (ci.ready.reason, is_drained(ci)) == ("Serving", False)


def test_a_job_that_was_assigned_before_the_pause_gets_its_runner(world):
    ci = world.serve()
    jobs = ci.queue(2)
    pause(ci)
    world.until(lambda: is_drained(ci), 30)
    assert [job.result for job in jobs] == ["succeeded"] * 2


@pytest.mark.parametrize("lag_s", [1, 10])
def test_a_job_that_is_heard_of_late_ends_the_drained_state(world, lag_s):
    ci = world.serve()
    world.listener.stop()
    jobs = ci.queue(duration_s=20)
    pause(ci)
    world.run(lag_s)
    world.listener.start()
    world.until_running(jobs)
    world.run(2)
    assert not is_drained(ci)


def test_a_job_that_lands_as_the_set_is_paused_finishes(world):
    ci = world.serve(min_runners=1)
    job = land_job_as_runner_is_retired(world, ci, lambda: pause(ci))
    world.run(20)
    assert not is_drained(ci)
    assert_survives(world, ci, job, 200)


@pytest.mark.parametrize("warm", [0, 1])
def test_a_pause_can_be_taken_back_at_once(world, warm):
    ci = world.serve(min_runners=warm)
    pause(ci)
    world.run(1)
    pause(ci, "false")
    world.until_done(ci.queue())
    assert (len(created(world)), ci.ready.reason) == (1 + warm, "Serving")


def test_a_paused_set_starts_no_canary(world):
    world.install(annotations={PAUSED: "true"}, min_runners=1)
    world.run(24 * 3600)
    assert created(world) == []


@pytest.mark.parametrize("key", [PAUSED, "arcfold/drain-protection"])
def test_a_switch_that_is_neither_true_nor_false_gives_a_condition(world, key):
    ci = world.install(annotations={key: "maybe"})
    ci.until_ready("InvalidSpec", 5)
    assert key in ci.ready.message
    world.until_done(ci.queue())


def test_each_new_retry_value_probes_at_once(world):
    world.kubelet.set_fate(fates.Crash())
    ci = world.install(min_runners=3)
    world.run(120)
    world.until(lambda: ci.pods)
    for value, probes in (("a", 1), ("b", 1), ("b", 0), (None, 0), ("b", 1)):
        world.run(3)
        world.clear_records()
        ci.edit(annotations={RETRY: value})
        world.run(1)
        assert len(created(world)) == probes, value


@pytest.mark.parametrize("failed_probes", [0, 1])
def test_a_retry_probes_an_outdated_set_at_once(world, failed_probes):
    ci = world.serve()
    with park(world, ci):
        world.run(400 * failed_probes)
    ci.edit(annotations={RETRY: "now"})
    ci.until_ready(within=65)


def test_a_retry_repeats_a_failing_call_at_once(world):
    with world.fail("create_scale_set", Cause.RATE_LIMITED, retry_after_s=3600):
        ci = world.install()
        ci.until_ready("RateLimited")
    ci.edit(annotations={RETRY: "now"})
    ci.until_ready(within=1)


def test_a_retry_replaces_a_pod_that_cannot_pull_its_image(world):
    world.kubelet.set_fate(fates.ImagePullError(), times=1)
    ci = world.install(min_runners=1)
    ci.until_ready("PodsNotStarting")
    ci.edit(annotations={RETRY: "now"})
    until_online(world, ci, 1, within=3)


def test_old_warm_runners_are_replaced_a_few_at_a_time(world):
    ci = world.serve(min_runners=10, annotations={MAX_IDLE_AGE: "10m"})
    first = names(ci.pods)
    world.run(590)
    assert names(ci.pods) == first
    world.until(lambda: len(online(ci)) < 8 or not first & names(ci.pods), 70)
    assert (first & names(ci.pods), most_within(times_of(world, "remove_runner"), 9)) == (set(), 2)


@pytest.mark.parametrize("after_s", [2, 8])
def test_a_rebuilt_image_that_does_not_work_costs_one_batch(world, after_s):
    ci = world.serve(min_runners=5, annotations={MAX_IDLE_AGE: "1m"})
    world.kubelet.set_fate(fates.Crash(after_s=after_s))
    world.run(130)
    assert (len(online(ci)), ci.ready.reason) == (4, "RunnersFailing")


def test_a_busy_runner_is_never_too_old(world):
    ci = world.serve(min_runners=1, annotations={MAX_IDLE_AGE: "1m"})
    assert_survives(world, ci, land_job_as_runner_is_retired(world, ci), 200)


def test_a_loss_of_the_log_does_not_make_a_runner_young(world):
    ci = world.serve(min_runners=1, annotations={MAX_IDLE_AGE: "10m"})
    first = names(ci.pods)
    world.run(500)
    world.lose_log()
    world.until(lambda: not first & names(ci.pods), 110)


@pytest.mark.parametrize(("value", "status"), [("true", "True"), ("false", "False"), (None, "False")])
def test_a_paused_set_is_ready_only_on_request(world, value, status):
    ci = world.serve(min_runners=1, annotations={"arcfold/ready-when-paused": value} if value else {})
    ci.edit(annotations={"arcfold/paused": "true"})
    world.until(lambda: ci.status.get("drained"), 15)
    assert (ci.ready[:2], ci.session.capacity) == ((status, "Paused"), 0)


def test_a_bad_value_for_readiness_in_a_pause_is_named(world):
    ci = world.serve()
    ci.edit(annotations={"arcfold/ready-when-paused": "maybe"})
    ci.until_ready("InvalidSpec", 5)
    assert "arcfold/ready-when-paused" in ci.ready.message
