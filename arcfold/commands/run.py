import shutil
from pathlib import Path
from typing import Any

import click
import msgspec

from arcfold.arc_flags import with_idle_flags
from arcfold.errors import Problem
from arcfold.roles import starting
from arcfold.settings import CONTROLLER_SETTINGS, build_config, with_settings


@click.command("run")
@with_settings(CONTROLLER_SETTINGS)
@with_idle_flags
def command(**values: Any) -> int:
    """Run the controller: a watcher, a listener and a worker, each restarted if it dies.

    Without REDIS_URL it also starts a private redis-server, whose history ends with this command.
    """
    config = build_config(values)
    with starting("run", values) as style:
        from workers.process.preflight import check_all
        from workers.process.private_redis import PrivateRedis
        from workers.process.sockets import socket_folder
        from workers.process.supervisor import supervise

        config = check_all(config, values["kubeconfig"])
        redis = None if config.redis_url else PrivateRedis(_redis_program(), socket_folder("redis"))
        try:
            if redis:
                config = msgspec.structs.replace(config, redis_url=redis.url)
            return 0 if supervise(config, values["kubeconfig"], style, redis) else 1
        finally:
            if redis:
                redis.remove()


def _redis_program() -> Path:
    if on_path := shutil.which("redis-server"):
        return Path(on_path).absolute()
    from sandbox import SandboxError, binaries

    try:
        return binaries.find("redis-server")
    except SandboxError as error:
        raise Problem(f"there is no Redis: set REDIS_URL, or put redis-server on PATH. {error}") from None
