"""The checks on GitHub, against the simulator alone."""

import re

import pytest

from sandbox.github.model import DEFAULT_SCOPE
from tests.cli.support import ROOT

USUAL_WARNINGS = {"public-repositories", "label-change"}
NO_RUNNER = {"status": 404, "type_name": "AgentNotFoundException"}
NOTHING_FOUND = {"status": 200, "body": {"count": 0, "value": []}}


def answering(**body):
    return {"status": 200, "body": body}


def message(message_id, assigned=0):
    return answering(messageId=message_id, statistics={"totalAssignedJobs": assigned})


def inject(github, operation, fault, spared=0):
    """The first `spared` calls are answered as usual."""
    usual = {"status": 202} if operation == "poll" else {"delay_s": 0.001, "after_effect": True}
    github.inject(operation, **usual, times=spared)
    github.inject(operation, **fault)


@pytest.mark.parametrize("github", ["broker", "pipelines"], indirect=True)
def test_a_healthy_github_passes_and_keeps_nothing(github, examine):
    outcome = examine()
    assert (outcome.code, outcome.document["ok"], outcome.those("warn")) == (0, True, USUAL_WARNINGS)
    assert outcome.those("skip") == {
        *("cluster", "crds", "rights", "optional-rights", "redis", "redis-eviction"),
        *("runner-group", "message-ids"),
    }
    assert all(each["detail"] and each["cost"] and each["fix"] for each in outcome.checks.values())
    assert (github.scale_sets(), github.runners(), outcome.document["leftBehind"]) == ([], [], [])
    assert not [each for each in github.issued_credentials if each in outcome.output]


def test_the_manual_lists_every_check(examine):
    page = (ROOT / "docs" / "doctor.md").read_text(encoding="utf-8")
    table = page.partition("## Checks")[2].partition("## Flags")[0]
    assert re.findall(r"(?m)^\| `(.+?)`", table) == list(examine().checks)


def test_existing_scale_sets_and_their_jobs_are_left_alone(github, examine):
    with github.locked() as core:
        scope = core.scope()
        scope.register_runner(scope.create_scale_set("linux").id, "linux-runner")
    session = github.hold_session("linux")
    jobs = [*github.queue_jobs("self-hosted"), *github.queue_jobs("arcfold-doctor")]
    first, second = examine().document["throwaway"], examine().document["throwaway"]
    assert first != second
    assert {call.scale_set for call in github.calls} == {None, first, second}
    assert github.sessions() == [session] and [each.name for each in github.runners()] == ["linux-runner"]
    assert [(job.state, job.assignments) for job in jobs] == [("queued", 0)] * 2


def test_a_kinder_github_gives_no_warning(github, examine):
    github.settings.patch_changes_labels = True
    github.add_runner_group("Open", allows_public_repositories=True)
    for message_id in (7, 8, 9):
        github.inject("poll", **message(message_id), times=1)
    outcome = examine("--runner-group", "open")
    assert outcome.those("pass") >= {"runner-group", "message-ids", *USUAL_WARNINGS}


def test_a_poll_that_is_held_is_not_waited_out(github, examine):
    github.settings.poll_hold_s = 3600
    assert examine("--poll-time", "0.2s").those("pass") >= {"capacity-0", "session-resumption"}


@pytest.mark.parametrize(
    ("check", "operation", "fault", "spared"),
    [
        ("token-chain", "registration_token", {"status": 403}, 0),
        ("token-chain", "admin_token", {"status": 500}, 0),
        ("permissions", "create_scale_set", {"status": 403}, 0),
        ("permissions", "create_scale_set", {"status": 500, "after_effect": True}, 0),
        ("permissions", "create_scale_set", {"disconnect": True, "after_effect": True}, 0),
        ("permissions", "find_scale_set", NOTHING_FOUND, 0),
        ("permissions", "get_scale_set", {"status": 500}, 0),
        ("labels", "get_scale_set", {"status": 500, "times": 1}, 1),
        ("label-change", "update_scale_set", {"status": 500}, 0),
        ("session", "create_session", {"status": 409}, 0),
        ("session", "create_session", {"status": 500, "after_effect": True}, 0),
        (
            "session",
            "create_session",
            answering(sessionId="1", messageQueueUrl="q", messageQueueAccessToken="t"),
            0,
        ),
        ("capacity-0", "poll", {"status": 400, "times": 1}, 0),
        ("capacity-0", "poll", {"status": 200, "times": 1}, 0),
        ("capacity-0", "poll", {**message(1, assigned=1), "times": 1}, 0),
        ("session-refresh", "refresh_session", {"status": 404}, 0),
        ("session-resumption", "refresh_session", {"status": 500}, 1),
        ("session-resumption", "admin_token", {"status": 500, "times": 1}, 1),
        ("session-conflict", "create_session", {"status": 500, "times": 1}, 1),
        ("registration", "generate_jit_config", {"status": 400}, 0),
        ("registration", "generate_jit_config", {"disconnect": True, "after_effect": True}, 0),
        ("registration", "find_runner", NOTHING_FOUND, 0),
        ("runner-status", "get_runner", NO_RUNNER, 0),
        ("runner-removal", "remove_runner", {"status": 400, "type_name": "JobStillRunningException"}, 0),
        ("runner-removal", "remove_runner", {"status": 204}, 0),
        ("session-closing", "delete_session", {"status": 500}, 0),
        ("deletion", "delete_scale_set", {"status": 503, "times": 3}, 0),
        ("deletion", "delete_scale_set", {"status": 204, "times": 1}, 0),
        ("deletion", "get_scale_set", {"status": 404}, 3),
    ],
)
def test_each_check_can_fail_and_nothing_stays(github, examine, check, operation, fault, spared):
    inject(github, operation, fault, spared)
    outcome = examine()
    # A second client that cannot sign in cannot ask for a second session either.
    assert outcome.those("fail") - ({"session-conflict"} - {check}) == {check}
    assert (outcome.code, outcome.document["ok"]) == (1, False)
    assert (github.scale_sets(), github.runners()) == ([], [])


