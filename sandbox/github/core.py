"""The whole simulated service, as plain methods on a clock. The same seed and calls give the same results."""

import itertools
from collections.abc import Callable, Sequence
from random import Random

from sandbox.errors import SandboxError
from sandbox.github.model import (
    DEFAULT_SCOPE,
    Generation,
    Job,
    JobState,
    Runner,
    RunnerEnd,
    Settings,
    Violation,
    World,
)
from sandbox.github.scope import Scope
from sandbox.timers import Clock, Timers


def scope_key(name: str) -> str:
    """The one spelling of "org", "org/repo" or "enterprises/name"."""
    return name.strip("/").casefold()


class Core:
    """A controller talks to `scope(name)`; workflows and runner processes use the other methods.

    Time passes only in `timers.run_due()`, which the owner calls when its clock reaches
    `timers.next_deadline`.
    """

    def __init__(
        self, clock: Clock, generation: Generation = "broker", settings: Settings | None = None, seed: int = 0
    ) -> None:
        if generation not in ("broker", "pipelines"):
            raise SandboxError(f'The server generation is "broker" or "pipelines", not {generation!r}.')
        self.timers = Timers(clock)
        self.world = World(generation, settings or Settings(), self.timers, Random(seed))
        self.scopes: dict[str, Scope] = {}
        self.jobs: list[Job] = []
        self._request_ids = itertools.count(1)

    def scope(self, name: str = DEFAULT_SCOPE) -> Scope:
        key = scope_key(name)
        if key not in self.scopes:
            owner, _, repository = key.partition("/")
            organization = self.scope(owner) if repository and owner != "enterprises" else None
            self.scopes[key] = Scope(key, self.world, organization)
        return self.scopes[key]

    # Workflows

    def queue_job(
        self,
        runs_on: str | Sequence[str],
        *,
        duration_s: float | None = 0.2,
        scope: str = DEFAULT_SCOPE,
        result: str = "succeeded",
        name: str | None = None,
        repository: str | None = None,
        public: bool = False,
    ) -> Job:
        """The job waits for a scale set that has every label in `runs_on`; its name is one of its labels."""
        labels = (runs_on,) if isinstance(runs_on, str) else tuple(runs_on)
        if not labels:
            raise SandboxError("A job needs at least one label to run on.")
        home, request_id = self.scope(scope), next(self._request_ids)
        job = Job(
            id=self.world.new_uuid(),
            request_id=request_id,
            scope=home.name,
            labels=labels,
            name=name or f"job-{request_id}",
            repository=repository or _repository_in(home.name),
            duration_s=duration_s,
            planned_result=result,
            queued_at=self.world.now(),
            public=public,
        )
        self.jobs.append(job)
        home.jobs.enqueue(job)
        return job

    def finish_job(self, job: Job, result: str | None = None) -> None:
        """End a running job now. One that has not started yet will end as soon as it does."""
        job.planned_result, job.duration_s = result or job.planned_result, 0
        if job.state is JobState.RUNNING and job.runner is not None:
            # A job whose runner was killed cannot succeed any more.
            self.scope(job.scope).jobs.complete(job, job.planned_result if job.runner.online else "failed")

    def cancel_job(self, job: Job) -> None:
        self.scope(job.scope).jobs.complete(job, "canceled")

    def cancel_before_acceptance(self, job: Job, *, runner_exits: bool) -> None:
        self.scope(job.scope).jobs.cancel_before_acceptance(job, runner_exits=runner_exits)

    def report_completion_early(self, job: Job, result: str = "canceled") -> None:
        self.scope(job.scope).jobs.report_completion_early(job, result)

    # Runner processes

    def strand_runner(self, runner: Runner) -> None:
        """It goes offline without a job, and counts as busy until `runner.stuck` is cleared."""
        self.disconnect_runner(runner)
        runner.stuck = True

    def claim_jit_config(self, jit_config: str) -> Runner | None:
        """A pod starts with this config. None if it is unknown, or if a pod has started with it before."""
        runner = self.world.runners_by_jit_config.get(jit_config)
        if runner is None:
            return None
        if runner.started:
            self.world.violations.append(
                Violation("jit-config-reused", runner.scale_set.scope, runner.name, self.world.now())
            )
            return None
        runner.started = True
        return runner

    def connect_runner(self, runner: Runner, on_end: Callable[[RunnerEnd], None]) -> None:
        """The runner listens for a job. `on_end` is called once, and must not call back into the service."""
        if not runner.registered:
            on_end(RunnerEnd.DEREGISTERED)
            return
        runner.online, runner.on_end = True, on_end
        runner.scale_set.idle_runners[runner.id] = runner
        self.scope(runner.scale_set.scope).jobs.start_jobs(runner.scale_set)

    def disconnect_runner(self, runner: Runner, *, pod_deleted: bool = False) -> None:
        """The runner falls silent. Its registration stays, and its job fails only after a while."""
        if not runner.online:
            return
        runner.online = False
        runner.scale_set.idle_runners.pop(runner.id, None)
        if (job := runner.job) is None:
            return
        if pod_deleted:
            self.world.violations.append(
                Violation("busy-runner-killed", job.scope, runner.name, self.world.now())
            )
        jobs = self.scope(job.scope).jobs
        self.timers.after(self.world.settings.lost_job_fails_after_s, lambda: jobs.complete(job, "failed"))


def _repository_in(scope: str) -> str:
    if scope.startswith("enterprises/"):
        return f"{DEFAULT_SCOPE}/example-repo"
    return scope if "/" in scope else f"{scope}/example-repo"
