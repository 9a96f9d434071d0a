import re

import pytest

from tests.replay.record_examples import INCIDENTS, play
from tests.replay.recording import exported
from tests.replay.support import lines_of, timeline_of, verified
from tests.world import HOST, World, fates

PRIVATE = ("hunter2-literal", "listener-literal", "Umbrella", "vaccine", "Ship the cure", "other-private")
RUNNER = {
    "name": "runner",
    "image": "images.example.invalid/runner:1",
    "env": [{"name": "A", "value": "hunter2-literal"}],
}
SPEC = {
    "template": {"spec": {"containers": [RUNNER]}},
    "listenerTemplate": {
        "spec": {"containers": [{"name": "listener", "env": [{"name": "B", "value": "listener-literal"}]}]}
    },
}


def leaks(log):
    return [word for word in PRIVATE if word.lower().encode() in log.lower()]


def serving(scope):
    world = World(further_rights=True)
    return world, world.serve(url=f"{HOST}/{scope}", min_runners=1, spec=SPEC)


@pytest.fixture(scope="module")
def eventful():
    """Jobs run, one is lost, a new epoch adopts another, pods repeat private words, and the set moves."""
    world, ci = serving("Umbrella/vaccine")
    jobs = ci.queue(2, duration_s=None, name="Ship the cure")
    world.until_running(jobs)
    world.run(3)
    world.lose_log()
    world.run(5)
    world.kubelet.oom_kill(ci.pod_of(jobs[0]))
    world.finish(jobs[1])
    words = "A=hunter2-literal\nRunning job: Ship the cure\ncloning umbrella/vaccine.git"
    with world.kubelet.set_fate(fates.Crash(message=words)):
        ci.edit(spec={"minRunners": 4})
        ci.until_ready("RunnersFailing")
    ci.edit(spec={"githubConfigUrl": f"{HOST}/Umbrella/other-private"})
    world.until(lambda: ci.listeners and "other" in ci.listeners[0]["spec"]["githubConfigUrl"], within=1800)
    world.run(5)
    return world, ci


@pytest.mark.parametrize("since", [None, "+6s"])
def test_nothing_private_is_left_and_the_log_still_verifies(eventful, since):
    world, ci = eventful
    plain, masked = (exported(ci, world, since=since, redact=redact) for redact in (False, True))
    assert (leaks(plain), leaks(masked)) == (list(PRIVATE), [])
    assert verified(masked) == verified(plain)


def test_fallback_patches_and_a_canarys_last_words_are_masked_too():
    world = World()
    fallback = "- containers: [{name: runner, env: [{name: C, value: other-private}]}]"
    ci = world.serve(spec=SPEC, annotations={"arcfold/fallback": fallback, "arcfold/rollout": "canary"})
    with world.kubelet.set_fate(fates.Crash(message="A=hunter2-literal")):
        ci.set_image()
        ci.until_ready("RolloutFailing")
    plain, masked = (exported(ci, world, redact=redact) for redact in (False, True))
    assert (len(leaks(plain)), leaks(masked)) == (3, [])
    assert verified(masked) == verified(plain)


def test_a_listeners_name_no_longer_gives_a_guessed_url_away(eventful):
    world, ci = eventful
    plain, masked = (
        set(re.findall(rb"ci-\w+-listener", exported(ci, world, redact=redact))) for redact in (False, True)
    )
    assert len(plain) == len(masked) == 2
    assert not plain & masked


def test_masks_are_alike_within_an_export_and_differ_between_two():
    world, ci = serving("Umbrella")
    world.until_done([*ci.queue(2, name="build"), *ci.queue(name="runner")])

    def jobs():
        moments = timeline_of(exported(ci, world, redact=True), "--all")
        return [each["update"]["job"] for each in moments if each["text"].startswith("assigned")]

    one, other = jobs(), jobs()
    assert one[0]["name"] == one[1]["name"] != one[2]["name"]
    assert one[0]["name"] != other[0]["name"]
    assert re.fullmatch(r"owner-\w{10}/repo-\w{10}", one[0]["repository"])


@pytest.mark.parametrize(
    "scope", ["Umbrella", "enterprises/Umbrella", "Umbrella/.vaccine", "Umbrella/vaccine" + "x" * 70]
)
def test_each_form_of_url_is_masked_and_verifies(scope):
    world, ci = serving(scope)
    world.until_done(ci.queue(repository="Umbrella/vaccine"))
    masked = exported(ci, world, redact=True)
    assert leaks(masked) == []
    assert verified(masked)


@pytest.mark.parametrize("name", INCIDENTS)
def test_each_incident_verifies_when_redacted(name):
    world, ci = play(name)
    masked = exported(ci, world, redact=True)
    assert b"example-org" not in masked
    assert lines_of(masked)[0]["redacted"]
    assert verified(masked) == verified(exported(ci, world))
