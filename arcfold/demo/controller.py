"""Runs `arcfold run` on the sandbox, under the controller's ServiceAccount, and follows its log.

It runs the console in the same way.
"""

import os
import re
import shutil
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from sandbox.box import Sandbox
from sandbox.processes import LOOPBACK, Server, Workspace

POOL, POOL_SIZE = "gpu", 3


class PhaseChange(NamedTuple):
    machine: str
    subject: str
    source: str
    target: str
    guard: str


class Controller:
    """Use it in a `with` block. It gets none of the user's variables, and cannot outlive this process."""

    def __init__(self, box: Sandbox) -> None:
        self.complaints: deque[str] = deque(maxlen=10)
        self._box = box
        self._cleanup = ExitStack()
        self._unfinished_line = b""

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            workspace = Workspace()
            cleanup.callback(workspace.close)
            self._process = _spawn(workspace, self._box.controller_env(), "run")
            cleanup.callback(self._process.stop, gracefully=True)
            self.log = self._process.log.rename(workspace.directory / "controller.log")
            self._output = cleanup.enter_context(self.log.open("rb"))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def running(self) -> bool:
        return self._process.running

    def new_changes(self) -> list[PhaseChange]:
        """Those logged since the last call. Warnings and errors go to `complaints`."""
        *lines, self._unfinished_line = (self._unfinished_line + self._output.read()).split(b"\n")
        changes = []
        for line in lines:
            record = _parsed(line)
            source, arrow, target = str(record["event"]).partition(" -> ")
            if arrow and "machine" in record:
                changes.append(
                    PhaseChange(record["machine"], record["subject"], source, target, record["guard"])
                )
            elif record["level"] in ("warning", "error"):
                details = (value for key, value in record.items() if key not in ("time", "level", "event"))
                self.complaints.append(" ".join(map(str, (record["event"], *details)))[:600])
        return changes


@contextmanager
def open_console(variables: Mapping[str, str]) -> Iterator[str]:
    """Runs `arcfold console` on a free port of loopback, and gives its address."""
    with closing(Workspace()) as workspace:
        console = _spawn(workspace, variables, "console", "--listen", f"{LOOPBACK}:0")

        def addresses() -> list[str]:
            return re.findall(r"The console is at (\S+)\n", console.log.read_text(errors="replace"))

        console.wait_until_ready(addresses)
        yield addresses()[0]


def _spawn(workspace: Workspace, variables: Mapping[str, str], *arguments: str) -> Server:
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    variables = {**variables, "ARCFOLD_LOG_FORMAT": "json", "PYTHONPATH": search_path}
    variables["ARCFOLD_SHARED_POOL"] = f"{POOL}={POOL_SIZE}"
    settings = [f"{name}={value}" for name, value in variables.items()]
    command = [*settings, sys.executable, "-m", "arcfold", *arguments]
    return workspace.spawn(Path(shutil.which("env") or "/usr/bin/env"), command)


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(line, type=dict[str, Any])
    except msgspec.DecodeError:  # a failed start is a plain line
        return {"level": "error", "event": line.decode(errors="replace")}
