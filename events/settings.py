"""The settings that decisions depend on. They are part of the log, so that a replay decides alike."""

import re

from events.base import Value

MINUTE = 60.0
HOUR = 3600.0


class Deadlines(Value, frozen=True):
    """In seconds. Each is also a flag, and an `arcfold/` annotation that sets it for one scale set."""

    start_timeout: float = 15 * MINUTE
    stuck_pod_delay: float = 10.0
    job_wait_limit: float = 5 * MINUTE
    scale_down_delay: float = 5.0
    exit_grace: float = MINUTE
    report_timeout: float = MINUTE
    idle_check_delay: float = MINUTE
    spare_delay: float = MINUTE
    deregister_timeout: float = 15 * MINUTE
    failure_backoff: float = 30.0
    conflict_timeout: float = 100.0
    session_grace: float = 10.0
    teardown_grace: float = 10.0
    credentials_patience: float = MINUTE
    outdated_probe_delay: float = 5 * MINUTE
    outdated_probe_interval: float = 15 * MINUTE
    probe_uptime: float = MINUTE
    canary_interval: float = 6 * HOUR
    max_idle_age: float = 0.0
    active_for: float = 10 * MINUTE
    fallback_after: float = 2 * MINUTE


DEADLINE_HELP = {
    "start_timeout": "A pod whose runner is not up by then is replaced.",
    "stuck_pod_delay": "A pod whose containers cannot start is reported after this long.",
    "job_wait_limit": "Pods that are not up are reported once a job has waited this long.",
    "scale_down_delay": "Surplus idle runners are kept this long, in case another job comes.",
    "exit_grace": "A runner that is still up this long after its job completed is removed.",
    "report_timeout": "A finished runner offsets demand for this long if GitHub never reports its job.",
    "idle_check_delay": "Idle runners are checked with GitHub once jobs have waited this long beside them.",
    "spare_delay": "Spare runners start once GitHub's counter has missed an assigned job for this long.",
    "deregister_timeout": "The registration of a dead runner is given up after this long.",
    "failure_backoff": "The longest pause between probes while every runner fails.",
    "conflict_timeout": "A session held by another client is reported after this long.",
    "session_grace": "A failing session is reported after this long.",
    "teardown_grace": "In a deletion with no credentials, runners not known to be busy go after this long.",
    "credentials_patience": "In a deletion, a call with rejected credentials is given up after this long.",
    "outdated_probe_delay": "An outdated set starts its first probe runner after this long.",
    "outdated_probe_interval": "The time between later probes; 0 turns all probes of an outdated set off.",
    "probe_uptime": "A canary, or an outdated set's probe, passes by staying up this long.",
    "canary_interval": "A set that has had no runner for this long starts a canary; 0 turns it off.",
    "max_idle_age": "Runners that have been idle this long are replaced, a few at a time; 0 is never.",
    "active_for": "The `arcfold/warm-while-active` runners stay this long after the latest assignment.",
    "fallback_after": "A pod that has no node by then gives way to the next shape of `arcfold/fallback`.",
}
MAY_BE_ZERO = frozenset({"scale_down_delay", "outdated_probe_interval", "canary_interval", "max_idle_age"})

TRACKING_PREFIXES = ("argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/")


class Settings(Value, frozen=True):
    """The defaults here are what a log means by leaving a field out. Today's are `DEFAULT_SETTINGS`."""

    namespace: str = "arc-systems"
    version: str = ""
    delete_on_version_mismatch: bool = False
    excluded_label_prefixes: tuple[str, ...] = TRACKING_PREFIXES
    pod_create_timeout: float = 10.0
    deadlines: Deadlines = Deadlines()
    start_lag: float = 0.0  # how late a listener may hear that a job has started
    handover_delay: float | None = None  # until a set that is going lets go of its session
    adaptive_capacity: bool = False  # of a set that has no `arcfold/capacity`
    pools: dict[str, int] = {}  # the size of each shared pool


# The API server allows a create 34 s, and admission webhooks may take most of that.
DEFAULT_SETTINGS = Settings(
    pod_create_timeout=34.0, start_lag=6.0, handover_delay=10.0, adaptive_capacity=True
)


_UNIT_S = {"ms": 0.001, "s": 1.0, "m": MINUTE, "h": HOUR, "d": 24 * HOUR}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,6})?)(ms|s|m|h|d)"
LONGEST_DURATION_S = 365 * 24 * HOUR


def parse_duration(text: str, *, may_be_zero: bool = True) -> float:
    """Seconds, from text such as `45s`, `1h30m` or `0`."""
    cleaned = text.strip().lower()
    if cleaned != "0" and not re.fullmatch(f"(?:{_PART}){{1,5}}", cleaned):
        raise ValueError(f"{text[:40]!r} is not a duration; write it like 45s, 10m or 1h30m")
    seconds = sum((float(number) * _UNIT_S[unit] for number, unit in re.findall(_PART, cleaned)), 0.0)
    if seconds > LONGEST_DURATION_S:
        raise ValueError(f"{text[:40]!r} is too long; the limit is 365d")
    if not seconds and not may_be_zero:
        raise ValueError("this duration cannot be 0; write it like 45s, 10m or 1h30m")
    return seconds


def format_duration(seconds: float) -> str:
    """The shortest text that `parse_duration` reads back, to the millisecond."""
    left = round(seconds * 1000)
    text = ""
    for unit in ("d", "h", "m", "s", "ms"):
        count, left = divmod(left, round(_UNIT_S[unit] * 1000))
        text += f"{count}{unit}" if count else ""
    return text or "0"
