"""The command as a user meets it: its input, its output, and signals."""

import base64
import json
import signal
import subprocess

import pytest
import yaml

from arcfold.errors import BadInput
from sandbox.certificates import Certificate
from sandbox.github.model import Settings
from sandbox.github.simulator import GitHub
from tests.cli.support import ARCFOLD, environment
from tests.waiting import eventually

URL = "http://127.0.0.1:9/example-org"  # bad input is refused before any request


def manifest(values):
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    return yaml.safe_dump({"kind": "Secret", "data": data})


@pytest.mark.parametrize(
    "written",
    [
        json.dumps,
        yaml.safe_dump,
        manifest,
        lambda values: yaml.safe_dump({"githubConfigSecret": values}),
        lambda values: "".join(f'export {key.upper()}="{value}"\r\n' for key, value in values.items()),
    ],
)
def test_an_apps_keys_come_from_a_file_in_any_usual_form(github, doctor, tmp_path, written):
    (tmp_path / "app").write_text(written(github.issue_app()))
    outcome = doctor("--url", github.config_url(), "--credentials-file", tmp_path / "app")
    assert outcome.code == 0 and "public-repositories" in outcome.those("warn")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_may_hold_just_the_token_and_comes_before_the_environment(
    github, doctor, token, tmp_path, encoding
):
    (tmp_path / "token").write_text(f"{token}\r\n", encoding)
    assert doctor(github.config_url(), "--token-file", tmp_path / "token", GITHUB_TOKEN="stale").code == 0


def test_an_app_from_a_key_file_a_mounted_secret_or_the_environment(github, doctor, tmp_path):
    app, url = github.issue_app(), github.config_url()
    for key, value in app.items():
        (tmp_path / key).write_text(value)
    ids = [f"--{key.replace('_', '-')}={value}" for key, value in app.items() if key.endswith("_id")]
    assert doctor(url, "--credentials-file", tmp_path / "github_app_private_key", *ids).code == 0
    assert doctor(url, "--credentials-file", tmp_path).code == 0
    assert doctor(url, GITHUB_TOKEN="stale", **{key.upper(): value for key, value in app.items()}).code == 0
    assert (
        doctor(ARCFOLD_URL=url, **{f"ARCFOLD_{key.upper()}": value for key, value in app.items()}).code == 0
    )


def test_a_private_authority(doctor, tmp_path):
    certificate = Certificate.create(tmp_path, "github")
    with GitHub(settings=Settings(poll_hold_s=0.01), certificate=certificate) as github:
        url, token = github.config_url(), github.issue_pat()["github_token"]
        assert "--ca-file" in doctor(url, GITHUB_TOKEN=token).checks["token-chain"]["fix"]
        assert doctor(url, "--ca-file", certificate.path, GITHUB_TOKEN=token).code == 0


@pytest.mark.parametrize(
    ("arguments", "content", "words"),
    [
        ([], "", "nothing to check"),
        (["github.test/acme"], "", "neither NS/NAME nor a URL"),
        (["http://hunter2@127.0.0.1:9/acme"], "", "holds a user name or password"),
        (["ci/linux"], "", "no cluster is configured"),
        (["ci/linux", "--runner-group", "big"], "", "--runner-group goes with a URL"),
        (["ci/linux", "--url", URL], "", "not both"),
        ([URL], "", "set GITHUB_TOKEN"),
        ([URL, "--credentials-file", "hunter2"], "", "No such file"),
        ([URL, "--credentials-file", "file"], "", "found no credentials in file"),
        ([URL, "--credentials-file", "file"], "github_token: [hunter2", "found no credentials in file"),
        ([URL, "--credentials-file", "file"], "github_token: hunter2 x", "has a space"),
        ([URL, "--credentials-file", "file"], "-----BEGIN hunter2", "add --github-app-id"),
        ([URL, "--credentials-file", "file", "--ca-file", "file"], "hunter2", "holds no certificate"),
    ],
)
def test_bad_input_is_named_and_not_quoted(invoke, tmp_path, monkeypatch, arguments, content, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text(content)
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (BadInput.exit_code, "")
    assert words in result.stderr and "hunter2" not in result.stderr


def test_the_text_has_a_line_for_each_check_and_the_cost_and_fix_of_a_failure(github, invoke, examine, token):
    github.inject("generate_jit_config", status=400, message="no\n\x1b[31mPASS  room")
    checks = examine().checks
    result = invoke(github.config_url(), GITHUB_TOKEN=token)
    plan, _, *lines, _, summary = result.stdout.splitlines()
    assert plan.startswith("This will create the scale set arcfold-doctor-")
    assert [line.split()[:2] for line in lines if not line.startswith(" ")] == [
        [each["status"].upper(), name] for name, each in checks.items()
    ]
    failure = next(number for number, line in enumerate(lines) if line.startswith("FAIL"))
    assert [line.strip() for line in lines[failure + 1 : failure + 3]] == [
        f"Cost: {checks['registration']['cost']}.",
        f"Fix: {checks['registration']['fix']}.",
    ]
    assert result.exit_code == 1 and "1 failed" in summary and "\x1b" not in result.output


def test_a_token_that_the_server_quotes_is_masked(github, doctor):
    with github.locked():
        tokens = github._authority.tokens
        tokens["shapeless"] = tokens[github.issue_pat()["github_token"]]
    github.inject("generate_jit_config", status=400, message="shapeless is not welcome")
    outcome = doctor(github.config_url(), GITHUB_TOKEN="shapeless")
    assert "*** is not welcome" in outcome.output and "shapeless" not in outcome.output


def start(github, token, *flags):
    command, variables = [*ARCFOLD, "doctor", github.config_url(), *flags], environment(GITHUB_TOKEN=token)
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("number", "operation"), [(signal.SIGINT, "generate_jit_config"), (signal.SIGTERM, "create_scale_set")]
)
def test_a_signal_ends_the_checks_and_a_second_does_not_end_the_clean_up(github, token, number, operation):
    hung = github.inject(operation, hang=True, after_effect=True)
    deletion = github.inject("delete_scale_set", hang=True)
    with start(github, token, "-o", "json", "--timeout", "10m") as process:
        eventually(lambda: hung.hits and github.scale_sets())
        assert github.scale_sets()[0].name in process.stderr.readline()
        process.send_signal(number)
        eventually(lambda: deletion.hits)
        process.send_signal(number)
        deletion.clear()
        document = json.load(process.stdout)
    assert (process.returncode, document["ok"], document["interrupted"]) == (128 + number, False, True)
    assert (github.scale_sets(), github.runners(), document["leftBehind"]) == ([], [], [])


def test_a_closed_pipe_leaves_nothing(github, token):
    hung = github.inject("create_session", hang=True)
    with start(github, token) as process:
        eventually(lambda: hung.hits)
        process.stdout.close()
        hung.clear()
    assert (process.returncode, github.scale_sets()) == (128 + signal.SIGPIPE, [])
