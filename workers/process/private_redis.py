"""The Redis that `arcfold run` starts for itself: on a unix socket, for this user only, in memory only."""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

_PR_SET_PDEATHSIG = 1


class PrivateRedis(NamedTuple):
    program: Path
    folder: Path

    @property
    def socket_path(self) -> Path:
        return self.folder / "redis.sock"

    @property
    def url(self) -> str:
        return f"unix://{quote(str(self.socket_path))}"

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket_path)) == 0

    def last_words(self) -> str:
        try:
            lines = (self.folder / "redis.log").read_text(errors="replace").strip().splitlines()
        except OSError:
            lines = []
        return lines[-1][-300:] if lines else "it printed nothing"

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def keep(self, lifeline: Connection) -> bool:
        """Runs the server until all holders of the lifeline's other end are gone. False if it died first.

        So Redis goes last, and takes its folder along, even when the supervisor is killed.
        """
        flags = ["--port", "0", "--unixsocket", str(self.socket_path), "--unixsocketperm", "700"]
        flags += ["--maxmemory-policy", "noeviction", "--save", "", "--appendonly", "no"]
        flags += ["--hz", "2"]  # its idle work; a key that has expired is gone for a reader in any case
        ended, held = os.pipe()  # only the server keeps it open
        with (self.folder / "redis.log").open("wb") as output:
            try:
                server = subprocess.Popen(
                    [self.program, *flags, "--loglevel", "warning"],
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[held],
                    preexec_fn=_die_with_parent,
                )
            except OSError as error:
                output.write(str(error).encode())
                return False
        os.close(held)
        is_unwanted = lifeline in wait([lifeline, ended])
        server.kill()  # it has nothing to save
        server.wait()
        if is_unwanted:
            self.remove()
        return is_unwanted


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
