"""The scale set at GitHub is registered once, follows the spec, and is registered again when it is lost."""

import pytest

from events import commands as c
from events.commands import RenameScaleSet
from events.failures import Cause
from tests.machines.support import (
    GH,
    ID,
    OTHER_URL,
    assert_survives,
    delete,
    events,
    labels,
    lose_credentials,
    only,
    start_job,
    until_online,
)
from tests.world import HOST, URL, fates

NAME, GROUP = GH + "runner-scale-set-name", GH + "runner-group-name"

# An edit, and the call that it leads to.
AMENDMENTS = {
    "move": (lambda world, ci: ci.edit(spec={"runnerGroup": "gpu"}), c.MoveScaleSet),
    "rename": (lambda world, ci: ci.edit(spec={"runnerScaleSetName": "renamed"}), c.RenameScaleSet),
    "label": (lambda world, ci: ci.edit(spec={"runnerScaleSetLabels": ["linux"]}), c.LabelScaleSet),
    "confirm": (lambda world, ci: delete(world, only(ci.listeners)), c.GetScaleSet),
}


@pytest.fixture(params=AMENDMENTS)
def amending(request, world):
    """A set whose call to GitHub keeps failing, until `outage` is cleared."""
    edit, command = AMENDMENTS[request.param]
    ci = world.serve()
    ci.scope.add_group("gpu")
    ci.outage = world.fail(command)
    edit(world, ci)
    world.until(lambda: ci.outage.hits >= 3, 10)
    return ci


def test_an_edit_is_pending_until_everything_is_settled(world):
    ci = world.serve()
    with world.hold(c.Update):
        ci.edit(spec={"maxRunners": 4})
        world.run(10)
        assert (ci.status["phase"], ci.status["observedGeneration"]) == ("Pending", 1)
    world.until(lambda: (ci.status["phase"], ci.status["observedGeneration"]) == ("Running", 2), 2)


@pytest.mark.parametrize("recorded", ["seven", "0", "-3", ""])
def test_an_id_that_cannot_be_real_leads_to_registration(world, recorded):
    ci = world.serve(annotations={ID: recorded})
    assert (ci.annotations[ID], ci.at_github.name, ci.at_github.group.id) == ("1", "ci", 1)


def test_it_is_created_with_the_specs_name_group_and_labels(world):
    world.github.scope().add_group("GPU")
    spec = {"runnerScaleSetName": "big", "runnerGroup": "gpu", "runnerScaleSetLabels": ["x", "big", "y", "x"]}
    ci = world.serve(spec=spec)
    found = ci.at_github
    assert (found.name, found.group.name, found.labels) == ("big", "GPU", ("big", "x", "y"))
    assert [ci.annotations[key] for key in (ID, NAME, GROUP)] == ["1", "big", "GPU"]
    assert world.calls("update_scale_set") == []


def test_a_namesake_in_the_group_is_adopted_and_one_in_another_is_not(world):
    scope = world.github.scope()
    scope.create_scale_set("ci", scope.add_group("other").id)
    namesake = scope.create_scale_set("ci")
    assert (world.serve().at_github, world.calls("create_scale_set")) == (namesake, [])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("example-org", {"organization": "example-org"}),
        ("example-org/repo", {"organization": "example-org", "repository": "repo"}),
        ("enterprises/big", {"enterprise": "big"}),
        ("org/.github", {"organization": "org", "repository": "github"}),
        ("org/" + "r" * 64, {"organization": "org", "repository": "r" * 58 + "-trim"}),
    ],
)
def test_the_parts_of_the_url_become_labels(world, path, expected):
    ci = world.serve(url=f"{HOST}/{path}")
    for obj in (ci.object, *ci.listeners, *ci.runner_sets):
        parts = {part: labels(obj).get(GH + part) for part in ("enterprise", "organization", "repository")}
        assert {part: value for part, value in parts.items() if value} == expected


@pytest.mark.parametrize("target", ["create_scale_set", c.Update])
@pytest.mark.parametrize("after_effect", [False, True])
def test_a_failure_half_way_never_registers_a_second_one(world, target, after_effect):
    world.fail(target, times=2, after_effect=after_effect)
    assert list(world.serve().scope.scale_sets) == [1]


def test_a_registration_that_fails_is_shown_follows_edits_and_ends_with_the_set(world):
    world.fail("create_scale_set", message="HTTP 503")
    ci = world.install()
    ci.until_ready("ServiceUnavailable", 30)
    assert "HTTP 503" in ci.ready.message
    ci.edit(spec={"runnerScaleSetName": "renamed"})
    world.until(lambda: world.commands(c.RegisterScaleSet)[-1].name == "renamed", 1)
    ci.delete()
    ci.until_gone(5)


def test_a_new_group_moves_the_scale_set(world):
    ci = world.serve()
    ci.scope.add_group("gpu")
    ci.edit(spec={"runnerGroup": "gpu"})
    world.until(lambda: ci.annotations[GROUP] == "gpu", 5)
    assert (ci.at_github.id, ci.at_github.group.name) == (1, "gpu")
    world.until_done(ci.queue())


