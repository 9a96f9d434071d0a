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
