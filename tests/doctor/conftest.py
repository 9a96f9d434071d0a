import json
import os
import sys
from types import SimpleNamespace

import pytest
import structlog

from arcfold import cli
from arcfold.doctor import throwaway
from sandbox.github.model import Settings
from sandbox.github.simulator import GitHub
from workers.process import logs, preflight


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test may find the user's cluster, Redis or credentials."""
    for name in list(os.environ):
        if name.startswith(("KUBE", "ARCFOLD_", "GITHUB_", "REDIS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(logs, "configure", lambda *_: None)
    monkeypatch.setattr(preflight, "log", structlog.wrap_logger(structlog.ReturnLogger()))  # or it is stdout
    monkeypatch.setattr(throwaway, "PATIENCE_SHARE", 0.01)


@pytest.fixture
def github(request):
    settings = Settings(poll_hold_s=0.01, registration_token_lag_s=0)
    with GitHub(getattr(request, "param", "broker"), settings) as github:
        yield github


@pytest.fixture
def token(github):
    return github.issue_pat()["github_token"]


class Outcome:
    def __init__(self, result):
        self.code, self.output = result.exit_code, result.output
        assert result.stdout, result.stderr
        self.document = json.loads(result.stdout)
        self.checks = {each["name"]: each for each in self.document["checks"]}

    def those(self, status):
        return {name for name, each in self.checks.items() if each["status"] == status}


@pytest.fixture
def invoke(monkeypatch, capsys):
    """Runs the command in this process, which saves a second each time."""

    def run(*arguments, **variables):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "argv", ["arcfold", "doctor", *map(str, arguments)])
            patch.setattr(cli, "_discard_output", lambda: None)
            for name, value in variables.items():
                patch.setenv(name, value)
            cli.main()
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(
            exit_code=ended.value.code, stdout=stdout, stderr=stderr, output=stdout + stderr
        )

    return run


@pytest.fixture
def doctor(invoke):
    return lambda *arguments, **variables: Outcome(invoke(*arguments, "-o", "json", **variables))


@pytest.fixture
def examine(doctor, github, token):
    return lambda *flags: doctor(github.config_url(), *flags, GITHUB_TOKEN=token)
