import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import jwt
import pytest
from msgspec.structs import replace

from events.failures import CallFailed, Cause
from sandbox.github.simulator import GitHub
from tests.clients.fakes import ACCESS, PAT, failure, service_error
from tests.clients.servers import key_pem
from workers.github import Connections
from workers.github.rate_limits import MemoryRateLimits

APP = {"github_app_id": "12", "github_app_installation_id": "34", "github_app_private_key": "not a key"}


@pytest.mark.parametrize(
    ("url", "api", "scope"),
    [
        ("https://github.com/acme", "https://api.github.com", "orgs/acme"),
        ("https://acme.ghe.com/enterprises/big", "https://api.acme.ghe.com", "enterprises/big"),
        ("https://git.example/acme/app", "https://git.example/api/v3", "repos/acme/app"),
    ],
)
def test_a_token_is_exchanged_once_for_many_calls(connections, github, secrets, url, api, scope):
    client = connections.client(replace(ACCESS, url=url + "/"))
    assert secrets.reads == 0
    client.get_scale_set(7)
    client.get_scale_set(7)
    assert [(str(sent.url), sent.headers["Authorization"]) for sent in github.rest_requests] == [
        (f"{api}/{scope}/actions/runners/registration-token", f"Bearer {PAT}"),
        (f"{api}/actions/runner-registration", "RemoteAuth REGISTRATION"),
    ]
    assert json.loads(github.rest_requests[1].content) == {"url": url, "runner_event": "register"}
    assert secrets.reads == 1


@pytest.mark.parametrize(("app_id", "line_break"), [("12", "\r\n"), ("Iv23.abc", "\\n"), ("12", " ")])
def test_an_app_signs_a_short_lived_jwt(client, github, secrets, rsa_key, clock, app_id, line_break):
    secrets.put_secret(
        "github",
        github_app_id=f"\ufeff{app_id}\n",
        github_app_installation_id=" 34\n",
        github_app_private_key=key_pem(rsa_key).replace("\n", line_break),
    )
    client.check_credentials()
    first, second, _ = github.rest_requests
    claims = jwt.decode(first.headers["Authorization"].split()[1], rsa_key.public_key(), ["RS256"])
    assert claims == {"iss": app_id, "iat": time.time() - 60, "exp": time.time() + 480}
    assert first.url.path == "/app/installations/34/access_tokens"
    assert second.headers["Authorization"] == "Bearer installation-token"


@pytest.mark.parametrize("stored", [f"{PAT}\n", f"\ufeff {PAT}\r\n", f"{PAT}\r\n".encode("utf-16")])
def test_a_token_from_any_editor_works(client, secrets, stored):
    secrets.put_secret("github", github_token=stored, github_app_id="")
    assert client.get_scale_set(7).id == 7


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, "holds no credentials"),
        ({**APP, "github_token": PAT}, "holds both"),
        ({"github_app_id": "12"}, "add github_app_installation_id and github_app_private_key"),
        (APP, "bad github_app_private_key"),
        ({**APP, "github_app_installation_id": "1e+07"}, "bad github_app_installation_id"),
        ({"github_token": PAT + "é"}, "non-ASCII"),
    ],
)
def test_malformed_credentials_are_named_and_never_sent(client, github, secrets, values, words):
    secrets.put_secret("github", **values)
    failed = failure(client.check_credentials)
    assert failed.cause is Cause.CREDENTIALS_MALFORMED
    assert words in failed.message and "Secret ci/github" in failed.message and PAT not in failed.message
    assert not github.rest_requests


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (None, Cause.CREDENTIALS_MISSING),
        (CallFailed(Cause.FORBIDDEN, "no", 403), Cause.CREDENTIALS_FORBIDDEN),
        (CallFailed(Cause.UNAVAILABLE, "down"), Cause.UNAVAILABLE),
    ],
)
def test_an_unreadable_secret_is_missing_only_when_the_cluster_says_so(client, secrets, error, cause):
    secrets.objects, secrets.error = {}, error
    failed = failure(client.check_credentials)
    assert failed.cause is cause and "Secret ci/github" in failed.message


def test_a_bad_url_is_invalid(connections):
    assert failure(connections.client(replace(ACCESS, url="acme")).check_credentials).cause is Cause.INVALID


def test_a_rejection_has_githubs_words_without_the_token(client, github):
    github.rest.append(lambda _: httpx.Response(403, json={"message": f"{PAT} is not allowed"}))
    failed = failure(client.get_scale_set, 7)
    assert (failed.cause, failed.status) == (Cause.CREDENTIALS_REJECTED, 403)
    assert "*** is not allowed" in failed.message and "Secret ci/github" in failed.message
    assert len(github.rest_requests) == 2


