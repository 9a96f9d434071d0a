"""The service's JSON."""

import datetime
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sandbox.github.model import (
    DEFAULT_GROUP_ID,
    Entry,
    Message,
    Runner,
    RunnerGroup,
    ScaleSet,
    ServiceError,
    Settings,
    Statistics,
    World,
)

Json = dict[str, Any]
JSON_TYPE = "application/json; charset=utf-8"
_RUNNER_ASSEMBLY = "GitHub.DistributedTask.WebApi"
_SERVICE_ASSEMBLY = "GitHub.Actions.Runtime.WebApi"


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


def respond(status: int, body: object, settings: Settings | None = None) -> Response:
    """A JSON answer. The service's quirks, which the REST API lacks, apply only when given `settings`."""
    text = json.dumps(body) if settings is None else "\ufeff" * settings.bom + _dumps(body, settings)
    return Response(status, text.encode(), {"Content-Type": JSON_TYPE})


def plain_text(status: int, text: str) -> Response:
    return Response(status, text.encode(), {"Content-Type": "text/plain; charset=utf-8"})


def refusal(error: ServiceError, settings: Settings) -> Response:
    if error.error_kind:
        return respond(error.status, {"errorKind": error.error_kind, "message": error.message}, settings)
    if error.type_name is None:
        return respond(error.status, {"message": error.message, "status": str(error.status)})
    name = error.type_name
    if name.startswith(("Agent", "JobStillRunning")):
        name = f"{_RUNNER_ASSEMBLY}.TaskAgent{name.removeprefix('Agent')}, {_RUNNER_ASSEMBLY}"
    elif "." not in name:
        name = f"{_SERVICE_ASSEMBLY}.{name}, {_SERVICE_ASSEMBLY}"
    body = {"$id": "1", "innerException": None, "message": error.message, "typeName": name, "errorCode": 0}
    return respond(error.status, body, settings)


def timestamp(time: float | None) -> str:
    if time is None:
        return "0001-01-01T00:00:00Z"
    # .NET writes seven fractional digits.
    return datetime.datetime.fromtimestamp(time, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%f0Z")


def listing(values: Iterable[object]) -> Json:
    items = list(values)
    return {"count": len(items), "value": items}


def group(value: RunnerGroup) -> Json:
    return {"id": value.id, "name": value.name, "size": 0, "isDefaultGroup": value.id == DEFAULT_GROUP_ID}


def statistics(value: Statistics) -> Json:
    return {
        "totalAvailableJobs": value.available_jobs,
        "totalAcquiredJobs": 0,
        "totalAssignedJobs": value.assigned_jobs,
        "totalRunningJobs": value.running_jobs,
        "totalRegisteredRunners": value.registered_runners,
        "totalBusyRunners": value.running_jobs,
        "totalIdleRunners": value.idle_runners,
    }


def scale_set(value: ScaleSet) -> Json:
    return {
        "id": value.id,
        "name": value.name,
        "runnerGroupId": value.group.id,
        "runnerGroupName": value.group.name,
        "labels": [{"type": "System", "name": label} for label in value.labels],
        "runnerSetting": {"disableUpdate": value.disable_update},
        "createdOn": timestamp(value.created_at),
        "enabled": True,
        "statistics": statistics(value.statistics),
    }


def runner(value: Runner) -> Json:
    return {
        "id": value.id,
        "name": value.name,
        "runnerScaleSetId": value.scale_set.id,
        "runnerGroupId": value.scale_set.group.id,
        "runnerGroupName": value.scale_set.group.name,
        "status": "online" if value.online else "offline",
        **({"busy": value.busy} if value.tells_if_busy else {}),
        "enabled": True,
        "ephemeral": True,
        "createdOn": timestamp(value.created_at),
    }


def entry(value: Entry, world: World) -> Json:
    job, broker = value.job, world.generation == "broker"
    owner, _, repository = job.repository.partition("/")
    body: Json = {
        "messageType": value.kind,
        "runnerRequestId": 0 if broker else job.request_id,
        "ownerName": owner,
        "repositoryName": repository,
        "jobWorkflowRef": f"{job.repository}/.github/workflows/ci.yml@refs/heads/main",
        "jobDisplayName": job.name,
        "workflowRunId": 9_000_000_000 + job.request_id,
        "eventName": "push",
        "requestLabels": job.labels,
        "queueTime": timestamp(None if broker else job.queued_at),
        "scaleSetAssignTime": timestamp(job.assigned_at),
        "runnerAssignTime": timestamp(job.started_at),
        "finishTime": timestamp(job.finished_at),
    }
    if broker:
        body["jobId"] = job.id
    if value.kind in ("JobStarted", "JobCompleted"):
        body |= {"runnerId": job.runner_id, "runnerName": job.runner_name or ""}
    if value.kind == "JobCompleted":
        body["result"] = job.result
    return body


def message(value: Message, source: ScaleSet, world: World) -> Json:
    return {
        "messageId": value.id,
        "messageType": "RunnerScaleSetJobMessages",
        "body": _dumps([entry(item, world) for item in value.entries], world.settings),
        "statistics": statistics(source.statistics),
    }


def lower_keys(value: Any) -> Any:
    """A request's JSON, whose keys the service reads in any case."""
    if isinstance(value, dict):
        return {key.lower(): lower_keys(item) for key, item in value.items()}
    return [lower_keys(item) for item in value] if isinstance(value, list) else value


def _dumps(body: object, settings: Settings) -> str:
    if settings.key_case != "camel":
        body = _capitalized(body, only=None if settings.key_case == "pascal" else "runnerSetting")
    return json.dumps(body, separators=(",", ":"))


def _capitalized(value: object, only: str | None) -> object:
    if isinstance(value, dict):
        return {
            key[0].upper() + key[1:] if only in (None, key) else key: _capitalized(item, only)
            for key, item in value.items()
        }
    return [_capitalized(item, only) for item in value] if isinstance(value, list) else value
