"""Every machine, in the order in which the fold runs them."""

from typing import Any

from specs.machines.admission import ADMISSION
from specs.machines.audits import BUSY_AUDIT, IDLE_AUDIT, SCHEDULING, SPARES
from specs.machines.controls import PAUSE, ROTATION, SCHEDULE
from specs.machines.health import HEALTH
from specs.machines.listener import LISTENER
from specs.machines.pod_warnings import WARNINGS
from specs.machines.protection import ANCHOR, BUDGET, MARKS, MARKS_AUDIT
from specs.machines.registration import REGISTRATION
from specs.machines.runner import RUNNER
from specs.machines.runner_set import RUNNER_SET
from specs.machines.scale_set import SET
from specs.machines.scaling import SCALING
from specs.machines.session import SESSION
from specs.machines.status import LISTENER_STATUS, REPLICAS, RUNNER_SET_STATUS, RUNNER_STATUS, SET_STATUS
from specs.machines.verdict import VERDICT
from statemachine import Machine

# Runners come first, so that counts are final when the set reads them; statuses last, so that one write
# covers all that a decision changed.
MACHINES: tuple[Machine[Any], ...] = (
    *(RUNNER, VERDICT, MARKS, RUNNER_STATUS),
    *(SCHEDULE, ADMISSION, REGISTRATION, RUNNER_SET, LISTENER, SESSION, SET),
    *(HEALTH, SPARES, SCALING, IDLE_AUDIT, BUSY_AUDIT, SCHEDULING, ROTATION, PAUSE, WARNINGS),
    *(BUDGET, MARKS_AUDIT, ANCHOR),
    *(LISTENER_STATUS, REPLICAS, RUNNER_SET_STATUS, SET_STATUS),
)
