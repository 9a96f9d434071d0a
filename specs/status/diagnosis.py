"""Why a scale set does not serve, as fields. `Ready`, `explain`, `status` and the metrics all render this."""

from enum import StrEnum

from msgspec import Struct

from specs.status.fixes import NARROWED, Fix, Meanwhile, resume


class Reason(StrEnum):
    SERVING = "Serving"
    RECONCILING = "Reconciling"
    PAUSED = "Paused"
    DELETING = "Deleting"
    INVALID_SPEC = "InvalidSpec"
    UNSUPPORTED_VERSION = "UnsupportedVersion"
    CREDENTIALS_MISSING = "CredentialsMissing"
    CREDENTIALS_REJECTED = "CredentialsRejected"
    RUNNER_GROUP_NOT_FOUND = "RunnerGroupNotFound"
    SERVICE_UNAVAILABLE = "ServiceUnavailable"
    RATE_LIMITED = "RateLimited"
    SESSION_CONFLICT = "SessionConflict"
    RUNNER_OUTDATED = "RunnerOutdated"
    RUNNERS_FAILING = "RunnersFailing"
    PODS_REFUSED = "PodsRefused"
    PODS_NOT_STARTING = "PodsNotStarting"
    JOBS_NOT_STARTING = "JobsNotStarting"
    WRITE_REFUSED = "WriteRefused"
    ROLLOUT_FAILING = "RolloutFailing"
    STALLED = "Stalled"
    CONTROLLER_UNAVAILABLE = "ControllerUnavailable"  # written by a lookout, never by the fold


# The reason that a worker writes when it cannot fold a set at all.
INTERNAL_ERROR = "InternalError"


class Diagnosis(Struct, frozen=True):
    reason: str  # a Reason, unless another version wrote it
    evidence: str
    fix: str = ""
    meanwhile: str = ""  # what holds until it is fixed
    ok: bool = False  # the status of the Ready condition
    since: float = 0.0  # 0 where the source does not tell

    @property
    def message(self) -> str:
        return sentences(self.evidence, self.fix, self.meanwhile)


def stored(reason: str, message: str, key: str = "", *, ok: bool = False, since: float = 0.0) -> Diagnosis:
    """From a condition or a recorded failure of the set `key`, which hold the fields as one message.

    The fix is looked up among those that exist, so no quoted text is ever taken for advice.
    """
    _, is_narrowed, figures = message.rpartition(f" {NARROWED} ")
    narrowed = [f"{NARROWED} {figures.removesuffix('.')}"] if is_narrowed else []
    message, meanwhile = _without_suffix(message, *Meanwhile, *narrowed)
    evidence, fix = _without_suffix(message, *Fix, resume(key))
    return Diagnosis(reason, evidence, fix, meanwhile, ok, since)


def sentences(*parts: str) -> str:
    return " ".join(part.rstrip(" .:") + "." for part in parts if part)


def _without_suffix(message: str, *suffixes: str) -> tuple[str, str]:
    found = next((each for each in suffixes if message.endswith(f" {each}.")), "")
    return (message.removesuffix(f" {found}.") if found else message), found
