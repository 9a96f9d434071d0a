import json

import httpx
import pytest
from rich.pretty import pretty_repr

from events.failures import Cause
from tests.clients.fakes import SCALE_SET, failure, ok, service_error, session_body
from workers.github import Group, Runner, ScaleSet

FOREIGN_404S = [
    httpx.Response(404, html="<h1>Not Found</h1>"),
    httpx.Response(404, text="404 page not found"),
    httpx.Response(404, json={"message": "Not Found"}),
    service_error(404, "RunnerAdminException"),
]


def listed(*entries):
    return ok({"count": len(entries), "value": entries})


def test_names_are_encoded_and_the_services_own_query_is_kept(client, github):
    github.service_url = "https://service.test/tenant/?region=eu"
    github.service += [listed({"id": 3, "name": "R&D +"}), listed()]
    assert client.find_group("R&D +") == Group(3, "R&D +")
    assert str(github.service_requests[0].url) == (
        "https://service.test/tenant/_apis/runtime/runnergroups/"
        "?region=eu&groupName=R%26D%20%2B&api-version=6.0-preview"
    )
    assert failure(client.find_group, "none").cause is Cause.GROUP_NOT_FOUND


def test_a_scale_set_never_lets_its_runners_update_themselves(client, github):
    client.create_scale_set("linux", 1, ())
    client.update_scale_set(7, group_id=2)
    setting = {"RunnerSetting": {"disableUpdate": True}}
    assert [json.loads(request.content) for request in github.service_requests] == [
        {"name": "linux", "runnerGroupId": 1, "labels": [{"type": "System", "name": "linux"}], **setting},
        {"runnerGroupId": 2, **setting},
    ]


def test_answers_are_read_with_a_bom_any_key_case_and_nulls(client, github):
    body = {
        "ID": 7,
        "Name": "linux",
        "RUNNERGROUPID": "2",
        "runnerGroupName": None,
        "labels": [{"Name": "x"}, 1],
    }
    github.service.append(httpx.Response(200, content=json.dumps(body).encode("utf-8-sig")))
    assert client.get_scale_set(7) == ScaleSet(7, "linux", 2, "", ("x",))


def test_a_look_up_returns_only_what_has_the_name(client, github):
    github.service += [listed(SCALE_SET), listed(), listed({"id": 5, "name": "other"})]
    assert client.find_scale_set(1, "LINUX").id == 7
    assert client.find_scale_set(1, "linux") is None
    assert client.find_runner("mine") is None


@pytest.mark.parametrize("answer", [ok({}), ok({"count": 1, "value": []}), httpx.Response(200, html="<p>Hi")])
def test_an_odd_answer_does_not_prove_absence(client, github, answer):
    github.service.append(answer)
    assert failure(client.find_runner, "mine").cause is Cause.UNAVAILABLE


@pytest.mark.parametrize(
    ("fields", "online", "busy"),
    [({"status": "online", "busy": True}, True, True), ({"status": 1}, False, None), ({}, None, None)],
)
def test_a_runners_state_is_unknown_unless_stated(client, github, fields, online, busy):
    github.service.append(ok({"id": 5, "name": "r", "runnerScaleSetId": 7, **fields}))
    assert client.get_runner(5) == Runner(5, "r", 7, online, busy)


