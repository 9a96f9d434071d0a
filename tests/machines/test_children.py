"""The runner set and the listener follow the scale set's spec."""

import pytest

from events import commands as c
from events.failures import Cause
from events.objects import Kind
from sandbox.manifests import RUNNER_IMAGE
from tests.machines.support import (
    annotations,
    assert_survives,
    current,
    delete,
    events,
    finalizers,
    force_delete,
    history,
    hold_with_foreign_finalizer,
    image_of,
    labels,
    land_job_as_runner_is_retired,
    name,
    names,
    only,
    patch,
    set_finalizers,
    start_job,
    uid,
    until_online,
)

each_child = pytest.mark.parametrize("kind", [Kind.RUNNER_SET, Kind.LISTENER])


def child(ci, kind):
    return only(ci.listeners if kind == Kind.LISTENER else ci.runner_sets)


@each_child
@pytest.mark.parametrize("remove", [delete, force_delete])
def test_a_missing_child_is_made_again(world, kind, remove):
    ci = world.serve(min_runners=1)
    old = child(ci, kind)
    remove(world, old)
    world.run(15)
    assert (uid(child(ci, kind)) != uid(old), name(child(ci, kind))) == (True, name(old))
    world.until_done(ci.queue(2))


@each_child
def test_a_refused_child_is_shown_and_tried_again(world, kind):
    with world.fail(f"create {kind}", Cause.FORBIDDEN, message="a policy says no"):
        ci = world.install()
        ci.until_ready("WriteRefused", 30)
        assert "a policy says no" in ci.ready.message
    ci.until_ready(within=15)


@each_child
def test_a_refused_child_does_not_hold_a_deletion(world, kind):
    world.fail(f"create {kind}", Cause.FORBIDDEN)
    ci = world.install()
    world.run(5)
    ci.delete()
    ci.until_gone(5)


@each_child
def test_a_child_that_goes_before_its_creation_is_answered_is_made_again(world, kind):
    ci = world.serve()
    with world.hold(c.Create, after_effect=True) as hold:
        delete(world, child(ci, kind))
        world.until(lambda: hold.commands)
        force_delete(world, child(ci, kind))
        world.watcher.drop(kind)
        world.watcher.relist()
        world.run(1)
    world.until_done(ci.queue())


@each_child
def test_a_childs_finalizer_is_put_back(world, kind):
    ci = world.serve()
    had = finalizers(child(ci, kind))
    world.fail(c.AddFinalizer, times=1)
    set_finalizers(world, child(ci, kind))
    world.run(5)
    assert (finalizers(child(ci, kind)), ci.ready.reason) == (had, "Serving")


@each_child
@pytest.mark.parametrize("command", [c.AddFinalizer, c.Update])
def test_a_child_that_goes_while_it_is_being_changed_is_made_again(world, kind, command):
    ci = world.serve()
    with world.hold(command) as hold:
        unlabelled = {"labels": {"app.kubernetes.io/part-of": None}}
        patch(world, child(ci, kind), metadata=unlabelled if command is c.Update else {"finalizers": None})
        world.until(lambda: hold.commands)
        force_delete(world, child(ci, kind))
    world.run(15)
    world.until_done(ci.queue())


@each_child
@pytest.mark.parametrize("command", [c.Delete, c.FindRunners, c.Release])
def test_a_child_that_is_forced_out_during_a_deletion_does_not_hold_it(world, kind, command):
    ci = world.serve()
    if kind == Kind.RUNNER_SET:
        ci.delete()
        world.until(lambda: not ci.listeners)
    with world.fail(command):
        ci.delete()
        world.run(2)
        for each in ci.listeners if kind == Kind.LISTENER else ci.runner_sets:
            force_delete(world, each)
        world.run(1)
    ci.until_gone(15)


