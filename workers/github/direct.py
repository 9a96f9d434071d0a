"""HTTP/1.1 without a proxy. httpcore takes three times as long, which tells with thousands of polls."""

import re
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import httpcore
import httptools
import httpx

from workers.github.sockets import Backend

BODY_LIMIT = 4 * 1024 * 1024
KEEP_ALIVE_S = 30.0

_HEAD_LIMIT = 100 * 1024
_READ_BYTES = 64 * 1024
_UNFIT_FOR_A_HEADER = re.compile(r"[^ -~]")


class BodyTooLarge(Exception):
    """The answer exceeds `BODY_LIMIT`."""


class Request(NamedTuple):
    method: str
    url: httpx.URL
    headers: Mapping[str, str]
    content: bytes | None


class Response(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


class Direct:
    """Keeps one connection to each server."""

    def __init__(self, trust: ssl.SSLContext, backend: Backend) -> None:
        self._trust = trust
        self._backend = backend
        self._idle: dict[tuple[str, bytes], tuple[httpcore.NetworkStream, float]] = {}

    def exchange(self, request: Request) -> Response:
        message, server = _encode(request), (request.url.scheme, request.url.netloc)
        self._close_stale()
        stream = self._idle.pop(server)[0] if server in self._idle else self._connect(request.url)
        try:
            with suppress(httpcore.WriteError):  # the server may have said why it hung up
                stream.write(message)
            reader = _Reader()
            response = reader.read(stream)
        except BaseException:
            stream.close()
            raise
        if reader.may_go_on:
            self._idle[server] = stream, time.monotonic() + KEEP_ALIVE_S
        else:
            stream.close()
        return response

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1][0].close()

    def _close_stale(self) -> None:
        for server, (stream, until) in list(self._idle.items()):
            if time.monotonic() > until or stream.get_extra_info("is_readable"):
                del self._idle[server]
                stream.close()

    def _connect(self, url: httpx.URL) -> httpcore.NetworkStream:
        host, is_secure = url.raw_host.decode("ascii"), url.scheme == "https"
        stream = self._backend.connect_tcp(host, url.port or (443 if is_secure else 80))
        return stream.start_tls(self._trust, host) if is_secure else stream


def _encode(request: Request) -> bytes:
    method, url, headers, content = request
    lines = [f"{method} {url.raw_path.decode('ascii')} HTTP/1.1", f"Host: {url.netloc.decode('ascii')}"]
    lines += (f"{name}: {value}" for name, value in headers.items())
    if content or method in ("POST", "PUT", "PATCH"):
        lines.append(f"Content-Length: {len(content or b'')}")
    if _UNFIT_FOR_A_HEADER.search("".join(lines)):
        raise httpcore.LocalProtocolError("the request has a character that no header may hold")
    return "\r\n".join([*lines, "", ""]).encode() + (content or b"")


class _Reader:
    """Reads one answer. The parser calls the `on_` methods."""

    def __init__(self) -> None:
        self.may_go_on = False
        self._status = 0  # until the head of the final answer has been read
        self._is_whole = False
        self._headers: list[tuple[bytes, bytes]] = []
        self._body = bytearray()

    def read(self, stream: httpcore.NetworkStream) -> Response:
        data, received = stream.read(_READ_BYTES), 0  # first, so that a poll that is held has no parser
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)
        try:
            while data:
                self._feed(data)
                received += len(data)
                if len(self._body) > BODY_LIMIT or received > 2 * BODY_LIMIT:
                    raise BodyTooLarge
                if self._is_whole:
                    break
                if not self._status and received > _HEAD_LIMIT:
                    raise httpcore.RemoteProtocolError("the answer's headers do not end")
                data = stream.read(_READ_BYTES)
        finally:
            del self._parser  # each holds the other
        if not (self._is_whole or self._ends_with_connection()):
            when = "before its answer was whole" if received else "without an answer"
            raise httpcore.RemoteProtocolError(f"the server hung up {when}")
        return Response(self._status, self._headers, bytes(self._body))

    def _feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.may_go_on = False
            if not self._is_whole:
                raise httpcore.RemoteProtocolError(f"the answer is not HTTP ({error})") from None

    def _ends_with_connection(self) -> bool:
        lengths = (b"content-length", b"transfer-encoding")
        return bool(self._status) and not any(name.lower() in lengths for name, _ in self._headers)

    def on_message_begin(self) -> None:
        self.may_go_on = False  # what follows the answer must not pass for the next one
        if not self._status:
            self._headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:
            self._headers.append((name, value.rstrip()))

    def on_headers_complete(self) -> None:
        if not self._status and (status := self._parser.get_status_code()) >= 200:
            self._status = status

    def on_body(self, body: bytes) -> None:
        if not self._is_whole:
            self._body += body

    def on_message_complete(self) -> None:
        if self._status and not self._is_whole:
            self._is_whole, self.may_go_on = True, self._parser.should_keep_alive()
