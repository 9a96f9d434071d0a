"""The runner program inside a pod: what it does with its JIT config, what it prints, and how it exits."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from sandbox.github.model import Runner, RunnerEnd
from sandbox.github.simulator import GitHub
from sandbox.kubelet.fates import Crash, Deprecated, F, HangsAfterJob, NeverConnects, StaysUpWhenDeregistered
from sandbox.kubelet.status import Exit

JIT_CONFIG = "ACTIONS_RUNNER_INPUT_JITCONFIG"
REPORT_DEPRECATION = "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE"


class FateLookup(Protocol):
    def __call__(self, kind: type[F]) -> F | None: ...


class RunnerProcess:
    def __init__(self, simulators: Sequence[GitHub], fate: FateLookup, wake: Callable[[float], None]) -> None:
        self.output = ""
        self._simulators = simulators
        self._fate = fate
        self._wake = wake
        self._lock = threading.Lock()
        self._connection: tuple[GitHub, Runner] | None = None
        self._exit: tuple[float, Exit] | None = None
        self._killed = False

    @property
    def exit(self) -> Exit | None:
        """How the process has ended by itself, if it has."""
        return self._exit[1] if self._exit and time.monotonic() >= self._exit[0] else None

    def start(self, environment: Mapping[str, str]) -> None:
        with self._lock:
            if not self._killed:
                self._run(environment)

    def kill(self, *, pod_deleted: bool) -> None:
        with self._lock:
            self._killed = True
            if self._connection is not None:
                github, runner = self._connection
                with github.locked() as core:
                    core.disconnect_runner(runner, pod_deleted=pod_deleted)

    def _run(self, environment: Mapping[str, str]) -> None:
        jit_config = environment.get(JIT_CONFIG, "")
        github, runner = self._claim(jit_config)
        if crash := self._fate(Crash):
            hidden = isinstance(crash, Deprecated) and environment.get(REPORT_DEPRECATION) != "1"
            self._end(0 if hidden else crash.exit_code, crash.message, crash.after_s)
        elif github is None:
            # run.sh turns the listener's fatal errors into exit code 0.
            self._end(0, "An error occurred: Not configured. Run config.(sh/cmd) to configure the runner.")
        elif runner is None or self._fate(NeverConnects):
            self.output += "Runner connect error. Retrying until reconnected.\n"
        else:
            self.output += "Connected to GitHub\nListening for Jobs\n"
            self._connection = github, runner
            with github.locked() as core:
                core.connect_runner(runner, self._on_end)

    def _claim(self, jit_config: str) -> tuple[GitHub | None, Runner | None]:
        for github in self._simulators:
            with github.locked() as core:
                if jit_config in core.world.runners_by_jit_config:
                    return github, core.claim_jit_config(jit_config)
        return None, None

    def _on_end(self, why: RunnerEnd) -> None:
        # Called under the simulator's lock, so it must not take this process's.
        if self._killed:
            return
        if why is RunnerEnd.JOB_FINISHED:
            self.output += "Running job\nJob completed\n"
            if not self._fate(HangsAfterJob):
                self._end(0, "Runner listener exit with 0 return code, stop the service, no retry needed.")
        elif why is RunnerEnd.JOB_NOT_FOUND:
            self._end(0, "The job no longer exists, so this ephemeral runner stops.")
        elif not self._fate(StaysUpWhenDeregistered):
            self._end(0, "The runner registration has been deleted from the server.")

    def _end(self, code: int, last_words: str, after_s: float = 0) -> None:
        self.output += last_words + "\n"
        self._exit = time.monotonic() + after_s, Exit(code)
        self._wake(after_s)
