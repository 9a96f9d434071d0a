"""Why a call failed, classified once at the edge by what should happen next."""

import re
from enum import StrEnum

import msgspec

_REQUEST_ID = re.compile(r" \(request [^)]*\)")


class Cause(StrEnum):
    # Either API.
    UNAVAILABLE = "unavailable"  # network, timeout, 5xx: the call may or may not have taken effect
    RATE_LIMITED = "rate_limited"
    INVALID = "invalid"  # the request itself was refused, and repeating it will not help

    # Kubernetes.
    NOT_FOUND = "not_found"
    ALREADY_EXISTS = "already_exists"
    CONFLICT = "conflict"  # a UID or resourceVersion precondition did not hold
    FORBIDDEN = "forbidden"
    QUOTA_EXCEEDED = "quota_exceeded"

    # What is needed to reach GitHub: the credentials Secret, a vault entry, a proxy Secret or a CA.
    CREDENTIALS_MISSING = "credentials_missing"
    CREDENTIALS_FORBIDDEN = "credentials_forbidden"  # we may not read them
    CREDENTIALS_MALFORMED = "credentials_malformed"
    CREDENTIALS_REJECTED = "credentials_rejected"

    # The Actions service.
    GROUP_NOT_FOUND = "group_not_found"
    SCALE_SET_GONE = "scale_set_gone"
    SCALE_SET_EXISTS = "scale_set_exists"
    SESSION_CONFLICT = "session_conflict"
    SESSION_GONE = "session_gone"
    JOB_STILL_RUNNING = "job_still_running"
    RUNNER_EXISTS = "runner_exists"
    REGISTRATIONS_CAPPED = "registrations_capped"  # in one organization, whatever the credentials

    # Our own.
    UNKNOWN_OUTCOME = "unknown_outcome"  # the worker that held the command died or ran out of time
    NOT_STARTED = "not_started"  # the worker that held the command died before it began


CREDENTIAL_CAUSES = frozenset(
    {
        Cause.CREDENTIALS_MISSING,
        Cause.CREDENTIALS_FORBIDDEN,
        Cause.CREDENTIALS_MALFORMED,
        Cause.CREDENTIALS_REJECTED,
    }
)

# GitHub did not carry out a call that failed with one of these, and will not until something changes.
REFUSALS = CREDENTIAL_CAUSES | {Cause.SCALE_SET_GONE, Cause.RATE_LIMITED, Cause.REGISTRATIONS_CAPPED}
MAY_HAVE_TAKEN_EFFECT = frozenset({Cause.UNAVAILABLE, Cause.UNKNOWN_OUTCOME})


class Failure(msgspec.Struct, frozen=True, omit_defaults=True):
    cause: Cause
    message: str
    status: int = 0
    retry_after_s: float = 0.0

    @property
    def timed_out(self) -> bool:
        return self.status == 504


# A worker reports this in place of the listener process. Logs hold these words, so they must not change.
NO_LISTENER = Failure(
    Cause.UNAVAILABLE, "no listener process holds this scale set's session: check that `arcfold listen` runs"
)


class CallFailed(Exception):
    """Raised by both API clients; its message is bounded and holds no credential."""

    def __init__(self, cause: Cause, message: str, status: int = 0, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.failure = Failure(cause, message, status, retry_after_s)

    @property
    def cause(self) -> Cause:
        return self.failure.cause


def say_the_same(one: str, other: str) -> bool:
    """GitHub gives each attempt a request id of its own, which a message quotes."""
    return _REQUEST_ID.sub("", one) == _REQUEST_ID.sub("", other)
