"""When runners fail alike, the set backs off as a whole, says why, and recovers by itself."""

import itertools

import pytest

from events import commands as c
from events.failures import Cause
from sandbox.manifests import RUNNER_IMAGE
from tests.machines.support import (
    FIXED,
    created,
    delete,
    events,
    most_within,
    online,
    only,
    start_job,
    template,
    times_of,
    until_online,
)
from tests.world import NAMESPACE, fates

NO_ACCOUNT = 'error looking up service account runners/ci: serviceaccount "ci" not found'
WITH_INIT = template(initContainers=[{"name": "init", "image": "busybox"}])

# How to cause it, the reason, and the evidence in the message.
CAUSES = {
    "crash": (
        lambda w: w.kubelet.set_fate(fates.Crash()),
        "RunnersFailing",
        ("code 1", "sudo", RUNNER_IMAGE),
    ),
    "init": (lambda w: w.kubelet.set_fate(fates.InitFails()), "RunnersFailing", ("container init", "code 1")),
    "exit 0": (lambda w: w.kubelet.set_fate(fates.ExitsWithoutWorking()), "RunnersFailing", ("code 0",)),
    "admission": (
        lambda w: w.fail("create Pod", Cause.INVALID, message="denied"),
        "PodsRefused",
        ("denied",),
    ),
    "account": (
        lambda w: w.fail("create Pod", Cause.FORBIDDEN, message=NO_ACCOUNT),
        "PodsRefused",
        (NO_ACCOUNT,),
    ),
    "outage": (
        lambda w: w.fail("generate_jit_config", message="HTTP 503"),
        "ServiceUnavailable",
        ("HTTP 503",),
    ),
}


@pytest.mark.parametrize(("cause", "reason", "evidence"), CAUSES.values(), ids=CAUSES)
def test_it_says_why_probes_with_one_runner_and_recovers(world, cause, reason, evidence):
    ci = world.serve(spec=WITH_INIT)
    with cause(world):
        ci.edit(spec={"minRunners": 4})
        ci.until_ready(reason, within=30)
        world.run(60)
        world.clear_records()
        world.run(75)
        assert all(words in ci.ready.message for words in evidence), ci.ready.message
        assert ci.status["currentRunners"] <= 1
        assert len(ci.registrations) <= 1
        pauses = [b - a for a, b in itertools.pairwise(times_of(world, "generate_jit_config"))]
        assert (9 if reason == "ServiceUnavailable" else 29) < min(pauses) <= max(pauses) < 40
    until_online(world, ci, 4, within=60)
    ci.until_ready(within=2)


@pytest.mark.parametrize("probing", [False, True])
def test_a_new_template_is_tried_at_once(world, probing):
    world.kubelet.set_fate(fates.Crash(), image=RUNNER_IMAGE)
    ci = world.install(min_runners=3)
    world.run(90)
    world.until(lambda: bool(ci.live_pods) == probing)
    ci.set_image()
    until_online(world, ci, 3, within=3)


def test_failures_of_an_old_template_do_not_count_against_the_new_one(world):
    world.kubelet.set_fate(fates.Crash(), times=2)
    ci = world.serve(min_runners=1)
    world.kubelet.set_fate(fates.Crash(), times=2)
    ci.set_image()
    until_online(world, ci, 1, within=5)
    world.run(5)
    assert events(world, "RunnersFailing") == []


def test_a_probe_that_is_refused_as_too_old_parks_the_set(world):
    with world.kubelet.set_fate(fates.Crash()):
        ci = world.install(min_runners=3)
        ci.until_ready("RunnersFailing")
    world.kubelet.set_fate(fates.Deprecated())
    ci.until_ready("RunnerOutdated", 10)


def test_an_earlier_runner_that_is_refused_during_the_back_off_parks_the_set(world):
    world.kubelet.set_fate(fates.Deprecated(after_s=6))
    ci = world.serve(min_runners=1)
    world.fail("create Pod", Cause.INVALID)
    ci.edit(spec={"minRunners": 4})
    ci.until_ready("PodsRefused")
    ci.until_ready("RunnerOutdated", 5)


def test_a_slow_runner_that_works_ends_the_back_off_without_a_probe(world):
    ci = world.serve()
    with world.hold(c.CreatePod, times=1), world.fail("create Pod", Cause.INVALID):
        ci.edit(spec={"minRunners": 4})
        ci.until_ready("PodsRefused")
    until_online(world, ci, 4, within=2)


def test_a_runner_that_exits_0_is_no_evidence_against_a_new_template(world):
    world.kubelet.set_fate(fates.ExitsWithoutWorking(), image=RUNNER_IMAGE)
    ci = world.install(min_runners=3)
    world.run(2.5)
    ci.set_image()
    until_online(world, ci, 3, within=2)
    world.run(40)
    assert events(world, "RunnersFailing") == []


