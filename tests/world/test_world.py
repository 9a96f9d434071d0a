"""The world's own levers do what its tests rely on."""

import pytest

from events import commands as c
from events.failures import Cause
from events.objects import Kind
from tests.world import fates


@pytest.mark.parametrize("generation", ["broker", "pipelines"])
def test_a_set_serves_its_jobs_and_leaves_nothing_behind(make_world, generation):
    world = make_world(generation=generation)
    ci = world.serve(min_runners=1, max_runners=2)
    world.until_done(ci.queue(5))
    ci.uninstall()
    ci.until_gone()
    world.run(world.delays_s["pod stop"])
    assert (ci.pods, ci.runners, ci.listeners, ci.jit_secrets, ci.at_github) == ([], [], [], [], None)
    assert world.cluster.scan("RoleBinding", ci.namespace) == []


def test_a_failure_after_the_effect_leaves_the_effect(world):
    fault = world.fail("create_scale_set", after_effect=True, times=1)
    ci = world.serve()
    assert fault.hits == 1
    assert [call.cause for call in world.calls("create_scale_set")] == [Cause.UNAVAILABLE]
    assert ci.at_github.id == 1


def test_a_held_command_has_no_effect_until_it_is_released(world):
    with world.hold(c.CreatePod) as hold:
        ci = world.serve(min_runners=1)
        assert (len(hold.commands), ci.pods) == (1, [])
    world.until(lambda: ci.pods)


def test_a_paused_watch_delivers_later(world):
    ci = world.serve()
    world.watcher.pause(Kind.SET)
    ci.edit(spec={"minRunners": 1})
    world.run(30)
    assert ci.pods == []
    world.watcher.resume()
    world.until(lambda: ci.pods)


def test_a_lost_log_begins_another_epoch_and_spares_a_running_job(world):
    ci = world.serve()
    jobs = ci.queue(duration_s=30)
    world.until_running(jobs)
    epoch = ci.log[0].event.epoch
    world.lose_log()
    world.until_done(jobs)
    assert ci.log[0].event.epoch != epoch


@pytest.mark.parametrize(
    ("fate", "reason"),
    [
        (fates.Crash(), "RunnersFailing"),
        (fates.ExitsWithoutWorking(), "RunnersFailing"),
        (fates.Deprecated(), "RunnerOutdated"),
        (fates.ImagePullError(), "PodsNotStarting"),
        (fates.Unschedulable(), "PodsNotStarting"),
        (fates.NeverConnects(), "JobsNotStarting"),
    ],
)
def test_fates_reach_the_ready_condition(world, fate, reason):
    world.settings.reassign_after_s = 3600
    ci = world.serve()
    world.kubelet.set_fate(fate)
    ci.queue()
    ci.until_ready(reason, within=400)


def test_the_manager_binding_carries_the_rights_in_its_namespace(world):
    ci = world.install()
    assert world.account.may("create", "Pod", ci.namespace)
    world.cluster.patch("RoleBinding", ci.namespace, "ci-gha-rs-manager", {"subjects": []})
    assert not world.account.may("create", "Pod", ci.namespace)
    assert world.account.may("list", "Pod", ci.namespace)
