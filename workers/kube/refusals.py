"""Turns the API server's error answers into causes."""

import re
from collections.abc import Iterable

import msgspec

from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.kube.resources import Resource

_INSTALL_CRDS = "arcfold crds | kubectl apply --server-side --force-conflicts -f -"
_DEADLINE = re.compile(r"\bdeadline\b|Timeout exceeded|i/o timeout|handshake timeout")
# OpenShift has clusterresourcequotas as well.
_QUOTA_CONFLICT = re.compile(r"Operation cannot be fulfilled on \w*resourcequotas")


class StatusCause(msgspec.Struct, frozen=True):
    reason: str = ""
    field: str = ""


class StatusDetails(msgspec.Struct, frozen=True):
    name: str = ""
    kind: str = ""
    causes: tuple[StatusCause, ...] = ()


class Status(msgspec.Struct, frozen=True):
    """The API server's error body. `kind` is empty if something else answered, such as a proxy."""

    kind: str = ""
    code: int = 0
    reason: str = ""
    message: str = ""
    details: StatusDetails = StatusDetails()

    @property
    def is_about_an_object(self) -> bool:
        """False for the 404 of a path that is not served, which says nothing about any object."""
        return self.kind == "Status" and bool(self.details.name or self.message.endswith('" not found'))

    @property
    def is_a_timeout(self) -> bool:
        return self.code == 504 or (self.code == 500 and bool(_DEADLINE.search(self.message)))

    @property
    def is_a_quota_conflict(self) -> bool:
        """Admission lost a race to update a quota's usage, so the request was not carried out."""
        return self.code == 409 and bool(_QUOTA_CONFLICT.search(self.message))


def read_status(code: int, body: bytes) -> Status:
    try:
        status = msgspec.json.decode(body, type=Status)
    except (ValueError, RecursionError):
        status = Status(message=body.decode(errors="replace"))
    return msgspec.structs.replace(status, code=code)


def refusal(
    status: Status,
    resource: Resource | None,
    *,
    secrets: Iterable[str] = (),
    retry_after_s: float = 0.0,
    tests_values: bool = False,
    is_write: bool = False,
) -> CallFailed:
    """`tests_values` says that the request was a JSON patch with a `test` operation."""
    cause, words = _cause(status), " ".join(status.message.split()) or f"HTTP {status.code}"
    if cause is Cause.INVALID and tests_values and _patch_did_not_apply(status):
        cause, words = Cause.CONFLICT, f"the object is not as the patch expects ({words})"
    elif is_write and status.is_a_timeout:
        words = write_timed_out(words)
    elif status.code == 401:
        words = f"the API server does not accept our credentials ({words}): renew those in the kubeconfig"
    elif status.code == 404 and cause is Cause.UNAVAILABLE and resource is not None:
        words = (
            f"the CRD {resource.full_name} is not installed: run `{_INSTALL_CRDS}`"
            if resource.is_custom
            else f"the API server does not serve {resource.full_name} ({words}): check the cluster's address"
        )
    elif status.kind != "Status":
        words = f"the API server's address answered HTTP {status.code}: {words}"
    return CallFailed(cause, scrub(words, secrets=secrets), status.code, retry_after_s)


def write_timed_out(detail: str) -> str:
    return (
        f"the write timed out ({detail}): a slow or hung admission webhook is the likely cause, "
        "so check those in `kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations`"
    )


def _cause(status: Status) -> Cause:
    match status.code:
        case 403 if "exceeded quota" in status.message or "status unknown for quota" in status.message:
            return Cause.QUOTA_EXCEEDED
        case 403:
            return Cause.FORBIDDEN
        case 404 if status.is_about_an_object:
            return Cause.NOT_FOUND
        case 409:
            return Cause.ALREADY_EXISTS if status.reason == "AlreadyExists" else Cause.CONFLICT
        # A patch states its UID precondition by naming the UID, and a mismatch fails as an edit of it.
        case 422 if any(cause.field == "metadata.uid" for cause in status.details.causes):
            return Cause.CONFLICT
        case 400 | 413 | 415 | 422:
            return Cause.INVALID
        case 429:
            return Cause.RATE_LIMITED
        case _:
            return Cause.UNAVAILABLE


def _patch_did_not_apply(status: Status) -> bool:
    """A failed `test` is a bare 422 that does not mention the test; a failed validation lists fields."""
    return status.code == 422 and not status.details.kind and not status.details.causes