@pytest.mark.parametrize(("wanted", "after_s"), [(1, 0.1), (25, 0.1), (10, 5)])
def test_runners_that_exit_0_without_working_cost_at_most_20_registrations_a_minute(world, wanted, after_s):
    ci = world.serve()
    world.kubelet.set_fate(fates.ExitsWithoutWorking(after_s=after_s))
    ci.queue(wanted)
    ci.until_ready("RunnersFailing", within=30 + 3 * after_s)
    world.run(120)
    # The first runner for each job is no waste that could have been known of.
    assert most_within(times_of(world, "generate_jit_config")[wanted:], 60) <= 20


def test_the_last_output_of_a_runner_that_exits_0_is_quoted_given_the_right(make_world):
    world = make_world(further_rights=True)
    world.kubelet.set_fate(fates.ExitsWithoutWorking(message="version v2.300.0 is deprecated"))
    ci = world.install(min_runners=3)
    ci.until_ready("RunnersFailing", 30)
    assert "v2.300.0 is deprecated" in ci.ready.message


def test_a_token_in_a_runners_last_words_is_scrubbed(world):
    ci = world.install(min_runners=3)
    world.kubelet.set_fate(fates.Crash(message="x" * 5000 + f"\nusing {ci.token} failed"))
    ci.until_ready("RunnersFailing", 30)
    assert ("failed" in ci.ready.message, ci.token in ci.ready.message) == (True, False)
    assert len(ci.ready.message) < 1200


@pytest.mark.parametrize("delay_s", [0.5, 3, 20])
def test_a_job_that_ends_before_its_started_message_is_no_failure(world, delay_s):
    world.settings.started_message_delay_s = world.settings.completed_message_delay_s = delay_s
    ci = world.serve()
    world.until_done(ci.queue(5, duration_s=0.1))
    world.run(90)
    assert [each.reason for each in world.events] == ["Serving"]
    assert len(created(world)) == 5


def test_runners_that_github_deregisters_at_once_are_failures_too(world):
    ci = world.serve(min_runners=3)
    for runner in ci.registrations:
        ci.scope.remove_runner(runner.id)
    ci.until_ready("RunnersFailing", 35)
    until_online(world, ci, 3)


@pytest.mark.parametrize("mishap", ["lose_log", "stop_listening"])
def test_a_job_that_may_have_been_missed_is_no_failure(world, mishap):
    ci = world.serve(min_runners=3)
    world.settings.started_message_delay_s = world.settings.completed_message_delay_s = 600
    world.lose_log() if mishap == "lose_log" else world.fail("poll")
    world.run(2)
    world.until_done(ci.queue(3, duration_s=1))
    world.run(40)
    assert not ci.fold.state.streak


def test_a_drained_node_is_no_failure(world):
    ci = world.serve(min_runners=4)
    for pod in ci.pods:
        delete(world, pod)
    world.run(1)
    until_online(world, ci, 4, within=3)
    world.run(40)
    assert events(world, "RunnersFailing") == []


@pytest.mark.parametrize("busy", [False, True])
def test_a_pod_that_is_stuck_terminating_is_not_capacity(world, busy):
    ci = world.serve(min_runners=1, max_runners=1)
    if busy:
        start_job(world, ci)
    world.kubelet.set_fate(fates.StuckTerminating(), times=1)
    stuck = only(ci.pods)
    delete(world, stuck)
    world.until(lambda: online(ci), 5)
    world.run(120)
    assert (len(ci.pods), ci.status["currentRunners"], ci.status["runningEphemeralRunners"]) == (2, 1, 1)
    assert len(events(world, "JobLost")) == busy


def test_a_full_quota_is_named_and_runners_follow_as_room_frees(world):
    ci = world.serve()
    world.cluster.pod_quota[NAMESPACE] = 2
    jobs = ci.queue(8, duration_s=40)
    ci.until_ready("PodsRefused", 30)
    world.run(30)
    assert "limited: pods=2" in ci.ready.message
    assert len(ci.registrations) <= 3
    world.until_done(jobs, within=4 * 45 - 30)
    assert len(world.calls("generate_jit_config")) <= 2 * len(jobs)
    ci.until_ready(within=10)


def test_a_runner_that_waits_for_quota_is_renewed_and_goes_when_unwanted(world):
    world.cluster.pod_quota[NAMESPACE] = 0
    ci = world.install(min_runners=1, annotations={"arcfold/start-timeout": "30s", **FIXED})
    world.run(45)
    assert (len(world.calls("generate_jit_config")), len(ci.registrations)) == (2, 1)
    ci.edit(spec={"minRunners": 0})
    world.until(lambda: not ci.registrations, 10)
    ci.until_ready(within=5)
