import json
import os
import re
import subprocess
import sys

import click
import pytest
import yaml

from arcfold import __version__, cli
from specs.kube.crds import crds
from tests.cli.support import ARCFOLD, arcfold, environment, only_line


def test_help_lists_every_command_and_imports_none():
    command = [sys.executable, "-X", "importtime", "-m", "arcfold", "--help"]
    result = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    assert all(f"\n  {name} " in result.stdout for name in cli.COMMANDS)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"events", "specs", "workers", "sandbox", "rich", "yaml"})


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_every_command_loads_and_describes_itself(name):
    command = cli.cli.get_command(click.Context(cli.cli), name)
    assert command.name == name
    assert command.help


def test_version():
    assert arcfold("--version").stdout == f"arcfold {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["rnu"], "Did you mean 'run'?"),
        (["run", "--leese", "1s"], "--lease"),
        (["run", "--lease", "1\x1b[31m\n2"], "write it like 45s"),
        (["work"], "set REDIS_URL"),
        (["cleanup", "linux"], "write it like arc-runners/linux"),
    ],
)
def test_bad_usage_is_one_line(arguments, words):
    assert words in only_line(arcfold(*arguments), 2)


def test_the_command_line_of_arc_is_accepted_with_a_reason_for_each_flag_without_effect():
    idle = [
        "--auto-scaling-runner-set-only",
        "--enable-leader-election=true",
        "--update-strategy",
        "eventual",
    ]
    idle += ["--listener-metrics-endpoint=", *["--auto-scaler-image-pull-secrets=pull"] * 2]
    result = arcfold(
        "run", *idle, "--log-format=json", "--metrics-addr=0", "--k8s-client-rate-limiter-qps=20"
    )

    *warnings, last = result.stderr.splitlines()
    named = [
        re.fullmatch(r"ARC's flag (\S+) has no effect: .+", json.loads(line)["event"])[1] for line in warnings
    ]
    assert sorted(named) == sorted({each.partition("=")[0] for each in idle if each.startswith("--")})
    assert "kubeconfig" in last
    assert not any(flag in arcfold("run", "--help").stdout for flag in ("--update-strategy", "--k8s-client"))


def test_crds_prints_plain_yaml():
    text = arcfold("crds").stdout
    assert list(yaml.safe_load_all(text)) == crds()
    assert "&id" not in text


def test_a_closed_pipe_ends_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*ARCFOLD, "crds"], env=environment(), stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (cli.PIPE_CLOSED, b"")


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [(KeyboardInterrupt(), 130, "interrupted"), (KeyError("x"), 1, "internal error (KeyError('x'))")],
)
def test_an_exception_is_one_line(error, code, words, monkeypatch, capfd):
    def fail():
        raise error

    monkeypatch.setattr("arcfold.commands.crds.crds", fail)
    monkeypatch.setattr(sys, "argv", ["arcfold", "crds"])
    monkeypatch.delenv("ARCFOLD_LOG_LEVEL", raising=False)
    with pytest.raises(SystemExit) as ended:
        cli.main()
    [line] = capfd.readouterr().err.splitlines()
    assert ended.value.code == code
    assert words in line
