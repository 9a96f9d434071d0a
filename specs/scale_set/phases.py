"""The names of this folder's machines and of their phases. Logs and metrics hold them."""

from enum import StrEnum

SET = "AutoscalingRunnerSet"
ADMISSION = "AutoscalingRunnerSet.admission"
REGISTRATION = "AutoscalingRunnerSet.registration"
SCHEDULE = "AutoscalingRunnerSet.schedule"
PAUSE = "AutoscalingRunnerSet.pause"
BUDGET = "AutoscalingRunnerSet.budget"
REWRITES = "AutoscalingRunnerSet.rewrites"
TYPOS = "AutoscalingRunnerSet.annotations"
LEFTOVERS = "AutoscalingRunnerSet.leftovers"


class SetPhase(StrEnum):
    PENDING = "Pending"
    CLAIMING = "Claiming"
    RUNNING = "Running"
    OUTDATED = "Outdated"
    DISCARDING = "Discarding"
    REMOVING_LISTENERS = "RemovingListeners"
    REMOVING_RUNNERS = "RemovingRunners"
    VERIFYING = "Verifying"
    UNREGISTERING = "Unregistering"
    FORGETTING = "Forgetting"
    RELEASING_CHART = "ReleasingChart"
    RELEASING = "Releasing"
    RELEASED = "Released"


class AdmissionPhase(StrEnum):
    REVIEWING = "Reviewing"
    UNSUPPORTED = "Unsupported"
    INVALID = "Invalid"
    CHECKING = "Checking"
    ACCEPTED = "Accepted"


class RegistrationPhase(StrEnum):
    UNREGISTERED = "Unregistered"
    REGISTERING = "Registering"
    RECORDING = "Recording"
    REGISTERED = "Registered"
    CONFIRMING = "Confirming"
    MOVING = "Moving"
    RENAMING = "Renaming"
    LABELLING = "Labelling"
    DRAINING = "Draining"
    RELEASING = "Releasing"
    FORGETTING = "Forgetting"


class SchedulePhase(StrEnum):
    OUTSIDE = "Outside"
    INSIDE = "Inside"


class PausePhase(StrEnum):
    TAKING_JOBS = "TakingJobs"
    DRAINING = "Draining"
    SETTLING = "Settling"
    DRAINED = "Drained"


class BudgetPhase(StrEnum):
    UNCHECKED = "Unchecked"
    KEEPING = "Keeping"
    KEPT = "Kept"


class LeftoversPhase(StrEnum):
    WAITING = "Waiting"
    RELEASING = "Releasing"


class ChildPhase(StrEnum):
    """Of a listener or a runner set."""

    NEW = "New"
    CREATING = "Creating"
    ACTIVE = "Active"
    CLAIMING = "Claiming"
    UPDATING = "Updating"
    EVICTING = "Evicting"
    DELETING = "Deleting"
    DRAINING = "Draining"
    VERIFYING = "Verifying"
    RELEASING = "Releasing"
    LEAVING = "Leaving"
    LOOKING = "Looking"
    GONE = "Gone"


class RewritesPhase(StrEnum):
    WATCHING = "Watching"


class TyposPhase(StrEnum):
    WATCHING = "Watching"
