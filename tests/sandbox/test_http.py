import json
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from sandbox import SandboxError
from sandbox.certificates import Certificate
from sandbox.github.simulator import GitHub
from tests.sandbox.support import RUNNERS, SCALE_SETS, Client, eventually


@pytest.fixture
def github(request):
    with GitHub(getattr(request, "param", "broker")) as github:
        yield github


@pytest.fixture
def pat(github):
    return github.issue_pat()


@pytest.fixture
def client(github, pat):
    client = Client(github).log_in(pat["github_token"]).open_session()
    yield client
    client.http.close()


@pytest.fixture
def open_poll(github, client):
    pool = ThreadPoolExecutor(1)
    poll = pool.submit(client.poll)
    eventually(lambda: github.sessions()[0].capacity)
    yield poll
    pool.shutdown(wait=False)


@pytest.mark.parametrize(
    ("github", "kind", "has_job_id", "acquire_status"),
    [("broker", "JobAssigned", True, 404), ("pipelines", "JobAvailable", False, 200)],
    indirect=["github"],
)
def test_a_job_wakes_the_open_poll(github, client, open_poll, kind, has_job_id, acquire_status):
    github.queue_jobs("linux")
    [entry] = json.loads(open_poll.result().json()["body"])
    assert (entry["messageType"], "jobId" in entry) == (kind, has_job_id)
    assert (entry["runnerRequestId"] == 0) == has_job_id
    queue_token = client.session["messageQueueAccessToken"]
    acquired = client.call("POST", f"{client.path}/acquirejobs", [entry["runnerRequestId"]], queue_token)
    assert acquired.status_code == acquire_status


def test_an_idle_poll_ends_with_202(github, client):
    github.settings.poll_hold_s = 0.01
    assert client.poll().status_code == 202


def test_timers_run_by_themselves(github, client):
    github.settings.reassign_after_s = 0.01
    [job] = github.queue_jobs("linux")
    client.poll()
    eventually(lambda: job.result == "failed")
    assert job.assignments == 4


def test_an_open_poll_keeps_its_session(github, client, open_poll):
    github.settings.session_conflict_s = 0
    conflict = client.call("POST", f"{client.path}/sessions", {"ownerName": "second"})
    assert conflict.status_code == 409
    assert "owner test" in conflict.json()["message"]


def test_a_forgotten_session_gives_401_then_404(github, client, open_poll):
    github.forget_session("linux")
    assert open_poll.result().status_code == 401
    refreshed = client.call("PATCH", f"{client.path}/sessions/{client.session['sessionId']}")
    assert refreshed.status_code == 404
    assert "RunnerAdminException" in refreshed.json()["typeName"]


def test_an_app_is_checked_by_its_key_and_claims(github):
    app, other = github.issue_app(client_id=True), github.issue_app()
    client = Client(github)
    token = client.installation_token(app).json()["token"]
    assert client.registration_token(token).status_code == 201
    assert Client(github, "enterprises/big").registration_token(token).status_code == 403
    wrong_key = {**app, "github_app_private_key": other["github_app_private_key"]}
    assert client.installation_token(wrong_key).status_code == 401
    assert [client.installation_token(app, life_s).status_code for life_s in (-1, 3600)] == [401, 401]
    github.set_permission(app, False)
    assert client.registration_token(token).json()["message"] == "Resource not accessible by integration"
    github.set_permission(app, True)
    assert client.registration_token(token).status_code == 201


def test_tokens_do_only_their_own_job(github, client, pat):
    for token in (pat["github_token"], client.session["messageQueueAccessToken"], "invented"):
        assert client.call("GET", client.path, token=token).status_code == 401
    assert client.registration_token(client.admin["token"]).status_code == 401
    assert client.registration_token(github.issue_pat(["elsewhere"])["github_token"]).status_code == 404


def test_tokens_expire(github, client, pat):
    github.settings.admin_token_ttl_s = -1
    assert client.log_in(pat["github_token"]).call("GET", client.path).status_code == 401


@pytest.mark.parametrize(("derived", "status"), [(True, 401), (False, 200)])
def test_revoking(github, client, pat, derived, status):
    github.revoke(pat, derived=derived)
    assert client.registration_token(pat["github_token"]).status_code == 401
    assert client.call("GET", client.path).status_code == status


