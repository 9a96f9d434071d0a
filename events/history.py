"""The job history, which outlives the log. It is stored by position, so fields are only ever appended."""

import hashlib
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import msgspec
from msgspec.structs import replace

HISTORY_FORMAT = 1
LARGEST_RECORD = 420  # bytes; with what Redis adds, a job stays below 500
_SHORTEST_TEXT = 24
_CUT_IN_TURN = (
    ("trouble", "lost", "name", "workflow", "node"),
    ("runner", "repository", "trigger", "result"),
    ("id", "key"),
)


class Wait(StrEnum):
    """What a job waited for. A record holds the seconds in this order."""

    NODE = "noNode"
    IMAGE = "imagePull"
    QUOTA = "quota"
    BACK_OFF = "backOff"
    GITHUB = "github"
    CONTROLLER = "controller"


class JobRecord(msgspec.Struct, frozen=True, array_like=True, tag=1, gc=False):
    """Times are whole milliseconds, to be stored small. All but `at` count from it; None is unknown."""

    key: str  # of the set
    id: str
    at: int  # when the job ended
    repository: str = ""
    workflow: str = ""
    name: str = ""
    run_id: int = 0
    trigger: str = ""
    result: str = ""  # empty if GitHub's word never came
    runner: str = ""
    node: str = ""
    millicores: int = 0
    mebibytes: int = 0
    gpus: int = 0
    wait_ms: int | None = None
    run_ms: int | None = None
    wait_by_cause: tuple[int, ...] = ()
    assignments: tuple[int, ...] = ()  # before `at`
    github_times: tuple[int | None, ...] = ()  # queued, assigned, started and finished, before `at`
    lost: str = ""  # why
    trouble: str = ""  # what the set last reported while the job waited
    runner_start_ms: int | None = None  # from planning its runner until that could take a job
    shape: int = 0  # its runner's entry of `arcfold/fallback`

    @property
    def has_failed(self) -> bool:
        return bool(self.lost) or self.result.lower().startswith(("fail", "abandon"))

    def before(self, ms: int | None) -> float | None:
        return None if ms is None else (self.at - ms) / 1000


class Intake(StrEnum):
    """Whether GitHub gives the set jobs. Of one that it holds back, we hear nothing."""

    OPEN = "open"
    FULL = "full"
    PAUSED = "paused"
    NOT_LISTENING = "not listening"
    GONE = "deleted"


class IntakeChanged(msgspec.Struct, frozen=True, array_like=True, tag=2):
    key: str
    at: int
    intake: Intake


class Gap(msgspec.Struct, frozen=True, array_like=True, tag=3):
    """Jobs that the set ran before this time may have no record."""

    key: str
    at: int


Item = JobRecord | IntakeChanged | Gap


class Level(msgspec.Struct, frozen=True):
    """A set's present counts. Idle and starting time are their sums over time."""

    idle: int = 0
    starting: int = 0
    has_jobs: bool = False


class Hour(msgspec.Struct, frozen=True):
    key: str
    at: int  # its start, in unix seconds
    idle_s: float = 0.0
    starting_s: float = 0.0


_encode = msgspec.msgpack.Encoder().encode
decode_item = msgspec.msgpack.Decoder(Item).decode


def encode_item(item: Item) -> bytes:
    return _encode(item)


def identity(item: Item) -> bytes:
    """Within a set. A job that no runner took may come back, and its next record is then another."""
    if not isinstance(item, JobRecord):
        return hashlib.blake2s(_encode(item), digest_size=8).digest()
    attempt = "" if item.runner else item.at
    return hashlib.blake2s(f"{item.run_id} {item.id} {attempt}".encode(), digest_size=8).digest()


def fitted(record: JobRecord) -> JobRecord:
    """Shortens the longest texts until the record fits its limit."""
    while len(_encode(record)) > LARGEST_RECORD:
        for group in _CUT_IN_TURN:
            longest = max(group, key=lambda field: len(getattr(record, field).encode()))
            if len((text := getattr(record, longest)).encode()) > _SHORTEST_TEXT:
                break
        record = replace(record, **{longest: text[: len(text) * 7 // 8 - 1] + "~"})
    return record


def job_fields(record: JobRecord) -> dict[str, Any]:
    """As `arcfold jobs -o json` and the log line show it."""
    namespace, _, name = record.key.partition("/")
    github = dict(
        zip(("queuedAt", "assignedAt", "startedAt", "finishedAt"), record.github_times, strict=False)
    )
    has_run = bool(record.runner)
    return {
        "id": record.id,
        "namespace": namespace,
        "set": name,
        "repository": record.repository,
        "workflow": record.workflow,
        "name": record.name,
        "runId": record.run_id,
        "eventName": record.trigger,
        "result": record.result or "unknown",
        "lost": bool(record.lost),
        "lostBecause": record.lost or None,
        "runner": record.runner or None,
        "node": record.node or None,
        "shape": record.shape,
        "requests": {"cpu": record.millicores / 1000, "memoryMiB": record.mebibytes, "gpu": record.gpus},
        "assignments": [iso(record.before(each)) for each in record.assignments],
        "startedAt": iso(record.before(record.run_ms)) if has_run else None,
        "finishedAt": iso(record.at / 1000),
        "waitSeconds": _seconds(record.wait_ms),
        "runSeconds": _seconds(record.run_ms),
        "runnerStartSeconds": _seconds(record.runner_start_ms),
        "waitByCause": {
            cause.value: ms / 1000 for cause, ms in zip(Wait, record.wait_by_cause, strict=False)
        },
        "trouble": record.trouble or None,
        "github": {key: iso(record.before(ms)) for key, ms in github.items()},
    }


def iso(at: float | None) -> str | None:
    if at is None:
        return None
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _seconds(ms: int | None) -> float | None:
    return None if ms is None else ms / 1000
