"""A real Redis that can be stopped, restarted and made to lose data."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import redis

from sandbox import binaries
from sandbox.errors import SandboxError
from sandbox.processes import LOOPBACK, Server, Workspace, free_port


class RedisServer:
    """Keeps its port across restarts. The workspace stops it."""

    def __init__(self, workspace: Workspace) -> None:
        self.port = free_port()
        self._workspace = workspace
        self._directory = Path(tempfile.mkdtemp(prefix="redis-", dir=workspace.directory))
        self._password: str | None = None
        self._server: Server | None = None

    @property
    def url(self) -> str:
        login = f":{quote(self._password, safe='')}@" if self._password else ""
        return f"redis://{login}{LOOPBACK}:{self.port}/0"

    @property
    def pid(self) -> int | None:
        return self._server.pid if self._server else None

    def client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url)

    def start(self, *, keep_data: bool = True, password: str | None = None, args: Sequence[str] = ()) -> None:
        """Start from the last snapshot, or empty. `args` are further flags of redis-server."""
        if self._server is not None:
            raise SandboxError("Redis is running already.")
        if not keep_data:
            (self._directory / "dump.rdb").unlink(missing_ok=True)
        self._password = password
        flags = ["--bind", LOOPBACK, "--port", str(self.port), "--dir", str(self._directory)]
        # A save point that is never reached: Redis then writes a snapshot only when it is shut down.
        flags += ["--save", "999999999", "1", "--maxmemory-policy", "noeviction"]
        if password:
            flags += ["--requirepass", password]
        server = self._workspace.spawn(binaries.find("redis-server"), [*flags, *args])
        server.wait_until_ready(self._answers)
        self._server = server

    def stop(self, *, save: bool = True) -> None:
        """Without `save` it is killed, and loses whatever was written since the last snapshot."""
        if self._server is not None:
            self._server.stop(gracefully=save)
            self._server = None

    def snapshot(self) -> None:
        with self.client() as client:
            client.save()

    def flush(self) -> None:
        with self.client() as client:
            client.flushall()

    def _answers(self) -> bool:
        try:
            with self.client() as client:
                client.ping()
        except redis.AuthenticationError:
            return True  # It is up, with a password that came through `args`.
        except (redis.ConnectionError, redis.TimeoutError):
            return False
        return True