@pytest.fixture
def pauses(clock, monkeypatch):
    """A sleep moves the clock."""
    taken = []
    monkeypatch.setattr(time, "sleep", lambda seconds: (taken.append(seconds), clock.tick(seconds)))
    return taken


def refuse_new_tokens(github, path, lag_s, status=401):
    """Each token that is sent to `path` is refused until `lag_s` after it was issued. Returns those sent."""
    issued_at, sent = {}, []

    def answer(request):
        if request.url.path.endswith(path):
            sent.append(request.headers["Authorization"].split()[1])
            if time.time() < issued_at[sent[-1]] + lag_s:
                return httpx.Response(status, json={"message": "Bad credentials"})
        if request.url.path.endswith("/runner-registration"):
            return None
        issued_at[token := f"issued-{len(issued_at)}"] = time.time()
        return httpx.Response(201, json={"token": token})

    github.rest.append(answer)
    return sent


def test_the_simulator_refuses_a_new_registration_token_at_first(secrets):
    with GitHub() as simulator:
        assert simulator.settings.registration_token_lag_s > 0
        simulator.settings.registration_token_lag_s = 0.7  # so that a slow machine meets it too
        secrets.put_secret("github", **simulator.issue_pat())
        Connections(secrets).client(replace(ACCESS, url=simulator.config_url())).check_credentials()
        issued, *refused, accepted = [(call.operation, call.status) for call in simulator.calls]
    assert (issued, accepted) == (("registration_token", 201), ("admin_token", 200))
    assert set(refused) == {("admin_token", 401)}


@pytest.mark.parametrize(("lag_s", "status"), [(0.5, 401), (5, 403), (12, 401), (3, 422)])
def test_a_new_registration_token_is_sent_again_after_a_pause(client, github, pauses, lag_s, status):
    sent = refuse_new_tokens(github, "/runner-registration", lag_s, status)
    assert client.get_scale_set(7).id == 7
    assert sent == ["issued-0"] * (len(pauses) + 1)


def test_a_new_installation_token_is_sent_again_too(client, github, secrets, rsa_key, pauses):
    secrets.put_secret("github", **{**APP, "github_app_private_key": key_pem(rsa_key)})
    sent = refuse_new_tokens(github, "/registration-token", 3)
    assert client.get_scale_set(7).id == 7
    assert set(sent) == {"issued-0"}


@pytest.mark.parametrize("timeout_s", [2, 20, 600])
def test_a_token_that_stays_refused_is_reported_within_the_deadline(secrets, github, pauses, timeout_s):
    client = Connections(secrets, timeout_s=timeout_s, transport=httpx.MockTransport(github)).client(ACCESS)
    sent = refuse_new_tokens(github, "/runner-registration", 3600)
    failed = failure(client.get_scale_set, 7)
    assert failed.cause is Cause.CREDENTIALS_REJECTED and "Bad credentials" in failed.message
    assert set(sent) == {"issued-0"} and 0 < sum(pauses) < min(timeout_s, 20)


def test_a_revoked_or_unpermitted_credential_is_reported_without_a_pause(
    connections, github, secrets, rsa_key, pauses
):
    secrets.put_secret("revoked", github_token="revoked")
    revoked = failure(connections.client(replace(ACCESS, secret="revoked")).check_credentials)
    secrets.put_secret("app", **{**APP, "github_app_private_key": key_pem(rsa_key)})
    refuse_new_tokens(github, "/registration-token", 3600, 403)
    unpermitted = failure(connections.client(replace(ACCESS, secret="app")).check_credentials)
    assert (revoked.cause, unpermitted.cause, pauses) == (*[Cause.CREDENTIALS_REJECTED] * 2, [])


def test_a_404_while_signing_in_says_nothing_about_the_scale_set(client, github):
    github.rest.append(lambda _: service_error(404, "RunnerScaleSetNotFoundException"))
    assert failure(client.get_scale_set, 7).cause is Cause.CREDENTIALS_REJECTED


def test_a_token_is_renewed_shortly_before_it_expires(client, github, clock):
    for seconds, sign_ins in [(0, 1), (539, 1), (2, 2)]:
        clock.tick(seconds)
        client.get_scale_set(7)
        assert github.sign_ins == sign_ins


def test_a_cached_token_outlives_its_secret_to_the_last_second(client, secrets, clock):
    client.get_scale_set(7)
    secrets.objects.clear()
    clock.tick(597)
    assert failure(client.check_credentials).cause is Cause.CREDENTIALS_MISSING
    clock.tick(2.5)
    assert client.get_scale_set(7).id == 7
    clock.tick(1)
    assert failure(client.get_scale_set, 7).cause is Cause.CREDENTIALS_MISSING


