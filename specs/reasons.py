"""The reasons of the Ready condition, and the words for each: the evidence, then what to do."""

from enum import StrEnum

from events.failures import Cause, Failure
from events.objects import Exit, Obstacle
from specs.pods import UNSCHEDULABLE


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


PODS_REMOVED = (
    "Runner pods are deleted soon after they are created, before they take a job. Look at their events for "
    "the policy, taint or preemption that removes them; the set recovers once a probe stays."
)

_RETRIED = "It is tried again every few seconds"
_OUTAGE = (
    Reason.SERVICE_UNAVAILABLE,
    f"{_RETRIED}; check GitHub's status, and the network and proxy on the way",
)
_SERVICE: dict[Cause, tuple[Reason, str]] = {
    Cause.CREDENTIALS_MISSING: (Reason.CREDENTIALS_MISSING, "Create it, or correct its name in the spec"),
    Cause.CREDENTIALS_FORBIDDEN: (
        Reason.CREDENTIALS_MISSING,
        "Check that the chart's manager RoleBinding names this controller's ServiceAccount",
    ),
    Cause.CREDENTIALS_MALFORMED: (Reason.CREDENTIALS_REJECTED, "Correct it; it is read again within seconds"),
    Cause.CREDENTIALS_REJECTED: (
        Reason.CREDENTIALS_REJECTED,
        "Renew the credentials or grant the permission, and check githubConfigUrl; no restart is needed",
    ),
    Cause.GROUP_NOT_FOUND: (
        Reason.RUNNER_GROUP_NOT_FOUND,
        "Create the group at GitHub, or correct runnerGroup",
    ),
    Cause.RATE_LIMITED: (
        Reason.RATE_LIMITED,
        "Calls resume when the limit resets; if this recurs, give the set credentials of its own",
    ),
    Cause.SESSION_CONFLICT: (
        Reason.SESSION_CONFLICT,
        "Stop the other controller or listener that uses this scale set, or rename one of the two sets",
    ),
    Cause.SCALE_SET_EXISTS: (
        Reason.INVALID_SPEC,
        "Choose another runnerScaleSetName, or delete the namesake",
    ),
    Cause.INVALID: (Reason.INVALID_SPEC, "GitHub will not take this request as it is; correct the spec"),
    Cause.SCALE_SET_GONE: (Reason.RECONCILING, "The scale set is registered again by itself"),
    Cause.JOB_STILL_RUNNING: (Reason.RECONCILING, "It is tried again until GitHub has ended that job"),
}


def of_service_failure(failure: Failure) -> tuple[Reason, str]:
    reason, advice = _SERVICE.get(failure.cause, _OUTAGE)
    return reason, sentences(failure.message, advice)


def of_refused_runner(failure: Failure) -> tuple[Reason, str]:
    if failure.cause == Cause.QUOTA_EXCEEDED:
        return Reason.PODS_REFUSED, over_quota(failure.message)
    advice = "Correct the template, or the policy, ServiceAccount or right that the API server names"
    if failure.cause in (Cause.UNAVAILABLE, Cause.RATE_LIMITED):
        advice = (
            "Check the API server and its admission webhooks; slow ones need a longer --pod-create-timeout"
        )
    return Reason.PODS_REFUSED, sentences(f"Runners cannot be created: {failure.message}", advice)


def of_refused_write(what: str, failure: Failure) -> tuple[Reason, str]:
    advice = f"{_RETRIED}; correct the field, policy or right that the API server names"
    return Reason.WRITE_REFUSED, sentences(f"{what} cannot be written: {failure.message}", advice)


def over_quota(words: str) -> str:
    advice = "Pods are created as room frees; raise the ResourceQuota, or lower maxRunners to fit it"
    return sentences(f"A quota refuses more runners: {words}", advice)


def describe_exit(ending: Exit) -> str:
    how = ending.reason or "no reason given"
    if ending.code is not None:
        how = f"container {ending.container} exited with code {ending.code}"
        how += f" ({ending.reason})" if ending.reason else ""
    return f"{how}: {one_line(ending.message)}" if ending.message else how


def runners_failing(image: str, ending: Exit, log_tail: str) -> str:
    evidence = f"Runners of image {image} end without taking a job: {describe_exit(ending)}"
    if log_tail and not ending.message:
        evidence += f". Last output: {one_line(log_tail)}"
    advice = "Correct the template or the image"
    if ending.code == 0:
        advice = (
            "Update the image if its runner version is deprecated, and check that its pods can reach GitHub"
        )
    return sentences(evidence, f"{advice}; single probes go on, and the set recovers once one works")


def pod_not_starting(obstacle: Obstacle | None, state: str = "cannot start") -> str:
    if not obstacle:
        return sentences(
            f"A runner pod {state}", "Look at its events, for instance for a volume that cannot attach"
        )
    about = f" (image {obstacle.image})" if obstacle.image else ""
    advice = "Correct the template; a new one is tried at once"
    if obstacle.reason == UNSCHEDULABLE:
        advice = "Add nodes, or change the template's requests, selector or tolerations"
    elif "Image" in obstacle.reason:
        advice = "Correct the image's name or its pull secret; a new template is tried at once"
    return sentences(f"A runner pod {state}{about}: {obstacle.reason}: {one_line(obstacle.message)}", advice)


def runner_outdated(image: str, words: str) -> str:
    evidence = f"GitHub refused the runner in image {image} as too old (exit code 7)"
    advice = (
        "Update the image in the template; the set takes no jobs until then, or until a probe is accepted"
    )
    return sentences(f"{evidence}: {one_line(words)}" if words else evidence, advice)


def one_line(text: str) -> str:
    return " | ".join(line.strip() for line in text.splitlines() if line.strip())


def sentences(*parts: str) -> str:
    return " ".join(part.rstrip(" .:") + "." for part in parts if part)
