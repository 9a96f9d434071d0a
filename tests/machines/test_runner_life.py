"""One runner: how it is launched, how it ends, and what is left of it."""

import pytest

from events import commands as c
from events.facts import Vanished
from events.failures import Cause
from events.objects import Kind
from tests.machines.support import (
    HOOKS,
    assert_survives,
    created,
    current,
    delete,
    events,
    force_delete,
    land_job_as_runner_is_retired,
    name,
    names,
    only,
    patch,
    start_job,
    template,
    until_online,
)
from tests.world import NAMESPACE, fates

LAUNCH = [c.CreateRunner, c.RegisterRunner, c.CreatePod]


def assert_is_one_whole_runner(world, ci):
    until_online(world, ci, 1)
    world.run(15)
    assert names(ci.runners) == names(ci.pods) == names(ci.jit_secrets) == {only(ci.registrations).name}


def unlabel(world, pod):
    patch(world, pod, metadata={"labels": {"actions-ephemeral-runner": None}})


def test_a_runner_shows_its_job_and_leaves_nothing_at_no_further_call(world):
    ci = world.serve()
    job = start_job(world, ci, name="build", repository="example-org/app")
    status = only(ci.runners)["status"]
    assert (status["jobId"], status["jobDisplayName"]) == (job.id, "build")
    assert (status["jobRepositoryName"], ci.status["runningEphemeralRunners"]) == ("example-org/app", 1)
    world.finish(job)
    world.run(3)
    assert (ci.runners, ci.pods, ci.jit_secrets, world.calls("remove_runner")) == ([], [], [], [])


@pytest.mark.parametrize("after_effect", [False, True])
@pytest.mark.parametrize("command", LAUNCH)
def test_a_launch_with_an_unclear_outcome_ends_in_one_whole_runner(world, command, after_effect):
    world.fail(command, times=1, after_effect=after_effect)
    ci = world.serve(min_runners=1)
    until_online(world, ci, 1, within=1)
    world.run(world.controller_settings.pod_create_timeout)
    assert_is_one_whole_runner(world, ci)


@pytest.mark.parametrize("after_effect", [False, True])
@pytest.mark.parametrize("command", LAUNCH)
@pytest.mark.parametrize("mishap", ["crash_worker", "lose_log"])
def test_a_launch_that_is_cut_short_ends_in_one_whole_runner(world, mishap, command, after_effect):
    with world.hold(command, times=1, after_effect=after_effect):
        ci = world.serve(min_runners=1, max_runners=1)
        getattr(world, mishap)()
    assert_is_one_whole_runner(world, ci)


@pytest.mark.parametrize("command", LAUNCH)
def test_a_runner_that_is_no_longer_wanted_half_way_leaves_nothing(world, command):
    with world.hold(command):
        ci = world.serve(min_runners=1)
        ci.edit(spec={"minRunners": 0})
        world.run(10)
    world.run(5)
    assert (ci.runners, ci.pods, ci.jit_secrets, ci.registrations) == ([], [], [], [])


def test_a_pod_whose_creation_lands_late_is_taken_up(world):
    world.watcher.pause(Kind.POD)
    world.fail("create Pod", times=1, after_effect=True)
    ci = world.serve(min_runners=1, max_runners=1)
    world.watcher.resume()
    assert_is_one_whole_runner(world, ci)
    assert len(world.commands(c.CreatePod)) == 1


def test_a_pod_that_is_gone_before_its_creation_is_answered_is_replaced(world):
    with world.hold(c.CreatePod, times=1, after_effect=True):
        world.watcher.pause(Kind.POD)
        ci = world.serve(min_runners=1)
        world.kubelet.vanish(only(ci.pods))
        world.watcher.drop(Kind.POD)
        world.watcher.resume()
        world.watcher.relist()
        world.run(1)
    assert_is_one_whole_runner(world, ci)


