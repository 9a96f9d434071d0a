"""The four CRDs. They hold every field that any ARC release stores, so that its objects fit unchanged.

Nothing is required, defaulted or validated across fields: a bad spec is stored, and its status says why.
"""

import json
from typing import Any

from events.objects import Kind

GROUP = "actions.github.com"
VERSION = "v1alpha1"

Schema = dict[str, Any]


def _object(description: str = "", /, **properties: Schema) -> Schema:
    return _described({"type": "object", "properties": properties}, description)


def _described(schema: Schema, description: str) -> Schema:
    return {"description": description, **schema} if description else schema


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _map(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def _all(schema: Schema, names: str) -> dict[str, Schema]:
    return dict.fromkeys(names.split(), schema)


TEXT = {"type": "string"}
FLAG = {"type": "boolean"}
INT = {"type": "integer"}
INT64 = {"type": "integer", "format": "int64"}
COUNT = {"type": "integer", "minimum": 0}
ANYTHING: Schema = {"x-kubernetes-preserve-unknown-fields": True}
# A full pod schema would drop the fields of newer Kubernetes versions, and slows every write.
OPEN = {"type": "object", **ANYTHING}

META = _object(labels=_map(TEXT), annotations=_map(TEXT))
PROXY_SERVER = _object(url=TEXT, credentialSecretRef=TEXT)
PROXY = _object(http=PROXY_SERVER, https=PROXY_SERVER, noProxy=_list(TEXT))
POD_METADATA = _object(**META["properties"], name=TEXT, namespace=TEXT, finalizers=_list(TEXT)) | ANYTHING
POD_TEMPLATE = _object(metadata=POD_METADATA, spec=OPEN) | ANYTHING
METRICS = _object(
    **_all(_map(_object(labels=_list(TEXT))), "counters gauges"),
    histograms=_map(_object(labels=_list(TEXT), buckets=_list({"type": "number"}))),
)
LISTENER_CONFIG = _object(scaler=_object(qps=INT, burst=INT)) | ANYTHING
RUNNER_COUNTS = _all(INT, "pendingEphemeralRunners runningEphemeralRunners failedEphemeralRunners")

ACCESS = {
    "githubConfigUrl": _described(TEXT, "The organization, repository or enterprise that the runners serve."),
    "githubConfigSecret": _described(
        TEXT, "The Secret, or vault entry, with a token or a GitHub App's keys."
    ),
    "githubServerTLS": _object(
        certificateFrom=_object(configMapKeyRef=_object(name=TEXT, key=TEXT, optional=FLAG))
    ),
    "proxy": PROXY,
    "vaultConfig": _object(
        type=TEXT, azureKeyVault=_object(**_all(TEXT, "url tenantId clientId certificatePath")), proxy=PROXY
    ),
}

CONDITIONS = {
    **_list(
        _object(
            **_all(TEXT, "type status reason message"),
            lastTransitionTime={"type": "string", "format": "date-time"},
            observedGeneration=INT64,
        )
    ),
    "description": "Ready says whether the set serves its jobs; if not, its message says why and what to do.",
}

SET_SPEC = _object(
    **ACCESS,
    runnerGroup=_described(TEXT, "The runner group; empty is the default group."),
    runnerScaleSetName=_described(TEXT, "The name for runs-on; empty is this object's name."),
    runnerScaleSetLabels=_described(_list(TEXT), "Further labels for runs-on."),
    minRunners=_described(COUNT, "Idle runners kept on top of the assigned jobs."),
    maxRunners=_described(COUNT, "The most runners at once; absent is no limit."),
    template=_described(POD_TEMPLATE, "The runner pod. It needs a container named runner."),
    listenerTemplate=POD_TEMPLATE,
    listenerMetrics=METRICS,
    listenerConfig=LISTENER_CONFIG,
    **_all(
        META,
        "autoscalingListener listenerServiceAccountMetadata listenerRoleMetadata listenerRoleBindingMetadata "
        "listenerConfigSecretMetadata ephemeralRunnerSetMetadata ephemeralRunnerMetadata "
        "ephemeralRunnerConfigSecretMetadata",
    ),
)
SET_STATUS = _object(
    phase=TEXT,
    state=_described(TEXT, "Written by ARC before 0.14."),
    observedGeneration=INT64,
    currentRunners=INT,
    **RUNNER_COUNTS,
    conditions=CONDITIONS,
    drained=_described({"type": "boolean"}, "The set is paused, and has no job and no pod."),
    capacity=_described(
        _object(advertised=INT, reason=TEXT), "What GitHub is told while the set cannot start more runners."
    ),
    pool=_described(
        _object(name=TEXT, size=INT, priority=INT, held=INT, waiting=INT),
        "The shared pool, the places that this set holds of it, and its jobs that wait for one.",
    ),
    schedule=_described(
        _object(minRunners=INT, maxRunners=INT, nextChange=TEXT), "The bounds in force under a schedule."
    ),
)

LISTENER_SPEC = _object(
    **ACCESS,
    **_all(TEXT, "autoscalingRunnerSetNamespace autoscalingRunnerSetName ephemeralRunnerSetName image"),
    runnerScaleSetId=INT,
    minRunners=COUNT,
    maxRunners=COUNT,
    phase=_described(TEXT, "Running or Stopped; absent is Running."),
    imagePullSecrets=_list(_object(name=TEXT)),
    template=POD_TEMPLATE,
    metrics=METRICS,
    listenerConfig=LISTENER_CONFIG,
    **_all(META, "serviceAccountMetadata roleMetadata roleBindingMetadata configSecretMetadata"),
)
LISTENER_STATUS = _object(sessionId=_described(TEXT, "The message session, which a restart resumes."))

RUNNER_SPEC = _object(
    **ACCESS,
    runnerScaleSetId=INT,
    proxySecretRef=TEXT,
    ephemeralRunnerConfigSecretMetadata=META,
    **POD_TEMPLATE["properties"],
)
RUNNER_STATUS = _object(
    **_all(TEXT, "phase reason message runnerName jobId jobRepositoryName jobWorkflowRef jobDisplayName"),
    ready=FLAG,
    runnerId=INT,
    jobRequestId=INT64,
    workflowRunId=INT64,
    failures=_described(_map(ANYTHING), "By pod UID: a time, or true if written by ARC before 0.12."),
    runnerJITConfig=_described(TEXT, "Written by ARC before 0.13."),
)

RUNNER_SET_SPEC = _object(
    replicas=INT,
    patchID=INT,
    actionableRevision=_described(INT64, "Rises when the runner spec changes."),
    ephemeralRunnerSpec=RUNNER_SPEC,
    ephemeralRunnerMetadata=META,
)
RUNNER_SET_STATUS = _object(
    phase=TEXT,
    currentReplicas=INT,
    **RUNNER_COUNTS,
    appliedActionableRevision=INT64,
    finishedRunnerCleanupPatchID=INT,
)


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path, **({"priority": 1} if wide else {})}


