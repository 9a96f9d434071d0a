"""The objects that the scale-set chart installs beside a set, which keep its finalizer until we remove it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from events.objects import Ref, RunnerSpec, SetObject, SetSpec
from specs.kube import names

# Runners' Secrets have the second label too, but not the first.
SELECTOR = f"{names.K8S}part-of=gha-rs,{names.SET_NAME_LABEL}"
KINDS = ("RoleBinding", "Role", "ServiceAccount", "Secret")

Bodies = Mapping[str, Mapping[str, Any]]


def set_held_for(raw: Mapping[str, Any]) -> str:
    """The set's name, for an object that `SELECTOR` found. Empty if it lacks the chart's finalizer."""
    about = raw["metadata"]
    is_held = names.CHART_FINALIZER in (about.get("finalizers") or ())
    return _dashed(about["labels"][names.SET_NAME_LABEL]) if is_held else ""


def named_by(owner: SetObject) -> tuple[Ref, ...]:
    named = ((kind, owner.meta.annotations.get(key, "").strip()) for kind, key in names.CHART_OBJECTS)
    return tuple(Ref(kind, owner.namespace, name) for kind, name in named if name)


def is_used(ref: Ref, owner: SetObject, bodies: Bodies, specs: Iterable[SetSpec | RunnerSpec] = ()) -> bool:
    """By the set, or by one of `specs`. Some charts leave out the annotations of objects that are in use."""
    if ref in named_by(owner) or (
        _is_the_managers(ref) and _dashed(ref.name).startswith(f"{owner.name}-gha-")
    ):
        return True
    return any(_dashed(ref.name) in _mentioned(ref.kind, spec, bodies) for spec in (owner.spec, *specs))


def in_order_of_release(refs: Iterable[Ref]) -> tuple[Ref, ...]:
    """The manager's RoleBinding and Role carry our own rights, so they go last."""
    return tuple(
        sorted(dict.fromkeys(refs), key=lambda ref: _is_the_managers(ref) * (1 + (ref.kind == "Role")))
    )


def _mentioned(kind: str, spec: SetSpec | RunnerSpec, bodies: Bodies) -> Iterator[str]:
    """An account's Role and RoleBinding have its name."""
    if kind == "Secret":
        yield spec.access.secret
    else:
        yield str(bodies.get(spec.template.digest, {}).get("spec", {}).get("serviceAccountName"))


def _is_the_managers(ref: Ref) -> bool:
    return ref.kind in ("RoleBinding", "Role") and ref.name.endswith("-manager")


def _dashed(name: str) -> str:
    """The chart turns _ into - in the names of sets and accounts, but not in labels or the names of roles."""
    return name.replace("_", "-")