@pytest.mark.parametrize("ours", [True, False])
def test_a_name_that_is_taken_at_github_is_given_up_and_only_our_own_is_removed(world, ours):
    with world.hold(c.RegisterRunner, times=1) as hold:
        ci = world.serve(min_runners=1)
        home = ci.at_github if ours else ci.scope.create_scale_set("strangers")
        namesake = ci.scope.register_runner(home.id, only(hold.commands).runner.name)
    assert_is_one_whole_runner(world, ci)
    assert namesake.registered is not ours


@pytest.mark.parametrize(
    "fate",
    [fates.Crash(exit_code=1), fates.Crash(exit_code=137), fates.InitFails(), fates.InitFails(exit_code=7)],
)
def test_one_runner_that_fails_is_replaced_at_once_and_deregistered(world, fate):
    world.kubelet.set_fate(fate, times=1)
    ci = world.install(min_runners=1, spec=template(initContainers=[{"name": "init", "image": "busybox"}]))
    until_online(world, ci, 1, within=5)
    assert_is_one_whole_runner(world, ci)
    assert (len(created(world)), ci.ready.reason) == (2, "Serving")


def test_a_runner_is_done_when_its_container_is_although_a_sidecar_keeps_the_pod_running(world):
    spec = template()
    spec["template"]["spec"]["containers"].append({"name": "dind", "image": "docker"})
    ci = world.serve(spec=spec)
    world.until_done(ci.queue())
    world.until(lambda: not ci.pods, 3)


@pytest.mark.parametrize("hooks", [True, False])
def test_what_container_hooks_made_is_removed_only_where_hooks_are_used(world, hooks):
    ci = world.serve(spec=template(HOOKS if hooks else {}))
    job = start_job(world, ci)

    def made_for(runner, kind):
        about = {"namespace": NAMESPACE, "name": f"{runner}-workflow", "labels": {"runner-pod": runner}}
        return {"kind": kind, "metadata": about, "spec": {"containers": [{"name": "job"}]}}

    made = [made_for(runner, kind) for runner in (job.runner_name, "another") for kind in ("Pod", "Secret")]
    world.cluster.apply(made)
    world.kubelet.oom_kill(ci.pod_of(job))
    world.run(5)
    assert [current(world, each) is not None for each in made] == [not hooks, not hooks, True, True]


@pytest.mark.parametrize("remove", [delete, force_delete])
def test_an_idle_runner_that_is_deleted_is_deregistered_and_replaced(world, remove):
    ci = world.serve(min_runners=1)
    old = only(ci.registrations)
    remove(world, only(ci.runners))
    world.until(lambda: not old.registered, 5)
    assert_is_one_whole_runner(world, ci)


def test_a_busy_runner_that_is_deleted_finishes_its_job(world):
    ci = world.serve()
    job = start_job(world, ci)
    delete(world, only(ci.runners))
    assert_survives(world, ci, job, 300)
    world.until(lambda: not ci.runners, 5)


def test_a_job_that_lands_as_its_runner_is_deleted_finishes(world):
    ci = world.serve(min_runners=1)
    job = land_job_as_runner_is_retired(world, ci, lambda: delete(world, only(ci.runners)))
    assert_survives(world, ci, job, 300)


def test_a_pod_is_kept_for_as_long_as_github_cannot_say_that_it_is_idle(world):
    ci = world.serve(min_runners=1)
    with world.fail("remove_runner"):
        ci.edit(spec={"minRunners": 0})
        world.run(300)
        assert len(ci.live_pods) == 1
    world.until(lambda: not ci.pods, 15)


@pytest.mark.parametrize("mishap", ["oom_kill", "vanish"])
def test_a_pod_that_dies_while_its_runner_is_being_retired_is_cleaned_up(world, mishap):
    ci = world.serve(min_runners=1)
    with world.fail("remove_runner"):
        ci.edit(spec={"minRunners": 0})
        world.run(10)
        getattr(world.kubelet, mishap)(only(ci.pods))
        world.until(lambda: not (ci.pods or ci.jit_secrets), 3)
    world.until(lambda: not (ci.runners or ci.registrations), 15)


