"""What the set does and says when its session, its credentials or its rate limit give trouble."""

import pytest

from events import commands as c
from events.failures import Cause
from tests.machines.support import delete, events, only, times_of, until_online

NO_PERMISSION = "Resource not accessible by integration"


def test_a_forgotten_session_is_opened_again_in_place(world):
    ci = world.serve()
    listener = only(ci.listeners)
    world.clear_records()
    ci.scope.forget_session(ci.at_github)
    world.until_running(ci.queue(), within=5)
    assert (world.commands(c.RegisterScaleSet), world.events) == ([], [])
    assert only(ci.listeners)["metadata"]["uid"] == listener["metadata"]["uid"]
    assert only(ci.listeners)["status"]["sessionId"] == ci.session.id


@pytest.mark.parametrize("log_lost", [False, True])
def test_a_restarted_listener_resumes_the_recorded_session(world, log_lost):
    ci = world.serve()
    session = ci.session
    world.listener.stop()
    if log_lost:
        world.lose_log()
        world.run(1)
    world.listener.start()
    world.until_running(ci.queue(), within=5)
    assert ci.session is session


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_conflict_is_reported_with_its_holder_after_100_s(world, from_the_start):
    scope = world.github.scope()
    at_github = scope.create_scale_set("ci")
    ci = world.install() if from_the_start else world.serve()
    scope.hold_session(at_github, "other-cluster")
    assert ci.until_ready("SessionConflict", 110) >= 100
    assert "other-cluster" in ci.ready.message
    scope.forget_session(at_github)
    ci.until_ready(within=10)


def test_a_short_conflict_timeout_is_kept(world):
    ci = world.serve(annotations={"arcfold/conflict-timeout": "3s"})
    ci.scope.hold_session(ci.at_github, "other-cluster")
    assert ci.until_ready("SessionConflict", 5) >= 3


def test_a_short_outage_is_not_reported(world):
    ci = world.serve()
    with world.fail("poll"):
        world.run(3)
    world.run(30)
    assert [each.reason for each in world.events] == ["Serving"]
    world.until_done(ci.queue())


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_long_outage_is_reported_in_githubs_words(world, from_the_start):
    ci = world.install() if from_the_start else world.serve()
    with world.fail(("poll", "create_session"), message="HTTP 502"):
        ci.until_ready("ServiceUnavailable", 30)
        assert "HTTP 502" in ci.ready.message
    ci.until_ready(within=30)


def test_an_outage_that_turns_into_a_conflict_is_reported_as_one(world):
    ci = world.serve()
    with world.fail("poll"):
        ci.until_ready("ServiceUnavailable")
        ci.scope.hold_session(ci.at_github, "other-cluster")
    ci.until_ready("SessionConflict", 140)


TROUBLES = {
    "never opened": (
        lambda world, ci: world.fail("create_session") and ci.scope.forget_session(ci.at_github),
        60,
    ),
    "interrupted": (lambda world, ci: world.fail("poll"), 1),
    "failing": (lambda world, ci: world.fail("poll"), 20),
    "contested": (lambda world, ci: ci.scope.hold_session(ci.at_github, "other"), 20),
    "conflicted": (lambda world, ci: ci.scope.hold_session(ci.at_github, "other"), 110),
}


@pytest.mark.parametrize(("trouble", "seconds"), TROUBLES.values(), ids=TROUBLES)
def test_a_troubled_session_still_follows_edits_and_does_not_hold_a_deletion(world, trouble, seconds):
    ci = world.serve()
    trouble(world, ci)
    world.run(seconds)
    ci.edit(spec={"maxRunners": 3})
    world.until(lambda: world.commands(c.HoldSession)[-1].capacity == 3, 1)
    ci.delete()
    world.until(lambda: world.commands(c.DeleteScaleSet), 15)
    world.faults.clear()
    ci.until_gone(110)


def test_a_deletion_does_not_wait_for_a_listener_process_that_is_down(world):
    ci = world.serve()
    world.listener.stop()
    ci.delete()
    ci.until_gone(15)
    assert ci.at_github is None


def test_without_a_listener_process_the_set_is_not_ready_and_says_so(world):
    world.listener.stop()
    ci = world.install()
    world.run(30)
    assert (ci.ready.reason, "arcfold listen" in ci.ready.message) == ("Reconciling", True)


def test_a_rate_limit_is_reported_and_waited_out(world):
    ci = world.serve()
    world.fail("generate_jit_config", Cause.RATE_LIMITED, times=1, retry_after_s=120)
    jobs = ci.queue()
    ci.until_ready("RateLimited", 30)
    world.until_done(jobs, within=140)
    first, second = times_of(world, "generate_jit_config")
    assert second - first >= 120


def test_a_rewritten_secret_is_read_on_the_first_refusal(world):
    ci = world.serve()
    ci.write_secret()
    world.revoke(ci.token)
    world.until_running(ci.queue(), within=3)
    assert events(world, "CredentialsRejected") == []


def test_a_revoked_token_is_reported_and_heals_when_it_is_replaced(world):
    ci = world.serve()
    world.revoke(ci.token)
    jobs = ci.queue()
    ci.until_ready("CredentialsRejected", 30)
    world.run(60)
    ci.write_secret()
    world.until_done(jobs, within=30)
    ci.until_ready(within=15)


def test_dead_runners_that_cannot_be_deregistered_free_their_slots(world):
    ci = world.serve(min_runners=2, max_runners=2)
    dead = ci.registrations
    with world.fail("remove_runner", Cause.CREDENTIALS_REJECTED, message=NO_PERMISSION):
        for pod in ci.pods:
            world.kubelet.oom_kill(pod)
        ci.until_ready("CredentialsRejected", 30)
        until_online(world, ci, 2, within=10)
        world.run(30)
        assert NO_PERMISSION in ci.ready.message
        assert (ci.status["currentRunners"], ci.status["failedEphemeralRunners"]) == (2, 2)
    ci.until_ready(within=15)
    world.run(10)
    assert ([each.registered for each in dead], len(ci.runners)) == ([False, False], 2)


def test_hanging_registrations_of_one_set_keep_no_other_waiting(world):
    slow, other = world.serve("slow"), world.serve("other")
    hold = world.hold(c.RegisterRunner, of=slow)
    slow.queue(100)
    world.run(5)
    world.until_running(other.queue(), within=2)
    assert 0 < len(hold.commands) <= 10


def test_nothing_scales_down_before_there_are_statistics(world):
    ci = world.serve()
    world.settings.started_message_delay_s = 600
    jobs = ci.queue(2, duration_s=None)
    world.until_running(jobs)
    with world.fail("get_scale_set"):
        delete(world, only(ci.listeners))
        world.run(60)
    assert world.calls("remove_runner") == []
