"""What `run`, `watch`, `listen` and `work` have in common."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import structlog

from arcfold.arc_flags import idle_flags_given, with_idle_flags
from arcfold.errors import BadInput, Problem
from arcfold.settings import CONTROLLER_SETTINGS, build_config, with_settings
from workers.process import logs


@contextmanager
def starting(name: str, values: dict[str, Any]) -> Iterator[logs.LogStyle]:
    """Sets the process up, and reports a failed start in one line."""
    # As a container's first process, we would otherwise ignore SIGTERM until the role has its handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    _set_title(f"arcfold {name}")
    style = logs.LogStyle(values["log_level"], values["log_format"])
    logs.configure(style, name)
    for flag in idle_flags_given(values):
        structlog.get_logger().warning(f"ARC's flag --{flag.name} has no effect: {flag.why}")

    from workers.process.preflight import StartupProblem

    try:
        yield style
    except StartupProblem as problem:
        raise Problem(str(problem)) from None


def role_command(role: str, description: str) -> click.Command:
    @click.command(role, help=description)
    @with_settings(CONTROLLER_SETTINGS)
    @with_idle_flags
    def command(**values: Any) -> int:
        config = build_config(values)
        if not config.redis_url:
            raise BadInput(
                f"`arcfold {role}` needs the Redis that all roles share: set REDIS_URL, "
                "or use `arcfold run`, which starts its own"
            )
        with starting(role, values):
            from workers.process.preflight import check_all
            from workers.process.role import run_role
            from workers.process.signals import stop_on_signal

            config = check_all(config, values["kubeconfig"])
            return 0 if run_role(role, config, values["kubeconfig"], stop_on_signal()) else 1

    return command


def _set_title(title: str) -> None:
    """Names the process in `ps`, which also hides a password given with --redis-url."""
    from setproctitle import setproctitle

    os.environ["SPT_NOENV"] = "1"  # or the title would overwrite the environment that /proc shows
    setproctitle(title)
