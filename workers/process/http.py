"""A small HTTP server for `/metrics`, `/healthz` and `/readyz`."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from workers.process.config import Config
from workers.process.preflight import StartupProblem

METRICS, LIVENESS, READINESS = "/metrics", "/healthz", "/readyz"
UNIX = "unix:"  # how `arcfold run` reaches its roles


class Answer(NamedTuple):
    status: int
    body: bytes


Pages = Mapping[str, Callable[[], Answer]]


def verdict(problems: list[str]) -> Answer:
    status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
    return Answer(status, "".join(f"{line}\n" for line in problems or ["ok"]).encode())


@contextmanager
def serving(config: Config, pages: Pages) -> Iterator[None]:
    with ExitStack() as stack:
        for address, paths in _paths_by_address(config).items():
            server = stack.enter_context(_Server(address, {path: pages[path] for path in paths}))
            # Its thread ends with the process: to be told to stop, it would have to keep waking up.
            threading.Thread(target=server.serve_forever, args=(None,), name="http", daemon=True).start()
        yield


def check_addresses(config: Config) -> None:
    with ExitStack() as stack:
        for address in _paths_by_address(config):
            stack.enter_context(_Server(address, {}))


def _paths_by_address(config: Config) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    paths.setdefault(config.metrics_addr, []).append(METRICS)
    paths.setdefault(config.health_addr, []).extend((LIVENESS, READINESS))
    return {address: own for address, own in paths.items() if address}


def _socket_address(address: str) -> tuple[socket.AddressFamily, Any]:
    if address.startswith(UNIX + "/"):
        return socket.AF_UNIX, address.removeprefix(UNIX)
    host, _, port = address.rpartition(":")
    is_ipv6 = host.startswith("[") or (not host and socket.has_dualstack_ipv6())
    return socket.AF_INET6 if is_ipv6 else socket.AF_INET, (host.strip("[]"), int(port))


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, address: str, pages: Pages) -> None:
        self.pages = pages
        self.address_family, where = _socket_address(address)
        try:
            super().__init__(where, _Handler)
        except OSError as error:
            raise StartupProblem(
                f"cannot listen on {address} ({error.strerror}): "
                "give each process its own --metrics-addr and --health-probe-bind-address"
            ) from None

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        super().server_bind()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # a prober that gave up
            super().handle()

    def do_GET(self) -> None:
        page = self.server.pages.get(self.path.partition("?")[0])
        status, body = page() if page else Answer(HTTPStatus.NOT_FOUND, b"not found\n")
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes would drown the log."""
