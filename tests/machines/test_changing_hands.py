"""Scale sets that are restored from a backup, moved, created again or duplicated."""

import pytest

from events import commands as c
from events.objects import Kind
from tests.machines.support import (
    OTHER_URL,
    assert_survives,
    events,
    failures,
    force_delete,
    names,
    patch,
    reasons_within,
    start_job,
    until_online,
)
from tests.world.backup import back_up, destroy, restore
from tests.world.safety import OVER_MAXIMUM


def assert_nothing_is_left(world, scale_set):
    scale_set.uninstall()
    scale_set.until_gone(120)
    world.until(lambda: not any(world.cluster.scan(kind) for kind in Kind))


@pytest.mark.parametrize("pods", [False, True])
@pytest.mark.parametrize("pause_s", [0, 3])
def test_a_set_that_is_restored_without_owners_or_status_serves_and_can_be_deleted(world, pods, pause_s):
    ci = world.serve(min_runners=2, max_runners=2)
    old = names(ci.runners)
    backup = back_up(world, ci, pods=pods)
    destroy(world, ci)

    if pods and pause_s:  # they are nobody's until their runners come
        world.safety.allowed.add(OVER_MAXIMUM)
    restore(world, backup, pause_s)
    world.until_done(ci.queue(3), 120)
    until_online(world, ci, 2)
    assert ci.ready.reason == "Serving"
    assert not old & (names(ci.runners) | names(ci.pods) | {each.name for each in ci.registrations})
    assert_nothing_is_left(world, ci)
    assert not ci.scope.scale_sets


def test_a_restored_set_can_be_deleted_at_once(world):
    ci = world.serve(min_runners=2)
    backup = back_up(world, ci, pods=True)
    destroy(world, ci)
    restore(world, backup)

    assert_nothing_is_left(world, ci)


@pytest.mark.parametrize("restart", [False, True])
def test_children_that_lose_their_owners_in_place_keep_their_job(world, restart):
    ci = world.serve(min_runners=1, max_runners=2)
    job = start_job(world, ci)
    for child in (*ci.runner_sets, *ci.runners, *ci.pods):
        patch(world, child, metadata={"ownerReferences": None})
    if restart:
        world.lose_log()

    world.until_done(ci.queue(2), 120)
    assert_survives(world, ci, job, 200)
    world.until(lambda: ci.pod_of(job) is None, 130)
    assert not events(world, "JobLost")
    assert_nothing_is_left(world, ci)


def test_a_set_that_is_created_again_serves_while_the_old_ones_job_finishes(world):
    old = world.serve(max_runners=2)
    job = start_job(world, old)
    force_delete(world, old.object)
    world.run(15)

    new = world.install(max_runners=2)
    world.until_done(new.queue(2), 60)
    assert_survives(world, new, job)
    world.until(lambda: len(new.runner_sets) == 1)


@pytest.mark.parametrize("new_comes_first", [False, True])
def test_a_moved_set_serves_while_the_old_ones_job_finishes(world, new_comes_first):
    old = world.serve(min_runners=1, max_runners=2)
    job, shared = start_job(world, old), old.at_github
    if new_comes_first:
        new = world.install(namespace="elsewhere", max_runners=1)
        world.run(20)
    old.uninstall()
    if not new_comes_first:
        world.run(20)
        new = world.install(namespace="elsewhere", max_runners=1)

    world.until_done(new.queue(2), 45)
    assert_survives(world, old, job)
    old.until_gone(15)
    assert new.at_github is shared and len(events(world, "ScaleSetInUse")) == 1
    assert reasons_within(world, new, 30) == {"Serving"}
    world.until_done(new.queue())


@pytest.fixture
def twins(world):
    world.settings.patch_changes_labels = True
    original = world.serve(min_runners=1, spec={"runnerScaleSetLabels": ["large"]})
    original.scope.add_group("blue")
    was, session = original.at_github, original.session
    yield original, world.install(namespace="elsewhere", min_runners=2)
    assert reasons_within(world, original, 150) == {"Serving"}
    assert (original.at_github, original.session) == (was, session)
    assert (was.name, was.group.name, was.labels) == ("ci", "Default", ("ci", "large"))
    assert not failures(original)


@pytest.mark.parametrize("after_s", [0, 3, 120])
def test_deleting_a_duplicate_harms_nobody(world, twins, after_s):
    _, duplicate = twins
    world.run(after_s)
    duplicate.uninstall()
    duplicate.until_gone(15)


@pytest.mark.parametrize("after_s", [1, 120])
@pytest.mark.parametrize(
    "edit", [{"runnerScaleSetName": "ci-2"}, {"runnerGroup": "blue"}, {"githubConfigUrl": OTHER_URL}], ids=str
)
def test_a_duplicate_that_is_renamed_or_moved_gets_a_scale_set_of_its_own(world, twins, edit, after_s):
    original, duplicate = twins
    world.run(after_s)
    duplicate.edit(spec=edit)

    duplicate.until_ready(within=30)
    assert duplicate.at_github is not original.at_github
    until_online(world, duplicate, 2)


def test_a_duplicate_starts_no_runner_that_could_take_the_originals_jobs(world, twins):
    _, duplicate = twins
    duplicate.until_ready("SessionConflict", 120)
    world.lose_log()
    world.run(200)
    assert len(world.commands(c.CreatePod)) == 1


@pytest.mark.parametrize(
    "edit",
    [{"runnerScaleSetName": "ci-2"}, {"runnerGroup": "blue"}, {"runnerScaleSetLabels": ["large"]}],
    ids=str,
)
def test_a_failed_edit_is_not_repeated_once_another_client_has_the_session(world, edit):
    world.settings.patch_changes_labels = True
    ci = world.serve()
    ci.scope.add_group("blue")
    shared = ci.at_github
    with world.fail("update_scale_set"):
        ci.edit(spec=edit)
        world.run(2)
        ci.scope.hold_session(shared, "another-controller")
        world.run(1)

    world.run(200)
    assert (shared.name, shared.group.name, shared.labels) == ("ci", "Default", ("ci",))


@pytest.mark.parametrize("trouble", ["dead listener", "failed close", "lost answer", "lost log"])
def test_a_sets_own_abandoned_session_does_not_keep_its_scale_set(world, trouble):
    ci = world.serve()
    if trouble == "failed close":
        world.fail("delete_session", times=1)
    elif trouble == "lost answer":
        world.fail("create_session", times=1, after_effect=True)
    else:
        world.listener.stop()
    ci.uninstall()
    if trouble == "lost log":
        world.run(3)
        world.lose_log()

    ci.until_gone(30 if trouble in ("dead listener", "failed close") else 120)
    assert not ci.scope.scale_sets


def test_a_deletion_waits_for_a_restored_pod_whose_job_was_lost_with_the_cluster(world):
    ci = world.serve(min_runners=1)
    start_job(world, ci)
    backup = back_up(world, ci, pods=True)
    destroy(world, ci)
    restore(world, backup)
    world.run(110)
    ci.uninstall()
    ci.until_gone(900)
    world.until(lambda: not any(world.cluster.scan(kind) for kind in Kind))
