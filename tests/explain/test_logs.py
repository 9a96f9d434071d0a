"""Each failure known from the field, injected under the real machines, and explained from the log."""

import pytest

from events.commands import RegisterRunner
from events.facts import Entry, PictureComplete, SessionClosed
from events.failures import Cause
from tests.explain.support import as_log, explain, reasons, report
from tests.world import fates


def log_of(world, ci):
    """With a last entry that shows the time, which a live `explain` takes from the clock."""
    entries = ci.log
    return as_log([*entries, Entry(len(entries) + 1, world.now, PictureComplete())], ci.key)


def told(world, ci):
    return report(log_of(world, ci))


def test_jobs_that_wait_only_for_max_runners_are_no_fault(world):
    ci = world.serve("ci", max_runners=2)
    jobs = ci.queue(5, None)
    world.until_running(jobs[:2])
    world.run(5)
    found = told(world, ci)
    assert (found["ok"], reasons(found, "notes"), found["earlier"]) == (True, ["AtMaxRunners"], [])


@pytest.mark.parametrize(
    ("target", "cause", "reason"),
    [
        ("poll", Cause.UNAVAILABLE, "ServiceUnavailable"),
        ("github", Cause.SESSION_CONFLICT, "SessionConflict"),
        ("github", Cause.RATE_LIMITED, "RateLimited"),
        ("github", Cause.CREDENTIALS_REJECTED, "CredentialsRejected"),
    ],
)
def test_a_failing_service_is_told_now_and_once_it_has_passed(world, target, cause, reason):
    ci = world.serve("ci")
    with world.fail(target, cause, message="in its own words"):
        ci.until_ready(reason, within=300)
        problem = told(world, ci)["problems"][0]
    assert (problem["reason"], "in its own words" in problem["evidence"][0]) == (reason, True)
    ci.until_ready(within=300)
    found = told(world, ci)
    [episode] = [each for each in found["earlier"] if each["reason"] == reason]
    assert (found["ok"], episode["since"]) == (True, problem["since"])


def test_a_forgotten_session_is_told(world):
    ci = world.serve("ci")
    with world.fail("poll", Cause.SESSION_GONE, times=1):
        world.run(200)
    found = told(world, ci)
    assert found["ok"]
    assert "SessionInterrupted" in reasons(found, "earlier")


def test_a_scale_set_that_was_deleted_at_github_is_told(world):
    ci = world.serve("ci")
    ci.delete_at_github()
    world.until_done(ci.queue(1), 200)
    assert "ScaleSetGone" in reasons(told(world, ci), "earlier")


def test_a_controller_that_stopped_is_told(world):
    ci = world.serve("ci")
    last = [(0, SessionClosed(ci.at_github.id, "the listener process stopped")), (60, PictureComplete())]
    entries = [Entry(len(ci.log) + n, world.now + wait, event) for n, (wait, event) in enumerate(last, 1)]
    assert reasons(report(as_log([*ci.log, *entries], ci.key))) == ["NoController"]


def test_hanging_registrations_are_told_before_they_time_out(world):
    ci = world.serve("ci")
    with world.hold(RegisterRunner):
        ci.queue(3)
        world.run(12)
        assert reasons(told(world, ci)) == ["RegistrationsHanging"]


@pytest.mark.parametrize(("accident", "words"), [("oom_kill", "OOMKilled"), ("vanish", "Pod")])
def test_a_lost_job_is_told_with_its_story(world, accident, words):
    ci = world.serve("ci")
    [job] = ci.queue(1, None, name="deploy")
    world.until_running([job])
    world.run(2)
    getattr(world.kubelet, accident)(ci.pod_of(job))
    world.run(20)
    found = told(world, ci)
    [episode] = found["earlier"]
    assert (found["ok"], episode["reason"], reasons(found, "notes")) == (True, "JobLost", ["Deregistering"])
    assert words in episode["message"]
    assert '"deploy"' in episode["message"]
    for name in (job.runner_name, job.id, "deploy"):
        story = explain(log_of(world, ci), name)
        assert story.code == 1
        assert "died during its job" in story.text


