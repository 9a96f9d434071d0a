"""Schedules that once broke the controller, and that few seeds come upon."""

import pytest

from events.commands import CreateRunner, MoveScaleSet, ReleaseChartObjects, RenameScaleSet
from events.objects import Kind
from specs.kube import names
from tests.machines.support import reasons_within, start_job
from tests.world import backup, fates


@pytest.mark.parametrize(
    ("field", "before", "briefly"),
    [("runnerGroup", "Default", "blue"), ("runnerScaleSetName", "ci", "other")],
)
def test_an_edit_that_landed_unheard_is_undone_when_the_spec_is(world, field, before, briefly):
    world.github.scope().add_group("blue")
    ci = world.serve(spec={field: before})
    with world.fail("update_scale_set", after_effect=True):
        ci.edit(spec={field: briefly})
        world.run(3)
        assert briefly in (ci.at_github.name, ci.at_github.group.name)
        ci.edit(spec={field: before})
        world.run(3)
    world.until(lambda: (ci.at_github.name, ci.at_github.group.name) == ("ci", "Default"))


def test_a_move_that_a_lost_log_never_recorded_is_undone_when_the_spec_is(world):
    world.github.scope().add_group("blue")
    ci = world.serve(spec={"runnerGroup": "Default"})
    world.hold(MoveScaleSet, after_effect=True, times=1)
    ci.edit(spec={"runnerGroup": "blue"})
    world.until(lambda: ci.at_github.group.name == "blue")
    ci.edit(spec={"runnerGroup": "Default"})
    world.lose_log()
    world.until(lambda: ci.at_github.group.name == "Default")


def test_runners_of_a_runner_set_that_was_removed_by_force_are_found_after_a_loss_of_the_log(world):
    ci = world.serve(min_runners=1, max_runners=2)
    jobs = ci.queue(duration_s=30)
    world.run(5)
    orphans = [runner["metadata"]["name"] for runner in ci.runners]
    world.worker.stop()
    world.cluster.patch(Kind.RUNNER_SET, ci.namespace, ci.name, {"metadata": {"finalizers": None}})
    world.cluster.delete(Kind.RUNNER_SET, ci.namespace, ci.name)
    world.run(1)
    world.lose_log()
    world.worker.start()
    world.until_done(jobs)
    world.run(10)
    (left,) = ci.runners
    assert len(orphans) == 2 and left["metadata"]["name"] not in orphans
    assert len(ci.pods) == len(ci.registrations) == 1


def test_a_busy_pod_that_loses_its_label_for_a_moment_is_not_taken_for_lost(world):
    ci = world.serve(max_runners=1)
    long_job, next_job = ci.queue(duration_s=1200) + ci.queue()
    world.run(5)
    for value in (None, "True"):
        labels = {names.RUNNER_POD_LABEL: value}
        world.cluster.patch(Kind.POD, ci.namespace, long_job.runner_name, {"metadata": {"labels": labels}})
    world.until_done([long_job, next_job], within=1300)
    assert "JobLost" not in [event.reason for event in world.events]


def test_a_probe_that_runs_a_short_job_ends_the_outdated_state(world):
    world.settings.reassign_after_s = 3600
    ci = world.serve()
    with world.kubelet.set_fate(fates.Deprecated()):
        jobs = ci.queue(3)
        ci.until_ready("RunnerOutdated")
    world.until_done(jobs, within=400)
    ci.until_ready()


def test_a_late_teardown_spares_the_chart_of_the_next_install(world):
    ci = world.serve()
    with world.hold(ReleaseChartObjects) as teardown:
        ci.delete()
        world.until(lambda: teardown.commands)
        world.cluster.patch(Kind.SET, ci.namespace, ci.name, {"metadata": {"finalizers": None}})
        ci = world.serve()
    world.run(5)
    secret = world.cluster.get("Secret", ci.namespace, ci.secret_name)
    assert secret["metadata"]["finalizers"] == [names.CHART_FINALIZER]


def test_a_set_that_may_have_no_runner_stops_reporting_old_failures(world):
    with world.fail("create Pod"):
        ci = world.install(min_runners=1)
        ci.until_ready("PodsRefused", within=120)
        ci.edit(spec={"minRunners": 0, "maxRunners": 0})
    ci.until_ready()


def test_jobs_are_not_forgotten_when_a_session_is_ordered_again_before_it_was_dropped(world):
    ci = world.serve()
    world.worker.stop()
    world.cluster.delete(Kind.RUNNER_SET, ci.namespace, ci.name)
    jobs = ci.queue()
    world.lose_log()
    world.run(3)
    world.delays_s["poll"] = 2
    world.worker.start()
    world.until_done(jobs, within=40)


def test_a_rename_that_a_backup_never_recorded_is_undone_when_the_spec_is(world):
    ci = world.serve(spec={"runnerScaleSetName": "ci"})
    world.hold(RenameScaleSet, after_effect=True, times=1)
    ci.edit(spec={"runnerScaleSetName": "other"})
    found = ci.at_github
    world.until(lambda: found.name == "other")
    ci.edit(spec={"runnerScaleSetName": "ci"})
    kept = backup.back_up(world, ci, pods=False)
    backup.destroy(world, ci)
    backup.restore(world, kept)
    world.until(lambda: ci.at_github and ci.at_github.name == "ci", 180)


def test_jobs_that_github_assigns_in_turns_are_as_old_as_their_first_assignment(world):
    ci = world.serve(max_runners=2, annotations={"arcfold/job-wait-limit": "6m"})
    with world.hold(CreateRunner):
        for _ in range(3):
            ci.queue()
            world.run(10)
        assert ci.until_ready("Stalled", 400) == pytest.approx(330, abs=5)
    oldest, other = ci.fold.state.demand.waiting.values()
    assert oldest < other


def test_a_long_queue_whose_jobs_github_takes_back_in_turns_does_not_hide_a_stall(world):
    ci = world.serve(max_runners=2, annotations={"arcfold/job-wait-limit": "6m"})
    with world.hold(CreateRunner):
        jobs = ci.queue(20)
        assert ci.until_ready("Stalled", 400) == pytest.approx(360, abs=5)
        assert reasons_within(world, ci, 400) == {"Stalled"}
    world.until_done(jobs, 600)
    assert ci.ready.reason == "Serving"


def test_a_pod_that_came_and_went_before_the_watch_brought_its_runner_is_missed(world):
    ci = world.serve()
    world.watcher.pause(Kind.RUNNER)
    jobs = ci.queue()
    world.until(lambda: ci.pods)
    world.kubelet.preempt(ci.pods[0])
    world.run(2)
    world.watcher.resume()
    world.until_done(jobs, 30)


def test_the_end_of_an_old_job_does_not_hide_the_stall_of_a_long_queue(world):
    ci = world.serve(max_runners=3, annotations={"arcfold/job-wait-limit": "6m"})
    job = start_job(world, ci)
    with world.hold(CreateRunner):
        ci.queue(30)
        ci.until_ready("Stalled", 400)
        world.finish(job)
        assert reasons_within(world, ci, 400) == {"Stalled"}


def test_a_start_ends_the_wait_that_a_long_queue_passes_on(world):
    ci = world.serve(max_runners=3, annotations={"arcfold/job-wait-limit": "6m"})
    with world.hold(CreateRunner):
        ci.queue(30, duration_s=None)
        ci.until_ready("Stalled", 400)
        world.kubelet.set_fate(fates.SlowStart(200))
        world.kubelet.set_fate(fates.SlowStart(1), times=1)
    ci.until_ready(within=15)
