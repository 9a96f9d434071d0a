"""Sets that are moved or duplicated, and releases that are changed or go in an odd way."""

import pytest

from sandbox.manifests import release
from tests.e2e.harness import KINDS, SCOPE, all_succeed
from tests.e2e.leftovers import force_delete, is_gone, place, terminating
from tests.e2e.rig import events, holds_for, row, rows, start_job
from tests.releases import in_kubernetes_mode, upgrade
from tests.waiting import eventually

__all__ = ["rows"]
pytestmark = pytest.mark.cluster
slow = pytest.mark.slow


def chart(stage, credentials=None):
    credentials = credentials or stage.github.issue_pat()
    return release("linux", stage.namespace, stage.github.config_url(SCOPE), credentials)


def finish(stage, job):
    assert job.state == "running"
    stage.github.finish_job(job)
    all_succeed([job])


@row
def test_objects_that_no_annotation_names_go_with_the_set(stage):
    linux = stage.apply(in_kubernetes_mode(chart(stage), annotated=False))
    linux.says("Serving")
    linux.uninstall()
    eventually(lambda: is_gone(linux))


@row
def test_a_change_of_mode_frees_the_old_account_once_its_job_has_ended(stage):
    linux = stage.apply(chart(stage))
    job = start_job(linux)
    upgrade(stage.cluster, linux, in_kubernetes_mode(linux.objects))
    linux.serve()
    assert terminating(stage) == ["ServiceAccount linux-gha-rs-no-permission"]
    finish(stage, job)
    eventually(lambda: not terminating(stage))


@row
def test_a_release_that_is_uninstalled_at_once_goes(stage):
    *others, scale_set = chart(stage)
    stage.cluster.apply(others)
    for each in others:
        stage.cluster.delete(*place(each))
    stage.cluster.apply([scale_set])
    force_delete(stage, scale_set)
    eventually(lambda: not terminating(stage))


@slow
@row
def test_inline_credentials_that_are_replaced_are_freed(stage):
    linux = stage.apply(chart(stage))
    linux.says("Serving")
    about = {"name": "own", "namespace": stage.namespace}
    stage.cluster.create({"kind": "Secret", "metadata": about, "stringData": stage.github.issue_pat()})
    upgrade(stage.cluster, linux, chart(stage, "own"))
    eventually(lambda: not terminating(stage))
    linux.serve()


@slow
@row
def test_a_set_that_is_removed_by_force_leaves_nothing_once_its_job_has_ended(stage):
    linux = stage.install(min_runners=1)
    job = start_job(linux)
    linux.uninstall()
    force_delete(stage, linux.object)
    holds_for(15, lambda: len(linux.remaining) == len(linux.objects) - 1)
    finish(stage, job)
    eventually(lambda: is_gone(linux))


@slow
@row
def test_a_release_that_is_installed_again_keeps_what_it_takes_over(stage):
    linux = stage.install()
    linux.says("Serving")
    force_delete(stage, linux.object)
    linux.uninstall()
    stage.cluster.apply(linux.objects)
    holds_for(15, lambda: len(linux.remaining) == len(linux.objects))
    linux.serve()
    linux.uninstall()
    eventually(lambda: is_gone(linux))


@slow
@pytest.mark.parametrize("first", ["Secret", "Role", "RoleBinding", "ServiceAccount", KINDS[0]])
@row
def test_any_object_of_a_release_can_go_first(stage, first):
    linux = stage.install(min_runners=1)
    job = start_job(linux)
    stage.cluster.delete(*place(next(each for each in linux.objects if each["kind"] == first)))
    holds_for(3, lambda: job.state == "running")
    linux.uninstall()
    linux.says("Deleting")
    finish(stage, job)
    eventually(lambda: is_gone(linux))
    assert stage.github.scale_sets() == []


@slow
@pytest.mark.parametrize("how", ["whole", "unclaimed"])
@row
def test_the_namespace_can_go_first(stage, how):
    objects = in_kubernetes_mode(chart(stage), annotated=False)
    if how == "whole":
        stage.apply(objects).serve()
    else:
        stage.cluster.apply(objects[:-1])
    stage.cluster.delete("Namespace", None, stage.namespace)
    eventually(lambda: not stage.cluster.get("Namespace", None, stage.namespace), 180)


@slow
@row
def test_a_moved_set_serves_while_the_old_ones_job_finishes(stage):
    old = stage.install(min_runners=1)
    job = start_job(old)
    [shared] = stage.github.scale_sets()
    old.uninstall()
    new = stage.install(namespace=stage.new_namespace())
    new.serve(2)
    finish(stage, job)
    eventually(lambda: is_gone(old), 120)
    assert stage.github.scale_sets() == [shared] and events(old, "ScaleSetInUse")
    new.serve()


@slow
@pytest.mark.parametrize("renamed", [False, True])
@row
def test_a_duplicate_that_is_renamed_or_deleted_harms_nobody(stage, renamed):
    original = stage.install(min_runners=1)
    job = start_job(original)
    [shared] = stage.github.scale_sets()
    session = shared.session
    duplicate = stage.install(namespace=stage.new_namespace(), min_runners=1)
    eventually(lambda: duplicate.listeners)
    if renamed:
        duplicate.edit({"runnerScaleSetName": "other"})
        all_succeed(stage.github.queue_jobs("other", 1, 0.2, SCOPE))
    duplicate.uninstall()
    eventually(lambda: is_gone(duplicate))
    assert (stage.github.scale_sets(), shared.name, shared.session) == ([shared], "linux", session)
    finish(stage, job)
    original.serve()
