"""Everything that a diagnosis can advise."""

from enum import StrEnum

from specs.scale_set.validation import SERVED_CHARTS

_RETRIED = "It is tried again every few seconds"
_PROBED = "single probes go on, and the set recovers once one works"


class Fix(StrEnum):
    CHART = f"Install a chart from {SERVED_CHARTS}, or upgrade arcfold"
    WRITE = f"{_RETRIED}; correct the field, policy or right that the API server names"
    UNDONE = "Exempt it from the admission policy or the controller that changes it"
    STALLED = "Look at what that phase waits for; if the cause is not plain, please report it with an export"

    # The controller itself
    REDIS = "Check that Redis runs and has memory left, and that REDIS_URL leads to it"
    WATCHER = "Start or restart `arcfold watch`, and read its log"
    WORKER = "Start or restart `arcfold work`, and read its log"
    LISTENER = "Start or restart it, and read its log"
    BOTH_ROLES = "Start or restart `arcfold watch` and `arcfold work`, and read their logs"
    ALL_ROLES = (
        "Start `arcfold run`, or `arcfold watch`, `arcfold listen` and `arcfold work`; "
        "the last log line of one that cannot start names the fix"
    )

    # GitHub
    OUTAGE = f"{_RETRIED}; check GitHub's status, and the network and proxy on the way"
    SECRET_MISSING = "Create it, or correct its name in the spec"
    SECRET_FORBIDDEN = "Check that the chart's manager RoleBinding names this controller's ServiceAccount"
    SECRET_MALFORMED = "Correct it; it is read again within seconds"
    CREDENTIALS = (
        "Renew the credentials or grant the permission, and check githubConfigUrl; no restart is needed"
    )
    GROUP = "Create the group at GitHub, or correct runnerGroup"
    RATE_LIMIT = "Calls resume when the limit resets; if this recurs, give the set credentials of its own"
    REGISTRATION_CAP = (
        "Only registrations in this organization wait, and they resume by themselves; if this recurs, look "
        "for other runners that register there in bulk"
    )
    NAME_TAKEN = "Choose another runnerScaleSetName, or delete the namesake"
    REQUEST = "GitHub will not take this request as it is; correct the spec"
    REGISTERS_AGAIN = "The scale set is registered again by itself"
    JOB_RUNS = "It is tried again until GitHub has ended that job"

    # The session
    OTHER_CLIENT = (
        "Stop the other controller or listener that uses this scale set, or rename one of the two sets"
    )
    SESSION_LAPSES = "An abandoned session lapses after about 90 s"
    NO_LISTENER = "If this lasts, check that `arcfold listen` runs"

    # Pods that are refused
    REFUSED = "Correct the template, or the policy, ServiceAccount or right that the API server names"
    WEBHOOK = "Mend the admission webhooks, or lower their timeoutSeconds to fit --pod-create-timeout"
    API_SERVER = (
        "Check the API server and its admission webhooks; slow ones need a longer --pod-create-timeout"
    )
    QUOTA = "Pods are created as room frees; raise the ResourceQuota, or lower maxRunners to fit it"

    # Pods that do not start
    GATE = "Look at the queue that holds it, such as Kueue's, where it keeps its place"
    SIDECAR = "Correct the sidecar in the template; a new one is tried at once"
    CLAIM = "Create the PersistentVolumeClaim, or correct its name or its StorageClass in the template"
    NODES = "Add nodes, or change the template's requests, selector or tolerations"
    IMAGE_PULL = "Correct the image's name or its pull secret; a new template is tried at once"
    TEMPLATE = "Correct the template; a new one is tried at once"
    WARNING = "Create or correct what the Event names, in the template or on the node"
    UNKNOWN_DELAY = "Look at its events, for instance for a volume that cannot attach"
    DISRUPTIONS = (
        "Check the nodes' pressure, and the template's priority and storage limits; pods are still replaced"
    )

    POOL = "Jobs start as places come free; raise --shared-pool, or this set's arcfold/priority"

    # Runners that do not work
    ROLLOUT = "Correct the template, or roll it back; canaries go on, and `arcfold retry` starts one now"
    NODE = f"Look at the node, and at what the template asks of it; {_PROBED}"
    CRASH = f"Correct the template or the image; {_PROBED}"
    EXIT_0 = (
        "Update the image if its runner version is deprecated, and check that its pods can reach GitHub; "
        f"{_PROBED}"
    )
    REMOVALS = (
        "Look at their events for the policy or controller that removes them; "
        "the set recovers once a probe stays"
    )
    OUTDATED = (
        "Update the image in the template; the set takes no jobs until then, or until a probe is accepted"
    )

    # Jobs that do not start
    OFFLINE = "If this lasts, check that runner pods can reach GitHub"
    STALE_COUNTER = (
        "If no job is really queued, GitHub's counter is stale and does no harm; otherwise "
        "check the runner group's repository access, and GitHub's status"
    )
    HELD = "Do that only if its log shows no job; until then its removal is tried twice a minute"
    RUN_AGAIN = "If a job still waits after that, run it again"


class Meanwhile(StrEnum):
    LAST_GOOD_SPEC = "Until then the set keeps serving on its last good spec"
    LAST_GOOD_TEMPLATE = "Until then jobs run on the last good template"
    NO_LAUNCHES = "Until then no runner is launched"
    DEFAULT = "Until then the default applies"
    JOBS_GO_ON = "Running jobs go on, and the set then recovers by itself"


NARROWED = "Until then GitHub is told a capacity of"


def narrowed(capacity: int) -> str:
    return f"{NARROWED} {capacity}, so that new jobs go elsewhere or wait in its queue"


def resume(key: str) -> str:
    return f"`arcfold resume {key}` ends the pause"
