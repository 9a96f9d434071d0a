"""The labels and annotations that a set's children get, and how they are kept up to date."""

from collections.abc import Mapping
from functools import lru_cache

from events.access import parse_config_url
from events.objects import Meta
from specs.fold.state import State
from specs.kube import names
from specs.scale_set.options import settings_of

_LONGEST_LABEL_VALUE = 63
URL_LABELS = tuple(names.GH + part for part in ("enterprise", "organization", "repository"))
_INSTANCE = names.K8S + "instance"

Changes = dict[str, str | None]


@lru_cache(maxsize=1024)
def url_labels(url: str) -> Mapping[str, str]:
    try:
        parsed = parse_config_url(url)
    except ValueError:
        return {}
    parts = (parsed.enterprise, parsed.organization, parsed.repository)
    return {key: label_value(part) for key, part in zip(URL_LABELS, parts, strict=True) if part}


def label_value(text: str) -> str:
    valid = text.replace("~", "-")
    return (valid[:58] + "-trim" if len(valid) > _LONGEST_LABEL_VALUE else valid).strip("-_.")


def inheritable(state: State, values: Mapping[str, str]) -> dict[str, str]:
    """Without the marks by which a GitOps tool would take a child for its own, and prune it."""
    excluded = settings_of(state).excluded_label_prefixes
    kept = {key: value for key, value in values.items() if not key.startswith(excluded)}
    # The chart sets this label to the set's name; any other value is Argo CD's tracking mark.
    if kept.get(_INSTANCE, state.name).replace("_", "-") != state.name:
        del kept[_INSTANCE]
    return kept


def own_labels(state: State, component: str) -> dict[str, str]:
    """These are set whatever prefixes are excluded."""
    return {
        names.K8S + "part-of": "gha-runner-scale-set",
        names.K8S + "component": component,
        names.SET_NAME_LABEL: label_value(state.name),
        names.SET_NAMESPACE_LABEL: state.namespace,
    }


def managed(labels: dict[str, str], annotations: dict[str, str]) -> Meta:
    """Lists the keys as ours, so that one can be removed later without touching what others wrote."""
    keys = f"{','.join(sorted(labels))};{','.join(sorted(annotations))}"
    return Meta(labels, {**annotations, names.MANAGED_KEYS: keys})


def changes(has: Meta, wanted: Meta) -> tuple[Changes, Changes]:
    """The merge patches for labels and for annotations; both are empty when nothing has drifted."""
    our_labels, _, our_annotations = has.annotations.get(names.MANAGED_KEYS, "").partition(";")
    return (
        differences(has.labels, {**dict.fromkeys(our_labels.split(",")), **wanted.labels}),
        differences(has.annotations, {**dict.fromkeys(our_annotations.split(",")), **wanted.annotations}),
    )


def differences(has: Mapping[str, str], wanted: Mapping[str, str | None]) -> Changes:
    return dict(sorted([item for item in wanted.items() if has.get(item[0]) != item[1]]))
