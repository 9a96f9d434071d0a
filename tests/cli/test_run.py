import json
import os
import signal
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import redis

from tests.cli.support import ARCFOLD, alive, arcfold, descendants, environment, needs_proc, only_line, title
from tests.waiting import eventually
from workers.process.supervisor import FIRST_PAUSE_S, LONGEST_PAUSE_S, STEADY_AFTER_S, Child

ROLES = {"arcfold watch", "arcfold listen", "arcfold work"}


class Command:
    def __init__(self, arguments, variables, log):
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*ARCFOLD, *arguments, "--log-format=json", "--log-level=debug"],
                env=environment(**variables),
                stderr=output,
                start_new_session=True,
            )

    def logged(self, start):
        records = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [record for record in records if record["event"].startswith(start)]

    def await_roles(self, count):
        eventually(lambda: sum(record["event"] == "started" for record in self.logged("started")) >= count)

    def children(self):
        return {name: pid for pid, name in descendants(self.process.pid).items()}


@pytest.fixture
def start(box, tmp_path):
    commands = []

    def start(*arguments, **variables):
        variables = {"KUBECONFIG": str(box.controller_kubeconfig), **variables}
        commands.append(Command(arguments, variables, tmp_path / f"{len(commands)}.log"))
        return commands[-1]

    yield start
    for command in commands:
        if command.process.poll() is None:
            os.killpg(command.process.pid, signal.SIGKILL)
        command.process.wait()


def answers(url):
    with suppress(redis.ConnectionError), redis.Redis.from_url(url) as client:
        return client.ping()


def private_redis(run):
    url = run.logged("started a private Redis")[0]["url"]
    return url, Path(url.removeprefix("unix://")).parent


def redis_pid(url):
    with redis.Redis.from_url(url) as client:
        return client.info("server")["process_id"]


@pytest.mark.cluster
@needs_proc
def test_run_restarts_what_dies_and_stops_everything_on_ctrl_c(start):
    run = start("run")
    run.await_roles(3)
    url, folder = private_redis(run)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    with redis.Redis.from_url(url, decode_responses=True) as client:
        expected = {"port": "0", "maxmemory-policy": "noeviction", "save": "", "appendonly": "no"}
        assert client.config_get(*expected) == expected

    first = run.children()
    assert set(first) >= ROLES
    # A role that loses Redis while it still connects exits, and would be one more restart.
    eventually(lambda: all(map(run.logged, ("this worker has", "this listener process", "this watcher is"))))
    os.kill(first["arcfold work"], signal.SIGKILL)
    eventually(lambda: len(run.logged("this worker has started")) == 2)
    assert run.children()["arcfold watch"] == first["arcfold watch"]
    os.kill(redis_pid(url), signal.SIGKILL)
    eventually(lambda: len(run.logged("restarting")) >= 2 and answers(url))
    assert [record["process"] for record in run.logged("restarting")][:2] == ["work", "redis"]

    last = run.children()
    os.killpg(run.process.pid, signal.SIGINT)
    assert run.process.wait(60) == 0
    assert not any(map(alive, last.values()))
    assert not folder.exists()


@pytest.mark.cluster
@needs_proc
def test_each_role_names_the_cluster_and_a_restarted_one_keeps_to_it(box, start, tmp_path):
    document, path = json.loads(box.controller_kubeconfig.read_text()), tmp_path / "config"
    document["contexts"].append({**document["contexts"][0], "name": "other"})
    path.write_text(json.dumps(document))
    run = start("run", KUBECONFIG=str(path))
    run.await_roles(3)
    path.write_text(json.dumps({**document, "current-context": "other"}))
    os.kill(run.children()["arcfold work"], signal.SIGKILL)
    run.await_roles(4)
    named = [record["event"] for record in run.logged("using")]
    assert named == [f"using context sandbox at {box.plane.url}"] * 4


@pytest.mark.cluster
@needs_proc
def test_nothing_outlives_a_killed_supervisor(start):
    run = start("run")
    run.await_roles(3)
    children = run.children()
    run.process.kill()
    eventually(lambda: not any(map(alive, children.values())))
    assert {record["role"] for record in run.logged("stopped")} == {"watch", "listen", "work"}
    assert not private_redis(run)[1].exists()


@pytest.mark.cluster
@needs_proc
@pytest.mark.parametrize(("name", "children"), [("run", ROLES), ("work", set())])
def test_a_password_is_in_neither_ps_nor_the_log(box, start, name, children):
    box.redis.stop(save=False)
    box.redis.start(password="hunter2")
    command = start(name, "--redis-url", box.redis_url)
    command.await_roles(len(children) or 1)
    assert title(command.process.pid) == f"arcfold {name}"
    assert set(command.children()) == children
    command.process.terminate()
    assert command.process.wait(60) == 0
    assert "hunter2" not in command.log.read_text()


@pytest.mark.cluster
def test_a_redis_server_that_does_not_start_is_one_line(box, tmp_path):
    program = tmp_path / "redis-server"
    program.write_text("#!/bin/sh\necho out of order\nexit 1\n")
    program.chmod(0o755)
    result = arcfold("run", KUBECONFIG=str(box.controller_kubeconfig), PATH=str(tmp_path))
    assert "did not start (out of order)" in only_line(result, 1)


def test_the_pause_doubles_to_a_limit_and_resets_after_steady_work():
    child = Child("work", lambda: True)
    pauses = []
    for lifetime in [0.0] * 12 + [STEADY_AFTER_S]:
        child.back_off(child.started_at + lifetime)
        pauses.append(child.pause_s)
    assert pauses[:3] == [FIRST_PAUSE_S, 2 * FIRST_PAUSE_S, 4 * FIRST_PAUSE_S]
    assert pauses[-2:] == [LONGEST_PAUSE_S, FIRST_PAUSE_S]
