"""Every write converges or backs off, whatever the cluster makes of it."""

import pytest

from events.commands import Update
from events.failures import Cause
from events.objects import Kind
from specs.kube.parse import DEEPEST_SPEC
from tests.machines.support import (
    created,
    delete,
    events,
    image_of,
    only,
    patch,
    reasons_within,
    template,
    until_online,
)
from tests.world import policies


def writes_within(world, seconds):
    world.clear_records()
    world.run(seconds)
    return world.writes


def test_empty_keys_in_the_template_survive_an_edit(world):
    ci = world.install(min_runners=1)
    spec = template({"resources": None}, nodeSelector=None, tolerations=[{"key": "a", "value": None}])
    world.cluster.json_patch(
        Kind.SET, "runners", "ci", [{"op": "add", "path": "/spec/template", "value": spec["template"]}]
    )
    ci.until_ready()
    spec["template"]["spec"]["containers"][0]["image"] = "runner:2"
    world.cluster.json_patch(
        Kind.SET, "runners", "ci", [{"op": "add", "path": "/spec/template", "value": spec["template"]}]
    )

    world.until_done(ci.queue(2))
    world.run(30)
    assert (image_of(only(ci.pods)), only(ci.runner_sets)["spec"]["actionableRevision"]) == ("runner:2", 1)
    assert (writes_within(world, 600), events(world, "WriteUndone")) == ([], [])


@pytest.mark.parametrize("field", [*policies.HARMLESS, *policies.UNNOTICED])
def test_jobs_are_served_under_a_policy_and_writes_die_down(world, field):
    world.cluster.policies.append({**policies.HARMLESS, **policies.UNNOTICED}[field])
    ci = world.serve(min_runners=1)
    ci.set_image("runner:2")
    world.run(10)

    world.until_done(ci.queue(3), 30)
    world.run(30)
    assert (image_of(only(ci.pods)), ci.ready.reason) == ("runner:2", "Serving")
    assert field in policies.UNNOTICED or field in ci.ready.message
    assert field in policies.UNNOTICED or any(field in each.message for each in events(world, "WriteUndone"))
    world.run(300)
    assert len(writes_within(world, 600)) <= 1


@pytest.mark.parametrize("field", policies.CRIPPLING)
def test_a_policy_that_undoes_what_is_needed_is_named_and_backed_off_from(world, field):
    world.cluster.policies.append(policies.CRIPPLING[field])
    ci = world.install(min_runners=1)

    ci.until_ready("WriteRefused", 30)
    world.run(60)
    assert field in ci.ready.message
    world.clear_records()
    assert reasons_within(world, ci, 300) == {"WriteRefused"}
    assert len(world.writes) <= 5 * 300 / 30

    world.cluster.policies.clear()
    world.until_done(ci.queue(), 45)
    ci.until_ready(within=1)


def test_an_edit_by_hand_is_still_put_right_without_a_word(world):
    ci = world.serve()
    patch(world, only(ci.runner_sets), spec={"ephemeralRunnerSpec": {"spec": {"hostname": "by-hand"}}})
    world.run(5)
    assert "hostname" not in only(ci.runner_sets)["spec"]["ephemeralRunnerSpec"]["spec"]
    assert not events(world, "WriteUndone")


@pytest.mark.parametrize("child", ["runner_sets", "listeners"])
def test_a_child_that_is_always_deleted_is_made_ever_more_slowly(world, child):
    ci = world.serve()
    for _ in range(300):
        for each in getattr(ci, child):
            delete(world, each)
        world.run(1)

    assert sum(write.verb == "create" for write in world.writes) <= 20
    assert ci.ready.reason == "WriteRefused" and "the existence of its" in ci.ready.message
    world.until_done(ci.queue(), 45)


def test_a_status_that_another_controller_keeps_undoing_is_left_alone(world):
    ci = world.serve()
    world.clear_records()
    for _ in range(100):
        world.cluster.patch(
            Kind.RUNNER_SET, "runners", "ci", {"status": {"phase": "?"}}, subresource="status"
        )
        patch(world, only(ci.runner_sets), spec={"replicas": 9})
        world.run(2)
    assert len(world.writes) <= 10


def test_a_spec_that_is_nested_too_deep_is_refused_and_the_last_good_one_serves(world):
    ci, deep = world.serve(min_runners=1), {"leaf": 1}
    for _ in range(DEEPEST_SPEC):
        deep = {"a": deep}
    ci.edit(spec={"template": {"spec": deep}})

    ci.until_ready("InvalidSpec", 5)
    assert f"deeper than the limit of {DEEPEST_SPEC} levels" in ci.ready.message
    world.until_done(ci.queue(2))
    until_online(world, ci, 1)


