"""GitHub as others have measured it: late, contradictory, and wrong about its own runners."""

import pytest

from events import commands as c
from events.failures import Cause
from sandbox.github.model import JobState
from specs.kube import names as keys
from tests.machines.support import (
    OTHER_URL,
    annotations,
    assert_survives,
    created,
    delete,
    events,
    failures,
    names,
    only,
    patch,
    reasons_within,
    start_job,
    times_of,
    until_online,
)
from tests.world import fates


def polls(world):
    """A held poll of this world asks again when it is woken, so one moment counts once."""
    return sorted({round(call.at) for call in world.queue_calls if call.operation == "poll"})


def marked_job(scale_set, job):
    return annotations(scale_set.pod_of(job)).get(keys.JOB_ID)


# A runner's job can change, and a completion proves nothing about its pod


@pytest.mark.parametrize("heard_first", [True, False])
def test_a_runner_whose_job_was_cancelled_keeps_the_next_one(make_world, heard_first):
    world = make_world(further_rights=True)
    ci = world.serve(min_runners=1, max_runners=1)
    [first] = ci.queue(duration_s=None)
    world.run(8 * heard_first)
    world.github.cancel_before_acceptance(first, runner_exits=False)
    world.run(2)
    [second] = ci.queue(duration_s=None)
    assert second.runner_name == first.runner_name

    world.until(lambda: marked_job(ci, second) == second.id, 10)
    world.until(lambda: only(ci.runners)["status"].get("jobId") == second.id, 10)
    with world.fail("remove_runner"):
        assert_survives(world, ci, second, 300)


def test_messages_about_an_earlier_job_do_not_end_the_present_one(make_world):
    world = make_world(further_rights=True)
    ci = world.serve(min_runners=1, max_runners=1)
    world.settings.started_message_delay_s = 30
    [first] = ci.queue(duration_s=None)
    world.settings.started_message_delay_s, world.settings.completed_message_delay_s = 0, 20
    world.github.cancel_before_acceptance(first, runner_exits=False)
    world.run(21)
    [second] = ci.queue(duration_s=None)

    world.run(200)
    assert marked_job(ci, second) == second.id
    assert not world.calls("remove_runner")


@pytest.mark.parametrize("removal_works", [True, False])
def test_a_job_that_runs_on_after_its_completion_is_marked_and_survives(make_world, removal_works):
    world = make_world(further_rights=True)
    ci = world.serve(min_runners=1)
    [job] = ci.queue(duration_s=None)
    world.github.report_completion_early(job)
    if not removal_works:
        world.fail("remove_runner")

    world.until(lambda: marked_job(ci, job) == job.id, 10)
    assert_survives(world, ci, job, 600)
    world.until(lambda: ci.pod_of(job) is None)
    assert not events(world, "JobLost")


def test_a_second_job_that_dies_before_it_is_heard_of_is_reported(world):
    ci = world.serve(min_runners=1, max_runners=1)
    first = start_job(world, ci)
    world.github.cancel_before_acceptance(first, runner_exits=False)
    world.run(2)
    world.settings.started_message_delay_s = 3
    [second] = ci.queue(duration_s=None)
    world.kubelet.kill_listener(ci.pod_of(second))

    world.until(lambda: events(world, "JobLost"), 150)
    assert only(events(world, "JobLost")).job.id == second.id


@pytest.mark.parametrize("named", [True, False])
def test_jobs_that_are_cancelled_before_their_runners_accept_them_blame_nobody(world, named):
    ci = world.serve(min_runners=1)
    world.settings.completion_wakes_poll = False
    world.settings.started_message_delay_s = 0 if named else 10**6
    for _ in range(5):
        until_online(world, ci, 1)
        [job] = ci.queue(duration_s=None)
        if not named:
            job.runner_name = None
        world.github.cancel_before_acceptance(job, runner_exits=True)
        world.run(2)

    assert reasons_within(world, ci, 200) == {"Serving"}
    assert not failures(ci)


# A start comes only with the next poll


def test_a_busy_pod_is_marked_within_ten_seconds(make_world):
    world = make_world(further_rights=True)
    ci = world.serve()
    world.kubelet.set_fate(fates.SlowStart(200))
    [job] = ci.queue(duration_s=None)
    world.until_running([job], 300)

    world.until(lambda: marked_job(ci, job), 10)


@pytest.mark.parametrize("running", [0, 1])
def test_a_set_that_expects_no_start_polls_once_a_hold(world, running):
    ci = world.serve(min_runners=1)
    world.until_done(ci.queue(3))
    world.until_running(ci.queue(running, duration_s=None))
    world.run(20)
    world.clear_records()

    world.run(500)
    assert 9 <= len(polls(world)) <= 11


def test_a_stale_counter_does_not_hurry_the_polls_for_ever(world):
    ci = world.serve(max_runners=0)
    ci.scope.skew_statistics(ci.at_github, 1)
    world.run(400)
    world.clear_records()

    world.run(500)
    assert len(polls(world)) <= 11


