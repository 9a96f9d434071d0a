"""A set whose runner GitHub refuses as too old is parked, says so, and comes back."""

import pytest

from events import commands as c
from events.objects import Kind
from events.settings import Settings
from sandbox.manifests import RUNNER_IMAGE
from tests.machines.support import (
    FIXED,
    FOREIGN_FINALIZER,
    assert_survives,
    created,
    delete,
    finalizers,
    history,
    hold_with_foreign_finalizer,
    labels,
    land_job_on,
    name,
    only,
    park,
    patch,
    set_finalizers,
    start_job,
    template,
    uid,
)
from tests.world import fates

HOUR = 3600


@pytest.fixture
def ci(world):
    return world.serve()


@pytest.fixture
def parked(world, ci):
    ci.refusal = park(world, ci)
    world.clear_records()
    return ci


def revision(ci):
    return only(ci.runner_sets)["spec"].get("actionableRevision", 0)


def test_a_refused_runner_parks_the_set_and_names_the_image(parked):
    runner_set = only(parked.runner_sets)
    assert (parked.status["phase"], runner_set["status"]["phase"]) == ("Outdated", "Outdated")
    assert all(words in parked.ready.message for words in (RUNNER_IMAGE, "deprecated", "Update the image"))
    assert (runner_set["spec"]["replicas"], runner_set["spec"]["patchID"]) == (0, 0)
    assert (only(parked.listeners)["spec"]["phase"], parked.session) == ("Stopped", None)
    assert (parked.at_github.id, parked.runners) == (1, [])


def test_a_set_that_is_still_pending_is_parked_too_and_gets_no_listener(world):
    world.kubelet.set_fate(fates.Deprecated())
    with world.fail(f"create {Kind.LISTENER}"):
        ci = world.install(min_runners=1)
        ci.until_ready("RunnerOutdated", 30)
        world.run(1)
    world.run(60)
    assert (ci.status["phase"], ci.status.get("observedGeneration"), ci.listeners) == ("Outdated", None, [])


def test_idle_runners_go_and_busy_ones_finish(world):
    ci = world.serve(min_runners=1)
    job = start_job(world, ci)
    park(world, ci)
    assert ci.live_pods == [ci.pod_of(job)]
    assert_survives(world, ci, job, 200)


def test_a_job_that_lands_as_the_set_is_parked_finishes(world):
    ci = world.serve(min_runners=1)
    world.kubelet.set_fate(fates.Deprecated())
    warm = only(ci.registrations)
    with world.hold(c.DeregisterRunner) as hold:
        ci.edit(spec={"minRunners": 2})
        world.until(lambda: any(each.name == warm.name for each in hold.commands))
        job = land_job_on(world, warm)
    assert_survives(world, ci, job, 200)


@pytest.mark.parametrize(
    "edit",
    [
        {"spec": {"minRunners": 2, "maxRunners": 9}},
        {"spec": {"runnerGroup": "gpu"}},
        {"spec": {"runnerScaleSetName": "renamed"}},
        {"labels": {"team": "a"}, "annotations": {"note": "b"}},
        {"spec": template({"name": "no-runner", "image": "new"})},
    ],
)
def test_other_edits_leave_it_parked(world, parked, edit):
    parked.scope.add_group("gpu")
    observed = parked.status["observedGeneration"]
    parked.edit(**edit)
    world.run(120)
    assert (parked.status["phase"], parked.status["observedGeneration"]) == ("Outdated", observed)
    assert (created(world), world.calls("update_scale_set", "create_session")) == ([], [])
    assert only(parked.listeners)["spec"]["phase"] == "Stopped"


def test_it_stays_parked_across_a_loss_of_the_log(world, parked):
    world.lose_log()
    world.run(120)
    assert (parked.ready.reason, created(world), parked.session) == ("RunnerOutdated", [], None)


