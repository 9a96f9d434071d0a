"""Checks, before anything is changed, that this machine can run the node."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.node import cgroups
from sandbox.node.folder import VARIABLE, Folder
from sandbox.node.guest import ID_COUNT, ROOT_ID

_ON_DEBIAN = "Use Debian or Ubuntu, whose packages give containerd and nftables."
_PROGRAMS = {
    "apt-get": _ON_DEBIAN,
    "dpkg": _ON_DEBIAN,
    "git": "Run: apt-get install git",
    "nsenter": "Run: apt-get install util-linux",
    "unshare": "Run: apt-get install util-linux",
}
_GIB = 2**30
_COLD_GIB, _WARM_GIB = 8, 3


def missing(folder: Folder) -> Iterator[str]:
    """One line for each thing that is missing, with its fix."""
    if sys.platform != "linux":
        yield "This is not Linux. Use a virtual machine with Debian or Ubuntu."
        return
    for program, fix in _PROGRAMS.items():
        if not shutil.which(program):
            yield f"{program} is not on PATH. {fix}"
    if os.geteuid() != 0:
        yield "Only root can make cgroups and map user ids. Run: sudo make test-node"
        return
    if shutil.which("unshare"):
        yield from _namespaces()
    try:
        cgroups.find_parents()
    except SandboxError as error:
        yield str(error)
    yield from _disk(folder)


def _namespaces() -> Iterator[str]:
    for flags, fix in (
        (
            ["--mount", "--pid", "--net"],
            "Root lacks CAP_SYS_ADMIN, as in a container. Use a virtual machine.",
        ),
        (["--user"], "Run: sysctl user.max_user_namespaces=10000"),
    ):
        if (tried := subprocess.run(["unshare", *flags, "true"], capture_output=True, text=True)).returncode:
            yield f"No namespace can be made with {' '.join(flags)} ({tried.stderr.strip()}). {fix}"
            return
    ranges = [map(int, line.split()) for line in Path("/proc/self/uid_map").read_text().splitlines()]
    if not any(first <= ROOT_ID <= first + count - ID_COUNT for first, _, count in ranges):
        yield f"This user namespace lacks the ids from {ROOT_ID}, as a container may. Use a virtual machine."


def _disk(folder: Folder) -> Iterator[str]:
    nearest = next(each for each in (folder.path, *folder.path.parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield f"{nearest} is not a folder that can be written. Set {VARIABLE} to one."
        return
    if os.statvfs(nearest).f_flag & os.ST_NOEXEC:
        yield f"{nearest} is mounted with noexec. Set {VARIABLE} to a folder elsewhere."
    needed = _WARM_GIB if folder.cache.exists() else _COLD_GIB
    if (free := shutil.disk_usage(nearest).free / _GIB) < needed:
        yield f"{nearest} has {free:.1f} GiB free, of {needed} needed. Make room, or set {VARIABLE}."