def test_runners_that_die_before_their_start_is_heard_of_lose_jobs_but_are_not_failing(world):
    ci = world.serve()
    jobs = ci.queue(4, duration_s=None)
    world.until_running(jobs)
    for job in jobs:
        world.kubelet.oom_kill(ci.pod_of(job))

    assert reasons_within(world, ci, 100) == {"Serving"}
    assert (len(events(world, "JobLost")), len(created(world)), failures(ci)) == (4, 4, [])


def test_a_dead_runner_that_github_calls_busy_is_no_failure_however_late_its_start_comes(world):
    ci = world.serve()
    world.settings.started_message_delay_s = 20
    [job] = ci.queue(duration_s=None)
    world.until_running([job])
    world.kubelet.oom_kill(ci.pod_of(job))

    world.until(lambda: events(world, "JobLost"))
    assert not failures(ci)


def test_a_crash_counts_even_if_github_cannot_be_asked(world):
    ci = world.serve(min_runners=1)
    with world.fail("github"):
        world.kubelet.oom_kill(only(ci.pods))
        world.until(lambda: failures(ci), 10)


def test_a_crash_does_not_count_against_a_template_that_came_meanwhile(world):
    ci = world.serve(min_runners=1)
    with world.hold(c.DeregisterRunner) as held:
        world.kubelet.oom_kill(only(ci.pods))
        world.until(lambda: held.commands)
        ci.set_image()
        world.run(2)

    world.run(30)
    assert not failures(ci)


@pytest.mark.parametrize("duration_s", [0.1, 3, 20])
def test_late_completions_cost_no_extra_pod(world, duration_s):
    world.settings.completion_wakes_poll = False
    ci = world.serve()
    world.until_done(ci.queue(4, duration_s))

    assert reasons_within(world, ci, 200) == {"Serving"}
    assert (len(created(world)), ci.pods) == (4, [])


# The cap on registrations


@pytest.mark.parametrize("status", [429, 400])
def test_a_cap_on_registrations_holds_up_nothing_else(world, status):
    world.settings.registration_cap_status = status
    ci, other = world.serve(min_runners=1), world.serve("other", url=OTHER_URL)
    ci.scope.registrations_capped_until = world.now + 2400
    jobs = ci.queue(2, duration_s=None)

    ci.until_ready("RateLimited")
    assert "registrations" in ci.ready.message and "credentials" not in ci.ready.message
    world.until_done(other.queue(3))
    world.finish(*jobs)
    world.until(lambda: not ci.runners)
    world.run(600)
    assert ci.ready.reason == "RateLimited"

    ci.scope.registrations_capped_until = 0
    world.until_done(jobs, 60)
    ci.until_ready()


# A runner that GitHub will not remove


def strand(world, scale_set):
    runner = only(scale_set.registrations)
    world.github.strand_runner(runner)
    return runner


@pytest.mark.parametrize("generation", ["broker", "pipelines"])
def test_an_offline_runner_that_is_refused_removal_is_replaced_and_tried_again(make_world, generation):
    world = make_world(generation=generation)
    ci = world.serve(min_runners=1, max_runners=2)
    runner = strand(world, ci)
    ci.set_image()

    world.until(lambda: len(ci.live_pods) == 2, 30)
    world.until_done(ci.queue(2))
    world.run(600)
    tries = times_of(world, "remove_runner")
    assert max(later - earlier for earlier, later in zip(tries, [*tries[1:], world.now], strict=True)) <= 60
    assert ci.ready.reason == "Serving" and runner.name in ci.ready.message
    assert runner.name in names(ci.live_pods)

    runner.stuck = False
    world.until(lambda: runner.name not in names(ci.runners), 60)


@pytest.mark.parametrize("generation", ["broker", "pipelines"])
def test_ready_names_such_a_runner_and_the_command_that_frees_its_place(make_world, generation):
    world = make_world(generation=generation)
    ci = world.serve(min_runners=1, max_runners=1)
    runner = strand(world, ci)
    jobs = ci.queue()

    world.until(lambda: f"`kubectl delete pod -n runners {runner.name}`" in ci.ready.message, 90)
    assert reasons_within(world, ci, 200) == {"JobsNotStarting"}
    delete(world, only(ci.pods))
    world.until_done(jobs, 30)
    ci.until_ready()


def test_a_deletion_names_such_a_runner(world):
    ci = world.serve(min_runners=1)
    runner = strand(world, ci)
    ci.uninstall()

    world.until(lambda: f"kubectl delete pod -n runners {runner.name}" in ci.ready.message)
    world.kubelet.oom_kill(only(ci.pods))
    runner.stuck = False
    ci.until_gone()