def test_edits_still_reach_the_parked_objects(world, parked):
    listener, before = only(parked.listeners), only(parked.runner_sets)["spec"]
    parked.edit(spec={"maxRunners": 9}, labels={"team": "a"})
    world.run(5)
    now, runner_set = only(parked.listeners), only(parked.runner_sets)
    assert (uid(now), now["spec"]["maxRunners"], now["spec"]["phase"]) == (uid(listener), 9, "Stopped")
    assert (labels(now)["team"], labels(runner_set)["team"], runner_set["spec"]) == ("a", "a", before)


def test_a_listener_is_written_as_stopped_even_when_our_view_of_it_is_old(world, parked):
    world.watcher.pause(Kind.LISTENER)
    patch(world, only(parked.listeners), spec={"phase": "Running"})
    parked.edit(spec={"maxRunners": 9})
    world.until(lambda: only(parked.listeners)["spec"]["maxRunners"] == 9, 5)
    assert only(parked.listeners)["spec"]["phase"] == "Stopped"


def test_a_rename_creates_the_stopped_listener_before_the_old_one_goes(world, parked):
    old, seen = name(only(parked.listeners)), history(world)
    parked.scope.add_group("gpu")
    parked.edit(spec={"runnerGroup": "gpu"})
    world.run(10)
    new = name(only(parked.listeners))
    assert seen.index(("created", Kind.LISTENER, new)) < seen.index(("gone", Kind.LISTENER, old))


def test_a_deleted_listener_is_not_made_again_while_parked(world, parked):
    delete(world, only(parked.listeners))
    world.run(60)
    assert parked.listeners == []


def test_a_missing_runner_set_counts_as_corrected(world, parked):
    parked.refusal.clear()
    delete(world, only(parked.runner_sets))
    world.until_done(parked.queue(), within=30)


def test_a_runner_set_that_is_being_deleted_is_not_written_to(world, parked):
    runner_set = only(parked.runner_sets)
    hold_with_foreign_finalizer(world, runner_set)
    patch(world, runner_set, spec={"replicas": 3})
    delete(world, runner_set)
    world.run(30)
    assert only(parked.runner_sets)["spec"]["replicas"] == 3


def test_a_new_image_ends_it_through_pending_with_the_next_revision(world, parked):
    listener = only(parked.listeners)
    parked.set_image()
    world.until(lambda: parked.status["phase"] == "Pending", 2)
    parked.until_ready(within=10)
    assert (revision(parked), parked.status["phase"]) == (1, "Running")
    assert (uid(only(parked.listeners)), only(parked.listeners)["spec"]["phase"]) == (
        uid(listener),
        "Running",
    )
    world.until_done(parked.queue())


def test_new_runner_metadata_alone_ends_it_with_the_next_revision(world, parked):
    parked.refusal.clear()
    parked.edit(spec={"ephemeralRunnerMetadata": {"labels": {"try": "again"}}})
    parked.until_ready(within=10)
    assert revision(parked) == 1


def test_a_move_and_a_rename_are_made_on_recovery(world, parked):
    parked.scope.add_group("gpu")
    parked.edit(spec={"runnerGroup": "gpu", "runnerScaleSetName": "renamed"})
    world.run(10)
    parked.set_image()
    parked.until_ready(within=20)
    assert (parked.at_github.id, parked.at_github.name, parked.at_github.group.name) == (1, "renamed", "gpu")


def test_a_stopped_listener_is_brought_up_to_date_before_it_starts(world, parked):
    running = []
    world.cluster.observers.append(
        lambda change: change.new.get("spec", {}).get("phase") == "Running" and running.append(change.new)
    )
    parked.edit(spec={"maxRunners": 7, **template({"image": "new"})})
    parked.until_ready()
    assert {each["spec"]["maxRunners"] for each in running} == {7}


def test_a_refusal_of_an_earlier_revision_does_not_count(world):
    world.kubelet.set_fate(fates.Deprecated(after_s=10), image=RUNNER_IMAGE)
    ci = world.serve(min_runners=1)
    with world.fail("remove_runner"):
        ci.set_image()
        world.run(15)
    world.run(15)
    assert (ci.ready.reason, len(ci.live_pods)) == ("Serving", 1)


