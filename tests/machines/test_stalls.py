"""Serving is earned, and losing the log forgets no trouble."""

import pytest

from events import commands as c
from events.failures import Cause
from specs.kube import names
from tests.machines.support import created, delete, events, hold_with_foreign_finalizer, only, reasons_within
from tests.world import fates
from workers.metrics.summary import summarize

LIMIT = {"arcfold/job-wait-limit": "30s"}


def since(scale_set):
    return scale_set.status["conditions"][0]["lastTransitionTime"]


def test_a_job_that_waits_for_no_known_cause_ends_serving_and_the_holdup_is_named(world):
    ci = world.serve(max_runners=1, annotations=LIMIT)
    world.kubelet.set_fate(fates.HangsAfterJob(), times=1)
    with world.hold(c.DeregisterRunner):
        world.until_done(ci.queue())
        jobs = ci.queue()
        assert 29 <= ci.until_ready("Stalled") <= 31
        assert (
            f"EphemeralRunner {only(ci.registrations or ci.fold.state.runners.values()).name}"
            in ci.ready.message
        )
        world.run(60)
        assert "phase Retiring, and its call DeregisterRunner has no answer yet" in ci.ready.message

    world.until_running(jobs)
    ci.until_ready(within=7)


def test_a_stall_ends_once_the_overdue_job_is_gone_although_others_wait(world):
    ci = world.serve(max_runners=2, annotations={**LIMIT, "arcfold/exit-grace": "1h"})
    world.kubelet.set_fate(fates.HangsAfterJob(), times=2)
    world.until_done(ci.queue(2))
    [old] = ci.queue()
    ci.until_ready("Stalled")
    ci.queue()
    world.cancel(old)
    ci.until_ready(within=2)


def test_jobs_that_wait_behind_the_maximum_are_no_stall(world):
    ci = world.serve(max_runners=3, annotations=LIMIT)
    with world.kubelet.set_fate(fates.SlowStart(5)):
        ci.queue(3, duration_s=None)
        world.run(1)
        ci.edit(spec={"maxRunners": 1})
        world.run(5)
    assert reasons_within(world, ci, 200) == {"Serving"}


def test_a_busy_set_that_missed_one_start_is_not_stalled(world):
    ci = world.serve(annotations=LIMIT | {"arcfold/spare-delay": "1h"})
    world.settings.started_message_delay_s = 10**6
    world.until_running(ci.queue(duration_s=None))
    world.settings.started_message_delay_s = 0
    for _ in range(20):
        ci.queue(duration_s=3)
        assert reasons_within(world, ci, 4) == {"Serving"}


@pytest.mark.parametrize("lose_log", [False, True])
def test_reconciling_for_two_minutes_is_a_stall(world, lose_log):
    ci = world.serve()
    hold_with_foreign_finalizer(world, runner_set := only(ci.runner_sets))
    delete(world, runner_set)
    world.run(60)
    if lose_log:
        world.lose_log()

    assert 55 <= ci.until_ready("Stalled", 65) <= 61
    assert "EphemeralRunnerSet ci is in phase L" in ci.ready.message
    world.cluster.patch("EphemeralRunnerSet", "runners", "ci", {"metadata": {"finalizers": None}})
    ci.until_ready(within=5)


@pytest.mark.parametrize("lose_log", [False, True])
@pytest.mark.parametrize("calls", ["github", "create_scale_set"])
def test_a_failure_that_should_pass_and_does_not_is_a_stall(world, calls, lose_log):
    with world.fail(calls, Cause.SCALE_SET_GONE, message="there is no such scale set"):
        ci = world.install()
        assert ci.until_ready("Stalled", 125) >= 119
        if lose_log:
            world.lose_log()
        assert reasons_within(world, ci, 30) == {"Stalled"}
        assert "there is no such scale set" in ci.ready.message
    ci.until_ready()


def test_runners_that_github_will_not_remove_are_reported_without_a_break_across_epochs(world):
    ci = world.serve(min_runners=2, max_runners=2)
    for runner in ci.registrations:
        world.github.strand_runner(runner)
    ci.queue(2)
    world.until(lambda: "refuses to remove" in ci.ready.message, 90)
    began = since(ci)
    world.lose_log()
    assert (reasons_within(world, ci, 100), since(ci)) == ({"JobsNotStarting"}, began)


def hung_runner(world, scale_set):
    scale_set.edit(spec={"maxRunners": 1}, annotations={**LIMIT, "arcfold/spare-delay": "5m"})
    held, rule = world.hold(c.DeregisterRunner), world.kubelet.set_fate(fates.HangsAfterJob())
    world.until_done(scale_set.queue())
    world.run(7)
    return lambda: (rule.clear(), held.release())


