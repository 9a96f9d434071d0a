"""Makes a guest's namespaces, and starts their first process. `Guest` runs this as a program.

It begins as the machine's root and loses sight of the machine's files half-way, so it imports nothing late.
"""

import os
import socket
import sys
from pathlib import Path

import msgspec

from sandbox.node import kernel
from sandbox.node.cgroups import MOUNT, UNIFIED

HOSTNAME = "node"
_DEVICES = ("full", "null", "random", "tty", "urandom", "zero")


class Plan(msgspec.Struct):
    root: str
    read_only: dict[str, str]
    """The machine's folders, by their path inside."""
    writable: dict[str, str]
    own_network: bool
    hierarchies: list[str]


def main(plan: Plan) -> None:
    _enter_root(plan)
    kernel.unshare(kernel.NEW_USERS)
    # Only a process outside can write the maps of ids.
    print("unmapped", flush=True)
    sys.stdin.readline()
    os.setgroups([])
    os.setgid(0)
    os.setuid(0)
    shared_by_all = kernel.NEW_MOUNTS | kernel.NEW_PIDS | kernel.NEW_IPC | kernel.NEW_HOSTNAME
    kernel.unshare(shared_by_all | kernel.NEW_CGROUPS | (kernel.NEW_NETWORK if plan.own_network else 0))
    mounted, mounting = os.pipe()
    if (first := os.fork()) == 0:
        _mount_inside(plan)
        socket.sethostname(HOSTNAME)
        os.write(mounting, b".")
        os.execve("/usr/bin/catatonit", ["catatonit", "-P"], {})
    os.close(mounting)
    if os.read(mounted, 1):
        print(first, flush=True)
    os.close(sys.stdout.fileno())
    os.waitpid(first, 0)
    os._exit(0)


def _enter_root(plan: Plan) -> None:
    root = Path(plan.root)
    kernel.own_mounts()
    kernel.mount(root, root, flags=kernel.BIND)
    for inside, source in (plan.read_only | plan.writable).items():
        target = root / inside.lstrip("/")
        kernel.mount(source, target, flags=kernel.BIND)
        if inside in plan.read_only:
            kernel.mount("none", target, flags=kernel.BIND | kernel.REMOUNT | kernel.READ_ONLY)
    for name in _DEVICES:
        (root / "dev" / name).touch()
        kernel.mount(f"/dev/{name}", root / "dev" / name, flags=kernel.BIND)
    # A user namespace may mount these two only where it can see them whole already.
    kernel.mount("proc", root / "proc", "proc")
    kernel.mount("sysfs", root / "sys", "sysfs")
    kernel.change_root(root)


def _mount_inside(plan: Plan) -> None:
    kernel.mount("proc", "/proc", "proc")
    kernel.mount("tmpfs", "/run", "tmpfs")
    if plan.own_network:
        kernel.mount("sysfs", "/sys", "sysfs")
    if plan.hierarchies == [UNIFIED]:
        kernel.mount("cgroup2", MOUNT, "cgroup2")
    elif plan.hierarchies:
        kernel.mount("tmpfs", MOUNT, "tmpfs")
        for controllers in plan.hierarchies:
            target = MOUNT / controllers.removeprefix("name=")
            target.mkdir()
            options = f"none,{controllers}" if controllers.startswith("name=") else controllers
            kernel.mount("cgroup", target, "cgroup", options=options)
    # The kubelet's mounts must reach its containers.
    kernel.mount("none", "/", flags=kernel.RECURSIVE | kernel.SHARED)


if __name__ == "__main__":
    try:
        main(msgspec.json.decode(sys.argv[1], type=Plan))
    except OSError as error:
        sys.exit(str(error))
