"""What the state says of a set's runner sets."""

import msgspec

from events.objects import RunnerSetObject
from specs.fold.state import State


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
