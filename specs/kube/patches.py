"""Reads the patches of `arcfold/fallback`, and applies them to a pod's spec."""

import difflib
from functools import lru_cache
from typing import Any

import msgspec
import yaml

from events.scrub import scrub
from specs.kube.names import RUNNER_CONTAINER

Raw = dict[str, Any]

MOST_PATCHES = 8
LONGEST_TEXT = 32 * 1024
DEEPEST_PATCH = 32

_MERGED_BY_NAME = ("containers", "initContainers", "volumes", "env")
_LISTS = (
    "containers ephemeralContainers hostAliases imagePullSecrets initContainers readinessGates "
    "resourceClaims schedulingGates tolerations topologySpreadConstraints volumes"
)
_TEXTS = (
    "dnsPolicy hostname hostnameOverride nodeName preemptionPolicy priorityClassName restartPolicy "
    "runtimeClassName schedulerName serviceAccount serviceAccountName subdomain"
)
_SWITCHES = (
    "automountServiceAccountToken enableServiceLinks hostIPC hostNetwork hostPID hostUsers "
    "setHostnameAsFQDN shareProcessNamespace"
)
# The API server drops a field that it does not know, so a typo would give the first shape again.
_POD_FIELDS: dict[str, Any] = {
    **dict.fromkeys(_LISTS.split(), list[Raw]),
    **dict.fromkeys(_TEXTS.split(), str),
    **dict.fromkeys(_SWITCHES.split(), bool),
    **dict.fromkeys(("activeDeadlineSeconds", "priority", "terminationGracePeriodSeconds"), int),
    **dict.fromkeys(("affinity", "dnsConfig", "os", "overhead", "resources", "securityContext"), Raw),
    "nodeSelector": dict[str, str | None],
}


def read_patches(text: str, pod_spec: Raw) -> list[Raw]:
    """Raises `ValueError`, which names the entry and the fix, and quotes no value."""
    entries = msgspec.json.decode(_as_json(text))
    if not isinstance(entries, list):
        raise ValueError("it is no list: begin each patch with `- `, as in `- nodeSelector: {zone: b}`")
    if len(entries) > MOST_PATCHES:
        raise ValueError(f"it has {len(entries)} entries, and the limit is {MOST_PATCHES}")
    for number, entry in enumerate(entries, 1):
        if problem := _problem(entry, pod_spec):
            raise ValueError(f"entry {number} {problem}")
    return entries


def patched(target: Any, patch: Any, key: str = "") -> Any:
    """A JSON merge patch, but containers, volumes and variables are merged by name. Nothing is changed."""
    if key in _MERGED_BY_NAME and patch and _is_named(patch) and _is_named(target):
        by_name = {each["name"]: each for each in target}
        return list((by_name | {each["name"]: _item(by_name, each, key) for each in patch}).values())
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    merged = base | {name: patched(base.get(name), value, name) for name, value in patch.items()}
    return {name: value for name, value in merged.items() if value is not None}


def _item(by_name: dict[str, Raw], patch: Raw, key: str) -> Any:
    """A volume or a variable has one source, so a merge of two would be invalid."""
    return patched(None if key in ("volumes", "env") else by_name.get(patch["name"]), patch)


def _is_named(items: Any) -> bool:
    return isinstance(items, list) and all(
        isinstance(each, dict) and isinstance(each.get("name"), str) for each in items
    )


@lru_cache(maxsize=64)
def _as_json(text: str) -> bytes:
    """Kept, since the set is read again at each write of its status."""
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"it is longer than the limit of {LONGEST_TEXT // 1024} KiB")
    try:
        _check_nesting(text)
        return msgspec.json.encode(yaml.safe_load(text) or [])
    except yaml.MarkedYAMLError as error:
        line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem).partition("'")[0].strip()  # what it quotes may be a secret value
        raise ValueError(f"it is not valid YAML{line}: {scrub(problem, 100)}") from None
    except (yaml.YAMLError, TypeError):
        raise ValueError("it holds a character or a key that JSON cannot: quote or remove it") from None


def _check_nesting(text: str) -> None:
    """Before it is built, since aliases can make a short text huge."""
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent):
            raise ValueError("it uses a YAML alias: write the value out")
        if depth > DEEPEST_PATCH:
            raise ValueError(f"it is nested deeper than the limit of {DEEPEST_PATCH} levels")


def _problem(patch: Any, pod_spec: Raw) -> str:
    if not isinstance(patch, dict) or not patch:
        return "is no patch: give fields of a pod's spec, as in `- nodeSelector: {zone: b}`"
    for name, value in patch.items():
        if name in ("template", "spec", "metadata"):
            return f"begins with `{name}`: a patch holds the fields within the pod's spec"
        if name not in _POD_FIELDS and name not in pod_spec:
            [nearest] = difflib.get_close_matches(name, _POD_FIELDS, n=1, cutoff=0)
            return f"names {name[:40]!r}, which a pod's spec does not have; the nearest is {nearest}"
        try:
            if value is not None:
                msgspec.convert(value, _POD_FIELDS.get(name, Any))
        except msgspec.ValidationError as error:
            return f"has a {name} of the wrong type ({error}): correct or quote it"
    return _container_problem(patched(pod_spec, patch).get("containers"))


def _container_problem(containers: Any) -> str:
    if not _is_named(containers) or RUNNER_CONTAINER not in (each["name"] for each in containers):
        return f"leaves no container named {RUNNER_CONTAINER!r}: name each container that it changes"
    if lacking := next((each["name"] for each in containers if not each.get("image")), None):
        return f"leaves container {lacking[:63]!r} without an image: give one, or correct its name"
    return ""
