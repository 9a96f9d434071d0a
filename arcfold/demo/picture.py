"""What the demo knows at one moment."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field

from arcfold.demo.controller import PhaseChange
from specs.capacity.phases import HEALTH
from specs.listener.phases import SESSION
from specs.runner.phases import RUNNER, RunnerPhase
from specs.scale_set.phases import REGISTRATION

JOB_STATES = ("waiting", "running", "succeeded", "failed")


@dataclass
class Picture:
    began_at: float = field(default_factory=time.monotonic)
    jobs: Counter[str] = field(default_factory=Counter)  # by JOB_STATES
    runners: dict[str, str] = field(default_factory=dict)  # the phase of each that is not gone
    ready: str = ""
    reason: str = ""
    changes: int = 0
    latest: deque[tuple[float, PhaseChange]] = field(default_factory=lambda: deque(maxlen=50))

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.began_at

    @property
    def runners_by_phase(self) -> dict[str, int]:
        counts = Counter(self.runners.values())
        return {phase.value: counts[phase] for phase in RunnerPhase if counts[phase]}

    def record(self, change: PhaseChange) -> bool:
        """Whether it is worth showing: a kind's main machine changed its phase."""
        if change.source == change.target:
            return False
        self.changes += 1
        if change.machine == RUNNER:
            self.runners[change.subject] = change.target
            if change.target == RunnerPhase.GONE:
                del self.runners[change.subject]
        if "." in change.machine and change.machine not in (REGISTRATION, SESSION, HEALTH):
            return False
        self.latest.append((self.elapsed_s, change))
        return True
