"""Opens the port, and serves the console until it is told to stop."""

import errno
import logging
import signal
import socket
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import click
import structlog
from waitress.server import create_server

from arcfold.console.app import create_app
from arcfold.console.sources.all import Sources
from arcfold.errors import BadInput, Problem
from workers.process import logs

_THREADS = 8
_LARGEST_BODY = 2**16  # none is ever read, and a large one would be spooled to the disk

log = structlog.get_logger()


def serve(values: Mapping[str, Any]) -> None:
    logs.configure(logs.LogStyle(values["log_level"], values["log_format"]), "console")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of each request that waits
    host, _, port = values["listen"].rpartition(":")
    sources = Sources(values)
    with _bound(host, int(port)) as listening, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        bound, port = listening.getsockname()[:2]
        address = ip_address(bound)
        own = "localhost" if address.is_unspecified else host
        app = create_app(sources, [own, *values["allowed_host"]])
        sources.keep_fresh()
        if not address.is_loopback:
            log.warning("the console has no login, and listens beyond loopback: let only your proxy reach it")
        click.echo(f"The console is at http://{own}:{port}/")
        create_server(
            app, sockets=[listening], threads=_THREADS, ident="arcfold", max_request_body_size=_LARGEST_BODY
        ).run()


def _bound(host: str, port: int) -> socket.socket:
    try:
        if not host and socket.has_dualstack_ipv6():
            return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        return socket.create_server((host.strip("[]"), port), family=family)
    except (OSError, TypeError) as error:  # the second is for a name that cannot be encoded
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        kind = Problem if getattr(error, "errno", 0) == errno.EADDRINUSE else BadInput
        raise kind(f"cannot listen on {host}:{port} ({cause}): give --listen another address") from None
