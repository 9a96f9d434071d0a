"""Which sets are served, and what a bad spec does."""

import itertools

import pytest

from events import commands as c
from events.failures import Cause
from events.objects import Kind
from events.settings import Settings
from tests.machines.support import finalizers, image_of, names, only, template
from tests.world import HOST, URL

VERSION = "app.kubernetes.io/version"
FINALIZER = "autoscalingrunnerset.actions.github.com/finalizer"
HALF_AN_APP = {"github_app_id": "1", "github_app_installation_id": "2"}

# The spec, the reason, the evidence in the message, and the correction.
BAD_SPECS = {
    "no runner container": (template({"name": "main"}), "InvalidSpec", "'runner'", template()),
    "minimum above maximum": ({"minRunners": 3, "maxRunners": 2}, "InvalidSpec", "(3)", {"maxRunners": 5}),
    "malformed URL": ({"githubConfigUrl": HOST}, "InvalidSpec", "names no", {"githubConfigUrl": URL}),
    "unknown group": ({"runnerGroup": "gpu"}, "RunnerGroupNotFound", "gpu", {"runnerGroup": None}),
    "missing Secret": (
        {"githubConfigSecret": "absent"},
        "CredentialsMissing",
        "absent",
        {"githubConfigSecret": "ci-gha-rs-github-secret"},
    ),
}
each_bad_spec = pytest.mark.parametrize(
    ("bad", "reason", "evidence", "mended"), BAD_SPECS.values(), ids=BAD_SPECS
)


def nothing_was_created(world, ci):
    return (ci.listeners, ci.runner_sets, ci.pods, world.calls("create_scale_set")) == ([], [], [], [])


@pytest.mark.parametrize("version", ["0.9.3", "0.12.1", "0.15.7", None])
def test_charts_in_the_range_and_sets_with_no_version_are_served(world, version):
    ci = world.install()
    ci.edit(labels={VERSION: version})
    ci.until_ready(within=5)
    assert ci.status["phase"] == "Running"


@pytest.mark.parametrize("version", ["0.9.2", "0.16.0", "1.0.0", "main"])
def test_other_charts_are_held_with_the_finalizer_and_can_be_deleted(world, version):
    ci = world.install(labels={VERSION: version})
    ci.until_ready("UnsupportedVersion", 5)
    world.run(60)
    assert version in ci.ready.message
    assert nothing_was_created(world, ci)
    assert finalizers(ci.object) == [FINALIZER]
    ci.uninstall()
    ci.until_gone(10)
    assert world.cluster.scan("RoleBinding", ci.namespace) == []


def test_a_held_set_is_served_once_its_chart_is(world):
    ci = world.install(labels={VERSION: "0.8.0"})
    ci.until_ready("UnsupportedVersion")
    ci.edit(labels={VERSION: "0.14.2"})
    world.until_done(ci.queue())


def test_on_request_a_set_of_another_chart_is_deleted(make_world):
    world = make_world(Settings(delete_on_version_mismatch=True))
    new = world.install("new", labels={VERSION: "0.8.0"})
    serving = world.serve("serving")
    world.fail(c.Delete, times=1)
    serving.edit(labels={VERSION: "0.8.0"})
    serving.until_gone(10)
    assert (new.exists, serving.at_github) == (False, None)


def test_a_set_whose_chart_is_corrected_in_time_is_not_deleted(make_world):
    world = make_world(Settings(delete_on_version_mismatch=True))
    with world.fail(c.Delete):
        ci = world.install(labels={VERSION: "0.8.0"})
        world.run(5)
        ci.edit(labels={VERSION: "0.14.2"})
        world.run(1)
    world.until_done(ci.queue())


def test_nothing_is_created_anywhere_before_the_finalizer_is_on(world):
    with world.fail(c.AddFinalizer, Cause.FORBIDDEN, message="a policy says no"):
        ci = world.install(min_runners=1)
        world.run(30)
        assert nothing_was_created(world, ci)
        assert (ci.ready.reason, "a policy says no" in ci.ready.message) == ("WriteRefused", True)
    ci.until_ready(within=15)


def test_a_finalizer_that_is_taken_off_is_put_back(world):
    ci = world.serve()
    world.cluster.patch(Kind.SET, ci.namespace, ci.name, {"metadata": {"finalizers": None}})
    world.until(lambda: finalizers(ci.object) == [FINALIZER], 2)
    world.until_done(ci.queue())


@each_bad_spec
def test_a_bad_spec_says_why_creates_nothing_and_heals(world, bad, reason, evidence, mended):
    ci = world.install(min_runners=1, spec=bad)
    ci.until_ready(reason, 30)
    world.run(30)
    assert (ci.ready.status, evidence in ci.ready.message) == ("False", True)
    assert nothing_was_created(world, ci)
    ci.edit(spec=mended)
    ci.until_ready(within=5)


@each_bad_spec
def test_a_serving_set_keeps_its_last_good_spec_and_can_be_deleted(world, bad, reason, evidence, mended):
    ci = world.serve(min_runners=1)
    warm, registered = names(ci.pods), ci.at_github
    ci.edit(spec=bad)
    ci.until_ready(reason, 30)
    assert "last good spec" in ci.ready.message
    assert (names(ci.pods), ci.status["observedGeneration"]) == (warm, 1)
    world.until_done([world.github.queue_job("ci") for _ in range(2)])
    ci.delete()
    ci.until_gone(30)
    assert registered.id not in world.github.scope().scale_sets


@each_bad_spec
def test_a_set_that_never_had_a_good_spec_can_be_deleted(world, bad, reason, evidence, mended):
    ci = world.install(spec=bad)
    ci.until_ready(reason)
    ci.uninstall()
    ci.until_gone(10)
    assert world.cluster.scan("Secret", ci.namespace) == []


def test_the_last_good_spec_survives_a_loss_of_the_log(world):
    ci = world.serve(min_runners=1, max_runners=3)
    image = image_of(only(ci.pods))
    ci.edit(spec=template({"name": "main", "image": "other"}))
    ci.until_ready("InvalidSpec")
    world.lose_log()
    jobs = ci.queue(5)
    world.until(lambda: len(ci.live_pods) == 3)
    assert {image_of(pod) for pod in ci.pods} == {image}
    world.until_done(jobs)


@pytest.mark.parametrize(
    ("keys", "evidence"),
    [
        (HALF_AN_APP, "github_app_private_key"),
        ({**HALF_AN_APP, "github_app_private_key": "not a key"}, "github_app_private_key"),
        ({"github_token": "revoked"}, "Bad credentials"),
    ],
)
def test_bad_credentials_are_tried_again_with_back_off_and_heal(world, keys, evidence):
    ci = world.install(credentials=keys)
    ci.until_ready("CredentialsRejected", 30)
    world.run(60)
    assert evidence in ci.ready.message
    assert ci.secret_name in ci.ready.message
    assert nothing_was_created(world, ci)
    tries = [each.at for each in world.worker.commands if isinstance(each.command, c.CheckAccess)]
    pauses = [later - earlier for earlier, later in itertools.pairwise(tries)]
    assert pauses[0] < 2 < 5 < pauses[-1]
    ci.remove_secret()
    ci.write_secret()
    ci.until_ready(within=30)


def test_a_group_that_is_created_later_is_found(world):
    ci = world.install(spec={"runnerGroup": "gpu"})
    ci.until_ready("RunnerGroupNotFound")
    ci.scope.add_group("gpu")
    ci.until_ready(within=30)
    assert ci.at_github.group.name == "gpu"
