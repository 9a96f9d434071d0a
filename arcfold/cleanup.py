"""Finishes one scale set's deletion with the controller's own machines and commands, but without Redis."""

import secrets
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import msgspec

from arcfold.errors import Problem
from events import commands as c
from events.facts import Configured, Entry, EpochBegan, Event, Outcome, PictureComplete
from events.failures import CallFailed, say_the_same
from events.objects import Kind, Ref
from events.settings import Settings
from specs.capacity.counts import Tag
from specs.fold.engine import Dispatch
from specs.fold.inventory import objects_of
from specs.kube import chart
from specs.runner.guards import ABANDONED
from specs.scale_set.phases import SET, SetPhase
from specs.scale_set.queries import has_finalizer, registered_url, scale_set_id
from specs.status.ready import readiness
from workers.github import Connections
from workers.kube import CUSTOM_KINDS, Cluster
from workers.process.config import Config
from workers.watcher.feeds import Source
from workers.watcher.leftovers import find_listeners
from workers.watcher.routing import CHILDREN_FIRST, Router
from workers.worker.driver import Driver
from workers.worker.handlers import Executor
from workers.worker.handlers.leftovers import find_chart_objects, with_named

_PARALLEL_CALLS = 8
_LIST_INTERVAL_S = 1.0
_COLLECTOR_FINALIZERS = {"foregroundDeletion", "orphan"}


class _MemoryLog:
    checkpoint_due = False

    def __init__(self) -> None:
        self._position = 0
        self._unread: list[Entry] = []

    @property
    def now(self) -> float:
        return time.time()

    def entries(self) -> list[Entry]:
        unread, self._unread = self._unread, []
        return unread

    def append(self, event: Event) -> None:
        self._position += 1
        self._unread.append(Entry(self._position, self.now, event))


