"""Names shared with ARC and its charts, and those that arcfold generates."""

import hashlib

API_VERSION = "actions.github.com/v1alpha1"
GH = "actions.github.com/"
K8S = "app.kubernetes.io/"
OURS = "arcfold/"

SET_FINALIZER = "autoscalingrunnerset.actions.github.com/finalizer"
LISTENER_FINALIZER = "autoscalinglistener.actions.github.com/finalizer"
RUNNER_FINALIZERS = (
    "ephemeralrunner.actions.github.com/finalizer",
    "ephemeralrunner.actions.github.com/runner-registration-finalizer",
)
# arcfold removes both finalizers, but writes only the first, which every release of ARC can remove.
RUNNER_SET_FINALIZERS = (RUNNER_FINALIZERS[0], "ephemeralrunnerset.actions.github.com/finalizer")
CHART_FINALIZER = GH + "cleanup-protection"

SCALE_SET_ID = "runner-scale-set-id"
SCALE_SET_NAME = GH + "runner-scale-set-name"
GROUP_NAME = GH + "runner-group-name"
REGISTERED_URL = OURS + "registered-url"
REGISTERED_LABELS = OURS + "registered-labels"
IGNORED_LABELS = OURS + "ignored-labels"
MANAGED_KEYS = OURS + "managed-keys"
SCHEDULE = OURS + "schedule"
PAUSED = OURS + "paused"
WARM_WHILE_ACTIVE = OURS + "warm-while-active"
RETRY = OURS + "retry"
READY_WHEN_PAUSED = OURS + "ready-when-paused"
DRAIN_PROTECTION = OURS + "drain-protection"
CAPACITY = OURS + "capacity"
FALLBACK = OURS + "fallback"
ROLLOUT = OURS + "rollout"
POOL = OURS + "pool"
POOL_UNITS = OURS + "pool-units"
PRIORITY = OURS + "priority"
PROBE = OURS + "probe"
CANDIDATE = OURS + "candidate"
SHAPE = OURS + "shape"
REVISION = GH + "actionable-revision"
PATCH_ID = GH + "patch-id"

VERSION_LABEL = K8S + "version"
SET_NAME_LABEL = GH + "scale-set-name"
SET_NAMESPACE_LABEL = GH + "scale-set-namespace"
RUNNER_POD_LABEL = "actions-ephemeral-runner"
RUNNER_POD_SELECTOR = f"{RUNNER_POD_LABEL}=True"
HOOK_LABEL = "runner-pod"

BUSY = OURS + "busy"
BUSY_FOR = OURS + "scale-set"
JOB_REPOSITORY = OURS + "repository"
JOB_WORKFLOW = OURS + "workflow"
JOB_NAME = OURS + "job"
JOB_ID = OURS + "job-id"
JOB_RUN = OURS + "run-id"

# A foreground deletion spares an object that has another owner. Every namespace has this one, and keeps it.
ANCHOR_KIND, ANCHOR_NAME = "ServiceAccount", "default"

RUNNER_CONTAINER = "runner"
JIT_KEY = "jitToken"

MANAGER_BINDING = GH + "cleanup-manager-role-binding"
# In the order of release: the manager's RoleBinding carries our rights in the namespace.
CHART_OBJECTS = (
    ("RoleBinding", GH + "cleanup-kubernetes-mode-role-binding-name"),
    ("Role", GH + "cleanup-kubernetes-mode-role-name"),
    ("ServiceAccount", GH + "cleanup-kubernetes-mode-service-account-name"),
    ("ServiceAccount", GH + "cleanup-no-permission-service-account-name"),
    ("Secret", GH + "cleanup-github-secret-name"),
    ("RoleBinding", MANAGER_BINDING),
    ("Role", GH + "cleanup-manager-role-name"),
)

UNBOUNDED = 2**31 - 1

_HASH_DIGITS = str.maketrans("0123456789", "456789bcdf")
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_SUFFIX_LENGTH = 5
_LONGEST_GENERATED_NAME = 63


def short_hash(text: str) -> str:
    """ARC's name hash: FNV-1a in decimal, with its digits mapped to letters that spell no words."""
    value = 0x811C9DC5
    for byte in text.encode():
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return str(value).translate(_HASH_DIGITS)[:8]


def listener_name(namespace: str, name: str, group: str, url: str) -> str:
    return f"{name}-{short_hash(f'{namespace}@{group}@{url}')}-listener"


def proxy_secret_name(namespace: str, runner_set: str) -> str:
    return f"{runner_set}-{short_hash(namespace)}-runner-proxy"


def budget_name(name: str) -> str:
    return f"{name}-busy-runners"


def job_budget_name(name: str) -> str:
    return f"{name}-job-pods"


def generated_name(prefix: str, seed: str) -> str:
    """A name in the form of the API server's `generateName`, but a pure function of the seed."""
    digest = hashlib.blake2s(seed.encode(), digest_size=_SUFFIX_LENGTH).digest()
    suffix = "".join(_SUFFIX_LETTERS[byte % len(_SUFFIX_LETTERS)] for byte in digest)
    return prefix[: _LONGEST_GENERATED_NAME - _SUFFIX_LENGTH] + suffix


def same_url(one: str, other: str) -> bool:
    return one == other or one.strip().strip("/").lower() == other.strip().strip("/").lower()