_READY = '.status.conditions[?(@.type=="Ready")]'
_PHASE = _column("Phase", ".status.phase")
_COUNT_COLUMNS = [
    _column(name, f".status.{name.lower()}EphemeralRunners", "integer")
    for name in ("Pending", "Running", "Failed")
]
_AGE = _column("Age", ".metadata.creationTimestamp", "date")
_URL = _column("URL", ".spec.githubConfigUrl", wide=True)

SET_COLUMNS = [
    _column("Ready", f"{_READY}.status"),
    _column("Reason", f"{_READY}.reason"),
    _column("Min", ".spec.minRunners", "integer"),
    _column("Max", ".spec.maxRunners", "integer"),
    _column("Current", ".status.currentRunners", "integer"),
    *_COUNT_COLUMNS,
    _PHASE,
    _AGE,
    _column("Message", f"{_READY}.message", wide=True),
]
LISTENER_COLUMNS = [
    _column("Set Namespace", ".spec.autoscalingRunnerSetNamespace"),
    _column("Set", ".spec.autoscalingRunnerSetName"),
    _column("Session", ".status.sessionId"),
    _AGE,
    _URL,
]
RUNNER_SET_COLUMNS = [
    _column("Desired", ".spec.replicas", "integer"),
    _column("Current", ".status.currentReplicas", "integer"),
    *_COUNT_COLUMNS,
    _PHASE,
    _AGE,
]
RUNNER_COLUMNS = [
    _PHASE,
    _column("Runner Id", ".status.runnerId", "integer"),
    _column("Repository", ".status.jobRepositoryName"),
    _column("Job", ".status.jobDisplayName"),
    _AGE,
    _column("Job Id", ".status.jobId", wide=True),
    _column("Run Id", ".status.workflowRunId", "integer", wide=True),
    _column("Workflow", ".status.jobWorkflowRef", wide=True),
    _URL,
    _column("Message", ".status.message", wide=True),
]


def crds() -> list[dict[str, Any]]:
    definitions = [
        _crd(Kind.SET, "A scale set of GitHub Actions runners.", SET_SPEC, SET_STATUS, SET_COLUMNS),
        _crd(
            Kind.LISTENER, "A scale set's message session.", LISTENER_SPEC, LISTENER_STATUS, LISTENER_COLUMNS
        ),
        _crd(
            Kind.RUNNER_SET, "A scale set's runners.", RUNNER_SET_SPEC, RUNNER_SET_STATUS, RUNNER_SET_COLUMNS
        ),
        _crd(Kind.RUNNER, "One runner, for one job.", RUNNER_SPEC, RUNNER_STATUS, RUNNER_COLUMNS),
    ]
    # Unlike deepcopy, this also separates the shared parts, which YAML would write as aliases.
    separate: list[dict[str, Any]] = json.loads(json.dumps(definitions))
    return separate


def _crd(kind: Kind, description: str, spec: Schema, status: Schema, columns: list[Schema]) -> Schema:
    singular = kind.value.lower()
    schema = _object(
        description, apiVersion=TEXT, kind=TEXT, metadata={"type": "object"}, spec=spec, status=status
    )
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": kind.value, "listKind": f"{kind}List", "plural": f"{singular}s", "singular": singular}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{singular}s.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }
