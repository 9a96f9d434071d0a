"""Nothing of a release stays terminating, whatever went first."""

import itertools

import pytest

from events import commands as c
from events.facts import LeftoversSeen
from events.failures import Cause
from events.objects import Kind
from sandbox.manifests import release
from specs.kube import chart
from tests.machines.support import (
    GH,
    assert_survives,
    current,
    delete,
    events,
    finalizers,
    force_delete,
    history,
    names,
    only,
    patch,
    start_job,
)
from tests.releases import in_kubernetes_mode, upgrade
from tests.world import NAMESPACE, URL
from tests.world.safety import EARLY_RELEASE
from tests.world.sweeps import start_sweeps

TWO_SWEEPS_S = 70
ACCOUNT, MANAGER, SECRET = (f"ci-gha-rs-{each}" for each in ("no-permission", "manager", "github-secret"))


@pytest.fixture(autouse=True)
def _sweeps(world):
    start_sweeps(world)


@pytest.fixture
def live_releases(world):
    """For tests in which a set that serves lets go of an object."""
    world.safety.allowed.add(EARLY_RELEASE)


def terminating(world):
    found = (each for kind in (*chart.KINDS, *Kind) for each in world.cluster.scan(kind))
    return [each for each in found if "deletionTimestamp" in each["metadata"]]


def until_nothing_terminates(world, within=TWO_SWEEPS_S):
    world.until(lambda: not terminating(world), within)


def serve_in_kubernetes_mode(world, **options):
    ci = world.install()
    force_delete(world, ci.objects[0])
    objects = in_kubernetes_mode(ci.objects, **options)
    ci.objects = ci.objects[1:]
    world.worker.stop()
    upgrade(world.cluster, ci, objects)
    world.lose_log()
    world.worker.start()
    ci.until_ready()
    return ci


def in_default_mode(ci):
    return release(ci.name, ci.namespace, URL, {"github_token": ci.token})


def add_old_listener(world, ci):
    listener = only(ci.listeners)
    about = {key: listener["metadata"][key] for key in ("name", "finalizers")}
    return world.cluster.create(Kind.LISTENER, "old", {"metadata": about, "spec": listener["spec"]})


def test_an_ordinary_life_is_told_of_no_leftovers(world):
    ci = world.serve()
    job = start_job(world, ci)
    ci.uninstall()
    assert_survives(world, ci, job, 200)
    ci.until_gone()
    world.run(200)
    assert not terminating(world)
    assert not [each for each in ci.log if isinstance(each.event, LeftoversSeen)]


def test_objects_that_no_annotation_names_go_with_the_set_and_before_the_managers(world):
    ci = serve_in_kubernetes_mode(world, annotated=False)
    seen = history(world)
    ci.uninstall()
    ci.until_gone()
    assert not terminating(world)
    released = [(kind, name) for what, kind, name in seen if what == "released"]
    assert released[-3:] == [("RoleBinding", MANAGER), ("Role", MANAGER), (Kind.SET, "ci")]


def test_unnamed_objects_that_the_template_uses_are_kept_while_the_set_lives(world):
    ci = serve_in_kubernetes_mode(world, annotated=False)
    for each in ci.objects[:-1]:
        delete(world, each)
    world.run(300)
    assert len(terminating(world)) == len(ci.objects) - 1


@pytest.mark.usefixtures("live_releases")
@pytest.mark.parametrize("annotated", [True, False])
@pytest.mark.parametrize("log_is_lost", [False, True])
def test_a_change_of_mode_frees_the_old_objects_once_their_jobs_have_ended(world, annotated, log_is_lost):
    ci = serve_in_kubernetes_mode(world, annotated=annotated)
    job = start_job(world, ci)
    upgrade(world.cluster, ci, in_default_mode(ci))
    if log_is_lost:
        world.lose_log()
    world.until_done(ci.queue())
    world.run(200)
    assert [each["kind"] for each in terminating(world)] == ["RoleBinding", "Role", "ServiceAccount"]
    assert_survives(world, ci, job)
    until_nothing_terminates(world, 15)
    world.until_done(ci.queue())


@pytest.mark.usefixtures("live_releases")
def test_inline_credentials_that_are_replaced_are_freed_even_after_a_failure(world):
    ci = world.serve(min_runners=1)
    ci.write_secret(name="own")
    fault = world.fail("patch Secret", times=2)
    upgrade(world.cluster, ci, release("ci", NAMESPACE, URL, "own", min_runners=1))
    until_nothing_terminates(world, 20)
    assert fault.hits == 2
    world.until_done(ci.queue())


def test_a_bad_new_spec_keeps_the_account_of_the_last_good_one(world):
    ci = world.serve()
    objects = in_kubernetes_mode(ci.objects)
    objects[-1]["spec"] |= {"minRunners": 2, "maxRunners": 1}
    upgrade(world.cluster, ci, objects)
    world.run(200)
    assert names(terminating(world)) == {ACCOUNT}


def test_a_rollback_at_the_last_moment_keeps_its_objects(world):
    ci = world.serve()
    original = ci.objects
    with world.hold(c.ReleaseLeftovers) as hold:
        upgrade(world.cluster, ci, in_kubernetes_mode(original))
        world.until(lambda: hold.commands)
        world.safety.allowed.add(EARLY_RELEASE)
        upgrade(world.cluster, ci, original)
    world.run(200)
    assert names(terminating(world)) == {ACCOUNT}


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_release_that_is_uninstalled_before_it_is_claimed_goes(world, is_seen):
    world.fail(c.AddFinalizer)
    ci = world.install()
    world.run(is_seen * 3)
    ci.uninstall()
    if not is_seen:
        world.watcher.drop()
    until_nothing_terminates(world)
    world.run(1)
    assert ci.fold.retired


