"""What the controller says of its own outage: in each set's Ready condition, and in its heartbeat."""

from enum import StrEnum
from typing import Any

import msgspec

from specs.status.diagnosis import Diagnosis, Reason
from specs.status.fields import format_timestamp
from specs.status.fixes import Fix, Meanwhile
from specs.status.shown import COVERED, covered_condition, ready_condition, shows_outage

# The label's value is the watched namespace, and empty for all.
HEARTBEAT_LABEL = HEARTBEAT_ANNOTATION = "arcfold/heartbeat"
# With ARC's rights, the one kind that the controller may write at home, anyone may view, and nothing acts on.
HEARTBEAT_KIND = "ServiceAccount"


class Part(StrEnum):
    REDIS = "Redis"
    WATCHER = "watcher"
    WORKER = "worker"


class Beat(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Other versions read it, so each field has a default."""

    by: str = ""
    at: str = ""
    lasts_seconds: float = 0.0  # with no further beat by then, every role is dead
    missing: tuple[str, ...] = ()


def heartbeat_name(watched_namespace: str) -> str:
    return "-".join(filter(None, ("arcfold-heartbeat", watched_namespace)))


def beat_of(account: dict[str, Any]) -> Beat:
    text = (account["metadata"].get("annotations") or {}).get(HEARTBEAT_ANNOTATION, "")
    try:
        return msgspec.json.decode(text, type=Beat)
    except msgspec.DecodeError:
        return Beat()


_WORDS: dict[tuple[str, ...], tuple[str, Fix]] = {
    (Part.REDIS,): ("Redis does not answer arcfold, or takes no writes", Fix.REDIS),
    (Part.WATCHER,): ("Every watcher is dead, frozen, or unable to follow the cluster", Fix.WATCHER),
    (Part.WORKER,): ("Every worker is dead or frozen", Fix.WORKER),
    (Part.WATCHER, Part.WORKER): ("Every watcher and every worker is dead or frozen", Fix.BOTH_ROLES),
}


def unavailable(missing: tuple[str, ...]) -> Diagnosis:
    evidence, fix = _WORDS[missing]
    return Diagnosis(
        Reason.CONTROLLER_UNAVAILABLE, f"{evidence}, so no runner is started", fix, Meanwhile.JOBS_GO_ON
    )


def all_dead(heartbeat: str, last_beat: str, shown: str) -> Diagnosis:
    evidence = (
        "Every role of arcfold is dead, frozen or cut off from the cluster: its heartbeat, on "
        f"{HEARTBEAT_KIND} {heartbeat}, stopped at {last_beat}. Ready still says {shown}"
    )
    return Diagnosis(Reason.CONTROLLER_UNAVAILABLE, evidence, Fix.ALL_ROLES, Meanwhile.JOBS_GO_ON)


def outage_patch(scale_set: dict[str, Any], missing: tuple[str, ...], now: float) -> dict[str, Any] | None:
    """For the status, on condition that the set is unchanged. None if it says so already."""
    about, status = scale_set["metadata"], scale_set.get("status") or {}
    shown, goes_on = ready_condition(status), shows_outage(status)
    ready = {
        "type": "Ready",
        "status": "False",
        "reason": str(Reason.CONTROLLER_UNAVAILABLE),
        "message": unavailable(missing).message,
        "observedGeneration": about.get("generation", 1),
        "lastTransitionTime": (goes_on and shown.get("lastTransitionTime")) or format_timestamp(now),
    }
    if ready == shown:
        return None
    # The log may be lost as well, and then only the status remembers what was wrong before.
    before = covered_condition(status)
    is_worth_keeping = before.get("status") == "False" and before.get("reason") != Reason.RECONCILING
    conditions = [ready, {**before, "type": COVERED}] if is_worth_keeping else [ready]
    return {"metadata": {"resourceVersion": about["resourceVersion"]}, "status": {"conditions": conditions}}
