"""What one look at stock ARC misses: it replaces a dead runner or listener at once, without a trace."""

from collections import deque
from collections.abc import Iterator

from arcfold.explain.arc.runners import exits_without_work
from arcfold.report.findings import Finding
from arcfold.report.scene import Part, RunnerState, Scene, Seen, job_id_of
from arcfold.report.words import counted, grouped, span
from events.facts import Entry, Observed
from events.objects import PodObject, RunnerObject, SetObject
from specs.fold.state import State
from specs.kube.pods import describe_exit
from specs.runner_set.queries import current_runner_set

FRUITLESS_EXITS_TO_REPORT = 3
PROVEN_UPTIME_S = 60.0
CRASH_MEMORY_S = 20.0


class Churn:
    def __init__(self) -> None:
        self.crashed_listeners: dict[str, Seen[PodObject]] = {}
        self._exits: deque[tuple[str, str]] = deque(maxlen=100)  # since a runner last had a job
        self._count, self._first_at, self._last_at = 0, 0.0, 0.0

    def see(self, entry: Entry, state: State) -> None:
        """Before the entry is applied to the state."""
        seen = entry.event.object if isinstance(entry.event, Observed) else None
        known = state.runners.get(seen.name) if seen else None
        if isinstance(seen, PodObject) and seen.name in state.listeners:
            if seen.exit:
                self.crashed_listeners[seen.name] = Seen(seen, changed_at=entry.at)
        elif isinstance(seen, PodObject) and seen.exit and not seen.deleting and not seen.disruption:
            is_news = known and known.pod and not known.pod.exit
            if is_news and known and not known.job and not _is_scaling_down(state, seen.name):
                self._exits.append((seen.name, describe_exit(seen.exit)))
                self._first_at = self._first_at if self._count else entry.at
                self._count, self._last_at = self._count + 1, entry.at
        elif (isinstance(seen, RunnerObject) and job_id_of(seen) and not (known and known.job)) or (
            isinstance(seen, SetObject) and state.set and seen.spec.template != state.set.spec.template
        ):
            self._exits.clear()
            self._count = 0

    def add_to(self, scene: Scene) -> None:
        for name, pod in self.crashed_listeners.items():
            if not scene.has_lasted(pod.changed_at, CRASH_MEMORY_S):
                scene.listener_pods[name] = pod
                scene.shown |= {Part.LISTENER_PODS}

    def findings(self, scene: Scene) -> Iterator[Finding]:
        later = (
            each for each in scene.runners_that_are(RunnerState.IDLE) if each.created_at >= self._last_at - 1
        )
        recovered = any(scene.has_lasted(each.created_at, PROVEN_UPTIME_S) for each in later)
        if self._count >= FRUITLESS_EXITS_TO_REPORT and not recovered and not scene.deleting:
            took = span(self._last_at - self._first_at + 1)
            total = f"{counted(self._count, 'pod')} ended within {took}, and none had a job"
            yield exits_without_work(scene, (total, *grouped(dict(self._exits).items())), self._first_at)


def _is_scaling_down(state: State, name: str) -> bool:
    """A surplus runner also exits 0 with no job, once ARC has deregistered it."""
    current, runner = current_runner_set(state), state.runners[name]
    if not current or runner.owner_uid != current.uid:
        return True
    others = sum(
        bool(each.object and not (each.object_gone or each.object.deleting or (each.pod and each.pod.exit)))
        for each in state.runners.values()
        if each is not runner
    )
    return others >= current.replicas
