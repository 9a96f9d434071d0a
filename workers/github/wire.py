"""Reads the service's JSON leniently: it has no specification, and two generations that differ."""

import json
import re
from datetime import UTC, datetime
from typing import get_args

from events.jobs import Statistics
from events.scrub import printable
from workers.github.model import JobEntry, JobEntryType, Message, Runner, ScaleSet, Session

_TEXT_LIMIT = 512
_HEADER_SAFE = re.compile(r"[!-~]+")
_DIGITS = re.compile(r"[0-9]{1,19}")
_ENTRY_TYPES: dict[str, JobEntryType] = {name.lower(): name for name in get_args(JobEntryType)}
_ONLINE = {"online": True, "offline": False, "2": True, "1": False}  # by name, or by the enum's number


def to_text(raw: bytes) -> str:
    """UTF-8 or, as PowerShell writes files, UTF-16."""
    return raw.decode(json.detect_encoding(raw), errors="replace")


def parse_json(text: str) -> object:
    """None if it is not JSON. Unlike msgspec, `json` accepts a job name cut inside a surrogate pair."""
    try:
        return json.loads(text.removeprefix("\ufeff"), strict=False)
    except (ValueError, RecursionError):
        return None


def as_count(value: object) -> int:
    if isinstance(value, str):
        value = int(value) if _DIGITS.fullmatch(value) else 0
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**63 else 0


def fits_a_header(token: str) -> bool:
    return _HEADER_SAFE.fullmatch(token) is not None


class Fields:
    """A JSON object whose keys match in any case. What is missing, null or mistyped reads as zero."""

    def __init__(self, value: object) -> None:
        self.present = isinstance(value, dict)
        self._values = {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}

    def get(self, key: str) -> object:
        return self._values.get(key.lower())

    def count(self, key: str) -> int:
        return as_count(self.get(key))

    def exact(self, key: str) -> str:
        value = self.get(key)
        return str(value) if type(value) in (str, int) else ""

    def text(self, key: str) -> str:
        return printable(self.exact(key)).replace("\n", " ")[:_TEXT_LIMIT]

    def token(self, key: str) -> str:
        value = self.exact(key).strip()
        return value if fits_a_header(value) else ""

    def time(self, key: str) -> float:
        try:
            moment = datetime.fromisoformat(self.exact(key))
        except ValueError:
            return 0.0
        if moment.year < 1971:  # "unset" is sent as the year 1
            return 0.0
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()

    def child(self, key: str) -> "Fields":
        return Fields(self.get(key))

    def items(self, key: str) -> list[object]:
        value = self.get(key)
        return value if isinstance(value, list) else []


def read_scale_set(fields: Fields) -> ScaleSet:
    labels = (Fields(label).text("name") for label in fields.items("labels"))
    return ScaleSet(
        id=fields.count("id"),
        name=fields.text("name"),
        group_id=fields.count("runnerGroupId"),
        group_name=fields.text("runnerGroupName"),
        labels=tuple(filter(None, labels)),
    )


def read_runner(fields: Fields) -> Runner:
    busy = fields.get("busy")
    return Runner(
        id=fields.count("id"),
        name=fields.text("name"),
        scale_set_id=fields.count("runnerScaleSetId"),
        online=_ONLINE.get(fields.text("status").lower()),
        busy=busy if isinstance(busy, bool) else None,
    )


def read_session(fields: Fields) -> Session:
    session_id = fields.text("sessionId")
    return Session(
        id=session_id if session_id.strip("0-") else "",  # the all-zero UUID is "none"
        statistics=_read_statistics(fields.child("statistics")),
        queue_url=fields.exact("messageQueueUrl").strip(),
        token=fields.token("messageQueueAccessToken"),
    )


def read_message(fields: Fields) -> Message:
    """What cannot be understood yields no jobs, so that the message can still be acknowledged."""
    body = fields.get("body") if fields.text("messageType").lower() == "runnerscalesetjobmessages" else None
    entries = parse_json(body) if isinstance(body, str) else body
    jobs = (_read_job(Fields(entry)) for entry in entries) if isinstance(entries, list) else ()
    statistics = _read_statistics(fields.child("statistics"))
    return Message(fields.count("messageId"), statistics, tuple(job for job in jobs if job is not None))


def _read_statistics(fields: Fields) -> Statistics | None:
    if not fields.present:
        return None
    return Statistics(
        available=fields.count("totalAvailableJobs"),
        acquired=fields.count("totalAcquiredJobs"),
        assigned=fields.count("totalAssignedJobs"),
        running=fields.count("totalRunningJobs"),
        registered=fields.count("totalRegisteredRunners"),
        busy=fields.count("totalBusyRunners"),
        idle=fields.count("totalIdleRunners"),
    )


def _read_job(fields: Fields) -> JobEntry | None:
    entry_type = _ENTRY_TYPES.get(fields.text("messageType").lower())
    if entry_type is None:
        return None
    job_id, request_id = fields.text("jobId"), fields.count("runnerRequestId")
    return JobEntry(
        type=entry_type,
        job_id=job_id if job_id.strip("0-") else str(request_id or ""),
        request_id=request_id,
        owner=fields.text("ownerName"),
        repository=fields.text("repositoryName"),
        workflow_ref=fields.text("jobWorkflowRef"),
        display_name=fields.text("jobDisplayName"),
        workflow_run_id=fields.count("workflowRunId"),
        event_name=fields.text("eventName"),
        runner_id=fields.count("runnerId"),
        runner_name=fields.text("runnerName"),
        result=fields.text("result"),
        queued_at=fields.time("queueTime"),
        assigned_at=fields.time("scaleSetAssignTime"),
        runner_assigned_at=fields.time("runnerAssignTime"),
        finished_at=fields.time("finishTime"),
    )
