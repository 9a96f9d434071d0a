"""The names of this folder's machines and of their phases. Logs and metrics hold them."""

from enum import StrEnum

HEALTH = "EphemeralRunnerSet.health"
SCALING = "EphemeralRunnerSet.scaling"
IDLE_AUDIT = "EphemeralRunnerSet.idle-audit"
BUSY_AUDIT = "EphemeralRunnerSet.busy-audit"
ACTIVITY = "EphemeralRunnerSet.activity"
SPARES = "EphemeralRunnerSet.spares"
SCHEDULING = "EphemeralRunnerSet.scheduling"
ROTATION = "EphemeralRunnerSet.rotation"
DISRUPTIONS = "EphemeralRunnerSet.disruptions"
WARNINGS = "EphemeralRunnerSet.warnings"
NARROWING = "EphemeralRunnerSet.capacity"
SHAPES = "EphemeralRunnerSet.shape"


class HealthPhase(StrEnum):
    HEALTHY = "Healthy"
    BACKING_OFF = "BackingOff"
    PROBING = "Probing"
    PARKED = "Parked"
    PARKED_PROBING = "ParkedProbing"
    STILL_PARKED = "StillParked"


class ScalingPhase(StrEnum):
    STEADY = "Steady"
    SURPLUS = "Surplus"


class IdleAuditPhase(StrEnum):
    QUIET = "Quiet"
    WATCHING = "Watching"
    CHECKING = "Checking"
    REPLACING = "Replacing"
    STARVED = "Starved"
    RECHECKING = "Rechecking"


class BusyAuditPhase(StrEnum):
    QUIET = "Quiet"
    WATCHING = "Watching"
    CHECKING = "Checking"


class ActivityPhase(StrEnum):
    QUIET = "Quiet"
    ACTIVE = "Active"


class SparesPhase(StrEnum):
    QUIET = "Quiet"
    WATCHING = "Watching"
    SPARING = "Sparing"


class SlowStartPhase(StrEnum):
    QUIET = "Quiet"
    OVERDUE = "Overdue"


class WarningsPhase(StrEnum):
    QUIET = "Quiet"
    CHECKING = "Checking"
    WATCHING = "Watching"


class DisruptionsPhase(StrEnum):
    QUIET = "Quiet"
    REPEATING = "Repeating"


class RotationPhase(StrEnum):
    FRESH = "Fresh"
    ROTATING = "Rotating"


class NarrowingPhase(StrEnum):
    FULL = "Full"
    BACKING_OFF = "BackingOff"
    NOT_STARTING = "NotStarting"
    SHORT = "Short"
    EASING = "Easing"


class ShapePhase(StrEnum):
    FIRST = "First"
    FALLEN_BACK = "FallenBack"
    DUE = "Due"
    TRYING = "Trying"
