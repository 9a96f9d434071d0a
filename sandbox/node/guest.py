"""A small system in namespaces of its own. Its root has no rights on the machine, nor sees its files."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import msgspec

from sandbox.errors import SandboxError
from sandbox.node import init, kernel, tools
from sandbox.node.packages import MERGED_INTO_USR

# The machine's id for the guest's root. The guest's other users follow it.
ROOT_ID = 200_000
ID_COUNT = 65_536
_FOLDERS = ("dev", "proc", "root", "run", "sys", "tmp", "var/lib", "var/log", "var/tmp")
ENVIRONMENT = {"PATH": f"{tools.PREFIX}/bin:/usr/sbin:/usr/bin", "HOME": "/root"}


class Guest:
    """Its files can be written at once, and its programs run inside a `with` block."""

    def __init__(
        self,
        root: Path,
        programs: tools.Tools,
        *,
        read_only: Mapping[str, Path],
        writable: Mapping[str, Path],
        own_network: bool,
        hierarchies: Sequence[str] = (),
    ) -> None:
        self.root = root
        shown = {"/usr": programs.system / "usr", str(tools.PREFIX): programs.conda, **read_only}
        self._plan = init.Plan(
            str(root),
            {inside: str(source) for inside, source in shown.items()},
            {inside: str(source) for inside, source in writable.items()},
            own_network,
            list(hierarchies),
        )
        shutil.copytree(programs.system / "etc", root / "etc", symlinks=True)
        for name in (*_FOLDERS, *shown, *writable):
            self.path(name).mkdir(parents=True, exist_ok=True)
        for name in MERGED_INTO_USR:
            self.path(name).symlink_to(f"usr/{name}")
        self.path("/var/run").symlink_to("../run")
        for source in writable.values():
            os.chown(source, ROOT_ID, ROOT_ID)

    def path(self, inside: str) -> Path:
        return self.root / inside.lstrip("/")

    def write(self, inside: str, content: str) -> None:
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        self.path(inside).write_text(content)

    def __enter__(self) -> Self:
        for each in (self.root, *self.root.rglob("*")):
            os.chown(each, ROOT_ID, ROOT_ID, follow_symlinks=False)
        self._maker = maker = subprocess.Popen(
            [sys.executable, "-m", init.__name__, msgspec.json.encode(self._plan)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        assert maker.stdin is not None
        assert maker.stdout is not None
        if (answer := maker.stdout.readline().strip()) == "unmapped":
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{maker.pid}/{name}").write_text(f"0 {ROOT_ID} {ID_COUNT}")
            maker.stdin.close()
            answer = maker.stdout.readline().strip()
        if not answer.isdigit():
            raise SandboxError(f"Could not make the namespaces: {answer} {maker.stdout.read()}".strip())
        self._first = int(answer)
        return self

    def __exit__(self, *exception: object) -> None:
        os.kill(self._first, signal.SIGKILL)
        self._maker.wait()

    def command(self, *argv: str) -> list[str]:
        """Runs `argv` inside, as the guest's root. Give it `ENVIRONMENT`."""
        namespaces = ["--user", "--mount", "--pid", "--ipc", "--uts", "--cgroup"]
        if self._plan.own_network:
            namespaces.append("--net")
        return [shutil.which("nsenter") or "nsenter", f"--target={self._first}", *namespaces, "--", *argv]

    def join_network(self) -> None:
        with Path(f"/proc/{self._first}/ns/net").open() as namespace:
            kernel.enter(namespace.fileno())