@each_child
def test_the_end_of_a_child_that_the_watch_misses_is_read_directly(world, kind):
    ci = world.serve()
    held = child(ci, kind)
    hold_with_foreign_finalizer(world, held)
    ci.delete()
    world.run(5)
    world.watcher.pause(kind)
    set_finalizers(world, held)
    ci.until_gone(15)


@each_child
def test_a_refused_change_is_shown_and_tried_again(world, kind):
    ci = world.serve()
    with world.fail(f"patch {kind}", Cause.FORBIDDEN, message="a policy says no"):
        ci.edit(labels={"team": "a"})
        ci.until_ready("WriteRefused", 30)
    ci.until_ready(within=15)
    assert labels(child(ci, kind))["team"] == "a"


@each_child
def test_keys_that_others_wrote_survive_and_are_no_drift(world, kind):
    ci = world.serve(labels={"old": "1"})
    world.clear_records()
    patch(world, child(ci, kind), metadata={"labels": {"theirs": "1"}, "annotations": {"theirs": "2"}})
    world.run(10)
    assert world.writes == []
    ci.edit(labels={"old": None, "new": "1"})
    world.run(5)
    has = child(ci, kind)
    assert [labels(has).get(key) for key in ("theirs", "old", "new")] == ["1", None, "1"]
    assert annotations(has)["theirs"] == "2"


def test_a_new_template_replaces_idle_runners_and_lets_busy_ones_finish(world):
    ci = world.serve(min_runners=2)
    job, before = start_job(world, ci), only(ci.runner_sets)
    ci.set_image("new")
    world.run(10)
    after = only(ci.runner_sets)
    assert (uid(after), after["spec"]["actionableRevision"]) == (uid(before), 1)
    assert after["status"]["appliedActionableRevision"] == 1
    assert sorted(map(image_of, ci.live_pods)) == [RUNNER_IMAGE, "new", "new"]
    assert_survives(world, ci, job)


def test_a_job_that_lands_on_a_runner_of_the_old_template_finishes(world):
    ci = world.serve(min_runners=1)
    assert_survives(world, ci, land_job_as_runner_is_retired(world, ci, ci.set_image), 200)


def test_metadata_alone_is_patched_without_a_new_revision(world):
    ci = world.serve(min_runners=1)
    warm, given = names(ci.pods), {"labels": {"a": "1"}, "annotations": {"b": "2"}}
    ci.edit(spec={"ephemeralRunnerMetadata": given, "ephemeralRunnerSetMetadata": given}, labels={"c": "3"})
    world.run(10)
    runner_set = only(ci.runner_sets)
    assert runner_set["spec"]["ephemeralRunnerMetadata"] == given
    assert (labels(runner_set)["a"], annotations(runner_set)["b"], labels(runner_set)["c"]) == ("1", "2", "3")
    assert (runner_set["spec"].get("actionableRevision", 0), names(ci.pods)) == (0, warm)


@pytest.mark.parametrize("forced", [False, True])
def test_jobs_do_not_wait_behind_a_long_one_of_a_deleted_runner_set(world, forced):
    ci = world.serve()
    job, old = start_job(world, ci), only(ci.runner_sets)
    delete(world, old)
    world.run(5)
    world.until_done(ci.queue(), within=30)
    if forced:
        set_finalizers(world, old)
    assert_survives(world, ci, job, 5)
    world.until(lambda: not current(world, old), 10)


def test_a_listener_under_an_old_name_is_gone_before_the_new_one_is_made(world):
    ci = world.serve()
    old, seen = only(ci.listeners), history(world)
    hold_with_foreign_finalizer(world, old)
    ci.scope.add_group("gpu")
    ci.edit(spec={"runnerGroup": "gpu"})
    world.run(30)
    assert (names(ci.listeners), ci.session) == ({name(old)}, None)
    set_finalizers(world, old)
    ci.until_ready(within=5)
    new = only(ci.listeners)
    assert seen.index(("gone", Kind.LISTENER, name(old))) < seen.index(("created", Kind.LISTENER, name(new)))
    assert "phase" not in new["spec"]


