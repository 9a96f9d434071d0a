import io
import signal
import subprocess
import sys

import httpx
import pytest
from rich.console import Console

from arcfold.demo import view
from arcfold.demo.controller import PhaseChange
from arcfold.demo.picture import Picture
from tests.cli.support import ARCFOLD, alive, arcfold, descendants, environment, needs_proc, only_line
from tests.waiting import eventually


@pytest.mark.cluster
def test_the_demo_runs_its_jobs_whatever_the_users_settings(tmp_path_factory):
    temporary = tmp_path_factory.mktemp("tmp")
    users = {"REDIS_URL": "nonsense", "ARCFOLD_LEASE": "nonsense", "ARCFOLD_WATCH_SINGLE_NAMESPACE": "other"}
    result = arcfold("demo", "--jobs", "3", TMPDIR=str(temporary), **users)
    assert result.returncode == 0, result.stderr
    assert "-> Busy" in result.stdout
    assert "3 of 3 succeeded" in result.stdout
    assert "Left behind    nothing" in result.stdout
    assert list(temporary.iterdir()) == []


@pytest.mark.slow
@pytest.mark.cluster
@needs_proc
def test_a_kept_sandbox_serves_more_jobs_until_ctrl_c():
    command = [*ARCFOLD, "demo", "--jobs", "1", "--keep"]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as demo:
        try:
            console = next(line for line in demo.stdout if "The console is at" in line).split()[-1]
            [row] = httpx.get(f"{console}api/sets", trust_env=False, timeout=60).json()["sets"]
            assert (row["name"], row["reason"]) == ("linux", "Serving")
            url = next(line for line in demo.stdout if "curl" in line).split("'")[1]
            httpx.post(url.replace("duration_s=5", "duration_s=0"), trust_env=False).raise_for_status()
            eventually(lambda: httpx.get(url, trust_env=False).json() == {"succeeded": 11})
            children = descendants(demo.pid)
        finally:
            demo.send_signal(signal.SIGINT)
        demo.communicate(timeout=60)
    assert demo.returncode == 0
    assert "arcfold work" in children.values()
    assert not any(map(alive, children))


def test_a_missing_extra_is_one_line():
    program = "import sys; sys.modules['aiohttp'] = None; from arcfold.cli import main; main()"
    command = [sys.executable, "-c", program, "demo"]
    result = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert '"sandbox" extra' in only_line(result, 1)


def test_a_terminal_shows_jobs_runners_and_phase_changes(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(
        view, "Console", lambda **options: Console(file=screen, force_terminal=True, **options)
    )
    picture = Picture()
    picture.jobs.update(waiting=2, running=1)
    picture.record(PhaseChange("EphemeralRunner", "runner-a", "Idle", "Busy", "has_job"))
    picture.record(PhaseChange("EphemeralRunner", "runner-b", "Releasing", "Gone", "succeeded"))
    with view.open_view() as opened:
        opened.update(picture, [])
    assert picture.runners_by_phase == {"Busy": 1}
    assert all(words in screen.getvalue() for words in ("2 waiting", "1 Busy", "runner-a", "has_job"))