def test_a_new_name_renames_it(world):
    ci = world.serve()
    ci.edit(spec={"runnerScaleSetName": "renamed"})
    world.until(lambda: ci.annotations[NAME] == "renamed", 5)
    assert (ci.at_github.id, ci.at_github.name) == (1, "renamed")
    world.until_done(ci.queue())


@pytest.mark.parametrize(
    "spec", [{"runnerGroup": "DEFAULT"}, {"runnerScaleSetName": "BIG"}, {"runnerScaleSetName": None}]
)
def test_another_case_or_no_name_at_all_changes_nothing_at_github(world, spec):
    ci = world.serve(spec={"runnerScaleSetName": "big"})
    ci.edit(spec=spec)
    world.run(10)
    assert (ci.ready.reason, world.calls("update_scale_set")) == ("Serving", [])


@pytest.mark.parametrize(("key", "value"), [(GROUP, "Default"), (NAME, "big")])
def test_a_missing_annotation_is_recorded_again(world, key, value):
    ci = world.serve(spec={"runnerScaleSetName": "big"})
    ci.edit(annotations={key: None})
    world.run(5)
    assert (ci.annotations[key], len(world.calls("update_scale_set"))) == (value, 1)


def test_a_missing_name_annotation_blocks_nothing(world):
    ci = world.serve()
    ci.edit(annotations={NAME: None}, spec={"minRunners": 1})
    until_online(world, ci, 1)
    assert (ci.status["observedGeneration"], world.calls("update_scale_set")) == (2, [])


def test_a_failing_call_is_shown_and_tried_again(world, amending):
    amending.until_ready("ServiceUnavailable", 5)
    amending.outage.clear()
    amending.until_ready(within=15)
    assert list(amending.scope.scale_sets) == [1]


def test_a_failing_call_does_not_hold_a_deletion(amending):
    amending.delete()
    amending.until_gone(5)


def test_a_failing_call_gives_way_to_an_edit(world, amending):
    amending.until_ready("ServiceUnavailable", 5)
    amending.outage.clear()
    amending.edit(spec={"runnerGroup": "Default", "runnerScaleSetName": None, "runnerScaleSetLabels": None})
    world.until(lambda: (amending.ready.reason, amending.status["phase"]) == ("Serving", "Running"), 1)
    assert world.calls("update_scale_set") == []


def test_a_rename_to_a_name_that_is_taken_is_shown_and_the_set_serves_on(world):
    ci = world.serve()
    ci.scope.create_scale_set("taken")
    ci.edit(spec={"runnerScaleSetName": "taken"})
    ci.until_ready("InvalidSpec", 30)
    world.until_done(ci.queue(runs_on="ci"))


def test_removing_the_id_forces_a_fresh_registration_even_while_a_call_fails(world, amending):
    amending.edit(annotations={ID: None})
    world.until(lambda: ID in amending.annotations, 2)
    assert len(world.commands(c.RegisterScaleSet)) == 2


def test_any_call_that_finds_the_scale_set_gone_registers_it_again(world, amending):
    world.listener.stop()
    amending.delete_at_github()
    amending.outage.clear()
    world.until(lambda: amending.annotations[ID] == "2", 15)


def test_no_listener_is_created_until_the_id_is_confirmed(world):
    ci = world.serve()
    with world.fail("get_scale_set"):
        delete(world, only(ci.listeners))
        world.run(120)
        assert (ci.listeners, len(world.calls("create_scale_set"))) == ([], 1)
    ci.until_ready(within=15)


@pytest.mark.parametrize("namesake", [False, True])
@pytest.mark.parametrize("warm", [0, 2])
def test_jobs_run_within_30_s_of_github_losing_the_scale_set(world, warm, namesake):
    world.kubelet.set_fate(fates.StaysUpWhenDeregistered())
    ci = world.serve(min_runners=warm, max_runners=2)
    ci.delete_at_github()
    if namesake:
        ci.scope.create_scale_set("ci")
    world.until_running(ci.queue(2), within=30)
    assert (ci.annotations[ID], list(ci.scope.scale_sets)) == ("2", [2])


def test_a_refused_runner_registration_also_shows_that_it_is_gone(world):
    ci = world.serve()
    world.listener.stop()
    ci.delete_at_github()
    ci.edit(spec={"minRunners": 1})
    until_online(world, ci, 1, within=30)
    assert ci.at_github.id == 2


def test_an_outage_never_registers_a_second_one(world):
    ci = world.serve(min_runners=1)
    with world.fail("github"):
        ci.until_ready("ServiceUnavailable", 30)
        world.run(600)
    world.until_done(ci.queue(2))
    assert len(world.commands(c.RegisterScaleSet)) == 1