def test_new_bounds_reach_the_listener_without_dropping_its_session(world):
    ci = world.serve(max_runners=2)
    old, session = only(ci.listeners), ci.session
    ci.edit(spec={"maxRunners": 5})
    world.run(5)
    assert (uid(only(ci.listeners)), only(ci.listeners)["spec"]["maxRunners"]) == (uid(old), 5)
    assert (ci.session, session.capacity) == (session, 5)


def test_drift_in_a_listener_makes_the_set_pending_until_it_is_undone(world):
    ci = world.serve(max_runners=2)
    with world.hold(c.Update):
        patch(world, only(ci.listeners), spec={"maxRunners": 50})
        world.run(5)
        assert ci.status["phase"] == "Pending"
    world.run(2)
    assert (ci.status["phase"], only(ci.listeners)["spec"]["maxRunners"]) == ("Running", 2)


def test_other_credentials_replace_the_listener(world):
    ci = world.serve()
    old, session = only(ci.listeners), ci.session
    ci.write_secret(name="new")
    ci.edit(spec={"githubConfigSecret": "new"})
    world.run(5)
    assert uid(only(ci.listeners)) != uid(old)
    assert ci.session not in (None, session)


def test_a_listener_that_somebody_stopped_is_started(world):
    ci = world.serve()
    patch(world, only(ci.listeners), spec={"phase": "Stopped"})
    world.until_done(ci.queue())
    assert only(ci.listeners)["spec"]["phase"] == "Running"


def test_a_listener_that_is_forced_out_while_its_session_closes_is_made_again(world):
    ci = world.serve()
    world.listener.stop()
    delete(world, only(ci.listeners))
    world.run(1)
    set_finalizers(world, only(ci.listeners))
    world.run(1)
    world.listener.start()
    world.until_done(ci.queue())


@pytest.mark.parametrize("then", [None, delete, force_delete])
def test_the_pod_that_arc_ran_for_a_listener_is_removed(world, then):
    ci = world.serve()
    listener = only(ci.listeners)
    about = {"namespace": "arc-systems", "name": name(listener)}
    pod = {"kind": "Pod", "metadata": about, "spec": {"containers": [{"name": "listener"}]}}
    world.cluster.apply([pod])
    with world.fail(c.RemoveListenerParts, after_effect=then is force_delete):
        patch(world, listener, spec={"image": "arc"})
        world.run(2)
        if then:
            then(world, listener)
        world.run(2)
    world.until_done(ci.queue())
    assert (current(world, pod), "image" in only(ci.listeners)["spec"]) == (None, False)


def test_fields_for_a_listener_pod_pass_through_with_a_warning(world):
    given = {"labels": {"a": "1"}}
    fields = ("ServiceAccount", "Role", "RoleBinding", "ConfigSecret")
    ci = world.serve(spec={f"listener{field}Metadata": given for field in fields})
    spec = only(ci.listeners)["spec"]
    assert [spec[f"{field[0].lower()}{field[1:]}Metadata"] for field in fields] == [given] * 4
    assert "listenerRoleMetadata" in only(events(world, "ListenerFieldsIgnored")).message


@pytest.mark.parametrize("further_rights", [False, True])
def test_a_settled_set_makes_no_writes_and_no_calls(make_world, further_rights):
    world = make_world(further_rights=further_rights)
    ci = world.serve(min_runners=2)
    world.until_done(ci.queue(3))
    until_online(world, ci, 2)
    world.run(10)
    world.clear_records()
    world.watcher.relist()
    world.run(24 * 3600)
    assert (world.writes, world.service_calls, world.commands()) == ([], [], [])


def test_a_loss_of_the_log_rewrites_nothing(world):
    ci = world.serve(min_runners=2)
    start_job(world, ci)
    world.run(10)
    world.clear_records()
    world.lose_log()
    world.run(30)
    assert [write for write in world.writes if write.cause is None] == []
