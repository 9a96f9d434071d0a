"""Runs the three roles, and a private Redis if there is no other, as child processes that it restarts."""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

import structlog
from setproctitle import setproctitle

from workers.process import logs
from workers.process.config import Config
from workers.process.gateway import Gateway
from workers.process.preflight import StartupProblem, check_redis
from workers.process.private_redis import PrivateRedis
from workers.process.role import ROLES, run_role
from workers.process.signals import STOP_TIMEOUT_S, stop_on_signal, stop_signals

FIRST_PAUSE_S = 0.1
LONGEST_PAUSE_S = 30.0
STEADY_AFTER_S = 60.0  # a child that ran this long starts again from the shortest pause
REDIS_START_TIMEOUT_S = 30.0

# Forked children share the imported code and start at once, but macOS's own libraries do not survive a fork.
_Process = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn").Process  # type: ignore[attr-defined]

log = structlog.get_logger()


@dataclass
class Child:
    name: str
    main: Callable[[], bool]
    process: BaseProcess | None = None
    started_at: float = 0.0
    due_at: float = 0.0
    pause_s: float = 0.0

    def start(self, style: logs.LogStyle) -> None:
        # Until the child has handlers of its own, a signal would run the supervisor's there.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals())
        try:
            process = _Process(target=_enter_child, args=(self.name, style, self.main))
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        self.process, self.started_at = process, time.monotonic()

    def back_off(self, now: float) -> None:
        steady = now - self.started_at >= STEADY_AFTER_S
        self.pause_s = FIRST_PAUSE_S if steady else min(max(2 * self.pause_s, FIRST_PAUSE_S), LONGEST_PAUSE_S)
        self.process, self.due_at = None, now + self.pause_s

    def await_end(self, deadline: float) -> bool:
        if self.process is None:
            return True
        self.process.join(max(0.0, deadline - time.monotonic()))
        if self.process.is_alive():
            log.error("a process did not stop in time; killing it", process=self.name)
            self.process.kill()
            self.process.join()
        # A child that the signal reached while it was starting has nothing to close.
        return self.process.exitcode in (0, -signal.SIGTERM)


def supervise(
    config: Config, kubeconfig: str | None, style: logs.LogStyle, redis: PrivateRedis | None
) -> bool:
    """Returns after a stop signal, with no child left. False if one of them did not end cleanly."""
    for module in ROLES.values():
        importlib.import_module(module)
    gateway = Gateway(config, ROLES) if config.metrics_addr or config.health_addr else None
    gc.freeze()  # or each child's collector would touch, and so copy, the pages that they share

    stopping = _readable_on_signal()
    lifeline, holder = multiprocessing.Pipe(duplex=False)
    pid = os.getpid()
    roles = [Child(role, partial(_role, role, config, kubeconfig, gateway, pid, holder)) for role in ROLES]
    if gateway:  # a process of its own, since one that forks must have no threads
        roles.append(Child("http", partial(_gateway, gateway, pid)))
    keepers = [Child("redis", partial(_keeper, redis, lifeline, holder))] if redis else []
    try:
        if redis:
            keepers[0].start(style)
            _await_redis(redis, keepers[0])
            log.info("started a private Redis; its history ends with this process", url=redis.url)
        _keep_alive(keepers + roles, style, stopping)
    finally:
        log.debug("stopping")
        for child in roles:
            if child.process:
                child.process.terminate()
        deadline = time.monotonic() + STOP_TIMEOUT_S + 1
        ended = [child.await_end(deadline) for child in roles]
        holder.close()
        if gateway:
            gateway.remove()
        for child in keepers:
            child.await_end(time.monotonic() + STOP_TIMEOUT_S)
    return all(ended)


def _readable_on_signal() -> int:
    readable, writable = os.pipe()
    for number in stop_signals():
        signal.signal(number, lambda *_: os.write(writable, b"."))
    return readable


def _await_redis(redis: PrivateRedis, keeper: Child) -> None:
    deadline = time.monotonic() + REDIS_START_TIMEOUT_S
    while not redis.answers():
        if not (keeper.process and keeper.process.is_alive()) or time.monotonic() > deadline:
            raise StartupProblem(
                f"{redis.program} did not start ({redis.last_words()}): repair it, or set REDIS_URL"
            )
        time.sleep(0.01)
    check_redis(redis.url)


def _keep_alive(children: list[Child], style: logs.LogStyle, stopping: int) -> None:
    while not wait([stopping], 0):
        now = time.monotonic()
        for child in children:
            if child.process and (code := child.process.exitcode) is not None:
                child.process.close()
                child.back_off(now)
                ending = f"signal {-code}" if code < 0 else f"exit code {code}"
                log.warning("restarting a process", process=child.name, ended_by=ending, in_s=child.pause_s)
            if child.process is None and child.due_at <= now:
                child.start(style)
        pauses = [max(0.0, child.due_at - now) for child in children if child.process is None]
        sentinels = [child.process.sentinel for child in children if child.process]
        wait([stopping, *sentinels], min(pauses, default=None))


def _enter_child(name: str, style: logs.LogStyle, main: Callable[[], bool]) -> None:
    setproctitle(f"arcfold {name}")
    logs.configure(style, name)
    sys.exit(0 if main() else 1)


def _role(
    role: str,
    config: Config,
    kubeconfig: str | None,
    gateway: Gateway | None,
    supervisor_pid: int,
    _holder: Connection,
) -> bool:
    """The private Redis lives for as long as any process has `_holder` open."""
    stop = stop_on_signal(supervisor_pid)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stop_signals())
    return run_role(role, gateway.config_for(role) if gateway else config, kubeconfig, stop)


def _gateway(gateway: Gateway, supervisor_pid: int) -> bool:
    stop = stop_on_signal(supervisor_pid)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stop_signals())
    gateway.serve(stop)
    if os.getppid() != supervisor_pid:  # it was killed, and cannot tidy up
        gateway.remove()
    return True


def _keeper(redis: PrivateRedis, lifeline: Connection, holder: Connection) -> bool:
    holder.close()
    os.setsid()  # Ctrl-C must not reach Redis while the roles still need it
    for number in stop_signals():
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stop_signals())
    return redis.keep(lifeline)
