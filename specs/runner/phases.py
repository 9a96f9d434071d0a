"""The names of this folder's machines and of their phases. Logs and metrics hold them."""

from enum import StrEnum

MARKS_AUDIT = "EphemeralRunnerSet.marks-audit"
RUNNER = "EphemeralRunner"
VERDICT = "EphemeralRunner.verdict"
MARKS = "EphemeralRunner.marks"


class MarksPhase(StrEnum):
    UNMARKED = "Unmarked"
    MARKING = "Marking"


class MarksAuditPhase(StrEnum):
    QUIET = "Quiet"
    CHECKING = "Checking"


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
    HELD = "Held"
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
    DIED = "Died"
    CRASHED = "Crashed"
    DISRUPTED = "Disrupted"
    TURNED_AWAY = "TurnedAway"
    JOB_LOST = "JobLost"
    SETTLED = "Settled"
    FORGOTTEN = "Forgotten"
