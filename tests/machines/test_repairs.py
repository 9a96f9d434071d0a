"""Runners that cannot serve are found and replaced, and never one that has a job."""

import pytest

from events import commands as c
from events.failures import Cause
from sandbox.manifests import RUNNER_IMAGE
from tests.machines.support import (
    FIXED,
    assert_survives,
    created,
    delete,
    events,
    land_job_on,
    most_within,
    name,
    names,
    only,
    start_job,
    times_of,
    until_online,
)
from tests.world import fates


@pytest.fixture(autouse=True)
def _patient_github(world):
    """Otherwise GitHub would take a waiting job back before the longer deadlines pass."""
    world.settings.reassign_after_s = 24 * 3600


def test_a_busy_pod_that_vanishes_frees_its_slot_and_is_deregistered_later(world):
    ci = world.serve(min_runners=1, max_runners=1)
    job = start_job(world, ci)
    world.kubelet.vanish(ci.pod_of(job))
    world.run(5)
    assert only(events(world, "JobLost")).job.id == job.id
    assert name(only(ci.live_pods)) != job.runner_name
    world.until(lambda: job.runner_name not in names(ci.runners), 600)
    assert (job.runner.registered, events(world, "RunnerOrphaned"), len(created(world))) == (False, [], 2)


def test_deregistration_of_a_lost_runner_is_given_up_after_a_bounded_time(world):
    world.settings.lost_job_fails_after_s = 24 * 3600
    ci = world.serve()
    job = start_job(world, ci)
    world.kubelet.vanish(ci.pod_of(job))
    assert world.until(lambda: job.runner_name not in names(ci.runners), 16 * 60) >= 15 * 60
    world.run(120)
    assert job.runner_name in only(events(world, "RunnerOrphaned")).message
    assert ci.ready.reason == "Serving"


@pytest.mark.parametrize("started_message_delay_s", [0, 10])
def test_a_runner_that_runs_out_of_memory_goes_at_once_with_an_event(world, started_message_delay_s):
    world.settings.started_message_delay_s = started_message_delay_s
    ci = world.serve()
    job = start_job(world, ci)
    world.kubelet.oom_kill(ci.pod_of(job))
    world.until(lambda: not ci.pod_of(job), 1)
    world.run(30)
    lost = only(events(world, "JobLost"))
    assert (lost.job.id, "OOMKilled" in lost.message, "node-1" in lost.message) == (job.id, True, True)
    # Until the job is known, the runner looks like one that died before it could take it.
    assert (ci.ready.reason, len(created(world))) == ("Serving", 2 if started_message_delay_s else 1)


@pytest.mark.parametrize("dead", ["offline", "deregistered"])
def test_idle_runners_with_dead_registrations_are_replaced_once_jobs_wait(world, dead):
    with world.kubelet.set_fate(fates.StaysUpWhenDeregistered()):
        ci = world.serve(min_runners=2, max_runners=2)
        for runner in ci.registrations:
            world.github.disconnect_runner(runner) if dead == "offline" else ci.scope.remove_runner(runner.id)
    jobs = ci.queue(2)
    assert world.until_running(jobs, within=70) >= 60
    assert len(events(world, "DeadRunnersReplaced")) == 1
    ci.until_ready(within=7)


def test_dead_runners_are_replaced_at_a_capped_rate(world):
    with world.kubelet.set_fate(fates.NeverConnects()):
        ci = world.serve(min_runners=12, max_runners=12)
        ci.queue()
        world.run(95)
    assert ci.ready.reason == "JobsNotStarting"
    assert most_within(times_of(world, "remove_runner"), 15) == 10


def test_a_failed_look_up_proves_nothing(world):
    ci = world.serve(min_runners=1, max_runners=1)
    world.github.disconnect_runner(only(ci.registrations))
    with world.fail("get_runner"):
        jobs = ci.queue()
        world.run(200)
        assert world.calls("remove_runner") == []
    world.until_running(jobs, within=70)


def test_a_runner_that_comes_online_and_takes_the_job_as_it_is_replaced_keeps_it(world):
    ci = world.serve(min_runners=1, max_runners=1)
    runner = only(ci.registrations)
    world.github.disconnect_runner(runner)
    job = only(ci.queue(duration_s=None))
    world.settings.started_message_delay_s = 5
    with world.hold(c.DeregisterRunner) as hold:
        world.until(lambda: hold.commands, 70)
        world.github.connect_runner(runner, runner.on_end)
    assert_survives(world, ci, job, 300)


@pytest.mark.parametrize("message_delay_s", [0, 3600])
def test_a_runner_that_outlives_its_job_is_removed_after_a_grace(world, message_delay_s):
    world.kubelet.set_fate(fates.HangsAfterJob(), times=1)
    ci = world.serve()
    job = start_job(world, ci)
    world.settings.completed_message_delay_s = message_delay_s
    world.finish(job)
    # Any message brings statistics that no longer count the job as running.
    ci.scope.skew_statistics(ci.at_github, 0)
    assert world.until(lambda: not ci.pod_of(job), 125 if message_delay_s else 65) >= 60
    assert events(world, "JobLost") == []


def test_a_long_job_is_never_taken_for_a_hung_runner(world):
    ci = world.serve()
    job = start_job(world, ci)
    with world.fail("poll"):
        world.run(300)
    assert world.calls("get_runner")
    assert_survives(world, ci, job, 600)


