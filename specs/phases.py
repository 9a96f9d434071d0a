"""The names of the machines and of their phases. Both are recorded in the log."""

from enum import StrEnum


class M(StrEnum):
    SET = "AutoscalingRunnerSet"
    ADMISSION = "AutoscalingRunnerSet.admission"
    REGISTRATION = "AutoscalingRunnerSet.registration"
    SCHEDULE = "AutoscalingRunnerSet.schedule"
    PAUSE = "AutoscalingRunnerSet.pause"
    BUDGET = "AutoscalingRunnerSet.budget"
    SET_STATUS = "AutoscalingRunnerSet.status"
    LISTENER = "AutoscalingListener"
    SESSION = "AutoscalingListener.session"
    LISTENER_STATUS = "AutoscalingListener.status"
    RUNNER_SET = "EphemeralRunnerSet"
    HEALTH = "EphemeralRunnerSet.health"
    SCALING = "EphemeralRunnerSet.scaling"
    IDLE_AUDIT = "EphemeralRunnerSet.idle-audit"
    BUSY_AUDIT = "EphemeralRunnerSet.busy-audit"
    SPARES = "EphemeralRunnerSet.spares"
    SCHEDULING = "EphemeralRunnerSet.scheduling"
    ROTATION = "EphemeralRunnerSet.rotation"
    WARNINGS = "EphemeralRunnerSet.warnings"
    MARKS_AUDIT = "EphemeralRunnerSet.marks-audit"
    ANCHOR = "EphemeralRunnerSet.anchor"
    REPLICAS = "EphemeralRunnerSet.replicas"
    RUNNER_SET_STATUS = "EphemeralRunnerSet.status"
    RUNNER = "EphemeralRunner"
    VERDICT = "EphemeralRunner.verdict"
    MARKS = "EphemeralRunner.marks"
    RUNNER_STATUS = "EphemeralRunner.status"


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


class SessionPhase(StrEnum):
    UNDECIDED = "Undecided"
    OPENING = "Opening"
    LISTENING = "Listening"
    INTERRUPTED = "Interrupted"
    FAILING = "Failing"
    CONFLICTED = "Conflicted"
    CLOSING = "Closing"
    CLOSED = "Closed"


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


class AuditPhase(StrEnum):
    QUIET = "Quiet"
    WATCHING = "Watching"
    CHECKING = "Checking"
    REPLACING = "Replacing"
    STARVED = "Starved"
    RECHECKING = "Rechecking"
    SPARING = "Sparing"
    OVERDUE = "Overdue"


class ControlPhase(StrEnum):
    OUTSIDE = "Outside"
    INSIDE = "Inside"
    TAKING_JOBS = "TakingJobs"
    DRAINING = "Draining"
    SETTLING = "Settling"
    DRAINED = "Drained"
    FRESH = "Fresh"
    ROTATING = "Rotating"


class ProtectionPhase(StrEnum):
    UNMARKED = "Unmarked"
    MARKING = "Marking"
    UNCHECKED = "Unchecked"
    KEEPING = "Keeping"
    KEPT = "Kept"


class PublishPhase(StrEnum):
    UNWRITTEN = "Unwritten"
    PUBLISHING = "Publishing"


class RunnerPhase(StrEnum):
    NEW = "New"
    CREATING = "Creating"
    REGISTERING = "Registering"
    CREATING_POD = "CreatingPod"
    WAITING_FOR_QUOTA = "WaitingForQuota"
    CONTENDED = "Contended"
    IN_DOUBT = "InDoubt"
    LOCATING = "Locating"
    STARTING = "Starting"
    GATED = "Gated"
    UNSCHEDULABLE = "Unschedulable"
    STUCK = "Stuck"
    IDLE = "Idle"
    BUSY = "Busy"
    FINISHING = "Finishing"
    RETIRING = "Retiring"
    EXAMINING = "Examining"
    ENDED = "Ended"
    READING_LOG = "ReadingLog"
    REMOVING_POD = "RemovingPod"
    DEREGISTERING = "Deregistering"
    RELEASING = "Releasing"
    GONE = "Gone"


class VerdictPhase(StrEnum):
    OPEN = "Open"
    UNREPORTED = "Unreported"
    SUSPECT = "Suspect"
    UNEXPLAINED = "Unexplained"
    CRASHED = "Crashed"
    DISRUPTED = "Disrupted"
    TURNED_AWAY = "TurnedAway"
    JOB_LOST = "JobLost"
    SETTLED = "Settled"
    FORGOTTEN = "Forgotten"
