"""What goes wrong between the controller and GitHub: polls, sessions, limits and credentials."""

import time

import pytest

from tests.e2e.harness import all_run, all_succeed, eventually
from tests.e2e.rig import (
    calls,
    deadlines,
    events,
    gaps,
    holds_for,
    names,
    row,
    rows,  # noqa: F401
    start_job,
    warm,
)

pytestmark = pytest.mark.cluster


def serving(stage, *arguments, **values):
    release = stage.install(*arguments, **values)
    release.says("Serving")
    eventually(lambda: stage.github.scale_set(release.name, release.scope).session.open_polls)
    return release


@pytest.mark.slow
@row
def test_a_poll_that_is_never_answered_is_given_up_and_made_again(stage):
    hang = stage.github.inject("poll", hang=True, times=1)
    release = serving(stage)
    [session] = stage.github.sessions()

    release.serve(within=200)

    assert (hang.hits, calls(stage, "poll")[0].status) == (1, None)
    assert gaps(calls(stage, "poll"))[0] > 90
    assert (stage.github.sessions(), session.open_polls <= 1) == ([session], True)


@row
def test_empty_polls_are_paused_for_and_keep_the_session_and_the_cursor(stage):
    release = serving(stage)
    release.serve()
    eventually(lambda: not release.leftovers)
    [session] = stage.github.sessions()

    with stage.github.empty_polls() as empty:
        jobs = release.queue()
        eventually(lambda: empty.hits >= 3)
        assert min(gaps(calls(stage, "poll")[-3:])) >= 1

    all_succeed(jobs)
    assert stage.github.sessions() == [session]
    assert stage.kubelet.pods_created(stage.namespace) == 2


@row
def test_a_forgotten_session_is_opened_again_in_place(stage):
    release = serving(stage, min_runners=1)
    [runner], [listener] = warm(release, 1), release.listeners

    stage.github.forget_session(release.name)
    [job] = release.serve()

    assert job.runner_name == runner
    assert [call.status for call in calls(stage, "refresh_session")] == [404]
    assert len(calls(stage, "find_scale_set")) == len(calls(stage, "create_scale_set")) == 1
    assert release.listeners[0]["metadata"]["uid"] == listener["metadata"]["uid"]
    eventually(lambda: release.listeners[0]["status"].get("sessionId") == stage.github.sessions()[0].id)


@row
def test_a_session_that_another_client_holds_is_reported_with_its_holder(stage):
    release = serving(stage, annotations=deadlines(conflict_timeout="3s"))

    stage.github.hold_session(release.name, "the-other-cluster")
    assert "the-other-cluster" in release.says("SessionConflict")
    eventually(lambda: len(calls(stage, "create_session")) >= 3)
    assert min(gaps(calls(stage, "create_session")[1:])) >= 5

    stage.github.forget_session(release.name)
    release.serve()
    release.says("Serving")


@row
def test_a_spent_rate_limit_is_waited_out_by_all_sets_of_the_credential(stage):
    shared = stage.github.issue_pat()
    first = serving(stage, "first", credentials=shared, scope="first-org")
    second = serving(stage, "second", credentials=shared, scope="second-org")
    other = serving(stage, "other", scope="other-org")

    # The refusals outlast the reset that they name, so that a slow machine cannot miss the condition.
    reset = int(time.time()) + 12
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(reset)}
    for release in (first, second):
        stage.github.inject("registration_token", status=403, headers=spent, owner=release.scope)
    stage.github.expire_tokens("admin")
    jobs = first.queue()
    first.says("RateLimited")
    jobs += second.queue()
    second.says("RateLimited")
    other.serve()
    stage.github.clear_faults()

    all_succeed(jobs)
    assert sum(call.status == 403 and call.time < reset - 1 for call in stage.github.calls) <= 1
    assert min(job.started_at for job in jobs) >= reset - 1
    first.says("Serving")
    second.says("Serving")