@pytest.mark.parametrize(
    ("check", "operation", "fault", "spared"),
    [
        ("labels", "get_scale_set", {**answering(id=1, labels=[]), "times": 1}, 1),
        ("label-change", "update_scale_set", {"status": 400}, 0),
        ("session-resumption", "refresh_session", {"status": 404}, 1),
        ("session-resumption", "refresh_session", {"status": 403}, 1),
        ("session-resumption", "poll", {"status": 400}, 1),
        ("runner-status", "get_runner", {**answering(id=1), "times": 1}, 0),
        ("runner-status", "get_runner", {**answering(id=1, status="online"), "times": 1}, 0),
        ("runner-status", "get_runner", {**answering(id=1, status="offline", busy=True), "times": 1}, 0),
        ("session-closing", "delete_session", {"status": 204}, 0),
        ("open-offers", "acquirable_jobs", {"status": 400}, 0),
        ("message-ids", "poll", message(1), 0),
    ],
)
def test_what_arcfold_copes_with_is_a_warning(github, examine, check, operation, fault, spared):
    github.settings.patch_changes_labels = True
    inject(github, operation, fault, spared)
    outcome = examine()
    assert (outcome.code, outcome.checks[check]["status"]) == (0, "warn")


def test_a_session_that_is_not_exclusive_is_a_warning(github, examine):
    github.settings.session_conflict_s = -1
    outcome = examine()
    assert (outcome.code, outcome.those("warn") - USUAL_WARNINGS) == (0, {"session-conflict"})


def test_a_server_that_lists_no_offers_is_skipped(github, examine):
    github.inject("acquirable_jobs", status=404)
    assert "open-offers" in examine().those("skip")


def test_a_cap_on_registrations_is_not_blamed_on_the_installation(github, examine):
    github.inject("generate_jit_config", status=429, type_name="ConfigureTooManyRunnersException")
    outcome = examine()
    assert outcome.those("fail") == {"registration"}
    assert "when the limit has ended" in outcome.checks["registration"]["fix"]


def test_a_missing_group_fails_before_anything_is_created(github, examine):
    outcome = examine("--runner-group", "absent")
    assert outcome.those("fail") == {"runner-group"}
    assert outcome.checks["runner-removal"]["detail"] == "needs runner-group"
    assert "create_scale_set" not in {call.operation for call in github.calls}


@pytest.mark.parametrize("fault", [{"status": 403}, {"status": 404}, {"status": 500}, answering(id=1)])
def test_a_group_that_cannot_be_asked_about_is_skipped(github, examine, fault):
    github.inject("get_runner_group", **fault)
    outcome = examine()
    assert (outcome.code, outcome.checks["public-repositories"]["status"]) == (0, "skip")
    assert f"HTTP {fault['status']}" in outcome.checks["public-repositories"]["detail"]


@pytest.mark.parametrize(("scope", "status"), [(f"{DEFAULT_SCOPE}/app", "skip"), ("enterprises/big", "warn")])
def test_other_scopes(github, doctor, token, scope, status):
    outcome = doctor(github.config_url(scope), GITHUB_TOKEN=token)
    assert (outcome.code, outcome.checks["public-repositories"]["status"]) == (0, status)


@pytest.mark.parametrize(
    ("operation", "body"),
    [
        ("create_scale_set", {"id": 1, "name": "linux"}),
        ("generate_jit_config", {"runner": {"id": 1, "name": "linux-runner"}, "encodedJITConfig": "abc"}),
    ],
)
def test_an_answer_about_somebody_elses_object_is_not_acted_on(github, examine, operation, body):
    with github.locked() as core:
        core.scope().register_runner(core.scope().create_scale_set("linux").id, "linux-runner")
    github.inject(operation, **answering(**body))
    assert examine().code == 1
    assert [each.name for each in (*github.scale_sets(), *github.runners())] == ["linux", "linux-runner"]


@pytest.mark.parametrize("status", [500, 204])
def test_what_cannot_be_removed_is_named(github, examine, status):
    github.inject(["delete_scale_set", "remove_runner"], status=status)
    outcome = examine()
    [scale_set], [runner] = github.scale_sets(), github.runners()
    assert outcome.document["leftBehind"] == [f"scale set {scale_set.name}", f"runner {runner.name}"]
    assert "clean-up" in outcome.those("fail") and scale_set.name in outcome.checks["clean-up"]["detail"]
    assert github.sessions() == []


def test_a_create_that_shows_late_is_still_removed(github, examine):
    github.inject("create_scale_set", disconnect=True, after_effect=True)
    github.inject("find_scale_set", **NOTHING_FOUND, times=4)
    assert (examine().checks["clean-up"]["status"], github.scale_sets()) == ("pass", [])


def test_a_create_that_may_yet_happen_is_named(github, examine):
    github.inject("create_scale_set", status=504)
    document = examine().document
    assert document["leftBehind"] == [f"scale set {document['throwaway']}"]
