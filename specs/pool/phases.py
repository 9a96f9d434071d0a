"""The names of this folder's machines and of their phases. Logs and metrics hold them."""

from enum import StrEnum

POOL = "SharedPool"
MEMBERSHIP = "EphemeralRunnerSet.pool"


class PoolPhase(StrEnum):
    COUNTING = "Counting"
    GRANTING = "Granting"


class MembershipPhase(StrEnum):
    OUTSIDE = "Outside"
    SHARING = "Sharing"
    CROWDED = "Crowded"
