"""The node's child cgroups: one in each hierarchy of cgroup v1, or one in all with v2."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.node.folder import Folder, digest
from sandbox.processes import wait_until

MOUNT = Path("/sys/fs/cgroup")
UNIFIED = ""
_V1_NEEDED = {"cpu", "cpuacct", "cpuset", "devices", "memory", "pids"}
_V2_NEEDED = {"cpu", "memory", "pids"}
# Ten times the default, or the whole cluster would weigh as much as one busy process beside it.
_WEIGHTS = {"cpu.shares": "10240", "cpu.weight": "1000"}
_DELEGATED = (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads", "tasks")


def find_parents(mount: Path = MOUNT, membership: Path = Path("/proc/self/cgroup")) -> dict[str, Path]:
    """Where a child can be made, by the controllers of its hierarchy as /proc names them."""
    rows = (line.split(":", 2) for line in membership.read_text().splitlines())
    own = {controllers: path.lstrip("/") for _, controllers, path in rows}
    if (mount / "cgroup.controllers").exists():
        parents = {UNIFIED: _parent_in_v2(mount, mount / own[UNIFIED])}
    else:
        paths = {each: mount / each.removeprefix("name=") / own[each] for each in own if each != UNIFIED}
        parents = {each: path for each, path in paths.items() if path.is_dir()}
        if missing := _V1_NEEDED - set(",".join(parents).split(",")):
            raise SandboxError(
                f"The cgroup controllers {', '.join(sorted(missing))} are not mounted under {mount}. "
                "Mount them, or use a virtual machine."
            )
    for parent in parents.values():
        if not os.access(parent, os.W_OK):
            raise SandboxError(f"The cgroup {parent} is read-only, as in a container. Use a virtual machine.")
    return parents


def _parent_in_v2(mount: Path, own: Path) -> Path:
    """The nearest cgroup that passes the controllers on, which one that holds processes cannot."""
    for each in (own, *own.parents):
        control = each / "cgroup.subtree_control"  # a container may not see the cgroups that /proc names
        if each.is_relative_to(mount) and control.exists() and _words(control) >= _V2_NEEDED:
            return each
    raise SandboxError(
        f"No cgroup at or above {own} passes on the controllers {', '.join(sorted(_V2_NEEDED))}. "
        "Run: systemd-run --scope --property Delegate=yes make test-node"
    )


@dataclass(frozen=True)
class Cgroups:
    children: dict[str, Path]

    @classmethod
    def create(cls, folder: Folder, parents: dict[str, Path], owner: int) -> "Cgroups":
        children = {each: parent / _name(folder) for each, parent in parents.items()}
        # Written first, so that the next run finds them whenever this one is killed.
        _record(folder).write_text("".join(f"{child}\n" for child in children.values()))
        for controllers, child in children.items():
            child.mkdir()
            if "cpuset" in controllers.split(","):
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (child / name).write_text((child.parent / name).read_text())
            for name, weight in _WEIGHTS.items():
                if (child / name).exists():
                    (child / name).write_text(weight)
            for name in _DELEGATED:
                if (child / name).exists():
                    os.chown(child / name, owner, owner)
        return cls(children)

    def join(self) -> None:
        """Move this process in. Its children follow, and a cgroup namespace made now has its root here."""
        for child in self.children.values():
            (child / "cgroup.procs").write_text("0")

    def make_room_for_pods(self) -> None:
        """With v2, the processes must move down a level before controllers can reach the pods."""
        if child := self.children.get(UNIFIED):
            (child / "daemons").mkdir()
            for pid in _words(child / "cgroup.procs"):
                (child / "daemons" / "cgroup.procs").write_text(pid)
            controllers = _words(child / "cgroup.controllers")
            (child / "cgroup.subtree_control").write_text(" ".join(f"+{each}" for each in controllers))


def recorded(folder: Folder) -> list[Path]:
    """The child cgroups of this folder's latest run that still exist."""
    lines = _record(folder).read_text().splitlines() if _record(folder).exists() else []
    return [path for path in map(Path, lines) if path.name == _name(folder) and path.exists()]


def remove(folder: Folder) -> None:
    def gone() -> bool:
        for child in recorded(folder):
            for path, _, _ in os.walk(child, topdown=False):
                # A cgroup is busy until its last killed process has ended.
                with contextlib.suppress(OSError):
                    Path(path).rmdir()
        return not recorded(folder)

    wait_until(gone, f"the cgroups in {_record(folder)} to empty", 60)
    _record(folder).unlink(missing_ok=True)


def _name(folder: Folder) -> str:
    return f"arcfold-node-{digest(str(folder.path))}"


def _record(folder: Folder) -> Path:
    return folder.path / "cgroups"


def _words(path: Path) -> set[str]:
    return set(path.read_text().split())
