"""In a burst, young runners' statuses wait for the launches and for their jobs. Nothing else does."""

import pytest

from events import commands as c
from events.objects import Kind
from specs.kube import names
from specs.status.writers import JOB_NEWS_S, LONGEST_YIELD_S, MANY_JOBS, YIELD_S
from tests.machines.support import labels, until_online
from tests.world import fates

WARM = 26  # enough accepted pods to widen the launch window
JOBS = 34


def shown(ci):
    return sum("jobId" in each.get("status", {}) for each in ci.runners)


def begin_burst(world, idle_s):
    """The warm runners get jobs, while those for the other jobs cannot be registered."""
    ci = world.install(min_runners=WARM)
    until_online(world, ci, WARM)
    world.run(idle_s)
    world.settings.start_wakes_poll, world.settings.started_message_delay_s = True, 0.3
    hold = world.hold(c.RegisterRunner)
    return ci, hold, ci.queue(JOBS, duration_s=None)


@pytest.mark.parametrize(("idle_s", "held_s"), [(0, 3), (2, 3 + YIELD_S)])
def test_statuses_follow_the_launches_but_busy_pods_are_marked_at_once(make_world, idle_s, held_s):
    world = make_world(further_rights=True)
    ci, hold, jobs = begin_burst(world, idle_s)
    world.run(2)
    assert sum(names.BUSY in labels(pod) for pod in ci.pods) == WARM
    world.run(held_s - 2)
    assert shown(ci) == 0
    hold.release()
    world.until(lambda: shown(ci) == len(jobs), within=YIELD_S + 1)


def test_a_status_does_not_wait_for_launches_that_hang(world):
    ci, hold, _ = begin_burst(world, 0)
    world.until(lambda: shown(ci) == WARM, within=LONGEST_YIELD_S + 1)
    hold.release()


def test_trouble_is_shown_in_the_middle_of_a_burst(world):
    ci = world.serve()
    world.kubelet.set_fate(fates.ImagePullError())
    ci.queue(WARM, duration_s=None)
    world.until(lambda: len(ci.pods) == WARM)
    with world.hold(c.RegisterRunner):
        ci.queue(JOBS, duration_s=None)
        world.until(lambda: sum("reason" in each.get("status", {}) for each in ci.runners) == WARM, within=4)


@pytest.mark.parametrize(
    ("jobs", "start_s", "writes_each"),
    [(MANY_JOBS - 1, 0.2, 2), (MANY_JOBS, 0.2, 1), (MANY_JOBS, 10, 2)],
    ids=["few jobs", "many", "many, and Pending is shown first"],
)
def test_among_many_jobs_one_write_shows_a_runner_and_its_job(world, jobs, start_s, writes_each):
    ci = world.serve()
    world.kubelet.set_fate(fates.SlowStart(start_s))
    world.settings.start_wakes_poll, world.settings.started_message_delay_s = True, 3
    world.clear_records()
    ci.queue(jobs, duration_s=None)
    world.until(lambda: shown(ci) == jobs, within=start_s + JOB_NEWS_S - 0.2)
    patches = [each for each in world.writes if (each.verb, each.kind) == ("patch", Kind.RUNNER)]
    assert len(patches) == jobs * writes_each


def test_a_runner_whose_job_is_not_reported_is_shown_without_it(world):
    ci = world.serve()
    world.settings.started_message_delay_s = 600
    ci.queue(MANY_JOBS, duration_s=None)
    world.run(JOB_NEWS_S + 2)
    assert [each["status"]["phase"] for each in ci.runners] == ["Running"] * MANY_JOBS


def test_trouble_is_shown_while_a_runner_awaits_its_job(world):
    ci = world.serve()
    world.settings.started_message_delay_s = 600
    ci.queue(MANY_JOBS, duration_s=None)
    world.run(2.5)
    assert not any("status" in each for each in ci.runners)
    with world.fail(c.DeregisterRunner):
        world.kubelet.oom_kill(ci.pods[0])
        world.until(
            lambda: any(each.get("status", {}).get("phase") == "Failed" for each in ci.runners), within=1
        )
