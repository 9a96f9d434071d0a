import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from sandbox import SandboxError, binaries
from sandbox.processes import Workspace
from tests.sandbox.support import eventually

OWNER = """
import pathlib, shutil, time
from sandbox.processes import Workspace
workspace = Workspace()
print(workspace.spawn(pathlib.Path(shutil.which("sleep")), ["60"]).pid, workspace.directory, flush=True)
time.sleep(60)
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.fixture
def workspace():
    workspace = Workspace()
    yield workspace
    workspace.close()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_owner(death):
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE, text=True) as owner:
        pid, directory = owner.stdout.readline().strip().split(" ", 1)
        assert is_running(pid)
        assert os.getpgid(int(pid)) != os.getpgid(owner.pid)
        owner.send_signal(death)
    eventually(lambda: not is_running(pid) and not Path(directory).exists())


def test_a_child_outlives_the_thread_that_asked_for_it(workspace):
    servers, started, go_on = [], workspace.directory / "started", workspace.directory / "go-on"

    def spawn():
        script = "touch started; until [ -e go-on ]; do sleep 0.02; done; rm started; exec sleep 60"
        servers.append(workspace.spawn(Path(shutil.which("sh")), ["-c", script]))
        servers[0].wait_until_ready(started.exists)

    thread = threading.Thread(target=spawn)
    thread.start()
    thread.join()
    go_on.touch()
    servers[0].wait_until_ready(lambda: not started.exists())
    assert servers[0].running


def test_a_server_that_dies_is_quoted(workspace):
    server = workspace.spawn(Path(shutil.which("sh")), ["-c", "echo bad flag; exit 3"])
    with pytest.raises(SandboxError, match="exited with code 3: bad flag"):
        server.wait_until_ready(lambda: False)


def test_path_comes_first(tmp_path, monkeypatch):
    (tmp_path / "etcd").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert binaries.find("etcd") == tmp_path / "etcd"


def test_a_missing_extra_is_named(tmp_path):
    program = (
        "import sys; sys.modules.update(aiohttp=None, rattler=None)\n"
        "from sandbox import Sandbox, SandboxError, binaries\n"
        "for start in (Sandbox().__enter__, lambda: binaries.find('etcd')):\n"
        "    try: start()\n"
        "    except SandboxError as error: print(error)\n"
    )
    environment = {**os.environ, "PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    lines = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).splitlines()
    assert ["arcfold[sandbox]" in line for line in lines] == [True, True]
