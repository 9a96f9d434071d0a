"""Shows each step of a run, and keeps the output of its programs in a log."""

import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from sandbox.errors import SandboxError
from sandbox.node.folder import Folder


class Steps:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._log = folder.logs / "setup.log"
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        began = time.monotonic()
        if self._console.is_terminal:
            columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
            with Progress(*columns, console=self._console, transient=True) as progress:
                progress.add_task(title)
                yield
        else:
            self._show("...", title)
            yield
        self._show(f"{time.monotonic() - began:.0f} s", title)

    def cached(self, name: str, title: str, inputs: object, make: Callable[[Path], None]) -> Path:
        """The folder that `make` has filled, now or in an earlier run with the same inputs."""
        entry = self.folder.entry(name, inputs)
        if entry.exists():
            self._show("cached", title)
        else:
            with self.step(title):
                self.folder.fill(entry, make)
        return entry

    def run(
        self, what: str, argv: Sequence[str | Path], env: Mapping[str, str] | None = None, advice: str = ""
    ) -> None:
        with self._log.open("ab") as log:
            start = log.tell()
            code = subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)
        if code:
            lines = self._log.read_bytes()[start:].decode(errors="replace").strip().splitlines()
            raise SandboxError(f"Could not {what}: {' | '.join(lines[-3:])[-600:]} {advice}".strip())

    def _show(self, note: str, title: str) -> None:
        self._console.print(f"{note:>9} {title}")
