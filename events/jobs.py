"""What the Actions service says about jobs. All of its text comes from strangers."""

from enum import StrEnum

from events.base import Value


class Statistics(Value, frozen=True):
    available: int = 0
    acquired: int = 0
    assigned: int = 0  # waiting and running jobs together
    running: int = 0
    registered: int = 0
    busy: int = 0
    idle: int = 0


class Job(Value, frozen=True):
    id: str
    request_id: int = 0
    repository: str = ""  # owner/name
    workflow_ref: str = ""
    name: str = ""
    run_id: int = 0
    trigger: str = ""

    @property
    def workflow(self) -> str:
        """`ci.yml` for one of the job's own repository."""
        path = self.workflow_ref.partition("@")[0]
        return path.removeprefix(f"{self.repository}/").removeprefix(".github/workflows/")


class Stage(StrEnum):
    AVAILABLE = "JobAvailable"
    ASSIGNED = "JobAssigned"
    STARTED = "JobStarted"
    COMPLETED = "JobCompleted"


class Times(Value, frozen=True):
    """By GitHub's clock. Each is 0 where GitHub leaves it unset."""

    queued_at: float = 0.0
    assigned_at: float = 0.0
    started_at: float = 0.0
    finished_at: float = 0.0


NO_TIMES = Times()


class JobUpdate(Value, frozen=True):
    stage: Stage
    job: Job
    runner_name: str = ""
    runner_id: int = 0
    result: str = ""
    times: Times = NO_TIMES
