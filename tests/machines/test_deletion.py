"""A scale set is taken down in an order that loses no job and leaves nothing behind."""

import itertools

import pytest

from events import commands as c
from events.failures import Cause
from events.objects import Kind
from tests.machines.support import (
    FOREIGN_FINALIZER,
    GH,
    ID,
    assert_survives,
    current,
    fail_first_attempts,
    finalizers,
    history,
    hold_with_foreign_finalizer,
    land_job_as_runner_is_retired,
    only,
    set_finalizers,
    start_job,
)
from tests.world import NAMESPACE

PROTECTION = GH + "cleanup-protection"


def protected(world):
    kinds = ("RoleBinding", "Role", "ServiceAccount", "Secret")
    found = (each for kind in kinds for each in world.cluster.scan(kind, NAMESPACE))
    return [each["kind"] for each in found if PROTECTION in finalizers(each)]


def test_a_set_that_is_deleted_without_our_finalizer_is_left_alone(world):
    ci = world.serve(min_runners=1)
    world.worker.stop()
    set_finalizers(world, ci.object, FOREIGN_FINALIZER)
    ci.delete()
    world.clear_records()
    world.worker.start()
    world.run(60)
    assert [write for write in world.writes if write.subresource != "status"] == []
    assert world.calls("delete_scale_set", "remove_runner") == []


def test_a_set_that_is_deleted_before_it_could_be_claimed_is_left_alone(world):
    world.fail(c.AddFinalizer)
    ci = world.install()
    hold_with_foreign_finalizer(world, ci.object)
    world.run(3)
    ci.delete()
    world.run(1)
    world.clear_records()
    world.run(30)
    assert (world.commands(c.AddFinalizer), ci.at_github) == ([], None)


def test_listeners_go_first_then_the_runner_set_then_the_registration(world):
    ci = world.serve(min_runners=1)
    listener = only(ci.listeners)
    hold_with_foreign_finalizer(world, listener)
    hold_with_foreign_finalizer(world, only(ci.runner_sets))
    ci.delete()
    world.run(25)
    assert "deletionTimestamp" not in only(ci.runner_sets)["metadata"]
    assert (ci.ready.reason, FOREIGN_FINALIZER in ci.ready.message) == ("Deleting", True)
    set_finalizers(world, listener)
    world.run(25)
    assert (ci.runners, world.calls("delete_scale_set")) == ([], [])
    set_finalizers(world, only(ci.runner_sets))
    ci.until_gone(5)
    assert ci.at_github is None


def test_listeners_under_old_names_are_deleted_too(world):
    ci = world.serve()
    world.worker.stop()
    about = {"namespace": "arc-systems", "name": "ci-754b578d-listener"}
    world.cluster.apply([{"kind": Kind.LISTENER, "metadata": about, "spec": only(ci.listeners)["spec"]}])
    ci.delete()
    world.run(1)
    world.worker.start()
    ci.until_gone()
    assert ci.listeners == []


def test_a_running_job_finishes_first_and_no_other_is_taken(world):
    ci = world.serve(min_runners=1)
    job = start_job(world, ci)
    ci.uninstall()
    world.run(5)
    late = only(ci.queue())
    assert (ci.session.capacity, len(ci.live_pods)) == (0, 1)
    assert (ci.ready.reason, "1 running job" in ci.ready.message) == ("Deleting", True)
    assert_survives(world, ci, job, 300)
    ci.until_gone(10)
    world.run(world.delays_s["pod stop"])
    assert (late.assigned_at, ci.pods, ci.jit_secrets, ci.at_github) == (None, [], [], None)


def test_a_job_that_lands_during_the_deletion_finishes(world):
    ci = world.serve(min_runners=1)
    assert_survives(world, ci, land_job_as_runner_is_retired(world, ci, ci.uninstall))
    ci.until_gone(10)


@pytest.mark.parametrize("recorded", [None, "seven"])
def test_without_a_usable_id_github_is_not_called(world, recorded):
    ci = world.serve()
    world.worker.stop()
    ci.edit(annotations={ID: recorded})
    ci.delete()
    world.run(1)
    world.worker.start()
    ci.until_gone()
    assert world.calls("delete_scale_set") == []


def test_a_scale_set_that_github_has_lost_does_not_hold_the_deletion(world):
    ci = world.serve(min_runners=2)
    ci.delete()
    ci.delete_at_github()
    ci.until_gone(30)
    assert len(world.calls("create_scale_set")) == 1


def test_the_id_is_dropped_once_the_scale_set_is_deleted(world):
    ci = world.serve()
    hold_with_foreign_finalizer(world, ci.object)
    ci.delete()
    world.until(lambda: finalizers(ci.object) == [FOREIGN_FINALIZER])
    world.run(5)
    assert (ID in ci.annotations, ci.at_github) == (False, None)


def test_removing_the_id_by_hand_ends_a_deletion_that_github_holds_up(world):
    ci = world.serve()
    world.fail("delete_scale_set")
    ci.delete()
    world.run(20)
    assert ci.exists
    ci.edit(annotations={ID: None})
    ci.until_gone(2)


