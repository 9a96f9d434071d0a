"""A scripted GitHub, and a cluster that holds only Secrets and ConfigMaps."""

import base64
import time

import httpx
import jwt
import pytest

from events.access import Access
from events.failures import CallFailed

PAT = "0a1b2c3d-personal-token"  # of no known shape, so that only exact masking can hide it
ACCESS = Access("ci", "https://github.com/acme", "github")
SCALE_SET = {"id": 7, "name": "linux", "runnerGroupId": 1, "runnerGroupName": "Default"}


def failure(function, *args, **kwargs):
    with pytest.raises(CallFailed) as caught:
        function(*args, **kwargs)
    return caught.value.failure


def service_error(status, name, message="refused"):
    type_name = f"GitHub.Actions.Runtime.WebApi.{name}, GitHub.Actions.Runtime.WebApi"
    return httpx.Response(status, json={"typeName": type_name, "message": message})


def ok(body):
    return httpx.Response(200, json=body)


def session_body(token="queue-token-1", url="https://queue.test/messages?sessionId=s1"):
    return {"sessionId": "s1", "messageQueueUrl": url, "messageQueueAccessToken": token}


class FakeCluster:
    def __init__(self):
        self.objects, self.reads, self.error = {}, 0, None

    def put_secret(self, name, **values):
        data = {key: value if isinstance(value, bytes) else value.encode() for key, value in values.items()}
        self.objects["Secret", name] = {"data": {k: base64.b64encode(v).decode() for k, v in data.items()}}

    def find(self, kind, ns, name):
        assert ns == ACCESS.namespace
        self.reads += 1
        if self.error:
            raise self.error
        return self.objects.get((kind, name))


class FakeGitHub:
    """Runs the token chain. Answers queued in `rest` and `service` come first."""

    def __init__(self):
        self.tokens = {PAT, "installation-token"}
        self.service_url = "https://service.test/tenant/"
        self.rest, self.service = [], []
        self.rest_requests, self.service_requests = [], []
        self.sign_ins = 0

    def __call__(self, request):
        path = request.url.path
        if not path.endswith(("/access_tokens", "/registration-token", "/runner-registration")):
            self.service_requests.append(request)
            return self._scripted(self.service, request) or ok(SCALE_SET)
        self.rest_requests.append(request)
        if scripted := self._scripted(self.rest, request):
            return scripted
        if path.endswith("/access_tokens"):
            return httpx.Response(201, json={"token": "installation-token"})
        if path.endswith("/registration-token"):
            if request.headers["Authorization"].removeprefix("Bearer ") not in self.tokens:
                return httpx.Response(401, json={"message": "Bad credentials"})
            return httpx.Response(201, json={"token": "REGISTRATION"})
        self.sign_ins += 1
        token = jwt.encode({"exp": int(time.time()) + 600, "n": self.sign_ins}, None, algorithm="none")
        return ok({"url": self.service_url, "token": token})

    def serve(self, exchange):
        """The same, as the handler of a real server."""
        url = f"http://github.test{exchange.route}"
        response = self(httpx.Request(exchange.command, url, headers=exchange.headers.items()))
        exchange.answer(response.status_code, response.content)

    @staticmethod
    def _scripted(answers, request):
        """A function stays queued, and answers every request."""
        if answers and callable(answers[0]):
            return answers[0](request)
        return answers.pop(0) if answers else None