@row
@pytest.mark.parametrize("operation", ["generate_jit_config", "poll"])
def test_retry_after_is_obeyed(stage, operation):
    release = serving(stage, annotations=deadlines(session_grace="1s"))

    with stage.github.inject(operation, status=429, headers={"Retry-After": "6"}):
        jobs = release.queue()
        release.says("RateLimited")

    all_succeed(jobs)
    made = calls(stage, operation)
    assert min(gap for call, gap in zip(made, gaps(made), strict=False) if call.status == 429) >= 6
    release.says("Serving")


@row
def test_rewritten_credentials_are_read_on_the_first_refusal(stage):
    old = stage.github.issue_pat()
    release = serving(stage, credentials=old)
    secret = release.object["spec"]["githubConfigSecret"]

    stage.cluster.patch("Secret", stage.namespace, secret, {"stringData": stage.github.issue_pat()})
    stage.github.revoke(old)
    release.serve()

    assert 401 in {call.status for call in stage.github.calls}
    assert {each["reason"] for each in release.events} <= {"Serving"}


@row
def test_dead_runners_free_their_slots_while_the_app_lacks_its_permission(stage):
    app = stage.github.issue_app()
    release = stage.install(credentials=app, min_runners=2, max_runners=2)
    dead = warm(release, 2)
    # They stay refused after the permission is back, so only a freed slot lets the jobs run.
    stuck = stage.github.inject("remove_runner", status=403, message="Resource not accessible by integration")

    stage.github.set_permission(app, False)
    for name in dead:
        stage.kubelet.oom_kill(stage.namespace, name)
    assert "Resource not accessible by integration" in release.says("CredentialsRejected")
    eventually(lambda: release.status["currentRunners"] == 0 and not release.pods)

    stage.github.set_permission(app, True)
    all_run(release.queue(2, duration_s=None))
    stuck.clear()
    eventually(lambda: not dead & (names(release.runners) | {each.name for each in release.registrations}))
    release.says("Serving")


@row
def test_an_organization_whose_registrations_hang_holds_up_no_other(stage):
    stuck, healthy = serving(stage, "stuck", scope="stuck-org"), serving(stage, "healthy")
    hang = stage.github.inject("generate_jit_config", hang=True, owner="stuck-org")
    waiting = stuck.queue(100)
    eventually(lambda: hang.hits)

    healthy.serve(3)

    assert {job.state for job in waiting} == {"assigned"}
    for job in waiting[2:]:
        stage.github.cancel_job(job)
    hang.clear()
    all_succeed(waiting[:2])


@row
def test_a_bounded_number_of_spares_start_for_jobs_that_the_counter_misses(stage):
    release = serving(stage, annotations=deadlines(spare_delay="2s"))
    stage.github.skew_statistics(release.name, -100)

    jobs = release.queue(8, duration_s=None)

    eventually(lambda: events(release, "SparesStarted"))
    eventually(lambda: sum(job.state == "running" for job in jobs) >= 5)
    assert min(job.started_at - job.queued_at for job in jobs if job.started_at) >= 2
    all_run(jobs)
    for job in jobs:
        stage.github.finish_job(job)
    eventually(lambda: not release.leftovers)
    release.says("Serving")


@row
def test_a_counter_that_stays_too_high_is_reported_and_churns_nothing(stage):
    release = serving(stage, annotations=deadlines(idle_check_delay="2s"))

    stage.github.skew_statistics(release.name, 2)

    assert "counts 2 waiting job" in release.says("JobsNotStarting")
    checks = len(calls(stage, "get_runner"))
    eventually(lambda: len(calls(stage, "get_runner")) >= checks + 2)
    holds_for(1, lambda: stage.kubelet.pods_created(stage.namespace) == 2)
    assert calls(stage, "remove_runner") == []

    stage.github.skew_statistics(release.name, 0)
    release.says("Serving")
    eventually(lambda: not release.leftovers)


