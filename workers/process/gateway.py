"""The one endpoint of `arcfold run`. It asks each role over a unix socket, and joins the answers."""

import http.client
import shutil
import socket
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http import HTTPStatus
from pathlib import Path

import msgspec

from workers.process.config import Config
from workers.process.http import LIVENESS, METRICS, READINESS, UNIX, Answer, check_addresses, serving, verdict
from workers.process.sockets import socket_folder
from workers.process.threads import Vitals

_TIMEOUT_S = 8.0  # above that of Redis, which the watcher's page reads, and below Prometheus's 10 s


class Gateway:
    def __init__(self, config: Config, roles: Iterable[str]) -> None:
        """Raises `StartupProblem`."""
        check_addresses(config)
        self._config = config
        self._folder = socket_folder("http")
        self._sockets = {role: self._folder / f"{role}.sock" for role in roles}

    def config_for(self, role: str) -> Config:
        """Also clears the way, since a role that was killed leaves its socket behind."""
        self._sockets[role].unlink(missing_ok=True)
        address, config = f"{UNIX}{self._sockets[role]}", self._config
        return msgspec.structs.replace(
            config, metrics_addr=config.metrics_addr and address, health_addr=config.health_addr and address
        )

    def serve(self, stop: threading.Event) -> None:
        pages = {
            METRICS: self._metrics,
            LIVENESS: lambda: self._probe(LIVENESS),
            READINESS: lambda: self._probe(READINESS),
        }
        with serving(self._config, pages):
            Vitals(stop).wait_for_stop()

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _metrics(self) -> Answer:
        """No two roles have a metric in common."""
        answers = self._ask_all(METRICS).values()
        return Answer(HTTPStatus.OK, b"".join(each.body for each in answers if isinstance(each, Answer)))

    def _probe(self, path: str) -> Answer:
        problems = []
        for role, answer in self._ask_all(path).items():
            if isinstance(answer, TimeoutError):
                problems.append(f"{role}: it does not answer")
            elif not isinstance(answer, Answer):
                # It is being restarted, which restarting everything would not speed up.
                problems += [f"{role}: it is not running"] if path == READINESS else []
            elif answer.status != HTTPStatus.OK:
                problems += (f"{role}: {line}" for line in answer.body.decode().splitlines())
        return verdict(problems)

    def _ask_all(self, path: str) -> dict[str, Answer | Exception]:
        with ThreadPoolExecutor(len(self._sockets)) as pool:
            asked = {role: pool.submit(_ask, where, path) for role, where in self._sockets.items()}
        return {role: answer.result() for role, answer in asked.items()}


def _ask(where: Path, path: str) -> Answer | Exception:
    with closing(http.client.HTTPConnection("role")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(_TIMEOUT_S)
        try:
            connection.sock.connect(str(where))
            connection.request("GET", path)
            response = connection.getresponse()
            return Answer(response.status, response.read())
        except BlockingIOError:  # earlier requests fill its backlog
            return TimeoutError()
        except (OSError, http.client.HTTPException) as error:
            return error
