"""The names of this folder's machines and of their phases. Logs and metrics hold them."""

from enum import StrEnum

SET_STATUS = "AutoscalingRunnerSet.status"
LISTENER_STATUS = "AutoscalingListener.status"
REPLICAS = "EphemeralRunnerSet.replicas"
RUNNER_SET_STATUS = "EphemeralRunnerSet.status"
RUNNER_STATUS = "EphemeralRunner.status"
WRITERS = frozenset({SET_STATUS, LISTENER_STATUS, REPLICAS, RUNNER_SET_STATUS, RUNNER_STATUS})


class PublishPhase(StrEnum):
    UNWRITTEN = "Unwritten"
    PUBLISHING = "Publishing"
    AWAITING_JOB = "AwaitingJob"
    YIELDING = "Yielding"
    YIELDING_AGAIN = "YieldingAgain"


PROGRESS = "AutoscalingRunnerSet.progress"
INHERITANCE = "AutoscalingRunnerSet.inheritance"


class ProgressPhase(StrEnum):
    MOVING = "Moving"
    JOBS_STALLED = "JobsStalled"
    SET_UP_STALLED = "SetUpStalled"


class InheritancePhase(StrEnum):
    UNREAD = "Unread"
    CARRYING = "Carrying"
    OVER = "Over"


SIGHT = "AutoscalingRunnerSet.sight"


class SightPhase(StrEnum):
    WATCHED = "Watched"
    BLIND = "Blind"


LOOKOUT = "AutoscalingRunnerSet.lookout"


class LookoutPhase(StrEnum):
    DOUBTING = "Doubting"
    VOUCHING = "Vouching"
    REPORTING = "Reporting"