@pytest.mark.parametrize(
    ("method", "arguments", "status", "name", "cause"),
    [
        ("get_scale_set", [7], 404, "RunnerScaleSetNotFoundException", Cause.SCALE_SET_GONE),
        ("get_scale_set", [7], 500, "RunnerScaleSetNotFoundException", Cause.UNAVAILABLE),
        ("create_scale_set", ["a", 1, []], 400, "RunnerScaleSetExistsException", Cause.SCALE_SET_EXISTS),
        ("create_scale_set", ["a", 1, []], 400, "ArgumentException", Cause.INVALID),
        ("delete_scale_set", [7], 400, "JobStillRunningException", Cause.JOB_STILL_RUNNING),
        ("remove_runner", [5], 409, "TaskAgentJobStillRunningException", Cause.JOB_STILL_RUNNING),
        ("generate_jit_config", [7, "r", ""], 409, "TaskAgentExistsException", Cause.RUNNER_EXISTS),
        ("generate_jit_config", [7, "r", ""], 404, "RunnerScaleSetNotFoundException", Cause.SCALE_SET_GONE),
        ("create_session", [7, "me"], 409, "RunnerScaleSetSessionConflictException", Cause.SESSION_CONFLICT),
        ("refresh_session", [7, "s1"], 400, "RunnerScaleSetSessionExpiredException", Cause.SESSION_GONE),
        ("refresh_session", [7, "s1"], 404, "RunnerAdminException", Cause.SESSION_GONE),
        ("refresh_session", [7, "s1"], 404, "RunnerScaleSetNotFoundException", Cause.SCALE_SET_GONE),
    ],
)
def test_errors_are_classified_and_never_retried(client, github, method, arguments, status, name, cause):
    github.service.append(service_error(status, name, "the service's words"))
    failed = failure(getattr(client, method), *arguments)
    assert (failed.cause, failed.status, len(github.service_requests)) == (cause, status, 1)
    assert "the service's words" in failed.message


@pytest.mark.parametrize("answer", FOREIGN_404S)
@pytest.mark.parametrize("method", ["get_scale_set", "delete_scale_set", "get_runner", "remove_runner"])
def test_a_404_from_anyone_else_proves_nothing(client, github, method, answer):
    github.service.append(answer)
    assert failure(getattr(client, method), 7).cause is Cause.UNAVAILABLE


def test_a_sign_in_page_is_no_proof_that_a_runner_is_idle(client, github):
    github.service.append(httpx.Response(200, html="<p>Please sign in"))
    assert failure(client.remove_runner, 5).cause is Cause.UNAVAILABLE


def test_removing_what_is_gone_succeeds(client, github):
    github.service += [
        service_error(404, "RunnerScaleSetNotFoundException"),
        service_error(400, "RunnerScaleSetSessionExpiredException"),
        *[service_error(404, "TaskAgentNotFoundException")] * 2,
    ]
    client.delete_scale_set(7)
    client.delete_session(7, "s1")
    client.remove_runner(5)
    assert client.get_runner(5) is None
    assert [request.method for request in github.service_requests] == ["DELETE"] * 3 + ["GET"]


def test_a_session_id_cannot_reach_the_scale_sets_path(client, github):
    client.delete_session(7, "..")
    assert b"/runnerscalesets/7/sessions/%2E%2E?" in github.service_requests[0].url.raw_path


def test_a_session_without_a_queue_is_closed_again(client, github):
    github.service += [ok(session_body(url="")), httpx.Response(204)]
    assert failure(client.create_session, 7, "me").cause is Cause.UNAVAILABLE
    closing = github.service_requests[1]
    assert closing.method == "DELETE" and closing.url.path.endswith("/7/sessions/s1")


def test_secrets_are_not_printed(client, github):
    github.service += [ok({"runner": {"id": 5}, "encodedJITConfig": "c2VjcmV0"}), ok(session_body())]
    config, session = client.generate_jit_config(7, "r", "_work"), client.create_session(7, "me")
    assert (config.encoded, session.token) == ("c2VjcmV0", "queue-token-1")
    printed = f"{config} {session!r} {pretty_repr([config, session])}"
    assert "s1" in printed and config.encoded not in printed and session.token not in printed


def test_a_redirect_on_the_same_host_is_followed(client, github):
    github.service.append(httpx.Response(307, headers={"Location": "/moved"}))
    assert client.create_scale_set("linux", 1, ()).id == 7
    first, second = github.service_requests
    assert (second.url.path, second.method, second.content) == ("/moved", "POST", first.content)


@pytest.mark.parametrize("target", ["https://other.test/", "http://service.test/", "https://service.test:8/"])
def test_a_redirect_elsewhere_is_not(client, github, target):
    github.service.append(httpx.Response(302, headers={"Location": target}))
    assert failure(client.get_scale_set, 7).cause is Cause.UNAVAILABLE
    assert len(github.service_requests) == 1
