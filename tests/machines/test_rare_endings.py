"""Runners whose end is seen late, never reported, or brought about from outside."""

import pytest

from events import commands as c
from events.failures import Cause
from events.objects import Kind
from specs.kube.parse import observe
from tests.machines.support import OTHER_URL, delete, reasons_within, start_job
from tests.world import fates


def test_short_jobs_whose_messages_come_very_late_are_no_failures(world):
    ci = world.serve(min_runners=3)
    world.settings.started_message_delay_s = world.settings.completed_message_delay_s = 45
    jobs = ci.queue(3, duration_s=2)

    assert reasons_within(world, ci, 180) == {"Serving"}
    assert [job.result for job in jobs] == ["succeeded"] * 3


@pytest.mark.parametrize(("listening", "failures"), [(True, 1), (False, 0)])
def test_an_exit_that_no_message_explains_is_a_failure_only_if_messages_could_arrive(
    world, listening, failures
):
    ci = world.serve()
    world.settings.started_message_delay_s = world.settings.completed_message_delay_s = 3600
    ci.queue(duration_s=2)
    world.run(10)
    if not listening:
        world.fail(("poll", "create_session", "refresh_session"), Cause.UNAVAILABLE)

    world.run(130)

    notes = [type(effect).__name__ for step in ci.steps for effect in step.effects]
    assert notes.count("RecordFailure") == failures


def test_pods_that_are_removed_as_they_start_make_the_set_back_off(world):
    ci = world.serve(min_runners=2)
    world.clear_records()
    for _ in range(120):
        for pod in ci.live_pods:
            world.cluster.delete(Kind.POD, ci.namespace, pod["metadata"]["name"])
        world.run(0.5)

    assert "deleted soon after they are created" in ci.ready.message
    assert len(world.calls("generate_jit_config")) <= 20
    ci.until_ready()


def test_a_runner_whose_job_completed_keeps_its_pod_until_it_is_deregistered(world):
    ci = world.serve(max_runners=1)
    world.kubelet.set_fate(fates.HangsAfterJob(), times=1)
    with world.fail("remove_runner", Cause.UNAVAILABLE):
        jobs = ci.queue(2)
        ci.until_ready("ServiceUnavailable", 120)
        assert ci.pod_of(jobs[0])

    world.until_done(jobs, within=30)


def test_a_pod_that_is_slow_to_start_is_reported_once_a_job_has_waited_long_for_it(world):
    ci = world.serve()
    world.kubelet.set_fate(fates.SlowStart(800))
    ci.queue()

    assert reasons_within(world, ci, 290) == {"Serving"}
    ci.until_ready("PodsNotStarting", within=20)


def test_a_lone_failure_is_forgotten(world):
    ci = world.serve(max_runners=1)
    held = world.hold(c.RegisterRunner, times=1)
    [job] = ci.queue()
    world.until(lambda: held.commands)
    world.cancel(job)
    world.run(1)
    with world.fail("generate_jit_config", Cause.UNAVAILABLE):
        held.release()
        world.until(lambda: ci.fold.state.streak)

    world.until(lambda: not ci.fold.state.streak, within=310)


def test_the_session_of_the_old_url_takes_no_job_and_is_let_go_while_its_jobs_finish(world):
    ci = world.serve()
    [job] = ci.queue(duration_s=100)
    world.until_running([job])
    old = ci.at_github

    ci.edit(spec={"githubConfigUrl": OTHER_URL})
    world.run(5)
    assert (old.session.capacity, ci.listeners) == (0, [])
    world.run(15)

    assert old.session is None
    world.until_done([job], within=100)
    ci.until_ready()


def test_a_probe_whose_short_job_no_session_names_ends_the_outdated_state(world):
    world.settings.reassign_after_s = 3600
    ci = world.serve()
    with world.kubelet.set_fate(fates.Deprecated()):
        jobs = ci.queue(3)
        ci.until_ready("RunnerOutdated")

    world.until_done(jobs, within=400)
    ci.until_ready()


def test_a_password_in_the_message_of_a_runner_of_arc_does_not_reach_the_log():
    status = {"phase": "Failed", "message": "proxyconnect http://bob:hunter2@proxy:3128 refused"}

    seen, _ = observe(Kind.RUNNER, {"metadata": {"name": "old"}, "status": status})

    assert "hunter2" not in seen.status["message"] and "refused" in seen.status["message"]


@pytest.mark.parametrize("probing", [False, True])
def test_a_set_that_may_have_no_runner_does_not_stay_in_its_back_off(world, probing):
    with world.kubelet.set_fate(fates.Crash()):
        ci = world.install(min_runners=1)
        ci.until_ready("RunnersFailing")
    if probing:
        world.until(lambda: ci.fold.state.phase("EphemeralRunnerSet.health") == "Probing")

    ci.edit(spec={"minRunners": 0, "maxRunners": 0})

    ci.until_ready(within=3)


def test_a_registration_that_lands_after_it_was_looked_for_is_still_removed(world):
    ci = world.serve()
    world.fail(c.RegisterRunner, Cause.UNKNOWN_OUTCOME, times=1)
    jobs = ci.queue()
    world.until(lambda: world.commands(c.DeregisterRunner))
    late = world.commands(c.DeregisterRunner)[0].name
    world.run(1)

    ci.scope.register_runner(ci.at_github.id, late)

    world.until_done(jobs)
    world.until(lambda: not ci.registrations and not ci.runners, within=20)


def test_a_completion_that_went_with_an_earlier_epoch_holds_no_place_for_long(world):
    ci = world.serve(max_runners=2)
    job = start_job(world, ci)
    world.lose_log()
    world.run(5)
    world.settings.completed_message_delay_s = 1000
    world.finish(job)
    world.run(15)
    assert job.runner_name not in ci.fold.state.runners


@pytest.mark.parametrize("after_s", [0.001, 0.02, 0.04, 0.5])
def test_runners_that_are_deleted_as_they_are_created_make_the_set_back_off(world, after_s):
    def delete_new_runner(change):
        if change.kind == Kind.RUNNER and not change.old:
            world.after(after_s, lambda: delete(world, change.new))

    ci = world.serve(max_runners=2)
    world.cluster.observers.append(delete_new_runner)
    jobs = ci.queue(2)
    world.run(15, or_until=lambda: len(world.commands(c.CreateRunner)) > 15)

    assert "deleted soon after they are created" in ci.ready.message
    assert len(world.commands(c.CreateRunner)) <= 15
    world.cluster.observers.remove(delete_new_runner)
    world.until_done(jobs)
