"""A temporary folder and the servers that run in it. Neither outlives this process."""

import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sandbox.errors import SandboxError

LOOPBACK = "127.0.0.1"
START_TIMEOUT_S = 120.0
_GUARD = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_guard.py"))]
# Below the range for outgoing connections, one of which could take the port of a stopped server.
_PORTS = range(15000, 32000)
_ports_given: set[int] = set()


def free_port() -> int:
    for port in random.SystemRandom().sample(_PORTS, 200):
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        if port not in _ports_given:
            _ports_given.add(port)
            return port
    raise SandboxError(f"Found no free port on {LOOPBACK}.")


def wait_until(
    condition: Callable[[], object], what: str, timeout_s: float = START_TIMEOUT_S, every_s: float = 0.03
) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise SandboxError(f"Gave up after {timeout_s:g} s of waiting for {what}.")
        time.sleep(every_s)


class Server:
    """One child process, with its output in a file."""

    def __init__(
        self, name: str, process: subprocess.Popen[bytes], log: Path, on_stop: Callable[[], None]
    ) -> None:
        self.name = name
        self.log = log
        self._process = process
        self._on_stop = on_stop

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def check_running(self) -> None:
        if not self.running:
            last_words = " | ".join(self.log.read_text(errors="replace").strip().splitlines()[-3:])
            code = self._process.returncode
            raise SandboxError(f"{self.name} exited with code {code}: {last_words[-500:]}")

    def wait_until_ready(self, is_ready: Callable[[], object]) -> None:
        def ready_or_dead() -> object:
            self.check_running()
            return is_ready()

        wait_until(ready_or_dead, f"{self.name} to start")

    def stop(self, *, gracefully: bool = False) -> None:
        self._process.send_signal(signal.SIGTERM if gracefully else signal.SIGKILL)
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._on_stop()


class Workspace:
    """Owns the folder and the children. Each child has its own session, so Ctrl-C reaches only the owner."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="arcfold-sandbox-"))
        self._servers: dict[int, Server] = {}
        # The kernel's parent-death signal fires when the spawning *thread* ends, so one thread spawns all.
        self._spawner = ThreadPoolExecutor(1, thread_name_prefix="sandbox-spawner")
        self._sweeper = subprocess.Popen(
            [*_GUARD, "sweep", str(self.directory)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def spawn(self, program: Path, arguments: Sequence[str]) -> Server:
        return self._spawner.submit(self._spawn, program, arguments).result()

    def close(self) -> None:
        try:
            for server in reversed(list(self._servers.values())):
                server.stop()
        finally:
            self._spawner.shutdown()
            self._sweeper.communicate()

    def _spawn(self, program: Path, arguments: Sequence[str]) -> Server:
        log = self.directory / f"{program.name}.log"
        with log.open("ab") as output:
            process = subprocess.Popen(
                [*_GUARD, "exec", str(os.getpid()), str(program), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.directory,
                # The user's ETCD_*, KUBECONFIG and proxy variables must not steer these servers.
                env={"PATH": os.environ.get("PATH", os.defpath), "HOME": str(self.directory), "LANG": "C"},
                start_new_session=True,
            )
        server = Server(program.name, process, log, lambda: self._forget(process.pid))
        self._servers[process.pid] = server
        self._tell_sweeper(f"+{process.pid}")
        return server

    def _forget(self, pid: int) -> None:
        if self._servers.pop(pid, None):
            self._tell_sweeper(f"-{pid}")

    def _tell_sweeper(self, line: str) -> None:
        assert self._sweeper.stdin is not None
        self._sweeper.stdin.write(f"{line}\n".encode())
