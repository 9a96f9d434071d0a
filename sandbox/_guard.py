"""Two small programs that keep servers from outliving their owner. Run by path, with no imports of ours.

_guard.py exec OWNER_PID PROGRAM [ARG...]   become PROGRAM, to be killed when the owner dies
_guard.py sweep DIRECTORY                   when standard input closes, clean up after the owner
"""

import contextlib
import ctypes
import os
import shutil
import signal
import sys
import time

PR_SET_PDEATHSIG = 1


def become(owner_pid: int, command: list[str]) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
    # The owner may have died before the signal was armed.
    if os.getppid() == owner_pid:
        os.execv(command[0], command)


def sweep(directory: str) -> None:
    """Read `+pid` and `-pid` lines until the owner exits; then end what is left and remove the folder."""
    running: set[int] = set()
    for line in sys.stdin:
        (running.add if line[0] == "+" else running.discard)(int(line[1:]))
    for pid in running:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
    if running:
        time.sleep(0.2)  # A dying server may still create a file.
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    if sys.argv[1] == "exec":
        become(int(sys.argv[2]), sys.argv[3:])
    else:
        sweep(sys.argv[2])
