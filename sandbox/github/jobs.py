"""A job's life within one scope: queued, (available,) assigned, running, completed."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from sandbox.errors import SandboxError
from sandbox.github.model import Entry, EntryKind, Job, JobState, Runner, RunnerEnd, ScaleSet, World

Line = tuple[frozenset[str], bool]  # the labels that jobs ask for, and whether their repository is public


class Dispatcher:
    """Hands jobs to scale sets that have room, and then to their idle runners."""

    def __init__(self, world: World, remove_runner: Callable[[Runner, RunnerEnd], None]) -> None:
        self._world = world
        self._remove_runner = remove_runner
        # Both are indexed by label, so that no step looks at other scale sets or their jobs.
        self._queued: defaultdict[str, dict[Line, OrderedDict[int, Job]]] = defaultdict(dict)
        self._scale_sets: defaultdict[str, dict[int, ScaleSet]] = defaultdict(dict)

    def attach(self, scale_set: ScaleSet) -> None:
        for label in scale_set.answers_to:
            self._scale_sets[label][scale_set.id] = scale_set

    def detach(self, scale_set: ScaleSet) -> None:
        for label in scale_set.answers_to:
            del self._scale_sets[label][scale_set.id]

    def enqueue(self, job: Job) -> None:
        job.state, job.scale_set, job.assigned_at = JobState.QUEUED, None, None
        self._line_of(job)[job.request_id] = job
        for scale_set in self._scale_sets[job.labels[0].casefold()].values():
            self.fill(scale_set)
        if job.state is JobState.QUEUED and not job.assignments:
            self._world.timers.after(self._world.settings.queued_job_fails_after_s, lambda: self._expire(job))

    def fill(self, scale_set: ScaleSet) -> None:
        """Give the scale set queued jobs, up to the capacity that its last poll declared."""
        for line in self._lines_for(scale_set):
            while line and scale_set.has_room:
                self._offer(scale_set, line.popitem(last=False)[1])

    def offer_regardless(self, scale_set: ScaleSet) -> Job | None:
        """Give the scale set one queued job, as if its capacity had fallen only a moment later."""
        line = next(filter(None, self._lines_for(scale_set)), None)
        job = line.popitem(last=False)[1] if line else None
        if job:
            self._offer(scale_set, job)
        return job

    def acquire(self, scale_set: ScaleSet, request_ids: Iterable[int]) -> list[int]:
        won = []
        for request_id in request_ids:
            if job := scale_set.available.pop(request_id, None):
                self._assign(scale_set, job)
                won.append(request_id)
        return won

    def start_jobs(self, scale_set: ScaleSet) -> None:
        while scale_set.waiting and scale_set.idle_runners:
            self._start(
                scale_set.waiting.popitem(last=False)[1], scale_set.idle_runners.popitem(last=False)[1]
            )

    def cancel_before_acceptance(self, job: Job, *, runner_exits: bool) -> None:
        """The messages name the job's runner, which never ran it. An older runner then takes another job."""
        runner, job.runner = job.runner, None
        if runner is None or job.state is not JobState.RUNNING:
            raise SandboxError(f"{job.name} is on no runner.")
        runner.job = None
        self.complete(job, "canceled")
        if runner_exits:
            self._remove_runner(runner, RunnerEnd.JOB_NOT_FOUND)
        elif runner.online:
            runner.scale_set.idle_runners[runner.id] = runner
            self.start_jobs(runner.scale_set)

    def report_completion_early(self, job: Job, result: str) -> None:
        """The job runs on."""
        if job.runner is None or job.state is not JobState.RUNNING:
            raise SandboxError(f"{job.name} is on no runner.")
        self._report_completion(job.runner.scale_set, replace(job, result=result))

    def complete(self, job: Job, result: str) -> None:
        """End the job from any state. Its runner, being ephemeral, goes with it."""
        if job.state is JobState.COMPLETED:
            return
        scale_set, was_assigned = job.scale_set, job.assigned_at is not None
        job.finished_at, job.result, job.state = self._world.now(), result, JobState.COMPLETED
        if scale_set is None:
            del self._line_of(job)[job.request_id]
            return
        for table in (scale_set.available, scale_set.waiting, scale_set.running):
            table.pop(job.request_id, None)
        if job.runner is not None:
            job.runner.job = None
            self._remove_runner(job.runner, RunnerEnd.JOB_FINISHED)
        if was_assigned:
            self._report_completion(scale_set, replace(job))
        self.fill(scale_set)

    def requeue_all(self, scale_set: ScaleSet) -> None:
        """Take back the jobs that are not yet on a runner, from a scale set that was detached."""
        jobs = [*scale_set.waiting.values(), *scale_set.available.values()]
        scale_set.waiting.clear()
        scale_set.available.clear()
        for job in jobs:
            self.enqueue(job)

    def _line_of(self, job: Job) -> OrderedDict[int, Job]:
        wanted = frozenset(label.casefold() for label in job.labels)
        return self._queued[job.labels[0].casefold()].setdefault((wanted, job.public), OrderedDict())

    def _lines_for(self, scale_set: ScaleSet) -> Iterator[OrderedDict[int, Job]]:
        offered, takes_public = scale_set.answers_to, scale_set.group.allows_public_repositories
        for label in sorted(offered):
            for (wanted, public), line in self._queued[label].items():
                if wanted <= offered and (takes_public or not public):
                    yield line

    def _expire(self, job: Job) -> None:
        if job.state is JobState.QUEUED:
            self.complete(job, "failed")

    def _offer(self, scale_set: ScaleSet, job: Job) -> None:
        job.scale_set = scale_set
        if self._world.generation == "broker":
            self._assign(scale_set, job)
        else:
            job.state = JobState.AVAILABLE
            scale_set.available[job.request_id] = job
            self._report(scale_set, "JobAvailable", replace(job))

    def _assign(self, scale_set: ScaleSet, job: Job) -> None:
        job.state, job.assigned_at = JobState.ASSIGNED, self._world.now()
        job.assignments = attempt = job.assignments + 1
        scale_set.waiting[job.request_id] = job
        self._report(scale_set, "JobAssigned", replace(job))
        self._world.timers.after(
            self._world.settings.reassign_after_s, lambda: self._reassign(scale_set, job, attempt)
        )
        self.start_jobs(scale_set)

    def _reassign(self, scale_set: ScaleSet, job: Job, attempt: int) -> None:
        if job.state is not JobState.ASSIGNED or job.assignments != attempt:
            return
        if attempt > self._world.settings.max_reassignments:
            self.complete(job, "failed")
            return
        del scale_set.waiting[job.request_id]
        self._report(
            scale_set, "JobCompleted", replace(job, result="canceled", finished_at=self._world.now())
        )
        self.enqueue(job)

    def _start(self, job: Job, runner: Runner) -> None:
        scale_set, timers = runner.scale_set, self._world.timers
        job.runner, job.runner_name, job.runner_id = runner, runner.name, runner.id
        job.started_at = self._world.now()
        job.state, runner.job = JobState.RUNNING, job
        scale_set.running[job.request_id] = job
        started = replace(job)
        self._after(
            self._world.settings.started_message_delay_s,
            lambda: self._report(scale_set, "JobStarted", started),
        )

        def finish() -> None:
            if runner.online:
                self.complete(job, job.planned_result)

        if job.duration_s is not None:
            timers.after(job.duration_s, finish)

    def _report_completion(self, scale_set: ScaleSet, job: Job) -> None:
        def report() -> None:
            scale_set.unreported_completions -= 1
            self._report(scale_set, "JobCompleted", job)

        scale_set.unreported_completions += 1
        self._after(self._world.settings.completed_message_delay_s, report)

    def _report(self, scale_set: ScaleSet, kind: EntryKind, job: Job) -> None:
        settings = self._world.settings
        wakes = {"JobStarted": settings.start_wakes_poll, "JobCompleted": settings.completion_wakes_poll}
        scale_set.queue.add(Entry(kind, job))
        if wakes.get(kind, True):
            self._world.wake_polls(scale_set)

    def _after(self, delay_s: float, action: Callable[[], None]) -> None:
        if delay_s > 0:
            self._world.timers.after(delay_s, action)
        else:
            action()
