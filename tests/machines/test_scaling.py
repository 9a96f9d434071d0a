"""The number of runners follows min(minRunners + assigned jobs, maxRunners)."""

import pytest

from tests.machines.support import (
    assert_survives,
    created,
    events,
    land_job_as_runner_is_retired,
    names,
    only,
    until_online,
)
from tests.world import fates


@pytest.mark.parametrize("generation", ["broker", "pipelines"])
@pytest.mark.parametrize(
    ("minimum", "maximum", "jobs", "expected"), [(0, None, 3, 3), (2, None, 3, 5), (2, 4, 3, 4), (0, 0, 1, 0)]
)
def test_the_target(make_world, generation, minimum, maximum, jobs, expected):
    world = make_world(generation=generation)
    ci = world.serve(min_runners=minimum, max_runners=maximum)
    ci.queue(jobs, duration_s=None)
    world.run(10)
    assert len(created(world)) == len(ci.live_pods) == expected
    assert (ci.status["currentRunners"], only(ci.runner_sets)["spec"]["replicas"]) == (expected, expected)


def test_jobs_that_wait_only_for_the_maximum_are_no_fault(world):
    ci = world.serve(max_runners=1)
    ci.queue(3, duration_s=None)
    world.run(1200)
    assert [each.reason for each in world.events] == ["Serving"]


def test_cancelled_jobs_free_their_runners_while_one_runs_on(world):
    ci = world.serve()
    jobs = ci.queue(10, duration_s=None)
    world.until(lambda: len(ci.pods) == 10)
    world.cancel(*jobs[1:])
    world.until(lambda: len(ci.pods) == len(ci.registrations) == 1, 60)
    assert_survives(world, ci, jobs[0])


def test_a_surplus_runner_is_kept_for_a_job_that_follows_soon(world):
    ci = world.serve()
    first = only(ci.queue())
    world.until(lambda: ci.pods)
    world.cancel(first)
    world.run(3)
    world.until_done(ci.queue())
    assert len(created(world)) == 1


def test_a_job_that_lands_on_a_surplus_runner_finishes(world):
    ci = world.serve()
    first = only(ci.queue())
    world.until(lambda: ci.pods)
    job = land_job_as_runner_is_retired(world, ci, lambda: world.cancel(first))
    assert_survives(world, ci, job, 300)


def test_runners_that_are_not_up_are_dismissed_before_idle_ones(world):
    ci = world.serve(min_runners=1)
    warm = names(ci.pods)
    world.kubelet.set_fate(fates.SlowStart(100))
    ci.edit(spec={"minRunners": 3})
    world.run(5)
    ci.edit(spec={"minRunners": 1})
    world.run(3)
    assert names(ci.pods) == warm


def test_a_lower_maximum_interrupts_no_job(world):
    ci = world.serve(min_runners=1)
    jobs = ci.queue(3, duration_s=60)
    world.until_running(jobs)
    ci.edit(spec={"maxRunners": 1})
    world.run(10)
    assert len(ci.live_pods) == 3
    world.until_done(jobs)
    until_online(world, ci, 1)


@pytest.mark.parametrize("delay_s", [1, 20, 50])
@pytest.mark.parametrize("warm", [0, 1])
def test_a_pod_that_exits_before_its_completed_message_is_not_replaced(world, delay_s, warm):
    world.settings.completed_message_delay_s = delay_s
    ci = world.serve(min_runners=warm)
    world.until_done(ci.queue(3))
    world.run(120)
    assert len(created(world)) == 3 + warm


def test_a_completion_that_never_comes_stops_offsetting_demand(world):
    world.settings.completed_message_delay_s = 3600
    ci = world.serve()
    world.until_done(ci.queue())
    world.run(5)
    assert world.until(lambda: ci.pods, 65) > 50
    world.until_done(ci.queue())


def test_a_counter_that_stays_too_high_is_reported_and_nothing_is_churned(world):
    ci = world.serve()
    ci.scope.skew_statistics(ci.at_github, 2)
    ci.until_ready("JobsNotStarting", 90)
    world.run(600)
    assert "counter is stale" in ci.ready.message
    assert (len(created(world)), world.calls("remove_runner"), len(events(world, "JobsNotStarting"))) == (
        2,
        [],
        1,
    )
    world.until_done(ci.queue())
    ci.until_ready("JobsNotStarting", 90)
    ci.scope.skew_statistics(ci.at_github, 0)
    ci.until_ready(within=2)
    world.until(lambda: not ci.pods, 10)


def test_jobs_that_the_counter_misses_get_a_bounded_number_of_spares(world):
    ci = world.serve()
    ci.scope.skew_statistics(ci.at_github, -100)
    jobs = ci.queue(8, duration_s=None)
    assert world.until(lambda: ci.pods, 65) >= 60
    world.run(0.5)
    assert (len(ci.pods), ci.ready.reason, len(events(world, "SparesStarted"))) == (5, "JobsNotStarting", 1)
    world.until_running(jobs, within=120)
    ci.until_ready(within=7)
    assert_survives(world, ci, jobs[0], 200)


def test_a_counter_that_catches_up_needs_no_spares(world):
    ci = world.serve()
    ci.scope.skew_statistics(ci.at_github, -1)
    jobs = ci.queue()
    world.run(30)
    ci.scope.skew_statistics(ci.at_github, 0)
    world.until_done(jobs)
    world.run(90)
    assert (len(created(world)), events(world, "SparesStarted")) == (1, [])


def test_spares_for_a_job_that_never_comes_are_given_up(world):
    ci = world.serve()
    ci.scope.skew_statistics(ci.at_github, -1)
    ci.queue()
    # GitHub drops the job without a word.
    ci.at_github.waiting.popitem()[1].assignments = 0
    ci.until_ready("JobsNotStarting", 65)
    ci.until_ready(within=310)
    world.until(lambda: not ci.pods, 10)
    assert len(created(world)) == 1
