"""Reads one Kubernetes object, which may have been written by hand, into checked and credential-free form."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from arcfold.report.findings import Episode
from arcfold.report.scene import Ready, Seen
from events.objects import AnyObject, Kind
from specs.kube import names
from specs.kube.parse import observe

Raw = dict[str, Any]


class MalformedObject(Exception):
    """The message names the field, and never quotes a value."""


class _Shape(Struct, rename="camel"):
    pass


class _Owner(_Shape):
    kind: str = ""
    name: str = ""


class _Manager(_Shape):
    subresource: str = ""
    time: str = ""


class _Metadata(_Shape):
    name: str
    namespace: str = ""
    uid: str | int = ""
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    deletion_grace_period_seconds: int = 0
    labels: dict[str, Any] = {}
    finalizers: list[str] = []
    owner_references: list[_Owner] = []
    managed_fields: list[_Manager] = []


class _Condition(_Shape):
    type: str = ""
    status: str | bool = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""
    observed_generation: int = 0


class _State(_Shape):
    started_at: str = ""
    finished_at: str = ""


class _Container(_Shape):
    restart_count: int = 0
    state: dict[str, _State] = {}


class _Status(_Shape):
    conditions: list[_Condition] = []
    container_statuses: list[_Container] = []
    failures: dict[str, str | bool] = {}  # booleans before ARC 0.12


class _Object(_Shape):
    metadata: _Metadata
    status: _Status = field(default_factory=_Status)


class _About(_Shape):
    kind: str = ""
    namespace: str = ""
    name: str = ""


class _Event(_Shape):
    metadata: dict[str, Any] = {}
    involved_object: _About = field(default_factory=_About)
    type: str = ""
    reason: str = ""
    message: str = ""
    count: int = 1
    first_timestamp: str = ""
    last_timestamp: str = ""


class Item(Struct, frozen=True):
    """An object of one of the five kinds, with its links by name: a dump may lack the UIDs."""

    seen: Seen[Any]
    owners: dict[str, str]
    set_label: str
    is_runner_pod: bool
    newest_time: float


def read_item(kind: Kind, raw: Raw, namespace: str = "") -> Item:
    """`namespace` is for an object that names none. Raises `MalformedObject`."""
    try:
        raw = _without_nulls(raw)
        shape = msgspec.convert(raw, _Object, strict=False)
        found = _observe(kind, raw, shape, namespace)
    except msgspec.ValidationError as error:
        raise MalformedObject(str(error)) from None
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise MalformedObject("a field of its spec or status has the wrong type") from None
    meta, status = shape.metadata, shape.status
    created_at, due_at = parse_time(meta.creation_timestamp), parse_time(meta.deletion_timestamp)
    deleted_at = due_at - min(max(meta.deletion_grace_period_seconds, 0), due_at)
    status_writes = [each.time for each in meta.managed_fields if each.subresource == "status"]
    changed_at = max(map(parse_time, [*filter(None, _changes(status))] or status_writes), default=0.0)
    restarts = sum(each.restart_count for each in status.container_statuses)
    written_at = (parse_time(each.time) for each in meta.managed_fields)
    return Item(
        Seen(found, created_at, deleted_at, changed_at, len(status.failures) or restarts),
        {owner.kind: owner.name for owner in meta.owner_references},
        str(meta.labels.get(names.SET_NAME_LABEL, "")).replace("_", "-"),
        names.RUNNER_POD_LABEL in meta.labels,
        max(created_at, deleted_at, changed_at, *written_at),
    )


def read_ready(status: Raw) -> Ready | None:
    try:
        conditions = msgspec.convert(_without_nulls(status), _Status, strict=False).conditions
    except msgspec.ValidationError:
        return None
    for each in conditions:
        if each.type == "Ready":
            ok, since = each.status in ("True", True), parse_time(each.last_transition_time)
            return Ready(ok, each.reason or "NotReady", each.message, since, each.observed_generation)
    return None


def read_warning(raw: Raw) -> tuple[str, Episode] | None:
    """A Warning Event about a scale set, with that set's key."""
    event = _read_event(raw)
    about = event.involved_object
    if about.kind != Kind.SET or event.type != "Warning":
        return None
    first, last = parse_time(event.first_timestamp), parse_time(event.last_timestamp)
    episode = Episode(event.reason, event.message, first or last, last or first, event.count)
    return f"{about.namespace}/{about.name}", episode


def pod_of_event(raw: Raw) -> tuple[str, str] | None:
    about = _read_event(raw).involved_object
    return (about.namespace, about.name) if about.kind == Kind.POD else None


def _read_event(raw: Raw) -> _Event:
    try:
        return msgspec.convert(_without_nulls(raw), _Event, strict=False)
    except msgspec.ValidationError:
        return _Event()


def parse_time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
        return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except (ValueError, OverflowError):
        return 0.0


def _observe(kind: Kind, raw: Raw, shape: _Object, namespace: str) -> AnyObject:
    meta = shape.metadata
    version = str(raw["metadata"].get("resourceVersion"))
    identity = {
        "namespace": meta.namespace or namespace,
        "uid": str(meta.uid),
        "resourceVersion": version if version.isdecimal() else "0",
    }
    raw = {**raw, "metadata": {**raw["metadata"], **identity}}
    if kind == Kind.POD:
        raw["status"] = _pod_status(raw.get("status", {}))
    found = observe(kind, raw)[0]
    # `observe` trusts the API server's schemas; the round trip checks the types that it copied.
    checked: AnyObject = msgspec.convert(msgspec.to_builtins(found), type(found), strict=False)
    return checked


def _pod_status(status: Raw) -> Raw:
    """A listener's container is read as a runner's is. An unquoted True in YAML is a boolean."""
    containers = [
        {**each, "name": names.RUNNER_CONTAINER} if each.get("name") == "listener" else each
        for each in status.get("containerStatuses", ())
    ]
    conditions = [{**each, "status": str(each.get("status"))} for each in status.get("conditions", ())]
    return {**status, "containerStatuses": containers, "conditions": conditions}


def _changes(status: _Status) -> Iterator[str]:
    yield from (each.last_transition_time for each in status.conditions)
    yield from (at for at in status.failures.values() if isinstance(at, str))
    for container in status.container_statuses:
        yield from (state.finished_at or state.started_at for state in container.state.values())


def _without_nulls(value: Any) -> Any:
    """To Kubernetes, null is the same as absent."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value