def test_a_runner_that_github_wrongly_called_busy_is_retired_in_the_end(world):
    ci = world.serve(min_runners=1)
    world.fail("remove_runner", Cause.JOB_STILL_RUNNING, times=1)
    ci.edit(spec={"minRunners": 0})
    assert world.until(lambda: not ci.pods, 15) >= 10


def test_an_image_that_cannot_be_pulled_is_named_and_its_pod_replaced_after_the_timeout(world):
    ci = world.serve(annotations=FIXED)
    world.kubelet.set_fate(fates.ImagePullError())
    ci.queue()
    ci.until_ready("PodsNotStarting", 30)
    assert (RUNNER_IMAGE in ci.ready.message, "manifest unknown" in ci.ready.message) == (True, True)
    assert world.until(lambda: len(created(world)) == 2, 16 * 60) > 14 * 60
    assert (ci.ready.reason, len(ci.registrations)) == ("PodsNotStarting", 1)


@pytest.mark.parametrize("fate", [fates.ImagePullError(), fates.Unschedulable()])
def test_a_new_template_replaces_a_pod_that_does_not_start_at_once(world, fate):
    world.kubelet.set_fate(fate, image=RUNNER_IMAGE)
    ci = world.serve()
    jobs = ci.queue()
    world.run(60)
    ci.set_image()
    world.until_running(jobs, within=3)


@pytest.mark.parametrize("fate", [fates.ImagePullError(), fates.Unschedulable()])
def test_a_pod_that_starts_late_serves_its_job(world, fate):
    ci = world.serve(annotations=FIXED)
    with world.kubelet.set_fate(fate):
        jobs = ci.queue()
        world.run(400)
    world.until_done(jobs)
    assert (ci.ready.reason, len(created(world))) == ("Serving", 1)


def test_an_unschedulable_pod_is_reported_once_a_job_has_waited_five_minutes(world):
    ci = world.serve(annotations=FIXED)
    no_node = world.kubelet.set_fate(fates.Unschedulable())
    first = only(ci.queue())
    world.run(5)
    assert "Insufficient cpu" in only(ci.runners)["status"]["message"]
    assert ci.until_ready("PodsNotStarting", 300) > 290
    assert "Insufficient cpu" in ci.ready.message
    ci.queue()
    world.cancel(first)  # as GitHub does by itself at about this time
    world.run(30)
    assert ci.ready.reason == "PodsNotStarting"
    no_node.clear()
    ci.until_ready(within=15)


@pytest.mark.parametrize(("waited_s", "pause_s"), [(200, 0), (280, 20)], ids=["early", "before a pause"])
def test_a_job_that_was_cancelled_does_not_shorten_the_patience_with_the_next(world, waited_s, pause_s):
    ci = world.serve(annotations=FIXED)
    world.kubelet.set_fate(fates.Unschedulable())
    first = only(ci.queue())
    world.run(waited_s)
    world.cancel(first)
    world.run(pause_s)
    ci.queue()
    assert ci.until_ready("PodsNotStarting", 310) > 290


@pytest.mark.parametrize("fate", [fates.Unschedulable(), fates.SlowStart(24 * 3600)])
def test_a_warm_pod_that_never_starts_is_reported_and_replaced_after_the_start_timeout(world, fate):
    world.kubelet.set_fate(fate, times=1)
    ci = world.serve(min_runners=1)
    assert ci.until_ready("PodsNotStarting", 15 * 60) > 14 * 60
    until_online(world, ci, 1, within=30)
    ci.until_ready(within=2)


@pytest.mark.parametrize("fate", [fates.ImagePullError(), fates.Unschedulable(), fates.SlowStart(3600)])
def test_a_pod_that_starts_and_takes_the_job_as_its_time_runs_out_keeps_it(world, fate):
    ci = world.serve(annotations={"arcfold/start-timeout": "45s"})
    world.settings.started_message_delay_s = 5
    with world.hold(c.DeregisterRunner) as hold:
        with world.kubelet.set_fate(fate):
            job = only(ci.queue(duration_s=None))
            world.until(lambda: hold.commands, 50)
        world.until_running([job])
    assert_survives(world, ci, job, 100)
    assert ci.ready.reason == "Serving"


@pytest.mark.parametrize("fate", [fates.ImagePullError(), fates.Unschedulable()])
@pytest.mark.parametrize(
    "mishap", [delete, lambda world, pod: world.kubelet.vanish(pod)], ids=["deleted", "lost"]
)
def test_a_pod_that_is_removed_before_it_could_start_is_replaced(world, fate, mishap):
    world.kubelet.set_fate(fate, times=1)
    ci = world.install(min_runners=1)
    world.run(30)
    mishap(world, only(ci.pods))
    until_online(world, ci, 1, within=5)
    assert len(ci.registrations) == 1


def test_a_job_that_lands_on_a_runner_as_it_is_checked_keeps_it(world):
    ci = world.serve()
    ci.scope.skew_statistics(ci.at_github, 1)
    world.settings.started_message_delay_s = 30
    with world.hold(c.CheckRunners) as hold:
        world.until(lambda: hold.commands, 70)
        job = land_job_on(world, only(ci.registrations))
    assert_survives(world, ci, job, 200)


def test_a_job_that_lands_on_a_runner_whose_pod_is_being_drained_is_not_cut_short_by_us(world):
    world.kubelet.set_fate(fates.StuckTerminating(), times=1)
    ci = world.serve(min_runners=1)
    pod, runner = only(ci.pods), only(ci.registrations)
    land_job_on(world, runner)
    delete(world, pod)
    world.run(25)
    assert world.commands(c.RemovePod) == []