def marked_job(release, job):
    pod = release.cluster.get("Pod", release.namespace, job.runner_name)
    return pod["metadata"].get("annotations", {}).get("arcfold/job-id")


@row
def test_a_runner_that_takes_a_second_job_is_marked_with_it_and_keeps_its_pod(stage):
    release = serving(stage, max_runners=1, annotations=deadlines(exit_grace="1s"))
    stage.github.inject("remove_runner", status=503)
    first = start_job(release)
    stage.github.cancel_before_acceptance(first)
    eventually(lambda: len(calls(stage, "remove_runner")) >= 2)

    second = start_job(release)

    eventually(lambda: marked_job(release, second) == second.id)
    stage.github.finish_job(second)
    assert (second.runner_name, second.result) == (first.runner_name, "succeeded")


@row
@pytest.mark.parametrize("status", [429, 400])
def test_a_cap_on_registrations_holds_for_one_organization_and_for_nothing_else(stage, status):
    stage.github.settings.registration_cap_status, shared = status, stage.github.issue_pat()
    capped = serving(stage, "capped", credentials=shared, min_runners=1)
    sibling = serving(stage, "sibling", credentials=shared, scope="example-org/app")
    other = serving(stage, "other", credentials=shared, scope="other-org")
    warm(capped, 1)

    stage.github.cap_registrations()
    capped.serve()
    assert "Only registrations in this organization wait" in capped.says("RateLimited")
    jobs = sibling.queue()
    sibling.says("RateLimited")
    other.serve()
    eventually(lambda: not capped.pods)

    stage.github.cap_registrations(0)
    all_succeed(jobs)
    assert {call.operation for call in stage.github.calls if call.status == status} == {"generate_jit_config"}


@row
def test_a_runner_that_github_will_not_remove_is_named_with_the_command_that_frees_its_place(stage):
    github = stage.github = stage.box.add_github("pipelines")
    release = serving(stage, min_runners=1, max_runners=1, annotations=deadlines(idle_check_delay="2s"))
    [runner] = warm(release, 1)
    github.strand_runner(runner)
    jobs = release.queue()

    command = f"kubectl delete pod -n {stage.namespace} {runner}"
    eventually(lambda: command in release.says("JobsNotStarting"))
    stage.cluster.delete("Pod", stage.namespace, runner)
    all_succeed(jobs)


@row
@pytest.mark.parametrize("how", ["poll", "token", "resume"])
def test_a_session_that_keeps_failing_is_replaced(stage, how):
    release = serving(stage)
    broken = stage.github.break_session(release.name, how)

    release.serve()

    assert stage.github.sessions() != [broken] and len(calls(stage, "delete_session")) == 1
    assert not events(release, "InvalidSpec")


@row
def test_an_offer_that_an_earlier_session_acknowledged_is_acquired_after_a_pause(stage):
    github = stage.github = stage.box.add_github("pipelines")
    release = serving(stage)
    release.edit(annotations={"arcfold/paused": "true"})
    eventually(lambda: github.sessions()[0].capacity == 0)
    jobs = release.queue()
    github.offer_job(release.name)
    eventually(lambda: any(call.status for call in calls(stage, "acknowledge")))
    github.forget_session(release.name)
    eventually(github.sessions)

    release.edit(annotations={"arcfold/paused": None})
    all_succeed(jobs)


@row
def test_a_new_job_gets_the_place_of_one_that_died_before_its_start_was_reported(stage):
    release = serving(stage, max_runners=1)
    [lost] = release.queue(duration_s=None)
    all_run([lost])
    stage.kubelet.oom_kill(stage.namespace, lost.runner_name)

    release.serve()

    assert (lost.state, stage.kubelet.peak_live_pods(stage.namespace)) == ("running", 1)
    assert eventually(lambda: events(release, "JobLost")) and not events(release, "RunnersFailing")
