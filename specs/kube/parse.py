"""Reduces the API server's objects to what the log may hold. Bad specs pass through, to be judged later."""

import hashlib
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from events.access import Access
from events.objects import (
    AnyObject,
    Fallback,
    Kind,
    ListenerObject,
    ListenerSpec,
    Meta,
    RunnerObject,
    RunnerSetObject,
    RunnerSpec,
    SetObject,
    SetSpec,
    Template,
)
from events.scrub import scrub
from specs.kube import names
from specs.kube.patches import read_patches
from specs.kube.pods import pod_object

Raw = dict[str, Any]
Bodies = dict[str, Raw]

# A set's fields that only pass through to its listener, and their names there.
LISTENER_EXTRAS = {
    "listenerTemplate": "template",
    "listenerMetrics": "metrics",
    "listenerConfig": "listenerConfig",
    "listenerServiceAccountMetadata": "serviceAccountMetadata",
    "listenerRoleMetadata": "roleMetadata",
    "listenerRoleBindingMetadata": "roleBindingMetadata",
    "listenerConfigSecretMetadata": "configSecretMetadata",
}
# Old runners carry their JIT config in status, so statuses are never copied whole.
_RUNNER_STATUS = (
    *("phase", "ready", "reason", "message", "runnerId", "runnerName", "jobId", "jobRequestId"),
    *("workflowRunId", "jobRepositoryName", "jobWorkflowRef", "jobDisplayName"),
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_USERINFO = re.compile(r"(^[a-zA-Z]+://|^)[^@]*@")
MASKED_USERINFO = "***@"
DEEPEST_SPEC = 64


def observe(kind: Kind, raw: Raw) -> tuple[AnyObject, Bodies]:
    """The object, and the bodies of the templates that it refers to by digest."""
    metadata = raw["metadata"]
    identity = {
        "namespace": metadata.get("namespace", ""),
        "name": metadata["name"],
        "uid": metadata.get("uid", ""),
        "version": int(metadata.get("resourceVersion") or 0),
        "deleting": bool(metadata.get("deletionTimestamp")),
        "finalizers": tuple(metadata.get("finalizers") or ()),
    }
    bodies: Bodies = {}
    if kind == Kind.POD:
        return pod_object(raw, identity, _owner(raw, Kind.RUNNER).get("uid", "")), bodies
    identity["created_at"] = timestamp(metadata.get("creationTimestamp"))
    spec, read = _mapping(raw, "spec"), _READERS[kind]
    try:
        return read(raw, spec if kind == Kind.RUNNER else _without_nulls(spec), identity, bodies), bodies
    except (TypeError, ValueError) as error:
        # One object must not stop the watch of all. Its plain fields still tell whose it is.
        found = read(
            raw, {key: value for key, value in spec.items() if isinstance(value, str)}, identity, bodies
        )
        if isinstance(found, SetObject):
            found = replace(found, spec=replace(found.spec, undecodable=scrub(str(error), 200)))
        return found, bodies


def _without_nulls(value: Any, depth: int = 0) -> Any:
    """An empty YAML key is a null, which a create keeps and a merge patch drops."""
    if depth > DEEPEST_SPEC:
        raise ValueError(f"it is nested deeper than the limit of {DEEPEST_SPEC} levels")
    if isinstance(value, dict):
        return {key: _without_nulls(item, depth + 1) for key, item in value.items() if item is not None}
    return [_without_nulls(item, depth + 1) for item in value] if isinstance(value, list) else value


def digest(body: Raw) -> str:
    return hashlib.blake2s(msgspec.json.encode(body, order="sorted"), digest_size=8).hexdigest()


def has_anchor(raw: Raw) -> bool:
    owners = _mappings(raw["metadata"], "ownerReferences")
    return any(
        (each.get("kind"), each.get("name")) == (names.ANCHOR_KIND, names.ANCHOR_NAME) for each in owners
    )


def _set(raw: Raw, spec: Raw, identity: Raw, bodies: Bodies) -> SetObject:
    extras = {there: spec[here] for here, there in LISTENER_EXTRAS.items() if spec.get(here)}
    access, unreadable = _access(identity["namespace"], spec)
    meta = _meta(raw["metadata"])
    wanted = (names.GH, names.OURS.rstrip("/"), names.SCALE_SET_ID)
    patches = meta.annotations.pop(names.FALLBACK, "")
    return SetObject(
        **identity,
        generation=raw["metadata"].get("generation", 1),
        meta=Meta(meta.labels, {k: v for k, v in meta.annotations.items() if k.lower().startswith(wanted)}),
        status=_mapping(raw, "status"),
        spec=SetSpec(
            access=access,
            unreadable=unreadable,
            template=_template(_mapping(spec, "template"), bodies),
            fallback=_fallback(patches, _mapping(_mapping(spec, "template"), "spec"), bodies),
            group=spec.get("runnerGroup") or "",
            scale_set_name=spec.get("runnerScaleSetName") or "",
            scale_set_labels=tuple(spec.get("runnerScaleSetLabels") or ()),
            min_runners=_number(spec.get("minRunners")),
            max_runners=None if spec.get("maxRunners") is None else _number(spec["maxRunners"]),
            listener_extras=_store(extras, bodies) if extras else "",
            listener_meta=_meta(spec.get("autoscalingListener")),
            runner_set_meta=_meta(spec.get("ephemeralRunnerSetMetadata")),
            runner_meta=_meta(spec.get("ephemeralRunnerMetadata")),
            secret_meta=_meta(spec.get("ephemeralRunnerConfigSecretMetadata")),
        ),
    )


def _fallback(text: str, pod_spec: Raw, bodies: Bodies) -> Fallback:
    try:
        patches = read_patches(text, pod_spec) if text else []
    except ValueError as error:
        return Fallback(problem=str(error))
    return Fallback(_store({"patches": patches}, bodies), len(patches)) if patches else Fallback()


def _listener(raw: Raw, spec: Raw, identity: Raw, bodies: Bodies) -> ListenerObject:
    extras = {key: spec[key] for key in LISTENER_EXTRAS.values() if spec.get(key)}
    return ListenerObject(
        **identity,
        set_name=spec.get("autoscalingRunnerSetName") or "",
        stopped=spec.get("phase") == "Stopped",
        meta=_meta(raw["metadata"]),
        status=_mapping(raw, "status"),
        spec=ListenerSpec(
            access=_access(spec.get("autoscalingRunnerSetNamespace") or "", spec)[0],
            scale_set_id=_number(spec.get("runnerScaleSetId")),
            runner_set=spec.get("ephemeralRunnerSetName") or "",
            min_runners=_number(spec.get("minRunners")),
            max_runners=_number(spec.get("maxRunners")),
            extras=_store(extras, bodies) if extras else "",
            image=spec.get("image") or "",
        ),
    )


def _runner_set(raw: Raw, spec: Raw, identity: Raw, bodies: Bodies) -> RunnerSetObject:
    runner = _mapping(spec, "ephemeralRunnerSpec")
    owner, meta = _owner(raw, Kind.SET), _meta(raw["metadata"])
    return RunnerSetObject(
        **identity,
        owner_uid=owner.get("uid", ""),
        # The set's deletion, or a restore from a backup, takes the owner away.
        owner_name=owner.get("name") or meta.labels.get(names.SET_NAME_LABEL, ""),
        anchored=has_anchor(raw),
        revision=_number(spec.get("actionableRevision")),
        replicas=_number(spec.get("replicas")),
        patch_id=_number(spec.get("patchID")),
        runner_meta=_meta(spec.get("ephemeralRunnerMetadata")),
        meta=meta,
        status=_mapping(raw, "status"),
        spec=RunnerSpec(
            access=_access(identity["namespace"], runner)[0],
            scale_set_id=_number(runner.get("runnerScaleSetId")),
            template=_template(runner, bodies),
            secret_meta=_meta(runner.get("ephemeralRunnerConfigSecretMetadata")),
        ),
    )


def _runner(raw: Raw, spec: Raw, identity: Raw, bodies: Bodies) -> RunnerObject:
    annotations = _mapping(raw["metadata"], "annotations")
    status = _mapping(raw, "status")
    return RunnerObject(
        **identity,
        owner_uid=_owner(raw, Kind.RUNNER_SET).get("uid", ""),
        revision=_number(annotations.get(names.REVISION)),
        probe=names.PROBE in annotations,
        shape=_number(_mapping(raw["metadata"], "labels").get(names.SHAPE)),
        candidate=str(annotations.get(names.CANDIDATE) or ""),
        scale_set_id=_number(spec.get("runnerScaleSetId")),
        url=_masked(spec.get("githubConfigUrl") or ""),
        secret=spec.get("githubConfigSecret") or "",
        uses_hooks=_uses_hooks(runner_container(_mapping(spec, "spec"))),
        status={key: _scrubbed(key, status[key]) for key in _RUNNER_STATUS if status.get(key)},
    )


def _scrubbed(key: str, value: Any) -> Any:
    """ARC copies errors into a runner's message, a proxy's URL and password with them."""
    return scrub(str(value)) if key == "message" else value


_READERS: dict[Kind, Callable[[Raw, Raw, Raw, Bodies], AnyObject]] = {
    Kind.SET: _set,
    Kind.LISTENER: _listener,
    Kind.RUNNER_SET: _runner_set,
    Kind.RUNNER: _runner,
}


def init_containers(pod_spec: Raw) -> list[Raw]:
    return _mappings(pod_spec, "initContainers")


def runner_container(pod_spec: Raw) -> Raw:
    containers = _mappings(pod_spec, "containers")
    return next((each for each in containers if each.get("name") == names.RUNNER_CONTAINER), {})


def _template(holder: Raw, bodies: Bodies) -> Template:
    body = {key: holder[key] for key in ("metadata", "spec") if _mapping(holder, key)}
    container = runner_container(body.get("spec", {}))
    return Template(
        digest=_store(body, bodies),
        image=str(container.get("image") or ""),
        has_runner=bool(container),
        work_folder=str(container.get("workingDir") or ""),
        uses_hooks=_uses_hooks(container),
        restarts=bool(container.get("restartPolicyRules"))
        or any(
            each.get("restartPolicy") not in (None, "", "Never") for each in (body.get("spec", {}), container)
        ),
    )


def _uses_hooks(container: Raw) -> bool:
    return any(each.get("name") == "ACTIONS_RUNNER_CONTAINER_HOOKS" for each in _mappings(container, "env"))


def _store(body: Raw, bodies: Bodies) -> str:
    key = digest(body)
    bodies[key] = body
    return key


def _access(namespace: str, spec: Raw) -> tuple[Access, str]:
    url, secret = _masked(spec.get("githubConfigUrl") or ""), spec.get("githubConfigSecret") or ""
    optional = {"proxy": "proxy", "tls": "githubServerTLS", "vault": "vaultConfig"}
    fields = {ours: _mask_urls(spec[theirs]) for ours, theirs in optional.items() if spec.get(theirs)}
    try:
        return msgspec.convert({"namespace": namespace, "url": url, "secret": secret, **fields}, Access), ""
    except msgspec.ValidationError as error:
        return Access(namespace, url, str(secret)), str(error)


def _mask_urls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _masked(item) if key == "url" else _mask_urls(item) for key, item in value.items()}


def _masked(url: object) -> str:
    """A password written into a URL must not reach the log."""
    return _USERINFO.sub(
        rf"\1{MASKED_USERINFO}", "@".join(part.replace("@", "") for part in str(url).rsplit("@", 1))
    )


def _meta(holder: Any) -> Meta:
    if not isinstance(holder, dict):
        return Meta()
    labels, annotations = _mapping(holder, "labels"), _mapping(holder, "annotations")
    return Meta(
        {key: str(value) for key, value in labels.items()},
        {key: str(value) for key, value in annotations.items() if key != _LAST_APPLIED},
    )


def _owner(raw: Raw, kind: Kind) -> Raw:
    owners = _mappings(raw["metadata"], "ownerReferences")
    return next((owner for owner in owners if owner.get("kind") == kind and owner.get("controller")), {})


def _mapping(holder: Raw, key: str) -> Raw:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def _mappings(holder: Raw, key: str) -> list[Raw]:
    value = holder.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _number(value: Any) -> int:
    try:
        return int(value or 0)
    except (TypeError, ValueError):
        return 0


def timestamp(text: Any) -> float:
    try:
        return datetime.fromisoformat(str(text)).timestamp()
    except ValueError:
        return 0.0
