"""The reasons of the Ready condition, and the words for each: the evidence, then what to do."""

from collections.abc import Sequence
from enum import StrEnum

from events.failures import Cause, Failure
from events.objects import Exit, Obstacle, PodWarning
from specs.kube.output import one_line
from specs.kube.pods import GATED, SIDECAR_CRASHING, UNSCHEDULABLE, describe_exit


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
    "the policy or controller that removes them; the set recovers once a probe stays."
)

ADVICE_FOR_WARNINGS = "Create or correct what the Event names, in the template or on the node"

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
    if failure.timed_out:
        advice = "Mend the admission webhooks, or lower their timeoutSeconds to fit --pod-create-timeout"
    elif failure.cause in (Cause.UNAVAILABLE, Cause.RATE_LIMITED):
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


def runners_failing(image: str, ending: Exit, log_tail: str, warnings: Sequence[PodWarning] = ()) -> str:
    recovery = "single probes go on, and the set recovers once one works"
    if ending.code is None:
        advice = f"Look at the node, and at what the template asks of it; {recovery}"
        return sentences(f"Runner pods fail on their node before they run: {describe_exit(ending)}", advice)
    evidence = f"Runners of image {image} end without taking a job: {describe_exit(ending)}"
    if log_tail and not ending.message:
        evidence += f". Last output: {one_line(log_tail)}"
    advice = "Correct the template or the image"
    if ending.code == 0:
        advice = (
            "Update the image if its runner version is deprecated, and check that its pods can reach GitHub"
        )
    quoted = quote_warnings([each for each in warnings if not each.overcome])
    return sentences(evidence, quoted, f"{advice}; {recovery}")


def pod_not_starting(
    obstacle: Obstacle | None, state: str = "cannot start", warnings: Sequence[PodWarning] = ()
) -> str:
    quoted = quote_warnings(telling(obstacle, warnings))
    if obstacle and obstacle.reason == GATED:
        return sentences(waits_for_gates(obstacle), advice_for(obstacle))
    if obstacle:
        about = f" (image {obstacle.image})" if obstacle.image else ""
        evidence = f"A runner pod {state}{about}: {obstacle.reason}: {one_line(obstacle.message)}"
        return sentences(evidence, quoted, advice_for(obstacle))
    if quoted:
        return sentences(f"A runner pod {state}", quoted, ADVICE_FOR_WARNINGS)
    return sentences(
        f"A runner pod {state}", "Look at its events, for instance for a volume that cannot attach"
    )


def pods_disrupted(how: str) -> str:
    advice = (
        "Check the nodes' pressure, and the template's priority and storage limits; pods are still replaced"
    )
    return sentences(f"Each new runner pod is stopped before it takes a job: {how}", advice)


def advice_for(obstacle: Obstacle) -> str:
    if obstacle.reason == GATED:
        return "Look at the queue that holds it, such as Kueue's, where it keeps its place"
    if obstacle.reason == SIDECAR_CRASHING:
        return "Correct the sidecar in the template; a new one is tried at once"
    if is_about_a_claim(obstacle):
        return "Create the PersistentVolumeClaim, or correct its name or its StorageClass in the template"
    if obstacle.reason == UNSCHEDULABLE:
        return "Add nodes, or change the template's requests, selector or tolerations"
    if "Image" in obstacle.reason:
        return "Correct the image's name or its pull secret; a new template is tried at once"
    return "Correct the template; a new one is tried at once"


def is_about_a_claim(obstacle: Obstacle) -> bool:
    return obstacle.reason == UNSCHEDULABLE and "persistentvolumeclaim" in obstacle.message.lower()


def waits_for_gates(obstacle: Obstacle) -> str:
    return f"A runner pod waits for its scheduling gate to be lifted ({GATED}): {obstacle.message}"


def sidecar_crashed(crash: Exit) -> str:
    return f"A sidecar has crashed, and jobs that need it will fail: {describe_exit(crash)}"


def telling(obstacle: Obstacle | None, warnings: Sequence[PodWarning]) -> list[PodWarning]:
    """Those that add to the obstacle. Without one, only those that the pod has not got past."""
    if obstacle:
        return [each for each in warnings if each.message not in one_line(obstacle.message)]
    return [each for each in warnings if not each.overcome]


def quote_warnings(warnings: Sequence[PodWarning]) -> str:
    quoted = "; ".join(f"{each.reason}: {each.message.rstrip('.')}" for each in warnings)
    return quoted and f"Its Events say {quoted}"


def runner_outdated(image: str, words: str) -> str:
    evidence = f"GitHub refused the runner in image {image} as too old (exit code 7)"
    advice = (
        "Update the image in the template; the set takes no jobs until then, or until a probe is accepted"
    )
    return sentences(f"{evidence}: {one_line(words)}" if words else evidence, advice)


def sentences(*parts: str) -> str:
    return " ".join(part.rstrip(" .:") + "." for part in parts if part)
