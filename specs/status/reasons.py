"""The diagnosis of each kind of failure."""

from collections.abc import Sequence

from events.failures import NO_LISTENER, Cause, Failure
from events.objects import Exit, Obstacle, PodWarning
from specs.kube.output import joined_lines
from specs.kube.pods import GATED, SIDECAR_CRASHING, UNSCHEDULABLE, describe_exit
from specs.status.diagnosis import Diagnosis, Reason, sentences
from specs.status.fixes import Fix

PODS_REMOVED = Diagnosis(
    Reason.RUNNERS_FAILING,
    "Runner pods are deleted soon after they are created, before they take a job",
    Fix.REMOVALS,
)
RUNNERS_REMOVED = Diagnosis(
    Reason.RUNNERS_FAILING,
    "EphemeralRunners are deleted soon after they are created, before their pods are up",
    Fix.REMOVALS,
)
PODS_DISOWNED = Diagnosis(
    Reason.RUNNERS_FAILING,
    "Runner pods are accepted, but are then gone or lack their runner in metadata.ownerReferences",
    Fix.UNDONE,
)

_SERVICE: dict[Cause, tuple[Reason, Fix]] = {
    Cause.CREDENTIALS_MISSING: (Reason.CREDENTIALS_MISSING, Fix.SECRET_MISSING),
    Cause.CREDENTIALS_FORBIDDEN: (Reason.CREDENTIALS_MISSING, Fix.SECRET_FORBIDDEN),
    Cause.CREDENTIALS_MALFORMED: (Reason.CREDENTIALS_REJECTED, Fix.SECRET_MALFORMED),
    Cause.CREDENTIALS_REJECTED: (Reason.CREDENTIALS_REJECTED, Fix.CREDENTIALS),
    Cause.GROUP_NOT_FOUND: (Reason.RUNNER_GROUP_NOT_FOUND, Fix.GROUP),
    Cause.RATE_LIMITED: (Reason.RATE_LIMITED, Fix.RATE_LIMIT),
    Cause.REGISTRATIONS_CAPPED: (Reason.RATE_LIMITED, Fix.REGISTRATION_CAP),
    Cause.SESSION_CONFLICT: (Reason.SESSION_CONFLICT, Fix.OTHER_CLIENT),
    Cause.SCALE_SET_EXISTS: (Reason.INVALID_SPEC, Fix.NAME_TAKEN),
    Cause.INVALID: (Reason.INVALID_SPEC, Fix.REQUEST),
    Cause.SCALE_SET_GONE: (Reason.RECONCILING, Fix.REGISTERS_AGAIN),
    Cause.JOB_STILL_RUNNING: (Reason.RECONCILING, Fix.JOB_RUNS),
}


def of_service_failure(failure: Failure, *, sends_spec: bool = True) -> Diagnosis:
    """A call that sends nothing of the spec cannot be mended there, however GitHub refuses it."""
    known = _SERVICE.get(failure.cause) if sends_spec or failure.cause != Cause.INVALID else None
    reason, fix = known or (Reason.SERVICE_UNAVAILABLE, Fix.OUTAGE)
    return Diagnosis(reason, failure.message, Fix.LISTENER if failure == NO_LISTENER else fix)


def held_runner(namespace: str, name: str) -> Diagnosis:
    evidence = sentences(
        f"GitHub refuses to remove runner {name} as busy, but names no job for it",
        f"`kubectl delete pod -n {namespace} {name}` frees its place",
    )
    return Diagnosis(Reason.JOBS_NOT_STARTING, evidence, Fix.HELD)


def of_refused_runner(failure: Failure) -> Diagnosis:
    if failure.cause == Cause.QUOTA_EXCEEDED:
        return over_quota(failure.message)
    unavailable = failure.cause in (Cause.UNAVAILABLE, Cause.RATE_LIMITED)
    fix = Fix.WEBHOOK if failure.timed_out else Fix.API_SERVER if unavailable else Fix.REFUSED
    return Diagnosis(Reason.PODS_REFUSED, f"Runners cannot be created: {failure.message}", fix)