def full_quota(world, scale_set):
    world.cluster.pod_quota["runners"] = 0
    return world.cluster.pod_quota.clear


def other_client(world, scale_set):
    scale_set.scope.hold_session(scale_set.at_github, "another-controller")
    return lambda: scale_set.scope.forget_session(scale_set.at_github)


TROUBLES = {
    "RunnersFailing": lambda world, _: world.kubelet.set_fate(fates.Crash()).clear,
    "PodsNotStarting": lambda world, _: world.kubelet.set_fate(fates.Unschedulable()).clear,
    "PodsRefused": full_quota,
    "ServiceUnavailable": lambda world, _: world.fail("github").clear,
    "RateLimited": lambda world, _: world.fail("generate_jit_config", Cause.REGISTRATIONS_CAPPED).clear,
    "SessionConflict": other_client,
    "JobsNotStarting": lambda world, _: world.kubelet.set_fate(fates.NeverConnects()).clear,
    "Stalled": hung_runner,
}


@pytest.mark.parametrize("reason", TROUBLES)
def test_a_diagnosis_and_its_since_outlive_the_log(world, reason):
    world.settings.max_reassignments = 100
    ci = world.serve()
    mend = TROUBLES[reason](world, ci)
    jobs = ci.queue()
    ci.until_ready(reason, 400)
    began = since(ci)
    world.run(20)

    world.lose_log()
    assert (reasons_within(world, ci, 80), since(ci)) == ({reason}, began)
    mend()
    world.until_done(jobs, 150)
    ci.until_ready(within=30)


def test_a_set_that_backs_off_goes_on_with_single_probes(world):
    ci = world.serve()
    world.kubelet.set_fate(fates.Crash())
    ci.queue(20)
    ci.until_ready("RunnersFailing")
    world.run(100)
    world.until(lambda: not ci.runners)
    world.clear_records()

    world.lose_log()
    world.run(20)
    assert 1 <= len(created(world)) <= 3


@pytest.mark.parametrize("how", ["idle", "a job", "an edit"])
def test_trouble_that_ended_meanwhile_is_not_carried_on(world, how):
    ci = world.serve(min_runners=1)
    with world.fail("github"):
        ci.until_ready("ServiceUnavailable")
        world.worker.stop()
    world.lose_log()
    world.worker.start()
    world.run(0.5)
    if how == "a job":
        ci.queue()
    elif how == "an edit":
        ci.edit(spec={"maxRunners": 3})
    ci.until_ready(within=25)


@pytest.mark.parametrize("listener_dies", [False, True])
def test_the_oldest_wait_and_the_start_timeout_outlive_the_log(world, listener_dies):
    world.settings.max_reassignments = 100
    ci = world.serve()
    world.kubelet.set_fate(fates.Unschedulable())
    [job], began = ci.queue(), world.now
    world.run(200)
    if listener_dies:
        world.crash_listener()
    world.lose_log()
    world.run(5)

    assert summarize(ci.fold.picture()).oldest_waiting_at == pytest.approx(began, abs=1.5)
    assert ci.until_ready("PodsNotStarting", 100) >= 90
    world.until(lambda: world.calls("remove_runner"), 610)
    assert (world.now - began, job.started_at) == (pytest.approx(900, abs=2), None)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("arcfold/pause", "paused"),
        ("arcfold.io/schedule", "schedule"),
        ("ArcFold/startTimeout", "start-timeout"),
    ],
)
def test_a_mistyped_annotation_gets_one_warning_with_the_nearest_name(world, typed, meant):
    ci = world.serve(annotations={typed: "true", names.DRAIN_PROTECTION: "true", "example.com/x": "y"})
    world.until_done(ci.queue())

    words = f"The annotation {typed} is unknown, and has no effect; the nearest is arcfold/{meant}."
    assert [each.message for each in events(world, "UnknownAnnotation")] == [words]
    assert ci.ready.reason == "Serving" and words in ci.ready.message
    ci.edit(annotations={typed: None})
    world.until(lambda: "unknown" not in ci.ready.message, 5)


def test_a_schedule_may_hold_comments(world):
    text = "# office hours; by team\ndaily 00:00-24:00 UTC min=2  # was: min=5; max=1\n"
    assert len(world.serve(annotations={names.SCHEDULE: text}).pods) == 2


def test_a_cause_that_the_new_epoch_does_not_find_is_not_carried_for_ever(world):
    ci = world.serve()
    with world.fail("generate_jit_config"):
        ci.queue()
        ci.until_ready("ServiceUnavailable")
        world.hold(c.CreateRunner)
        world.lose_log()

    assert ci.until_ready("Serving", 160) >= 150
    ci.until_ready("Stalled", 150)
    assert "is in phase Creating, and its call CreateRunner has no answer yet" in ci.ready.message
