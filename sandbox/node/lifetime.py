"""Ties every process of a run to the life of the command."""

import os
import select
import signal
import sys
import traceback
from collections.abc import Callable

from sandbox.node import kernel


def run_contained(work: Callable[[], int]) -> int:
    """Run `work` as the first process of a PID namespace, and return its exit code once all in it have ended.

    The kernel kills that process when this one dies, and with it all others of the namespace.
    """
    parent_gone, parent_alive = os.pipe()
    kernel.unshare(kernel.NEW_PIDS)
    if (child := os.fork()) == 0:
        code = 1
        try:
            os.close(parent_alive)
            kernel.die_with_parent()
            # The parent may have died before the signal was armed.
            if not select.select([parent_gone], [], [], 0)[0]:
                kernel.own_mounts()
                kernel.mount("proc", "/proc", "proc")
                code = work()
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(code)

    # A terminal sends Ctrl-C to the child too, which may still have something to say.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: os.kill(child, signal.SIGKILL))
    return shell_code(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def shell_code(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode
