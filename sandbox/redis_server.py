"""A real Redis that can be stopped, restarted and made to lose data."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import redis

from sandbox import binaries
from sandbox.errors import SandboxError
from sandbox.processes import LOOPBACK, Server, Workspace, free_port


def faketime_library() -> Path | None:
    places = ("lib/*/faketime", "lib*/faketime", "local/lib/faketime")
    return next((found for place in places for found in Path("/usr").glob(f"{place}/libfaketime.so.1")), None)


class RedisServer:
    """Keeps its port across restarts. The workspace stops it."""

    def __init__(self, workspace: Workspace) -> None:
        self.port = free_port()
        self._workspace = workspace
        self._directory = Path(tempfile.mkdtemp(prefix="redis-", dir=workspace.directory))
        self._password: str | None = None
        self._server: Server | None = None
        self._clock = self._directory / "clock"

    @property
    def url(self) -> str:
        login = f":{quote(self._password, safe='')}@" if self._password else ""
        return f"redis://{login}{LOOPBACK}:{self.port}/0"

    @property
    def pid(self) -> int | None:
        return self._server.pid if self._server else None

    def client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url)

    def start(
        self,
        *,
        keep_data: bool = True,
        password: str | None = None,
        args: Sequence[str] = (),
        own_clock: bool = False,
    ) -> None:
        """Start from the last snapshot, or empty. `args` are further flags of redis-server.

        `own_clock` is for `set_clock`, and needs libfaketime.
        """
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
        program, flags = binaries.find("redis-server"), [*flags, *args]
        if own_clock:
            program, flags = Path("/usr/bin/env"), [*self._fake_time(), str(program), *flags]
        server = self._workspace.spawn(program, flags)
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

    def set_clock(self, ahead_s: float) -> None:
        """Steps this server's wall clock, and no other, to so far from the true time."""
        staged = self._clock.with_suffix(".new")
        staged.write_text(f"{ahead_s:+f}\n")
        staged.replace(self._clock)

    def _fake_time(self) -> list[str]:
        if not (library := faketime_library()):
            raise SandboxError("A Redis with its own clock needs libfaketime: install it.")
        self.set_clock(0)
        return [
            f"LD_PRELOAD={library}",
            f"FAKETIME_TIMESTAMP_FILE={self._clock}",
            "FAKETIME_NO_CACHE=1",
            "FAKETIME_DONT_FAKE_MONOTONIC=1",
        ]

    def _answers(self) -> bool:
        try:
            with self.client() as client:
                client.ping()
        except redis.AuthenticationError:
            return True  # It is up, with a password that came through `args`.
        except (redis.ConnectionError, redis.TimeoutError):
            return False
        return True
