"""Connects the stand-in runners in the node's containers to a simulated GitHub.

A listener sends its JIT config, and is online while its connection is open. It is told one word a line.
"""

import contextlib
import socket
import socketserver
import threading
from typing import Self

from sandbox.github.model import Runner, RunnerEnd
from sandbox.github.simulator import GitHub
from sandbox.node.configs import ADDRESS

_PORT = 7000
ADDRESS_VARIABLES = (f"RUNNER_SERVICE={ADDRESS}/{_PORT}",)
_ENDINGS = {RunnerEnd.JOB_FINISHED: "finished", RunnerEnd.DEREGISTERED: "deregistered"}


class RunnerService:
    """Serves inside a `with` block. Runners of the sets named in `deprecated` are refused as too old."""

    def __init__(self, github: GitHub) -> None:
        self.deprecated: set[str] = set()
        self._github = github
        self._connections: dict[str, socket.socket] = {}

    def __enter__(self) -> Self:
        serve = self._serve

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                serve(self.request)

        self._server = _Server((ADDRESS, _PORT), Handler)
        threading.Thread(target=self._server.serve_forever, name="sandbox-runners", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def exhaust_memory(self, runner_name: str) -> None:
        """That runner's listener grows until the kernel kills it."""
        _tell(self._connections[runner_name], "grow")

    def _serve(self, connection: socket.socket) -> None:
        with connection.makefile() as lines, contextlib.suppress(ConnectionError):
            jit_config = lines.readline().strip()
            with self._github.locked() as core:
                runner = core.claim_jit_config(jit_config)
            if runner is None:
                _tell(connection, "refused")
                return
            _tell(connection, "connected")
            if runner.scale_set.name in self.deprecated:
                _tell(connection, "deprecated")
                return
            self._connect(runner, connection)
            last_word = ""
            try:
                last_word = lines.readline().strip()
            finally:
                del self._connections[runner.name]
                with self._github.locked() as core:
                    core.disconnect_runner(runner, pod_deleted=last_word == "terminated")

    def _connect(self, runner: Runner, connection: socket.socket) -> None:
        self._connections[runner.name] = connection
        with self._github.locked() as core:
            core.connect_runner(runner, lambda why: _tell(connection, _ENDINGS[why]))


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128


def _tell(connection: socket.socket, word: str) -> None:
    # The listener may be dead already.
    with contextlib.suppress(OSError):
        connection.sendall(f"{word}\n".encode())