def test_a_new_url_drains_releases_and_registers_anew(world):
    strangers = world.github.scope("other-org").create_scale_set("strangers")
    ci = world.serve(min_runners=1)
    old_scope, job = ci.scope, start_job(world, ci)
    assert ci.at_github.id == strangers.id
    ci.edit(spec={"githubConfigUrl": OTHER_URL})
    world.run(20)
    assert (ci.ready.reason, list(old_scope.scale_sets)) == ("Reconciling", [1])
    assert_survives(world, ci, job)
    world.until_done(ci.queue())
    assert (old_scope.scale_sets, list(ci.scope.scale_sets)) == ({}, [1, 2])
    assert (strangers.name, strangers.session, strangers.runners) == ("strangers", None, {})


def test_the_old_registration_is_orphaned_when_its_credentials_are_gone(world):
    ci = world.serve(min_runners=1)
    ci.write_secret(name="new")
    lose_credentials(world, ci)
    ci.edit(spec={"githubConfigUrl": OTHER_URL, "githubConfigSecret": "new"})
    world.until_done(ci.queue(), within=60)
    assert URL in only(events(world, "ScaleSetOrphaned")).message


def test_the_old_registration_is_orphaned_when_its_server_stays_down(world):
    ci = world.serve()
    world.fail("delete_scale_set")
    world.fail(c.Update, times=1)
    ci.edit(spec={"githubConfigUrl": OTHER_URL})
    world.until_done(ci.queue(), within=100)
    assert URL in only(events(world, "ScaleSetOrphaned")).message


@pytest.mark.parametrize("deleted", [False, True])
def test_an_id_from_a_url_with_no_known_credentials_is_never_used_or_deleted(world, deleted):
    strangers = world.github.scope().create_scale_set("strangers")
    with world.hold(c.CheckAccess):
        ci = world.install(annotations={ID: "1", "arcfold/registered-url": OTHER_URL})
        world.run(1)
        if deleted:
            ci.delete()
    world.run(10)
    assert OTHER_URL in only(events(world, "ScaleSetOrphaned")).message
    assert (ci.exists, strangers.session, world.calls("delete_scale_set")) == (not deleted, None, [])


@pytest.mark.parametrize("busy", [True, False])
def test_a_url_that_is_changed_back_in_time_keeps_the_registration(world, busy):
    ci = world.serve()
    start_job(world, ci) if busy else world.fail("delete_scale_set")
    ci.edit(spec={"githubConfigUrl": OTHER_URL})
    world.run(20)
    ci.edit(spec={"githubConfigUrl": URL})
    world.until_done(ci.queue())
    assert ci.at_github.id == 1


def test_a_set_that_is_deleted_while_it_moves_is_deleted_at_the_old_url(world):
    strangers = world.github.scope("other-org").create_scale_set("strangers")
    ci = world.serve()
    job = start_job(world, ci)
    ci.edit(spec={"githubConfigUrl": OTHER_URL})
    world.run(5)
    ci.delete()
    assert_survives(world, ci, job, 5)
    ci.until_gone()
    assert (world.github.scope().scale_sets, list(ci.scope.scale_sets.values())) == ({}, [strangers])


def test_a_runner_whose_secret_is_gone_uses_the_sets_current_one(world):
    ci = world.serve(min_runners=1)
    old = only(ci.registrations)
    ci.write_secret(name="new")
    lose_credentials(world, ci)
    ci.edit(spec={"githubConfigSecret": "new"})
    world.until(lambda: not old.registered, 10)
    assert events(world, "RunnerOrphaned") == []


@pytest.mark.parametrize("adopted", [False, True])
def test_extra_labels_are_patched_once_and_read_back(world, adopted):
    world.settings.patch_changes_labels = True
    if adopted:
        world.github.scope().create_scale_set("ci", labels=("ci", "old"))
    ci = world.serve(spec={"runnerScaleSetLabels": ["linux" if adopted else "old"]})
    ci.edit(spec={"runnerScaleSetLabels": ["linux"]})
    world.until_done(ci.queue(runs_on="linux"))
    assert (ci.at_github.labels, len(world.calls("update_scale_set"))) == (("ci", "linux"), 1)
    assert events(world, "LabelsIgnored") == []


@pytest.mark.parametrize("refused", [False, True])
def test_labels_that_github_ignores_give_one_warning_and_the_set_serves(world, refused):
    ci = world.serve()
    if refused:
        world.fail("update_scale_set", Cause.INVALID)
    ci.edit(spec={"runnerScaleSetLabels": ["linux"]})
    world.run(60)
    world.lose_log()
    world.until_done(ci.queue())
    warning = only(events(world, "LabelsIgnored"))
    assert (warning.warning, "linux" in warning.message, "Delete the scale set" in warning.message) == (
        True,
    ) * 3
    assert (ci.ready.reason, len(world.calls("update_scale_set"))) == ("Serving", 1)


def test_a_rename_that_landed_unheard_before_a_loss_of_the_log_is_undone_when_the_spec_is(world):
    ci = world.serve(spec={"runnerScaleSetName": "ci"})
    world.hold(RenameScaleSet, after_effect=True, times=1)
    ci.edit(spec={"runnerScaleSetName": "other"})
    world.until(lambda: ci.at_github.name == "other")

    ci.edit(spec={"runnerScaleSetName": "ci"})
    world.lose_log()

    world.until(lambda: ci.at_github.name == "ci")
    ci.until_ready()
