"""What the state says of a set's runner sets."""

import msgspec

from events.objects import Fallback, RunnerSetObject
from specs.fold.state import State
from specs.kube import names
from specs.scale_set.options import choice

_NO_FALLBACK = Fallback()


def current_runner_set(state: State) -> RunnerSetObject | None:
    """The newest of those that the set owns and that are not being deleted."""
    newest = None
    for record in state.runner_sets.values():
        each = record.object
        if not each or record.vanished or each.deleting or not state.set or each.owner_uid != state.set.uid:
            continue
        if not newest or (each.created_at, each.name) > (newest.created_at, newest.name):
            newest = each
    return newest


def runner_spec_key(state: State) -> str:
    """Equal for runners that are built alike."""
    current = current_runner_set(state)
    if not current:
        return ""
    meta = msgspec.json.encode(current.runner_meta, order="sorted").decode()
    return f"{current.uid}/{current.revision}/{meta}"


def is_outdated(state: State) -> bool:
    """GitHub refused a runner of the current revision. The status keeps that across a loss of the log."""
    current = current_runner_set(state)
    if not current:
        return False
    applied = current.status.get("appliedActionableRevision", 0)
    recorded = current.status.get("phase") == "Outdated" and applied == current.revision
    return recorded or state.runner_sets[current.name].refused_revision == current.revision


def fallback_of(state: State) -> Fallback:
    return state.accepted.spec.fallback if state.accepted else _NO_FALLBACK


def shapes_key(state: State) -> str:
    return f"{runner_spec_key(state)}/{fallback_of(state).digest}"


def usable_shapes(state: State) -> list[int]:
    refused = state.shapes.refused if state.shapes else {}
    return [shape for shape in range(fallback_of(state).count + 1) if shape not in refused]


def current_shape(state: State, at_least: int = 0) -> int:
    """The first that is not ruled out, or else the last."""
    if not state.shapes and not at_least:
        return 0
    usable, first = usable_shapes(state), max(at_least, state.shapes.first_left if state.shapes else 0)
    return next((shape for shape in usable if shape >= first), usable[-1])


def candidate(state: State) -> str:
    """The digest of a new template that a canary must prove, while the runner set keeps the last good one."""
    if choice(state, names.ROLLOUT) != "canary" or not state.accepted or not state.set or state.set.deleting:
        return ""
    current, new = current_runner_set(state), state.accepted.spec.template.digest
    if not current or current.spec.template.digest == new:
        return ""
    is_proven = state.rollout is not None and state.rollout.proven and state.rollout.digest == new
    has_a_good_one = current.spec.template.has_runner and not is_outdated(state)
    return new if has_a_good_one and not is_proven else ""
