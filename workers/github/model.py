"""What the Actions service tells us. Times are unix seconds, and 0.0 when unset."""

from typing import Any, ClassVar, Literal, TypeAlias

import msgspec

from events.jobs import Statistics

JobEntryType: TypeAlias = Literal["JobAvailable", "JobAssigned", "JobStarted", "JobCompleted"]


class Confidential(msgspec.Struct, frozen=True):
    """A struct that is printed with its `shown` fields only."""

    shown: ClassVar[tuple[str, ...]] = ()

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return [(name, getattr(self, name)) for name in self.shown]

    def __repr__(self) -> str:
        fields = "".join(f"{name}={value!r}, " for name, value in self.__rich_repr__())
        return f"{type(self).__name__}({fields}...)"


class Group(msgspec.Struct, frozen=True):
    id: int
    name: str


class ScaleSet(msgspec.Struct, frozen=True):
    id: int
    name: str
    group_id: int
    group_name: str
    labels: tuple[str, ...]


class Runner(msgspec.Struct, frozen=True):
    """`online` and `busy` are None where the service does not say."""

    id: int
    name: str
    scale_set_id: int
    online: bool | None = None
    busy: bool | None = None


class JitConfig(Confidential, frozen=True):
    shown = ("runner",)

    runner: Runner
    encoded: str


class Session(Confidential, frozen=True):
    shown = ("id", "statistics")

    id: str
    statistics: Statistics | None
    queue_url: str = ""
    token: str = ""


class JobEntry(msgspec.Struct, frozen=True):
    type: JobEntryType
    job_id: str = ""  # the request id as text, on servers that send no job id
    request_id: int = 0
    owner: str = ""
    repository: str = ""
    workflow_ref: str = ""
    display_name: str = ""
    workflow_run_id: int = 0
    event_name: str = ""
    runner_id: int = 0
    runner_name: str = ""
    result: str = ""
    queued_at: float = 0.0
    assigned_at: float = 0.0
    runner_assigned_at: float = 0.0
    finished_at: float = 0.0


class Message(msgspec.Struct, frozen=True):
    id: int
    statistics: Statistics | None
    jobs: tuple[JobEntry, ...] = ()