class Teardown:
    """Constructing it only reads. The log lives in memory, and lists stand in for the watches."""

    def __init__(self, cluster: Cluster, namespace: str, name: str, settings: Settings) -> None:
        self.key = f"{namespace}/{name}"
        self._cluster = cluster
        self._owner = Ref(Kind.SET.value, namespace, name)
        homes = [ref.namespace for ref in _listeners(cluster, self._owner)]
        home = self._home = homes[0] if homes and settings.namespace not in homes else settings.namespace
        # The grace lets a session report a job that has just started, and there is no session here.
        deadlines = msgspec.structs.replace(settings.deadlines, teardown_grace=0.0)
        settings = msgspec.structs.replace(settings, namespace=home, deadlines=deadlines)
        self._source = Source(Config("", settings, watch_namespace=namespace), cluster, outlives_crds=True)
        self._router = Router(namespace)
        self._executor = Executor(cluster, Connections(cluster), home)
        self._log, self._driver = _MemoryLog(), Driver(self.key, Configured(settings))
        self._fold = self._driver.fold
        self._append(EpochBegan(secrets.token_hex(4)))
        self._list()
        self._append(PictureComplete())
        self._refuse_a_live_set()

    def plan(self) -> list[str]:
        """Empty if nothing is left of the set."""
        state = self._fold.state
        if state.set and not has_finalizer(state):
            raise Problem(self._held_by_others())
        busy = sorted(name for name, runner in state.runners.items() if runner.job)
        others = len(state.runners) - len(busy)
        steps = [f"Remove listener {name}, with any pod that ARC ran for it" for name in state.listeners]
        steps += [f"Remove listener {ref.namespace}/{ref.name}" for ref in self._other_listeners()]
        if others:
            steps.append(
                f"Deregister and remove {others} runner(s); one that GitHub calls busy is waited for"
            )
        steps += [f"Wait for any job of runner {name} to end, then remove it" for name in busy]
        steps += [f"Remove runner set {name}" for name in state.runner_sets]
        if recorded_id := scale_set_id(state):
            steps.append(f"Delete scale set {recorded_id} at {registered_url(state)}")
        steps += [f"Take the chart's finalizer off {ref.kind} {ref.name}" for ref in self._chart_objects()]
        if state.set:
            steps.append(f"Take the controller's finalizer off AutoscalingRunnerSet {state.name}")
        if not steps and len(self._source.without_crd) == len(CUSTOM_KINDS):
            raise self._source.without_crd[Kind.RUNNER]  # most likely it is the wrong cluster
        return steps

    def run(self, report: Callable[[str], None], *, patience_s: float, assume_idle: bool) -> None:
        """Raises `Problem` where it cannot go on. It can be run again after any interruption."""
        if others := self._other_listeners():  # first, since a pod that ARC ran for one may hold the session
            self._release(others)
        with ThreadPoolExecutor(_PARALLEL_CALLS) as pool:
            try:
                self._drive(pool, report, patience_s, assume_idle)
            finally:
                pool.shutdown(cancel_futures=True)
        if stranded := self._chart_objects():
            self._release(stranded)

    def _release(self, refs: tuple[Ref, ...]) -> None:
        outcome = self._execute(Dispatch("", c.ReleaseLeftovers(refs, self._owner)))
        if outcome and outcome.failure:
            raise CallFailed(outcome.failure.cause, outcome.failure.message)

    def _drive(
        self, pool: ThreadPoolExecutor, report: Callable[[str], None], patience_s: float, assume_idle: bool
    ) -> None:
        calls: set[Future[Outcome | None]] = set()
        listed_at = progress_at = time.monotonic()
        said, fewest = "", self._objects_left()
        while True:
            for dispatch in self._decide(assume_idle):
                if isinstance(dispatch.command, c.Call):
                    calls.add(pool.submit(self._execute, dispatch))
                elif isinstance(dispatch.command, c.RecordEvent) and dispatch.command.warning:
                    report(f"Warning: {dispatch.command.message}")
            # Not `Fold.retired`, which also waits for job reports that only a session would bring.
            if not calls and not self._objects_left():
                return
            progress = self._progress()
            if progress and not say_the_same(progress, said):
                report(said := progress)
            now = time.monotonic()
            if self._objects_left() < fewest or self._fold.picture().counts.count(Tag.HAS_JOB):
                progress_at, fewest = now, self._objects_left()
            if now - progress_at > patience_s:
                raise Problem(f"the deletion of {self.key} makes no progress. {progress}")
            pause_s = max(0.0, listed_at + _LIST_INTERVAL_S - now)
            if calls:
                done, calls = wait(calls, pause_s, FIRST_COMPLETED)
                self._append(*filter(None, (each.result() for each in done)))
            else:
                time.sleep(pause_s)
            if time.monotonic() >= listed_at + _LIST_INTERVAL_S:
                self._list()
                listed_at = time.monotonic()

    def _decide(self, assume_idle: bool) -> list[Dispatch]:
        state = self._fold.state
        self._refuse_a_live_set()
        _, dispatches = self._driver.decide(self._log)
        doubtful = sorted(
            name
            for name, runner in state.runners.items()
            if runner.ending and runner.ending.reason == ABANDONED and runner.pod and runner.pod.live
        )
        # With no listener, a job may have started unrecorded. Nothing of this decision has happened yet.
        if doubtful and not assume_idle:
            raise Problem(
                f"without credentials, GitHub cannot be asked whether runner {doubtful[0]} has a job: "
                "restore them, or check the pods' logs and run this again with --assume-idle"
            )
        released = state.phase(SET) == SetPhase.RELEASED and not has_finalizer(state)
        if released and state.set and not _COLLECTOR_FINALIZERS.issuperset(state.set.finalizers):
            raise Problem(self._held_by_others())
        return dispatches

    def _execute(self, dispatch: Dispatch) -> Outcome | None:
        # No lease is needed: every command of a teardown is safe to repeat, also beside a controller.
        return self._executor.run(dispatch, fence=lambda: None)

    def _list(self) -> None:
        listings = {kind: self._source.list(kind) for kind in CHILDREN_FIRST}
        self._append(*self._router.listed(listings, logged=[self.key])[self.key].events)

    def _append(self, *events: Event) -> None:
        for event in events:
            self._log.append(event)
        self._driver.catch_up(self._log)

    def _refuse_a_live_set(self) -> None:
        found = self._fold.state.set
        if found and not found.deleting:
            raise Problem(f"{self.key} is not being deleted: `helm uninstall` its release first")

    def _held_by_others(self) -> str:
        found = self._fold.state.set
        holders = ", ".join(found.finalizers if found else ())
        return f"only the finalizer {holders} holds {self.key}, and it is not ours: its owner must remove it"

    def _objects_left(self) -> int:
        return sum(len(objects_of(self._fold.state, kind)) for kind in Kind)

    def _progress(self) -> str:
        picture = self._fold.picture()
        if picture.state.set:
            return readiness(picture).message
        if busy := picture.counts.count(Tag.HAS_JOB):
            return f"Waiting for {busy} running job(s) to finish; none is interrupted."
        left = [f"{kind} {each.name}" for kind in Kind for each in objects_of(picture.state, kind)]
        return f"The set is gone; {left[0]} is being removed." if left else ""

    def _chart_objects(self) -> tuple[Ref, ...]:
        """Without a set, only the terminating ones: others may be of a release that is being installed."""
        state = self._fold.state
        found = find_chart_objects(self._cluster, self._owner, terminating=not state.set)
        return with_named(found, chart.named_by(state.set) if state.set else ())

    def _other_listeners(self) -> tuple[Ref, ...]:
        return tuple(ref for ref in _listeners(self._cluster, self._owner) if ref.namespace != self._home)


def _listeners(cluster: Cluster, owner: Ref) -> list[Ref]:
    """In every namespace, if we may look there: whoever runs this may not know the controller's."""
    return [ref for key, ref, _ in find_listeners(cluster) if key == f"{owner.namespace}/{owner.name}"]