def test_a_failure_after_the_set_has_gone_is_tried_again_by_a_later_sweep(world):
    fault = world.fail("patch Secret", times=2)
    world.install().uninstall()
    until_nothing_terminates(world, 300)
    assert fault.hits == 2


def test_a_set_that_is_removed_by_force_keeps_its_objects_until_its_job_has_ended(world):
    ci = world.serve(min_runners=1)
    job = start_job(world, ci)
    ci.uninstall()
    force_delete(world, ci.object)
    world.run(200)
    assert names(terminating(world)) >= {ACCOUNT, MANAGER, SECRET}
    assert_survives(world, ci, job)
    until_nothing_terminates(world, 30)
    assert not ci.registrations


def test_runners_go_even_if_the_whole_release_is_removed_by_force(world):
    ci = world.serve(min_runners=1)
    for each in ci.objects:
        force_delete(world, each)
    world.forget_tokens()
    world.run(5)
    until_nothing_terminates(world)
    assert not ci.runners and events(world, "RunnerOrphaned")


@pytest.mark.parametrize("at_the_last_moment", [False, True])
def test_a_release_that_is_installed_again_keeps_what_it_takes_over(world, at_the_last_moment):
    with world.hold(c.ReleaseLeftovers) as hold:
        world.install().uninstall()
        if at_the_last_moment:
            world.until(lambda: hold.commands)
        ci = world.install()
    world.run(200)
    assert len(terminating(world)) == len(ci.objects) - 1
    world.until_done(ci.queue())
    ci.uninstall()
    until_nothing_terminates(world)


def test_the_objects_of_a_set_that_is_yet_to_come_keep_their_finalizer(world):
    objects = release("ci", NAMESPACE, URL, {"github_token": "any"})[:-1]
    world.cluster.apply(objects)
    delete(world, objects[0])
    until_nothing_terminates(world)
    assert all(finalizers(current(world, each)) for each in objects[1:])


def test_a_renamed_set_keeps_objects_that_are_labelled_with_its_old_name(world):
    ci = world.serve()
    for each in ci.objects[:-1]:
        patch(world, each, metadata={"labels": {GH + "scale-set-name": "before"}})
        delete(world, each)
    world.run(200)
    assert len(terminating(world)) == len(ci.objects) - 1


@pytest.mark.parametrize("order", list(itertools.permutations(range(5)))[::7], ids=str)
def test_the_objects_can_be_deleted_in_any_order(world, order):
    ci = world.serve(min_runners=1)
    job = start_job(world, ci)
    for index in order:
        delete(world, ci.objects[index])
        world.run(40)
    assert_survives(world, ci, job, 1)
    until_nothing_terminates(world, 15)
    assert not ci.scope.scale_sets


@pytest.mark.parametrize("loss", ["other account", "no binding", "no role"])
def test_without_the_managers_rights_the_set_goes_and_the_command_is_named(world, loss):
    ci = world.serve(min_runners=1)
    role, binding = ci.objects[2:4]
    if loss == "other account":
        patch(world, binding, subjects=[{"kind": "ServiceAccount", "name": "before", "namespace": "old"}])
    else:
        force_delete(world, binding if loss == "no binding" else role)
    world.forget_tokens()
    ci.uninstall()
    world.until(lambda: "`arcfold cleanup runners/ci`" in ci.ready.message)
    ci.until_gone(70)
    assert "`arcfold cleanup runners/ci`" in only(events(world, "ObjectsLeftBehind")).message
    world.run(3600)
    assert 3 < len(events(world, "ObjectsLeftBehind")) < 12
    assert not ci.runners and ci.fold.retired


def test_a_listener_in_an_old_namespace_that_is_deleted_goes_and_ours_stays(world):
    ci = world.serve()
    ours, session = only(ci.listeners), ci.session
    add_old_listener(world, ci)
    world.cluster.delete_namespace("old")
    until_nothing_terminates(world)
    world.run(5)
    assert (ci.listeners, ci.session) == ([ours], session)


def test_a_listener_that_is_left_in_an_old_namespace_goes_with_its_set(world):
    ci = world.serve()
    old = add_old_listener(world, ci)
    world.run(200)
    assert current(world, old) == old
    ci.uninstall()
    ci.until_gone()
    assert not ci.listeners


def test_an_old_listener_beyond_our_rights_is_reported_with_the_command(world):
    ci = world.serve()
    old = add_old_listener(world, ci)
    world.fail(f"delete {Kind.LISTENER}", Cause.FORBIDDEN)
    delete(world, old)
    world.until(lambda: events(world, "ObjectsLeftBehind"), TWO_SWEEPS_S)
    assert f"kubectl -n old patch autoscalinglisteners/{old['metadata']['name']} " in world.events[-1].message
    assert ci.ready.reason == "Serving"


def test_a_runner_without_an_owner_goes_even_if_a_restart_comes_between_its_release_and_its_deletion(world):
    ci = world.serve(min_runners=1)
    runner = only(ci.runners)
    with world.fail(f"delete {Kind.RUNNER}"):
        patch(world, runner, metadata={"ownerReferences": None})
        world.lose_log()
        world.until(lambda: not finalizers(current(world, runner)))
        world.lose_log()
    world.until(lambda: not current(world, runner))