@pytest.mark.parametrize("maximum", [0, 50])
def test_github_is_told_the_sets_maximum_whatever_a_policy_makes_of_the_listeners(world, maximum):
    world.cluster.policies.append(policies.setting("AutoscalingListener", "spec", "maxRunners", to=maximum))
    ci = world.serve(max_runners=3)
    world.until_done(ci.queue())
    assert ci.session.capacity == 3


def test_a_policy_that_takes_the_owner_off_pods_is_named_and_the_set_backs_off(world):
    ci = world.serve()
    world.cluster.policies.append(policies.setting("Pod", "metadata", "ownerReferences", to=None))
    jobs = ci.queue(2)
    world.run(30, or_until=lambda: len(world.calls("generate_jit_config")) > 15)

    assert "metadata.ownerReferences" in ci.ready.message
    assert len(world.calls("generate_jit_config")) <= 15
    world.cluster.policies.clear()
    world.until_done(jobs)


def test_a_new_request_id_is_no_reason_to_write_the_status_again(world):
    with world.fail("github", Cause.CREDENTIALS_REJECTED, message="Bad credentials (request A1)"):
        ci = world.install()
        ci.until_ready("CredentialsRejected")
    world.fail("github", Cause.CREDENTIALS_REJECTED, message="Bad credentials (request B2)")
    assert writes_within(world, 60) == []
    assert "request A1" in ci.ready.message


def test_going_back_to_a_template_whose_rewrite_was_accepted_is_an_edit_like_any_other(world):
    world.cluster.policies.append(policies.HARMLESS["spec.ephemeralRunnerSpec.spec.priorityClassName"])
    ci = world.serve(min_runners=1)
    ci.set_image("runner:2")
    world.run(30)
    world.cluster.policies.clear()

    for image in ("runner:3", "runner:2"):
        ci.set_image(image)
        world.run(30)
        assert image_of(only(ci.pods)) == image
    assert not any("image" in each.message for each in events(world, "WriteRefused"))


def test_a_policy_that_adds_to_every_write_does_not_make_jobs_replace_the_warm_runners(world):
    def add_a_toleration(obj):
        if obj["kind"] == Kind.RUNNER_SET:
            obj["spec"]["ephemeralRunnerSpec"]["spec"].setdefault("tolerations", []).append({"key": "ci"})

    world.cluster.policies.append(add_a_toleration)
    ci = world.serve(min_runners=3)
    world.run(120)
    world.clear_records()
    for _ in range(5):
        world.until_done(ci.queue())
        world.run(700)
    assert len(created(world)) == 5


def test_going_back_to_runner_labels_whose_rewrite_was_accepted_restores_them(world):
    def label(team):
        ci.edit(spec={"ephemeralRunnerMetadata": {"labels": {"team": team}}})
        world.run(60)

    world.cluster.policies.append(
        policies.HARMLESS["the label app.kubernetes.io/part-of of its EphemeralRunnerSet"]
    )
    ci = world.serve(min_runners=1)
    label("a")
    world.cluster.policies.clear()
    label("b")
    label("a")
    assert only(ci.runner_sets)["spec"]["ephemeralRunnerMetadata"]["labels"]["team"] == "a"


def test_going_back_to_an_accepted_template_is_written_even_if_updates_fail(world):
    world.cluster.policies.append(policies.HARMLESS["spec.ephemeralRunnerSpec.spec.priorityClassName"])
    ci = world.serve(min_runners=1)
    ci.set_image("runner:2")
    world.run(30)
    with world.fail(Update, after_effect=True):
        ci.set_image("runner:3")
        world.run(30)
    world.fail(Update, times=1)
    ci.set_image("runner:2")
    world.run(120)
    assert image_of(only(ci.pods)) == "runner:2"


def test_github_is_not_told_a_policys_maximum_during_an_edit(world):
    world.cluster.policies.append(policies.setting("AutoscalingListener", "spec", "maxRunners", to=50))
    ci = world.serve(max_runners=3)
    world.run(60)
    jobs = ci.queue(30, duration_s=None)
    ci.edit(spec={"minRunners": 1})
    world.run(60)
    assert sum(job.scale_set is not None for job in jobs) == 3