@pytest.mark.parametrize("scope", ["other-org", "example-org/repo", "enterprises/example-org"])
def test_scopes_see_nothing_of_each_other(github, client, pat, scope):
    assert Client(github, scope).log_in(pat["github_token"]).call("GET", client.path).status_code == 404


def test_runners_on_the_wire(github, client):
    created = client.call("POST", f"{client.path}/generatejitconfig", {"NAME": "r&d"}).json()
    assert created["encodedJITConfig"] in github.issued_credentials
    [found] = client.call("GET", RUNNERS, agentName="r&d").json()["value"]
    assert (found["id"], found["status"], found["busy"]) == (created["runner"]["id"], "offline", False)
    path = f"{RUNNERS}/{found['id']}"
    assert [client.call("DELETE", path).status_code for _ in range(2)] == [204, 204]
    assert "AgentNotFoundException" in client.call("GET", path).json()["typeName"]


@pytest.mark.parametrize("body", [None, [], {"name": 5, "runnerGroupId": 1}, {"name": "no-group"}])
def test_malformed_bodies_are_refused(client, body):
    assert client.call("POST", SCALE_SETS, body).status_code == 400


def test_bom_and_key_case(github, client):
    github.settings.bom, github.settings.key_case = True, "pascal"
    assert client.call("GET", client.path).content.startswith(b'\xef\xbb\xbf{"Id":1')


def test_a_fault_keeps_to_its_owner_and_count(github, client):
    github.inject("get_scale_set", status=500, owner="other-org")
    github.inject("get_scale_set", status=429, headers={"Retry-After": "7"}, times=1, scale_set="linux")
    first, second = client.call("GET", client.path), client.call("GET", client.path)
    assert (first.status_code, first.headers["Retry-After"], second.status_code) == (429, "7", 200)
    recorded = [(call.operation, call.scale_set, call.status) for call in github.calls[-2:]]
    assert recorded == [("get_scale_set", "linux", 429), ("get_scale_set", "linux", 200)]


@pytest.mark.parametrize("after_effect", [False, True])
def test_a_failed_call_may_have_worked(github, client, after_effect):
    github.inject("generate_jit_config", disconnect=True, after_effect=after_effect)
    with pytest.raises(httpx.TransportError):
        client.call("POST", f"{client.path}/generatejitconfig", {"name": "runner"})
    assert len(github.runners()) == after_effect


def test_a_call_hangs_until_the_fault_is_cleared(github, client):
    with ThreadPoolExecutor(1) as pool, github.inject("get_scale_set", hang=True) as fault:
        answer = pool.submit(client.call, "GET", client.path)
        eventually(lambda: fault.hits)
        assert client.call("GET", SCALE_SETS).status_code == 200
        assert not answer.done()
    assert answer.result().status_code == 200


def test_an_outage_reaches_polls_that_are_open(github, open_poll):
    github.outage()
    assert open_poll.result().status_code == 503


def test_empty_polls_and_rate_limit(github, client, pat):
    github.empty_polls()
    github.rate_limit(60)
    empty, limited = client.poll(), client.registration_token(pat["github_token"])
    assert (empty.status_code, empty.content) == (200, b"")
    assert (limited.status_code, limited.headers["X-RateLimit-Remaining"]) == (403, "0")


def test_faults_that_could_never_show_are_refused(github):
    with pytest.raises(SandboxError, match="generate_jit_config"):
        github.inject("jit", status=500)
    with pytest.raises(SandboxError, match="needs a status"):
        github.inject("poll")


def test_a_person_can_queue_jobs(github, client):
    assert client.http.post(github.jobs_url, params={"runs_on": "linux", "count": 2}).status_code == 201
    assert client.http.post(github.jobs_url, params={"runs_on": "linux", "count": "x"}).status_code == 400
    assert client.http.get(github.jobs_url).json() == {"queued": 2}


def test_tls(tmp_path):
    with GitHub(certificate=Certificate.create(tmp_path, "github")) as github:
        trust = ssl.create_default_context(cafile=github.certificate.path)
        assert httpx.get(github.jobs_url, verify=trust, trust_env=False).json() == {}
