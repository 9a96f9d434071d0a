"""What a successful call found out, beyond the objects that it saw."""

from enum import StrEnum

from events.base import Tagged
from events.objects import PodWarning


class Written(Tagged, frozen=True):
    version: int


class ScaleSetFound(Tagged, frozen=True):
    id: int
    name: str = ""
    group: str = ""
    labels: tuple[str, ...] = ()  # those beside its name
    adopted: bool = False  # it was to be created, but existed


class RunnerRegistered(Tagged, frozen=True):
    runner_id: int


class RunnerDeregistered(Tagged, frozen=True):
    existed: bool | None = None  # known only if the command looked first


class Standing(StrEnum):
    GONE = "gone"
    OFFLINE = "offline"
    IDLE = "idle"
    BUSY = "busy"
    REGISTERED = "registered"  # the service did not say whether it is busy


class RunnersChecked(Tagged, frozen=True):
    standings: dict[str, Standing]


class LogRead(Tagged, frozen=True):
    tail: str
    warnings: tuple[PodWarning, ...] = ()


class WarningsRead(Tagged, frozen=True):
    by_pod: dict[str, tuple[PodWarning, ...]]


Result = (
    Written | ScaleSetFound | RunnerRegistered | RunnerDeregistered | RunnersChecked | LogRead | WarningsRead
)
