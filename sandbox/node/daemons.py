"""Runs programs in a guest, each server with a log of its own."""

import subprocess
from collections.abc import Callable

from sandbox.node.guest import ENVIRONMENT, Guest
from sandbox.node.progress import Steps
from sandbox.processes import Server, wait_until


class Daemons:
    """They end with the guest."""

    def __init__(self, steps: Steps, guest: Guest) -> None:
        self._steps, self._guest = steps, guest
        self._servers: list[Server] = []

    def spawn(self, name: str, *flags: str) -> None:
        log = self._steps.folder.logs / f"{name}.log"
        with log.open("ab") as output:
            process = subprocess.Popen(
                self._guest.command(name, *flags),
                env=ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._servers.append(Server(name, process, log, on_stop=lambda: None))

    def wait(self, what: str, condition: Callable[[], object]) -> None:
        def holds() -> object:
            for server in self._servers:
                server.check_running()
            return condition()

        wait_until(holds, what, 300, every_s=0.3)

    def run(self, what: str, *argv: str) -> None:
        self._steps.run(what, self._guest.command(*argv), ENVIRONMENT)

    def answers(self, *argv: str) -> bool:
        tried = subprocess.run(self._guest.command(*argv), env=ENVIRONMENT, capture_output=True)
        return tried.returncode == 0