def test_the_charts_objects_are_released_in_order_and_the_set_last(world):
    kinds = {"role-binding": "RoleBinding", "role": "Role", "service-account": "ServiceAccount"}
    about = {"namespace": NAMESPACE, "name": "kube-mode", "finalizers": [PROTECTION]}
    world.cluster.apply({"kind": kind, "metadata": about} for kind in ("Role", "ServiceAccount"))
    world.cluster.apply([{"kind": "RoleBinding", "metadata": about, "roleRef": {"name": "kube-mode"}}])
    ci = world.serve(annotations={f"{GH}cleanup-kubernetes-mode-{key}-name": "kube-mode" for key in kinds})
    seen = history(world)
    ci.uninstall()
    ci.until_gone()
    assert [(kind, its_name) for what, kind, its_name in seen if what == "released"][2:] == [
        *((kind, "kube-mode") for kind in kinds.values()),
        ("ServiceAccount", "ci-gha-rs-no-permission"),
        ("Secret", "ci-gha-rs-github-secret"),
        ("RoleBinding", "ci-gha-rs-manager"),
        ("Role", "ci-gha-rs-manager"),
        (Kind.SET, "ci"),
    ]


def test_chart_objects_that_are_missing_are_skipped_and_unnamed_ones_found_by_their_labels(world):
    marks = {GH + "cleanup-kubernetes-mode-role-name": "absent", GH + "cleanup-github-secret-name": ""}
    ci = world.serve(annotations=marks)
    ci.delete()
    ci.until_gone(10)
    assert protected(world) == []


def test_a_forbidden_secret_is_skipped(world):
    ci = world.serve()
    world.fail("patch Secret", Cause.FORBIDDEN)
    ci.delete()
    ci.until_gone(10)
    assert protected(world) == ["Secret"]


def test_any_other_error_stops_the_release_there_until_it_passes(world):
    ci = world.serve()
    with world.fail("patch Secret"):
        ci.delete()
        world.run(30)
        assert protected(world) == ["RoleBinding", "Role", "Secret"]
        assert "injected failure" in ci.ready.message
    ci.until_gone(15)
    assert protected(world) == []


def test_the_release_resumes_after_the_managers_binding_has_gone(world):
    ci = world.serve()
    with world.fail("patch Role"):
        ci.uninstall()
        world.until(lambda: protected(world) == ["Role"])
        world.lose_log()
        world.run(5)
    ci.until_gone(15)
    assert protected(world) == []


@pytest.mark.parametrize(
    ("command", "after_effect"),
    [(read, False) for read in (c.Look, c.FindRunners)]
    + list(itertools.product((c.Delete, c.Release, c.Update, c.DeleteScaleSet, c.RemovePod), (False, True))),
)
def test_every_step_of_the_deletion_is_tried_again(world, command, after_effect):
    ci = world.serve(min_runners=1)
    ci.uninstall()
    fault = fail_first_attempts(world, command, after_effect)
    ci.until_gone()
    world.run(2)
    assert fault.hits
    assert (ci.pods, ci.runners, ci.runner_sets, ci.listeners, ci.at_github) == ([], [], [], [], None)


def test_all_is_forgotten_and_a_new_set_of_that_name_starts_afresh(world):
    ci = world.serve(min_runners=1)
    ci.uninstall()
    ci.until_gone()
    world.run(5)
    assert ci.fold.retired
    again = world.serve()
    assert (again.annotations[ID], again.pods) == ("2", [])
    world.until_done(again.queue())


@pytest.mark.parametrize("kind", [Kind.LISTENER, Kind.RUNNER_SET])
def test_a_child_that_the_watch_has_not_shown_yet_holds_the_deletion(world, kind):
    world.watcher.pause(kind)
    world.fail(f"create {kind}", after_effect=True)
    ci = world.install()
    world.run(1)
    child = only(ci.listeners if kind == Kind.LISTENER else ci.runner_sets)
    ci.delete()
    ci.until_gone()
    assert current(world, child) is None


def test_runners_that_the_watch_has_not_shown_yet_hold_their_runner_set(world):
    ci = world.serve()
    job = start_job(world, ci)
    runner = only(ci.runners)
    world.watcher.pause(Kind.RUNNER)
    about = {key: runner["metadata"][key] for key in ("namespace", "labels", "ownerReferences", "finalizers")}
    world.cluster.apply([{**runner, "metadata": {**about, "name": "ci-runner-late"}}])
    ci.delete()
    world.finish(job)
    ci.until_gone()
    assert ci.runners == []


def test_a_deleted_namespace_does_not_hang(world):
    ci = world.serve(min_runners=2)
    start_job(world, ci)
    world.cluster.delete_namespace(ci.namespace)
    ci.until_gone(within=700)
    assert (protected(world), ci.runners, ci.listeners) == ([], [], [])
