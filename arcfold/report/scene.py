"""One scale set as its objects show it at one moment, whether they come from a cluster, a dump or a log."""

from collections import Counter
from enum import StrEnum
from typing import Any, Generic, TypeVar

from msgspec import Struct

from arcfold.report.findings import Episode
from arcfold.report.sharing import Pool
from events.jobs import Job
from events.objects import (
    Kind,
    ListenerObject,
    Obstacle,
    PodObject,
    PodWarning,
    RunnerObject,
    RunnerSetObject,
    SetObject,
)
from specs.kube import names
from specs.kube.pods import blocks

T = TypeVar("T")

FAILED_PHASES = ("Failed", "Outdated")

# Every runner is without a pod for a moment.
_JUST_MADE_S = 10.0


class Source(StrEnum):
    CLUSTER = "cluster"
    DUMP = "dump"
    LOG = "log"


class Part(StrEnum):
    """What a source may or may not show. Where it does not, the absence of an object is no evidence."""

    SETS = "AutoscalingRunnerSets"
    LISTENERS = "AutoscalingListeners"
    RUNNER_SETS = "EphemeralRunnerSets"
    RUNNERS = "EphemeralRunners"
    PODS = "runner Pods"
    LISTENER_PODS = "listener Pods"
    SECRETS = "Secrets"


PARTS: dict[str, Part] = {
    Kind.SET: Part.SETS,
    Kind.LISTENER: Part.LISTENERS,
    Kind.RUNNER_SET: Part.RUNNER_SETS,
    Kind.RUNNER: Part.RUNNERS,
    Kind.POD: Part.PODS,
}


class Seen(Struct, Generic[T], frozen=True):
    """An object, with what the log's allow-list leaves out. A time is 0 where it is not known."""

    object: T
    created_at: float = 0.0
    deleted_at: float = 0.0  # when the deletion was asked for
    changed_at: float = 0.0  # of its status
    failures: int = 0  # a runner's failed pods, or a pod's restarts


class Ready(Struct, frozen=True):
    ok: bool
    reason: str
    message: str = ""
    since: float = 0.0
    generation: int = 0


class RunnerState(StrEnum):
    BUSY = "busy"
    IDLE = "idle"
    STARTING = "starting"
    BLOCKED = "blocked"
    NO_POD = "without a pod"
    TERMINATING = "terminating"
    UNREACHABLE = "unreachable"
    FAILED = "failed"
    DISRUPTED = "stopped from outside"
    FINISHED = "finished"
    LEAVING = "leaving"


def _number(text: str) -> int:
    """0 unless it fits 64 bits. `int` raises on thousands of digits."""
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def job_id_of(runner: RunnerObject) -> str:
    return str(runner.status.get("jobId") or runner.status.get("jobRequestId") or "")


class Runner(Struct):
    """An EphemeralRunner and its pod, which share a name. At least one of the two is there."""

    name: str
    record: Seen[RunnerObject] | None = None
    pod: Seen[PodObject] | None = None
    warnings: tuple[PodWarning, ...] = ()

    @property
    def obstacle(self) -> Obstacle | None:
        """What keeps its pod from starting, by its status or else by its Events."""
        pod = self.pod.object if self.pod else None
        if not pod or pod.up or pod.exit:
            return None
        said = (Obstacle(each.reason, each.message) for each in self.warnings if blocks(each))
        return pod.obstacle or next(said, None)

    def status(self, key: str) -> str:
        return str(self.record.object.status.get(key) or "") if self.record else ""

    @property
    def created_at(self) -> float:
        first = self.record or self.pod
        return first.created_at if first else 0.0

    @property
    def failures(self) -> int:
        return self.record.failures if self.record else 0

    @property
    def job(self) -> Job | None:
        if not (self.record and (job_id := job_id_of(self.record.object))):
            return None
        return Job(
            job_id,
            request_id=_number(self.status("jobRequestId")),
            repository=self.status("jobRepositoryName"),
            workflow_ref=self.status("jobWorkflowRef"),
            name=self.status("jobDisplayName"),
            run_id=_number(self.status("workflowRunId")),
        )


