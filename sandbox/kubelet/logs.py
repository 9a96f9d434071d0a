"""The kubelet's log endpoint, which the API server calls for `pods/log`."""

import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from sandbox.certificates import Certificate
from sandbox.processes import LOOPBACK

ReadOutput = Callable[[str, str, str], str | None]
"""From a namespace, a pod and a container to what it printed; None if there is no such pod."""


class LogServer:
    def __init__(self, read_output: ReadOutput, certificate: Certificate) -> None:
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                url = urlsplit(self.path)
                endpoint, *names = url.path.strip("/").split("/")
                output = read_output(*names) if (endpoint, len(names)) == ("containerLogs", 3) else None
                if output is None:
                    self.send_error(404)
                    return
                body = _limited(output, dict(parse_qsl(url.query)))
                self.send_response(200)
                self.send_header("Content-Type", "text/plain")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                """Keep requests off the terminal."""

        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self._server.socket = certificate.server_context().wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self.port = self._server.server_port
        threading.Thread(
            target=self._server.serve_forever, args=(0.2,), name="sandbox-logs", daemon=True
        ).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def _limited(output: str, query: dict[str, str]) -> bytes:
    lines = output.splitlines(keepends=True)
    first = max(0, len(lines) - int(query.get("tailLines", len(lines))))
    body = "".join(lines[first:]).encode()
    return body[: int(query.get("limitBytes", len(body)))]