def test_a_finished_job_has_a_story(world):
    ci = world.serve("ci")
    [job] = ci.queue(1)
    world.until_done([job])
    world.run(10)
    [story] = explain(log_of(world, ci), job.id, "-o", "json").json["stories"]
    texts = [each["text"] for each in story["story"]]
    assert (story["ok"], story["state"]) == (True, "completed (succeeded)")
    assert texts[0] == "GitHub assigned the job to this set"
    assert {"the job started", "its pod is gone", "the runner is gone"} <= set(texts)


def test_an_unschedulable_pod_is_told_at_once_also_for_the_job_that_waits(world):
    ci = world.serve("ci")
    world.kubelet.set_fate(fates.Unschedulable("0/3 nodes are available"))
    [job] = ci.queue(1)
    world.run(4)
    assert ci.ready.reason == "Serving"
    for name in (ci.key, job.id):
        answer = explain(log_of(world, ci), name)
        assert answer.code == 1
        assert "0/3 nodes are available" in answer.text


@pytest.mark.parametrize(
    ("fate", "reason", "words"),
    [
        (fates.ImagePullError("manifest unknown"), "PodsNotStarting", "manifest unknown"),
        (fates.Crash(1, "no disk"), "RunnersFailing", "no disk"),
        (fates.Deprecated(), "RunnerOutdated", "too old"),
        (fates.NeverConnects(), "JobsNotStarting", "offline"),
    ],
)
def test_runners_that_cannot_work_are_told_once(world, fate, reason, words):
    ci = world.serve("ci")
    world.kubelet.set_fate(fate)
    ci.queue(1)
    ci.until_ready(reason, within=200)
    [problem] = told(world, ci)["problems"]
    assert (problem["reason"], words in problem["evidence"][0]) == (reason, True)


def test_a_full_quota_is_told(world):
    ci = world.serve("ci")
    with world.fail("create Pod", Cause.QUOTA_EXCEEDED, message="exceeded quota: small"):
        ci.queue(2)
        ci.until_ready("PodsRefused")
        [problem] = told(world, ci)["problems"]
    assert ("small" in problem["evidence"][0], "ResourceQuota" in problem["fix"]) == (True, True)


def test_a_runner_that_never_exits_is_told(world):
    ci = world.serve("ci")
    world.kubelet.set_fate(fates.HangsAfterJob())
    world.until_done(ci.queue(1))
    world.run(20)
    assert reasons(told(world, ci), "notes") == ["RunnersNotExiting"]
    world.run(60)
    assert reasons(told(world, ci), "earlier") == ["RunnerNeverExited"]


@pytest.mark.parametrize(
    ("skew", "jobs", "at_first", "later"),
    [(-1, 1, "JobsUncounted", "SparesStarted"), (1, 0, "IdleRunnersUnused", "JobsNotStarting")],
)
def test_a_wrong_counter_is_told(world, skew, jobs, at_first, later):
    ci = world.serve("ci")
    ci.scope.skew_statistics(ci.at_github, skew)
    ci.queue(jobs)
    world.run(30)
    assert reasons(told(world, ci), "notes") == [at_first]
    world.run(90)
    found = told(world, ci)
    assert later in reasons(found) + reasons(found, "earlier")


def test_surplus_runners_are_told(world):
    ci = world.serve("ci")
    world.kubelet.set_fate(fates.SlowStart(40))
    jobs = ci.queue(3)
    world.run(5)
    world.cancel(*jobs[1:])
    world.run(2)
    assert reasons(told(world, ci), "notes") == ["SurplusRunners"]
    world.run(10)
    assert reasons(told(world, ci), "earlier") == ["SurplusRetired"]


def test_tracking_labels_are_told(world):
    ci = world.serve("ci", labels={"argocd.argoproj.io/instance": "ci"})
    [note] = told(world, ci)["notes"]
    assert "argocd.argoproj.io/instance" in note["message"]


def test_a_deleted_set_still_tells_what_it_left_behind(world):
    ci = world.serve("ci")
    ci.remove_secret()
    world.forget_tokens()
    ci.delete()
    ci.until_gone(200)
    world.run(5)
    found = told(world, ci)
    assert (found["ok"], "was deleted at" in found["summary"]) == (True, True)
    assert "ScaleSetOrphaned" in reasons(found, "earlier")