def test_a_rotated_secret_is_read_on_the_first_refusal(client, github, secrets):
    client.get_scale_set(7)
    github.tokens = {"rotated"}
    secrets.put_secret("github", github_token="rotated")
    github.service.append(service_error(401, "InvalidTokenException"))
    assert client.get_scale_set(7).id == 7
    assert github.sign_ins == 2


def test_a_lost_permission_does_not_sign_in_again_for_every_call(client, github, clock):
    github.service.append(lambda _: service_error(403, "AccessDeniedException", "needs Manage"))
    failures = {failure(client.remove_runner, 1) for _ in range(20)}
    assert {(failed.cause, "needs Manage" in failed.message) for failed in failures} == {
        (Cause.CREDENTIALS_REJECTED, True)
    }
    assert github.sign_ins == 2
    github.service.clear()
    assert client.get_scale_set(7).id == 7


def test_a_failed_sign_in_is_remembered_briefly(client, secrets, clock):
    secrets.objects.clear()
    assert {failure(client.get_scale_set, 7).cause for _ in range(50)} == {Cause.CREDENTIALS_MISSING}
    assert secrets.reads == 1
    secrets.put_secret("github", github_token=PAT)
    clock.tick(2.1)
    assert client.get_scale_set(7).id == 7


def test_concurrent_calls_share_one_sign_in_and_then_run_side_by_side(client, github, secrets):
    together = threading.Barrier(16, timeout=30)
    github.rest.append(lambda _: time.sleep(0.02))
    github.service.append(lambda _: together.wait() and None)
    with ThreadPoolExecutor(16) as pool:
        assert {found.id for found in pool.map(client.get_scale_set, [7] * 16)} == {7}
    assert (github.sign_ins, secrets.reads) == (1, 1)


def test_idle_token_caches_are_dropped(clock, connections, client):
    client.get_scale_set(7)
    clock.tick(1000)
    other = replace(ACCESS, url="https://github.com/other")
    connections.client(other).get_scale_set(7)
    assert list(connections._caches) == [other]


@pytest.mark.parametrize(
    ("status", "headers", "wait_s"),
    [
        (429, {"Retry-After": "30"}, 30),
        (429, {"Retry-After": "Tue, 01 Jan 2030 00:00:45 GMT"}, 45),
        (429, {"Retry-After": "Tue, 01 Jan 2030 05:00:45 GMT", "Date": "Tue, 01 Jan 2030 05:00:00 GMT"}, 45),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1893456120"}, 120),
        (403, {"Retry-After": "20", "X-RateLimit-Remaining": "99"}, 20),
        (429, {"Retry-After": "nan"}, 60),
    ],
)
def test_a_rate_limit_is_waited_out_without_a_request(client, github, clock, status, headers, wait_s):
    github.rest.append(httpx.Response(status, headers=headers))
    failed = failure(client.get_scale_set, 7)
    assert (failed.cause, failed.retry_after_s) == (Cause.RATE_LIMITED, wait_s)
    clock.tick(wait_s - 5)
    failed = failure(client.get_scale_set, 7)
    assert (failed.cause, failed.retry_after_s, len(github.rest_requests)) == (Cause.RATE_LIMITED, 5, 1)
    clock.tick(5)
    assert client.get_scale_set(7).id == 7


def test_a_rest_limit_spares_calls_that_have_a_token(client, github):
    client.get_scale_set(7)
    github.rest.append(httpx.Response(429, headers={"Retry-After": "300"}))
    assert failure(client.check_credentials).cause is Cause.RATE_LIMITED
    assert client.get_scale_set(7).id == 7


def test_a_limit_follows_the_credential_across_sets_and_processes(secrets, github):
    limits = MemoryRateLimits()
    here, there = (Connections(secrets, limits, transport=httpx.MockTransport(github)) for _ in range(2))
    secrets.put_secret("same", github_token=PAT)
    secrets.put_secret("different", github_token="installation-token")
    same = there.client(replace(ACCESS, secret="same"))
    same.check_credentials()
    github.service.append(httpx.Response(429, headers={"Retry-After": "300"}))
    assert failure(here.client(ACCESS).get_scale_set, 7).cause is Cause.RATE_LIMITED
    assert failure(same.get_scale_set, 7).cause is Cause.RATE_LIMITED
    assert len(github.service_requests) == 1
    assert there.client(replace(ACCESS, secret="different")).get_scale_set(7).id == 7
    assert PAT not in repr(vars(limits))
