"""What the command says where it cannot run, and how it picks cgroups on machines unlike this one."""

import os
import subprocess
import sys

import pytest

from sandbox.errors import SandboxError
from sandbox.node import cgroups, needs, packages, sources
from sandbox.node.folder import VARIABLE, Folder
from sandbox.node.progress import Steps

pytestmark = pytest.mark.node


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "node"))
    return Folder()


def refusal(**env):
    argv = [sys.executable, "-m", "sandbox.node", "true"]
    result = subprocess.run(argv, env=os.environ | env, capture_output=True, text=True)
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
    return result.stderr


def test_each_missing_program_is_named_before_anything_is_written(folder):
    said = refusal(PATH="/nowhere")
    assert "apt-get is not on PATH. Use Debian or Ubuntu" in said
    assert "nsenter is not on PATH. Run: apt-get install util-linux" in said
    assert not folder.path.exists()


def test_a_user_who_is_not_root_is_told_so(folder, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    [line] = needs.missing(folder)
    assert "sudo make test-node" in line


def test_a_folder_with_other_files_is_left_alone(folder):
    folder.logs.mkdir(parents=True)
    assert f"Set {VARIABLE} to a new or empty folder" in refusal()
    assert list(folder.path.iterdir()) == [folder.logs]


def test_a_clone_without_the_release_is_told_how_to_get_it(folder, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "--quiet", tmp_path / "shallow"], check=True)
    monkeypatch.setattr(sources, "WORKING_TREE", tmp_path / "shallow")
    folder.claim()
    with pytest.raises(SandboxError, match=r"released commit f6a33dc.*git fetch --unshallow"):
        sources.released(Steps(folder))


def test_apt_keeps_to_the_folder_wherever_the_machine_has_its_files(folder, tmp_path, monkeypatch):
    (outside := tmp_path / "outside").mkdir()
    (tmp_path / "no-sources").mkdir()
    settings = {
        "Dir::Etc::sourcelist": os.devnull,
        "Dir::Etc::sourceparts": tmp_path / "no-sources",
        "Dir::Etc::parts": tmp_path / "no-sources",
        "Dir::State::lists": outside,
        "Dir::Cache::archives": outside,
        "Dir::Cache::pkgcache": outside / "pkgcache.bin",
        "Dir::Cache::srcpkgcache": outside / "srcpkgcache.bin",
        "APT::Update::Pre-Invoke::": f"touch {outside}/hook",
    }
    (tmp_path / "apt.conf").write_text("".join(f'{name} "{value}";\n' for name, value in settings.items()))
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    folder.claim()
    with pytest.raises(SandboxError, match=r"Could not download netbase.*apt-get update"):
        packages.from_apt(Steps(folder), ["netbase"], tmp_path / "root")
    assert not list(outside.iterdir())


def test_only_what_a_build_can_see_changes_the_image(tmp_path):
    def write(name, content="new"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)

    write(".dockerignore", (sources.WORKING_TREE / ".dockerignore").read_text())
    source = sources.Source("any", tmp_path)
    for name in ("Dockerfile", "specs/machines/runner.py", "requirements.lock"):
        write(name, "old")
        before = source.context()
        write(name)
        assert source.context() != before
    before = source.context()
    for name in ("docs/node.md", "specs/__pycache__/fold.pyc", "sandbox/node/images.py", ".env"):
        write(name)
    assert source.context() == before


def unified(tmp_path, controllers_passed_on):
    """A tree as systemd makes it, with this process in a session's scope."""
    mount, membership = tmp_path / "cgroup", tmp_path / "membership"
    for path, controllers in controllers_passed_on.items():
        (mount / path).mkdir()
        (mount / path / "cgroup.subtree_control").write_text(controllers)
    (mount / "cgroup.controllers").touch()
    membership.write_text("0::/user.slice/session-1.scope\n")
    return mount, membership


def test_with_v2_the_parent_is_the_nearest_cgroup_that_passes_the_controllers_on(tmp_path):
    tree = {
        "": "cpuset cpu io memory pids",
        "user.slice": "cpu memory pids",
        "user.slice/session-1.scope": "",
    }
    mount, membership = unified(tmp_path, tree)
    assert cgroups.find_parents(mount, membership) == {cgroups.UNIFIED: mount / "user.slice"}


def test_with_v2_a_controller_that_is_not_passed_on_is_named_with_the_fix(tmp_path):
    tree = {"": "memory pids", "user.slice": "memory pids", "user.slice/session-1.scope": ""}
    with pytest.raises(SandboxError, match=r"cpu, memory, pids.*Delegate=yes"):
        cgroups.find_parents(*unified(tmp_path, tree))


def test_with_v2_a_container_that_cannot_see_its_own_cgroup_is_told_the_fix(tmp_path):
    with pytest.raises(SandboxError, match="No cgroup at or above"):
        cgroups.find_parents(*unified(tmp_path, {"": ""}))


def test_with_v1_a_controller_that_is_not_mounted_is_named(tmp_path):
    mounted = ["cpu,cpuacct", "cpuset", "devices", "pids"]
    for each in mounted:
        (tmp_path / each).mkdir()
    (tmp_path / "membership").write_text("".join(f"1:{each}:/\n" for each in (*mounted, "memory")))
    with pytest.raises(SandboxError, match="controllers memory are not mounted"):
        cgroups.find_parents(tmp_path, tmp_path / "membership")