def test_one_probe_starts_after_five_minutes_and_then_every_fifteen(world, parked):
    began = world.now
    world.run(36 * 60)
    assert [round((each.at - began) / 60) for each in created(world)] == [5, 20, 35]
    assert (parked.ready.reason, world.calls("create_session")) == ("RunnerOutdated", [])


@pytest.mark.parametrize("failed_probes", [0, 1])
def test_a_probe_that_stays_up_for_a_minute_ends_it(world, parked, failed_probes):
    world.run(400 * failed_probes)
    parked.refusal.clear()
    world.until(lambda: parked.live_pods, 1000)
    world.run(55)
    assert (parked.ready.reason, parked.session) == ("RunnerOutdated", None)
    parked.until_ready(within=15)
    assert revision(parked) == 1
    world.until_done(parked.queue())


def test_a_new_image_ends_it_after_a_probe_has_failed(world, parked):
    world.run(400)
    parked.set_image()
    world.until_done(parked.queue(), within=20)


def test_probes_can_be_turned_off(world, parked):
    parked.edit(annotations={"arcfold/outdated-probe-interval": "0"})
    world.run(24 * HOUR)
    assert created(world) == []


def test_a_probe_that_finds_the_scale_set_gone_registers_it_again(world, parked):
    parked.refusal.clear()
    parked.delete_at_github()
    parked.until_ready(within=400)
    assert parked.at_github.id == 2


def test_a_parked_set_keeps_its_finalizer_and_can_be_deleted(world, parked):
    set_finalizers(world, parked.object)
    world.until(lambda: finalizers(parked.object), 2)
    world.run(5)
    parked.uninstall()
    parked.until_gone(10)
    assert parked.at_github is None


def test_a_canary_starts_after_six_hours_without_a_runner_and_then_goes(world, ci):
    assert world.until(lambda: ci.pods, 7 * HOUR) == pytest.approx(6 * HOUR, abs=10)
    assert world.until(lambda: not ci.pods, 90) >= 60
    assert ci.ready.reason == "Serving"
    assert world.until(lambda: ci.pods, 7 * HOUR) == pytest.approx(6 * HOUR, abs=10)


def test_a_job_puts_the_canary_off(world, ci):
    world.run(5 * HOUR)
    world.until_done(ci.queue())
    world.run(10)
    assert world.until(lambda: ci.pods, 7 * HOUR) == pytest.approx(6 * HOUR, abs=30)


@pytest.mark.parametrize(
    ("fate", "reason"),
    [(fates.Deprecated(), "RunnerOutdated"), (fates.ExitsWithoutWorking(), "RunnersFailing")],
)
def test_a_failing_canary_turns_ready_false_and_is_repeated(world, fate, reason):
    ci = world.serve(annotations={"arcfold/canary-interval": "30m", **FIXED})
    began = world.now
    with world.kubelet.set_fate(fate):
        ci.until_ready(reason, 30 * 60 + 30)
        world.run(21 * 60)
        assert [round((each.at - began) / 60) for each in created(world)] == [30, 35, 50]
    ci.until_ready(within=16 * 60)


def test_the_canary_can_be_turned_off(world):
    world.serve(annotations={"arcfold/canary-interval": "0"})
    world.run(48 * HOUR)
    assert created(world) == []


def test_a_new_image_ends_it_while_a_probe_is_out(world, parked):
    world.until(lambda: parked.pods, 400)
    parked.set_image()
    world.until_done(parked.queue(), within=20)


def test_a_parked_set_that_is_deleted_without_our_finalizer_is_left_alone(world, parked):
    set_finalizers(world, parked.object, FOREIGN_FINALIZER)
    parked.delete()
    world.run(30)
    assert (len(parked.runner_sets), world.calls("delete_scale_set")) == (1, [])


def test_a_parked_set_of_another_chart_is_deleted_on_request(make_world):
    world = make_world(Settings(delete_on_version_mismatch=True))
    ci = world.serve()
    park(world, ci)
    ci.edit(labels={"app.kubernetes.io/version": "0.8.0"})
    ci.until_gone(10)
