"""The one folder that a run writes to: a cache that lasts, and the state and logs of the latest run."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from sandbox.binaries import cache_directory
from sandbox.errors import SandboxError

VARIABLE = "TEST_NODE_DIR"
# Raise this when a recipe changes and its inputs do not.
_RECIPES = 1


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


class Folder:
    def __init__(self) -> None:
        self.path = Path(os.environ.get(VARIABLE) or cache_directory() / "node").resolve()
        self.cache = self.path / "cache"
        self.downloads = self.cache / "downloads"
        self.state = self.path / "state"
        self.logs = self.path / "logs"

    def claim(self) -> None:
        """Keep other runs out for as long as this process lives, and clear what the last one left."""
        lock = self.path / "node.lock"
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that is not ours may hold somebody's `state` or `logs`.
        if not lock.exists() and any(self.path.iterdir()):
            raise SandboxError(f"{self.path} holds other files. Set {VARIABLE} to a new or empty folder.")
        try:
            fcntl.flock(os.open(lock, os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SandboxError(
                f"Another run is using {self.path}. Wait for it, or set {VARIABLE} to another folder."
            ) from None
        for each in (self.state, self.logs):
            shutil.rmtree(each, ignore_errors=True)
        for each in (self.state, self.logs, self.downloads):
            each.mkdir(parents=True, exist_ok=True)

    def entry(self, name: str, inputs: object) -> Path:
        return self.cache / name / digest((_RECIPES, inputs))

    def fill(self, entry: Path, make: Callable[[Path], None]) -> None:
        """Replace the entry's older versions. It appears by a rename, and so is whole or absent."""
        shutil.rmtree(entry.parent, ignore_errors=True)
        staging = entry.with_suffix(".partial")
        staging.mkdir(parents=True)
        make(staging)
        staging.rename(entry)