def of_refused_write(what: str, failure: Failure) -> Diagnosis:
    return Diagnosis(Reason.WRITE_REFUSED, f"{what} cannot be written: {failure.message}", Fix.WRITE)


def write_undone(fields: str) -> Diagnosis:
    return Diagnosis(Reason.WRITE_REFUSED, f"Something in the cluster keeps undoing {fields}", Fix.UNDONE)


def over_quota(words: str) -> Diagnosis:
    return Diagnosis(Reason.PODS_REFUSED, f"A quota refuses more runners: {words}", Fix.QUOTA)


def runners_failing(image: str, ending: Exit, log_tail: str, warnings: Sequence[PodWarning]) -> Diagnosis:
    if ending.code is None:
        evidence = f"Runner pods fail on their node before they run: {describe_exit(ending)}"
        return Diagnosis(Reason.RUNNERS_FAILING, evidence, Fix.NODE)
    evidence = f"Runners of image {image} end without taking a job: {describe_exit(ending)}"
    if log_tail and not ending.message:
        evidence += f". Last output: {joined_lines(log_tail)}"
    evidence = sentences(evidence, quote_warnings(worth_quoting(None, warnings)))
    return Diagnosis(Reason.RUNNERS_FAILING, evidence, Fix.CRASH if ending.code else Fix.EXIT_0)


def runner_outdated(image: str, words: str) -> Diagnosis:
    evidence = f"GitHub refused the runner in image {image} as too old (exit code 7)"
    evidence = f"{evidence}: {joined_lines(words)}" if words else evidence
    return Diagnosis(Reason.RUNNER_OUTDATED, evidence, Fix.OUTDATED)


def pod_not_starting(obstacle: Obstacle | None, state: str, warnings: Sequence[PodWarning]) -> Diagnosis:
    quoted = quote_warnings(worth_quoting(obstacle, warnings))
    if not obstacle:
        fix = Fix.WARNING if quoted else Fix.UNKNOWN_DELAY
        return Diagnosis(Reason.PODS_NOT_STARTING, sentences(f"A runner pod {state}", quoted), fix)
    about = f" (image {obstacle.image})" if obstacle.image else ""
    evidence = sentences(
        f"A runner pod {state}{about}: {obstacle.reason}: {joined_lines(obstacle.message)}", quoted
    )
    evidence = waits_for_gates(obstacle) if obstacle.reason == GATED else evidence
    return Diagnosis(Reason.PODS_NOT_STARTING, evidence, fix_for(obstacle))


def pods_disrupted(how: str) -> Diagnosis:
    evidence = f"Each new runner pod is stopped before it takes a job: {how}"
    return Diagnosis(Reason.PODS_NOT_STARTING, evidence, Fix.DISRUPTIONS)


def fix_for(obstacle: Obstacle) -> Fix:
    if obstacle.reason == UNSCHEDULABLE:
        return Fix.CLAIM if "persistentvolumeclaim" in obstacle.message.lower() else Fix.NODES
    usual = Fix.IMAGE_PULL if "Image" in obstacle.reason else Fix.TEMPLATE
    return {GATED: Fix.GATE, SIDECAR_CRASHING: Fix.SIDECAR}.get(obstacle.reason, usual)


def waits_for_gates(obstacle: Obstacle) -> str:
    return f"A runner pod waits for its scheduling gate to be lifted ({GATED}): {obstacle.message}"


def sidecar_crashed(crash: Exit) -> str:
    return f"A sidecar has crashed, and jobs that need it will fail: {describe_exit(crash)}"


def worth_quoting(obstacle: Obstacle | None, warnings: Sequence[PodWarning]) -> list[PodWarning]:
    """Those that add to the obstacle. Without one, only those that the pod has not got past."""
    if obstacle:
        return [each for each in warnings if each.message not in joined_lines(obstacle.message)]
    return [each for each in warnings if not each.overcome]


def quote_warnings(warnings: Sequence[PodWarning]) -> str:
    quoted = "; ".join(f"{each.reason}: {each.message.rstrip('.')}" for each in warnings)
    return quoted and f"Its Events say {quoted}"
