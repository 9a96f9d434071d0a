"""What a writer tells the scripts about time, so that they can tell a step of Redis's clock from a pause."""

import time
from typing import NamedTuple


class Sighting(NamedTuple):
    """The log's time as one script saw it, between two readings of this process's monotonic clock."""

    log_ms: int
    asked_at: float
    answered_at: float

    def at_least(self) -> int:
        """The log's time now, had no clock been stepped."""
        return self.log_ms + int((time.monotonic() - self.answered_at) * 1000)

    def at_most(self) -> int:
        return self.log_ms + int((time.monotonic() - self.asked_at) * 1000) + 1


def wall_ms() -> int:
    return int(time.time() * 1000)