@pytest.mark.parametrize("up", [False, True])
@pytest.mark.parametrize("mishap", ["evict", "vanish"])
def test_a_pod_that_is_lost_without_a_job_is_replaced_by_another_runner(world, mishap, up):
    world.kubelet.set_fate(fates.SlowStart(0 if up else 600), times=1)
    ci = world.serve(min_runners=1)
    lost = only(ci.pods)
    world.fail(c.Look, times=2)
    getattr(world.kubelet, mishap)(lost)
    assert_is_one_whole_runner(world, ci)
    assert name(only(ci.pods)) != name(lost)


def test_a_pod_that_was_lost_while_the_log_was_is_not_built_again(world):
    ci = world.serve(min_runners=1)
    lost = only(ci.pods)
    world.worker.stop()
    world.kubelet.vanish(lost)
    world.lose_log()
    world.worker.start()
    assert_is_one_whole_runner(world, ci)
    assert name(only(ci.pods)) != name(lost)


def test_a_job_that_is_heard_of_before_its_pod_is_seen_up_makes_the_runner_busy(world):
    ci = world.serve()
    world.watcher.pause(Kind.POD)
    job = start_job(world, ci)
    ci.set_image()
    assert_survives(world, ci, job, 1000)
    assert world.calls("remove_runner") == []


def test_a_busy_pod_that_loses_its_label_is_still_looked_after(world):
    ci = world.serve()
    job = start_job(world, ci)
    unlabel(world, ci.pod_of(job))
    assert_survives(world, ci, job, 300)
    world.until(lambda: not (ci.pods or ci.runners), 130)
    assert (len(created(world)), events(world, "JobLost")) == (1, [])


def test_a_late_word_of_the_watch_does_not_overrule_the_read_that_found_a_pod(world):
    ci = world.serve()
    job = start_job(world, ci)
    with world.hold(c.Look, times=1, after_effect=True):
        unlabel(world, ci.pod_of(job))
        world.run(5)
    world.until(lambda: getattr(ci.log[-1].event, "seen", None))
    world.streams[ci.key].append(only([each.event for each in ci.log if isinstance(each.event, Vanished)]))
    assert_survives(world, ci, job, 30)
    assert events(world, "JobLost") == []


@pytest.mark.parametrize("up", [False, True])
def test_a_pod_that_loses_its_label_is_replaced_only_when_it_dies(world, up):
    world.kubelet.set_fate(fates.SlowStart(0 if up else 600), times=1)
    ci = world.serve(min_runners=1, max_runners=1)
    pod = only(ci.pods)
    unlabel(world, pod)
    world.run(200)
    assert names(ci.pods) == {name(pod)}
    world.kubelet.oom_kill(pod)
    world.until(lambda: not current(world, pod), 130)
    assert_is_one_whole_runner(world, ci)


def test_a_runner_that_ends_soon_after_its_job_is_left_to(world):
    world.kubelet.set_fate(fates.HangsAfterJob())
    ci = world.serve()
    world.until_done(ci.queue())
    world.run(10)
    world.kubelet.vanish(only(ci.pods))
    world.until(lambda: not ci.runners, 5)
    assert events(world, "JobLost") == []


def test_a_secret_that_cannot_be_stored_leaves_no_registration(world):
    world.fail("create Secret", Cause.FORBIDDEN, times=2)
    assert_is_one_whole_runner(world, world.serve(min_runners=1))


def test_a_message_about_a_runner_from_before_a_loss_of_the_log_creates_nothing(world):
    world.settings.completed_message_delay_s = 5
    ci = world.serve()
    world.until_done(ci.queue())
    world.run(3)
    world.delays_s["list"] = 1
    world.lose_log()
    world.run(30)
    assert (ci.fold.state.runners, len(created(world))) == ({}, 1)


def test_a_completion_that_was_lost_with_the_log_holds_back_no_later_job(world):
    ci = world.serve()
    job = start_job(world, ci)
    world.worker.stop()
    world.finish(job)
    world.run(1)
    jobs = ci.queue()
    world.run(1)
    world.lose_log()
    world.worker.start()
    world.until_running(jobs, within=10)