def test_a_runner_that_is_really_busy_costs_no_extra_pod_while_its_start_is_missing(world):
    ci = world.serve(min_runners=1, max_runners=3)
    world.settings.started_message_delay_s = 100
    [job] = ci.queue(duration_s=None)
    ci.edit(spec={"minRunners": 0})
    ci.set_image()
    world.run(30)
    world.clear_records()

    assert reasons_within(world, ci, 60) == {"Serving"}
    assert "kubectl" not in ci.ready.message and not created(world)
    assert_survives(world, ci, job)


def test_such_a_runner_ends_with_a_pod_that_stays_terminating(world):
    ci = world.serve(min_runners=1, max_runners=1)
    runner = strand(world, ci)
    ci.set_image()
    world.run(20)
    with world.kubelet.set_fate(fates.StuckTerminating()):
        delete(world, only(ci.pods))
        world.run(70)
        runner.stuck = False
        world.until(lambda: runner.name not in names(ci.runners), 15)


def test_such_a_runner_is_let_go_if_its_pod_goes_unwatched(world):
    ci = world.serve(min_runners=1, max_runners=1)
    strand(world, ci)
    pod = patch(world, only(ci.pods), metadata={"labels": {keys.RUNNER_POD_LABEL: None}})
    ci.set_image()
    world.run(20)
    delete(world, pod)

    world.until_done(ci.queue(), 150)


# A session that fails in an unknown way


@pytest.mark.parametrize("how", ["poll", "token", "resume"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_session_that_keeps_failing_is_replaced(world, how, restart):
    ci = world.serve()
    broken = ci.session
    ci.scope.break_session(broken, how)
    if restart:
        world.crash_listener()
    jobs = ci.queue()

    assert "InvalidSpec" not in reasons_within(world, ci, 30)
    assert ci.session is not broken and len(world.calls("delete_session")) == 1
    assert (jobs[0].result, ci.ready.reason) == ("succeeded", "Serving")


@pytest.mark.parametrize("how", ["poll", "resume"])
def test_a_failing_session_that_cannot_be_deleted_is_left_to_lapse(world, how):
    ci = world.serve()
    world.fail("delete_session")
    ci.scope.break_session(ci.session, how)

    world.until_done(ci.queue(), 180)


def test_sessions_that_all_fail_are_reported_without_a_break_and_not_as_the_spec(world):
    ci = world.serve()
    with world.fail("poll", cause=Cause.INVALID, message="HTTP 400: unheard of"):
        ci.until_ready("ServiceUnavailable", 15)
        assert reasons_within(world, ci, 300) == {"ServiceUnavailable"}
        assert "unheard of" in ci.ready.message and "spec" not in ci.ready.message
        assert 5 <= len(world.calls("delete_session")) <= 20

    ci.until_ready(within=20)


# Offers, which an enterprise server makes once


@pytest.mark.parametrize("restart", ["nothing", "listener", "session", "log"])
def test_an_offer_to_a_paused_set_is_acquired_once_there_is_room(make_world, restart):
    world = make_world(generation="pipelines")
    ci = world.serve(annotations={keys.PAUSED: "false"})
    ci.edit(annotations={keys.PAUSED: "true"})
    world.run(5)
    [job] = ci.queue()
    ci.scope.jobs.offer_regardless(ci.at_github)
    world.run(5)
    if restart == "session":
        ci.scope.forget_session(ci.at_github)
    elif restart != "nothing":
        world.crash_listener()
    if restart == "log":
        world.lose_log()
    world.run(60)
    assert job.state is JobState.AVAILABLE

    with world.fail("acquirable_jobs", times=1):
        ci.edit(annotations={keys.PAUSED: None})
        world.until_done([job], 30)


def test_offers_that_come_in_messages_are_not_listed(make_world):
    world = make_world(generation="pipelines")
    world.until_done(world.serve().queue(10))
    assert not world.calls("acquirable_jobs")


# Jobs that GitHub still counts


@pytest.mark.parametrize("accident", ["oom_kill", "kill_listener", "lose_node"])
@pytest.mark.parametrize("lose_log", [False, True])
def test_new_jobs_get_the_places_of_lost_ones(world, accident, lose_log):
    ci = world.serve(max_runners=2)
    for job in [start_job(world, ci) for _ in range(2)]:
        world.run(6)
        getattr(world.kubelet, accident)(ci.pod_of(job))
    if lose_log:
        world.run(3)
        world.lose_log()
    jobs = ci.queue(3, duration_s=None)

    world.until_running(jobs[:2], 30)
    world.run(300)
    assert (jobs[2].state, len(ci.live_pods)) == (JobState.QUEUED, 2)
    world.run(400)
    assert ci.session.capacity == 2


def test_a_full_set_whose_jobs_end_well_never_asks_for_more(world):
    ci = world.serve(max_runners=3)
    world.settings.completed_message_delay_s = 2
    world.until_done(ci.queue(20, duration_s=7))
    assert {order.capacity for order in world.commands(c.HoldSession)} == {3}
