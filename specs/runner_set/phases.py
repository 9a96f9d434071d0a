"""The names of this folder's machines and of their phases. Logs and metrics hold them."""

from enum import StrEnum

RUNNER_SET = "EphemeralRunnerSet"
ROLLOUT = "EphemeralRunnerSet.rollout"
ANCHOR = "EphemeralRunnerSet.anchor"


class AnchorPhase(StrEnum):
    UNCHECKED = "Unchecked"
    KEEPING = "Keeping"


class RolloutPhase(StrEnum):
    SETTLED = "Settled"
    WAITING = "Waiting"
    PROVING = "Proving"
    CHECKING = "Checking"
    PAUSING = "Pausing"
