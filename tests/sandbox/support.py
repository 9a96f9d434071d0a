"""A hand-driven clock, and a bare client of the simulator's HTTP API."""

import time

import httpx
import jwt

from tests.waiting import eventually as eventually

SCALE_SETS = "/_apis/runtime/runnerscalesets"
RUNNERS = "/_apis/distributedtask/pools/0/agents"


class Clock:
    def __init__(self):
        self.time = 1_700_000_000.0

    def __call__(self):
        return self.time


class Client:
    def __init__(self, github, scope="example-org"):
        self.github, self.scope = github, scope
        self.http = httpx.Client(timeout=30, trust_env=False)

    def installation_token(self, app, life_s=480):
        now = int(time.time())
        claims = {"iss": app["github_app_id"], "iat": now - 60, "exp": now + life_s}
        signed = jwt.encode(claims, app["github_app_private_key"], "RS256")
        path = f"/app/installations/{app['github_app_installation_id']}/access_tokens"
        return self._rest(path, f"Bearer {signed}")

    def registration_token(self, bearer):
        prefix = "" if self.scope.startswith("enterprises/") else "repos/" if "/" in self.scope else "orgs/"
        return self._rest(f"/{prefix}{self.scope}/actions/runners/registration-token", f"Bearer {bearer}")

    def log_in(self, bearer):
        registration = self.registration_token(bearer).json()["token"]
        body = {"url": self.github.config_url(self.scope), "runner_event": "register"}

        def is_accepted():  # a new registration token is refused for a moment
            self.admin = self._rest("/actions/runner-registration", f"RemoteAuth {registration}", body).json()
            return "token" in self.admin

        eventually(is_accepted)
        return self

    def call(self, method, path, body=None, token=None, **query):
        return self.http.request(
            method,
            self.admin["url"] + path,
            json=body,
            params={"api-version": "6.0-preview", **query},
            headers={"Authorization": f"Bearer {token or self.admin['token']}"},
        )

    def open_session(self, name="linux"):
        created = self.call("POST", SCALE_SETS, {"name": name, "runnerGroupId": 1}).json()
        self.path = f"{SCALE_SETS}/{created['id']}"
        self.session = self.call("POST", f"{self.path}/sessions", {"ownerName": "test"}).json()
        return self

    def poll(self, capacity=10):
        headers = {
            "Authorization": f"Bearer {self.session['messageQueueAccessToken']}",
            "X-Scalesetmaxcapacity": str(capacity),
        }
        return self.http.get(self.session["messageQueueUrl"], headers=headers)

    def _rest(self, path, authorization, body=None):
        url = f"{self.github.url}/api/v3{path}"
        return self.http.post(url, json=body, headers={"Authorization": authorization})
