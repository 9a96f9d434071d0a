"""A second node, beside the one that these tests run on, is killed in each way."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from sandbox.node import cgroups
from sandbox.node.configs import RUNNER_IMAGE
from sandbox.node.folder import VARIABLE, Folder
from tests.e2e.harness import ROOT
from tests.node.rig import PATIENCE, soon

pytestmark = [pytest.mark.node, pytest.mark.timeout(900), pytest.mark.usefixtures("github")]

HOLD = f"""
set -e
kubectl run holder --image={RUNNER_IMAGE} --command -- tail -f /dev/null
kubectl wait --for=condition=Ready pod/holder --timeout={PATIENCE}s
echo holding
sleep infinity
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With the cache of the first node, since nothing can be downloaded from its network."""
    cache = Folder().cache
    monkeypatch.setenv(VARIABLE, str(tmp_path / "node"))
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    second = Folder()
    second.path.mkdir()
    (second.path / "node.lock").touch()
    second.cache.symlink_to(cache)
    return second


def make_node(command):
    return ["make", "-C", ROOT, "node", f"ARGS={command}"]


@contextmanager
def holding(directory):
    """Gives make's process, once a container runs on its node."""
    script, log = directory / "hold.sh", directory / "make.log"
    script.write_text(HOLD)
    with log.open("w") as output:
        make = subprocess.Popen(make_node(f"sh {script}"), stdout=output, stderr=output)
    try:
        soon(lambda: "holding" in log.read_text() or make.poll() is not None)
        assert make.poll() is None, log.read_text()
        yield make
    finally:
        make.kill()
        make.wait()


def living():
    """The name and the parent of each process, by its id."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            status = dict(line.split(":\t", 1) for line in path.read_text().splitlines() if ":\t" in line)
            if not status["State"].startswith("Z"):
                found[int(status["Pid"])] = status["Name"], int(status["PPid"])
    return found


def descendants(ancestor):
    processes, found, parents = living(), {}, {ancestor}
    while children := {pid: name for pid, (name, parent) in processes.items() if parent in parents}:
        found |= children
        parents = set(children)
    return found


def kill_and_see_all_end(pid, make):
    started = descendants(make.pid)
    assert {"kubelet", "containerd", "etcd", "tail", "sleep"} <= set(started.values())
    os.kill(pid, signal.SIGKILL)
    soon(lambda: not started.keys() & living().keys())


def test_sigkill_leaves_nothing_running_and_the_next_run_clears_up(folder, tmp_path):
    mounts = Path("/proc/self/mountinfo").read_text()

    with holding(tmp_path) as make:
        assert Path("/proc/self/mountinfo").read_text() == mounts
        refused = subprocess.run(make_node("true"), capture_output=True, text=True)
        assert f"Another run is using {folder.path}" in refused.stderr
        kill_and_see_all_end(make.pid, make)

    with holding(tmp_path) as make:
        [python] = [pid for pid, (_, parent) in living().items() if parent == make.pid]
        kill_and_see_all_end(python, make)
    left = cgroups.recorded(folder)
    assert left

    failed = subprocess.run(make_node("false"), capture_output=True, text=True)
    assert "the control plane and the kubelet" in failed.stderr
    assert f"are in {folder.logs}" in failed.stderr
    assert (folder.logs / "kubelet.log").stat().st_size
    assert not any(each.exists() for each in (*left, folder.state))