class Scene(Struct):
    namespace: str
    name: str
    source: Source
    now: float  # of a dump: its newest timestamp, so that ages are never overstated
    shown: frozenset[Part]
    set: Seen[SetObject] | None = None
    ready: Ready | None = None
    listeners: list[Seen[ListenerObject]] = []
    listener_pods: dict[str, Seen[PodObject]] = {}
    listener_logs: dict[str, str] = {}
    replaced_listener_pods: frozenset[str] = frozenset()  # since an earlier look
    runner_sets: list[Seen[RunnerSetObject]] = []
    runners: dict[str, Runner] = {}
    secrets: frozenset[str] = frozenset()
    events: list[Episode] = []
    pool: Pool | None = None
    quota_users: Counter[str] | None = None  # if its quota is full

    @property
    def status(self) -> dict[str, Any]:
        return self.set.object.status if self.set else {}

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def deleting(self) -> bool:
        return self.set is not None and self.set.object.deleting

    @property
    def is_empty(self) -> bool:
        return not (self.set or self.listeners or self.runner_sets or self.runners)

    @property
    def current(self) -> RunnerSetObject | None:
        """Releases of ARC keep older runner sets while those drain."""
        live = [each.object for each in self.runner_sets if not each.object.deleting]
        return max(live, key=lambda each: (each.created_at, each.name), default=None)

    @property
    def image(self) -> str:
        holder = self.current or (self.set.object if self.set else None)
        return holder.spec.template.image if holder else ""

    @property
    def run_by_arcfold(self) -> bool:
        """Only arcfold writes a Ready condition. After a return to ARC, its listener has an image again."""
        back_with_arc = any(each.object.spec.image for each in self.listeners)
        return self.ready is not None and not (self.ready.ok and back_with_arc)

    @property
    def secret_name(self) -> str:
        """Empty where the credentials are in a vault."""
        access = self.set.object.spec.access if self.set else None
        return access.secret if access and not (access.vault and access.vault.type) else ""

    @property
    def secret_is_missing(self) -> bool:
        return Part.SECRETS in self.shown and self.secret_name not in ("", *self.secrets)

    @property
    def scale_set_id(self) -> int:
        return _number(self.annotation(names.SCALE_SET_ID).strip())

    @property
    def bounds(self) -> tuple[int, int | None]:
        """Those in force, which a schedule may override."""
        if schedule := self._schedule:
            return schedule.get("minRunners", 0), schedule.get("maxRunners")
        return (self.set.object.spec.min_runners, self.set.object.spec.max_runners) if self.set else (0, None)

    @property
    def scheduled(self) -> tuple[bool, bool]:
        """Whether the minimum and the maximum in force are the schedule's, and not the spec's."""
        if not self.set:
            return False, False
        (least, most), spec = self.bounds, self.set.object.spec
        return least != spec.min_runners, most != spec.max_runners

    @property
    def next_change(self) -> str | None:
        return self._schedule.get("nextChange")

    @property
    def _schedule(self) -> dict[str, Any]:
        shown = self.set.object.status.get("schedule") if self.set else None
        types = {"minRunners": int, "maxRunners": int, "nextChange": str}
        # A dump can be written by hand.
        fields = shown.items() if isinstance(shown, dict) else ()
        return {key: value for key, value in fields if type(value) is types.get(key)}

    def annotation(self, key: str) -> str:
        return self.set.object.meta.annotations.get(key, "") if self.set else ""

    def has_lasted(self, since: float, seconds: float) -> bool:
        return since > 0 and self.now - since >= seconds

    def state_of(self, runner: Runner) -> RunnerState:
        """The pod is believed over the runner's status, which ARC can leave at Running for ever."""
        phase, pod = runner.status("phase"), runner.pod.object if runner.pod else None
        working = RunnerState.BUSY if runner.job else RunnerState.IDLE
        if runner.record and runner.record.object.deleting:
            return RunnerState.BUSY if runner.job and pod and pod.up and pod.live else RunnerState.LEAVING
        if phase in FAILED_PHASES:
            return RunnerState.FAILED
        if phase == "Succeeded":
            return RunnerState.FINISHED
        if not pod:
            # A pod is made only after the registration.
            unregistered = self.source is Source.DUMP and not (phase or runner.status("runnerId"))
            if Part.PODS in self.shown or unregistered:
                is_new = phase != "Running" and 0 < runner.created_at > self.now - _JUST_MADE_S
                return RunnerState.STARTING if is_new else RunnerState.NO_POD
            # After a failed pod ARC clears `ready`, but leaves the phase.
            retrying = runner.failures and not (runner.status("ready") or runner.job)
            return working if phase == "Running" and not retrying else RunnerState.STARTING
        if pod.deleting:
            return RunnerState.TERMINATING if runner.record else RunnerState.LEAVING
        if pod.exit and pod.disruption and not runner.job:
            return RunnerState.DISRUPTED
        if pod.exit:
            return RunnerState.FINISHED if pod.exit.code == 0 else RunnerState.FAILED
        if pod.phase == "Unknown":  # its containers' states are the last that the node reported
            return RunnerState.UNREACHABLE
        if runner.obstacle:
            return RunnerState.BLOCKED
        return working if pod.up else RunnerState.STARTING

    def runners_that_are(self, *wanted: RunnerState) -> list[Runner]:
        return [runner for _, runner in sorted(self.runners.items()) if self.state_of(runner) in wanted]

    @property
    def has_runner_up(self) -> bool:
        return bool(self.runners_that_are(RunnerState.BUSY, RunnerState.IDLE))

    def counts(self) -> Counter[RunnerState]:
        return Counter(map(self.state_of, self.runners.values()))
