"""Every machine, in the order in which the fold runs them. A new one is entered here, and nowhere else."""

from typing import Any

from events.objects import Kind
from specs.capacity.activity import ACTIVITY_MACHINE
from specs.capacity.backoff import HEALTH_MACHINE
from specs.capacity.busy_audit import BUSY_AUDIT_MACHINE
from specs.capacity.disruptions import DISRUPTIONS_MACHINE
from specs.capacity.idle_audit import IDLE_AUDIT_MACHINE
from specs.capacity.narrowing import NARROWING_MACHINE
from specs.capacity.pod_warnings import WARNINGS_MACHINE
from specs.capacity.rotation import ROTATION_MACHINE
from specs.capacity.scaling import SCALING_MACHINE
from specs.capacity.shapes import SHAPE_MACHINE
from specs.capacity.slow_start import SCHEDULING_MACHINE
from specs.capacity.spares import SPARES_MACHINE
from specs.listener.lifecycle import LISTENER_MACHINE
from specs.listener.poller import POLLER_MACHINE
from specs.listener.session import SESSION_MACHINE
from specs.pool.membership import MEMBERSHIP_MACHINE
from specs.pool.pool import POOL_MACHINE
from specs.runner.lifecycle import RUNNER_MACHINE
from specs.runner.pod_labels import MARKS_AUDIT_MACHINE, MARKS_MACHINE
from specs.runner.verdict import VERDICT_MACHINE
from specs.runner_set.anchor import ANCHOR_MACHINE
from specs.runner_set.lifecycle import RUNNER_SET_MACHINE
from specs.runner_set.rollout import ROLLOUT_MACHINE
from specs.scale_set.admission import ADMISSION_MACHINE
from specs.scale_set.chart_objects import LEFTOVERS_MACHINE
from specs.scale_set.disruption_budget import BUDGET_MACHINE
from specs.scale_set.lifecycle import SET_MACHINE
from specs.scale_set.pause import PAUSE_MACHINE
from specs.scale_set.registration import REGISTRATION_MACHINE
from specs.scale_set.rewrites import REWRITES_MACHINE
from specs.scale_set.schedule import SCHEDULE_MACHINE
from specs.scale_set.typos import TYPOS_MACHINE
from specs.status.lookout import LOOKOUT_MACHINE
from specs.status.progress import INHERITANCE_MACHINE, PROGRESS_MACHINE
from specs.status.sight import SIGHT_MACHINE
from specs.status.writers import (
    LISTENER_STATUS_MACHINE,
    REPLICAS_MACHINE,
    RUNNER_SET_STATUS_MACHINE,
    RUNNER_STATUS_MACHINE,
    SET_STATUS_MACHINE,
)
from statemachine import Machine

# Each with the kind that it runs for. Runners come first, so that counts are final when the set reads
# them; statuses last, so that one write covers all that a decision changed.
RUN_ORDER: tuple[tuple[Kind | None, Machine[Any]], ...] = (
    (Kind.RUNNER, RUNNER_MACHINE),
    (Kind.RUNNER, VERDICT_MACHINE),
    (Kind.RUNNER, MARKS_MACHINE),
    (Kind.RUNNER, RUNNER_STATUS_MACHINE),
    (None, SIGHT_MACHINE),
    (Kind.SET, SCHEDULE_MACHINE),
    (Kind.SET, ADMISSION_MACHINE),
    (Kind.SET, REGISTRATION_MACHINE),
    (Kind.RUNNER_SET, RUNNER_SET_MACHINE),
    (Kind.LISTENER, LISTENER_MACHINE),
    (None, SESSION_MACHINE),  # it must be closed even when the set is gone
    (Kind.SET, SET_MACHINE),
    (Kind.SET, REWRITES_MACHINE),
    (Kind.SET, INHERITANCE_MACHINE),
    (Kind.SET, ACTIVITY_MACHINE),
    (Kind.SET, HEALTH_MACHINE),
    (Kind.SET, SPARES_MACHINE),
    (Kind.SET, NARROWING_MACHINE),
    (Kind.SET, ROLLOUT_MACHINE),  # these two take a free place before scaling does
    (Kind.SET, SHAPE_MACHINE),
    (Kind.SET, SCALING_MACHINE),
    (Kind.SET, IDLE_AUDIT_MACHINE),
    (Kind.SET, BUSY_AUDIT_MACHINE),
    (Kind.SET, SCHEDULING_MACHINE),
    (Kind.SET, DISRUPTIONS_MACHINE),
    (Kind.SET, ROTATION_MACHINE),
    (None, MEMBERSHIP_MACHINE),
    (Kind.SET, PAUSE_MACHINE),
    (Kind.SET, WARNINGS_MACHINE),
    (Kind.SET, BUDGET_MACHINE),
    (Kind.SET, MARKS_AUDIT_MACHINE),
    (Kind.SET, TYPOS_MACHINE),
    (Kind.SET, PROGRESS_MACHINE),
    (None, LEFTOVERS_MACHINE),
    (Kind.RUNNER_SET, ANCHOR_MACHINE),
    (Kind.LISTENER, LISTENER_STATUS_MACHINE),
    (Kind.RUNNER_SET, REPLICAS_MACHINE),
    (Kind.RUNNER_SET, RUNNER_SET_STATUS_MACHINE),
    (Kind.SET, SET_STATUS_MACHINE),
)

# All others judge by objects, and are held while no watcher reports those.
RUN_WHILE_BLIND = (SIGHT_MACHINE, SESSION_MACHINE)

# The only one in a shared pool's log.
RUN_IN_A_POOL = (POOL_MACHINE,)
# These are drawn and checked like the rest, but processes run them outside the fold.
_OUTSIDE_THE_FOLD = (POLLER_MACHINE, LOOKOUT_MACHINE)
MACHINES: tuple[Machine[Any], ...] = (*(each for _, each in RUN_ORDER), *RUN_IN_A_POOL, *_OUTSIDE_THE_FOLD)
MACHINES_OF = {kind: tuple(machine.name for its, machine in RUN_ORDER if its == kind) for kind in Kind}

_SHOWN = [
    name
    for kind in Kind
    for name in (kind, *(each.name for each in MACHINES if each.name.startswith(f"{kind}.")))
]


def display_order(name: str) -> int:
    """Parents before their children, and a resource's lifecycle before its other machines."""
    return _SHOWN.index(name) if name in _SHOWN else len(_SHOWN)
