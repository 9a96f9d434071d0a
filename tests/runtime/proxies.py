"""What stands between a controller and a managed Redis."""

import socket
import socketserver
import threading
import zlib
from contextlib import ExitStack, suppress

from sandbox.processes import LOOPBACK, free_port
from sandbox.redis_server import RedisServer
from tests.waiting import eventually


class _Listening(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__((LOOPBACK, free_port()), None)
        self.url = f"redis://{LOOPBACK}:{self.server_address[1]}/0"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, client, _):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with suppress(OSError):
            self.serve(client)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class OneAddress(_Listening):
    """A primary and its replica. A connection stays with the server that it first reached."""

    def __init__(self, workspace):
        self.old, self.new = RedisServer(workspace), RedisServer(workspace)
        self.old.start(args=["--repl-diskless-sync-delay", "0"])
        self.new.start(args=["--replicaof", LOOPBACK, str(self.old.port)])
        eventually(lambda: self.new.client().info()["master_link_status"] == "up")
        self.leads_to, self._silent = self.old, None
        super().__init__()

    def fail_over(self, old_one):
        """The old one is `demoted`, `silent` or `still a primary`."""
        self.new.client().replicaof("NO", "ONE")
        self.leads_to = self.new
        if old_one == "demoted":
            self.old.client().replicaof(LOOPBACK, self.new.port)
        elif old_one == "silent":
            self._silent = self.old

    def serve(self, client):
        server = self.leads_to
        with socket.create_connection((LOOPBACK, server.port)) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            threading.Thread(target=self._copy, args=(server, upstream, client), daemon=True).start()
            self._copy(server, client, upstream)

    def _copy(self, server, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if server is not self._silent:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        super().__exit__()
        self.old.stop(save=False), self.new.stop(save=False)


class Sharded(_Listening):
    """Sends a plain read to the shard of its key, and all else to the first, which says it is standalone."""

    def __init__(self, *shards):
        self._shards = shards
        super().__init__()

    def serve(self, client):
        with ExitStack() as stack:
            links = [
                stack.enter_context(socket.create_connection((LOOPBACK, each.port))) for each in self._shards
            ]
            requests, *replies = (stack.enter_context(each.makefile("rb")) for each in (client, *links))
            in_transaction = False
            while request := _message(requests):
                words = request.split(b"\r\n")[2::2]
                in_transaction = {b"MULTI": True, b"EXEC": False}.get(words[0], in_transaction)
                shard = zlib.crc32(words[1]) % len(links) if words[0] == b"GET" and not in_transaction else 0
                links[shard].sendall(request)
                client.sendall(_message(replies[shard]))


def _message(stream):
    line = stream.readline()
    count = int(line[1:]) if line[:1] in (b"*", b"$") else -1
    if line[:1] == b"$" and count >= 0:
        return line + stream.read(count + 2)
    return line + b"".join(_message(stream) for _ in range(count))
