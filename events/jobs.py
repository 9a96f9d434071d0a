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


class Stage(StrEnum):
    AVAILABLE = "JobAvailable"
    ASSIGNED = "JobAssigned"
    STARTED = "JobStarted"
    COMPLETED = "JobCompleted"


class JobUpdate(Value, frozen=True):
    stage: Stage
    job: Job
    runner_name: str = ""
    runner_id: int = 0
    result: str = ""
