"""An HTTP answer from GitHub, and what it means."""

import math
import re
import time
from collections.abc import Collection
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.github.wire import Fields, parse_json, to_text

_DEFAULT_LIMIT_S = 60.0  # what GitHub asks for when a limit names no time
_DEFAULT_CAP_S = 15.0  # a refused registration costs one call
_LONGEST_LIMIT_S = 3660.0  # its quotas are hourly, so anything longer is a wrong clock or header
_MARKUP = re.compile(r"<[^<>]*>")

# The service's exception names carry a namespace and an assembly, so they are matched by substring.
_CAUSE_BY_TYPE = {
    "JobStillRunning": Cause.JOB_STILL_RUNNING,
    "AgentExists": Cause.RUNNER_EXISTS,
    "ScaleSetExists": Cause.SCALE_SET_EXISTS,
    "SessionConflict": Cause.SESSION_CONFLICT,
    "SessionExpired": Cause.SESSION_GONE,
    "SessionNotFound": Cause.SESSION_GONE,
    "GroupNotFound": Cause.GROUP_NOT_FOUND,
    "TooManyRunners": Cause.REGISTRATIONS_CAPPED,
}


class Reply:
    def __init__(
        self, what: str, status: int, headers: httpx.Headers, body: bytes, secrets: Collection[str]
    ) -> None:
        self.status = status
        self.headers = headers
        self.text = to_text(body)
        self.fields = Fields(parse_json(self.text) if body else None)
        self._what = what
        self._secrets = secrets

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_rate_limit(self) -> bool:
        # Too many runners concern an organization, and not the credential.
        if self.status not in (403, 429) or "TooManyRunners" in self._type_name:
            return False
        return self.status == 429 or (
            self.headers.get("X-RateLimit-Remaining") == "0"
            or "Retry-After" in self.headers
            or "rate limit" in self.fields.text("message").lower()
        )

    @property
    def is_refusal(self) -> bool:
        return self.status in (401, 403) and not self.is_rate_limit

    @property
    def rate_limit_s(self) -> float:
        """How long a rate limit lasts."""
        wait_s = self._retry_after_s()
        # Every REST answer names the next reset, but it matters only when the quota is spent.
        if wait_s is None and self.headers.get("X-RateLimit-Remaining", "0") == "0":
            reset_at = _number(self.headers.get("X-RateLimit-Reset", ""))
            wait_s = None if reset_at is None else reset_at - self._server_time()
        return _DEFAULT_LIMIT_S if wait_s is None else min(max(wait_s, 1.0), _LONGEST_LIMIT_S)

    def says_not_found(self, *type_names: str) -> bool:
        """Only a 404 that names one of these exceptions counts: a proxy or a wrong path gives 404 too."""
        return self.status == 404 and any(name in self._type_name for name in type_names)

    def error(self, *, about_scale_set: bool = False) -> CallFailed:
        """Classifies a failed service call. `about_scale_set` says that its path held a scale set's id."""
        if about_scale_set and self.says_not_found("ScaleSetNotFound"):
            return self.failure(Cause.SCALE_SET_GONE)
        if 400 <= self.status < 500:
            for name, cause in _CAUSE_BY_TYPE.items():
                if name in self._type_name:
                    return self.failure(cause)
        if self.status in (400, 413, 422) and self.fields.present:
            return self.failure(Cause.INVALID)
        return self.failure(Cause.UNAVAILABLE)

    def failure(self, cause: Cause, advice: str = "") -> CallFailed:
        request_id = self.headers.get("X-GitHub-Request-Id") or self.headers.get("ActivityId")
        text = f"cannot {self._what}: HTTP {self.status}"
        if words := self._words():
            text += f": {words}"
        if request_id:
            text += f" (request {request_id[:64]})"
        if advice:
            text += f"; {advice}"
        if cause is Cause.RATE_LIMITED:
            wait_s = self.rate_limit_s
        else:
            usual_s = _DEFAULT_CAP_S if cause is Cause.REGISTRATIONS_CAPPED else 0.0
            wait_s = min(max(self._retry_after_s() or usual_s, 0.0), _LONGEST_LIMIT_S)
        return CallFailed(cause, scrub(text, secrets=self._secrets), self.status, wait_s)

    def unreadable(self, lacking: str) -> CallFailed:
        """The body of a success is never quoted, since it may hold a token."""
        text = f"cannot {self._what}: the answer (HTTP {self.status}) has no {lacking}"
        return CallFailed(Cause.UNAVAILABLE, scrub(text, secrets=self._secrets), self.status)

    @property
    def _type_name(self) -> str:
        return next(filter(None, map(self.fields.text, ("typeName", "typeKey", "errorKind"))), "")

    def _words(self) -> str:
        words = (self.fields.exact("message") or self._type_name) if self.fields.present else self.text
        # Masked while whole: a secret that was cut or respaced would no longer be recognised.
        words = scrub(words, 20_000, secrets=self._secrets)
        if "html" in self.headers.get("Content-Type", ""):
            words = _MARKUP.sub(" ", words)
        return scrub(" ".join(words.split()), 500)

    def _retry_after_s(self) -> float | None:
        value = self.headers.get("Retry-After", "")
        if (seconds := _number(value)) is not None:
            return seconds
        moment = _http_date(value)
        return None if moment is None else moment - self._server_time()

    def _server_time(self) -> float:
        """Absolute times are by the server's clock, which ours may not match."""
        return _http_date(self.headers.get("Date", "")) or time.time()


def _number(value: str) -> float | None:
    try:
        number = float(value)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _http_date(value: str) -> float | None:
    try:
        moment = parsedate_to_datetime(value)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None
