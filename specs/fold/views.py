"""What guards and actions are given: the state, read-only, from where one machine stands."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar

from events.access import Access
from events.notes import AcceptedSpec
from events.objects import Kind, ListenerObject, PodObject, Ref, RunnerSetObject, SetObject
from specs.capacity.counts import Counts
from specs.capacity.demand import Load
from specs.fold.state import Listener, Runner, RunnerSet, State, Track
from specs.runner_set.queries import current_runner_set
from specs.scale_set import desired
from specs.scale_set.queries import access_for

T = TypeVar("T")


def present(value: T | None) -> T:
    """For an action whose guards have established that the value is there."""
    if value is None:
        raise AssertionError("a machine acted on something that its guards had not established")
    return value


class Picture:
    """The state at one moment, with what is derived from it worked out at most once."""

    def __init__(self, state: State, counts: Counts, planner: desired.Planner) -> None:
        self.state, self.counts, self.context = state, counts, counts.context
        self.derived: dict[Callable[[Picture], Any], Any] = {}
        self._planner = planner

    @cached_property
    def load(self) -> Load:
        return Load(self.state, self.counts)

    @cached_property
    def current(self) -> RunnerSetObject | None:
        return current_runner_set(self.state)

    @cached_property
    def plan(self) -> desired.Plan:
        return self._planner.plan(self.state)


def once_per_picture(derive: Callable[[Picture], T]) -> Callable[[Picture], T]:
    """For what is costly, and is asked by several guards."""

    @wraps(derive)
    def remembered(picture: Picture) -> T:
        if derive not in picture.derived:
            picture.derived[derive] = derive(picture)
        found: T = picture.derived[derive]
        return found

    return remembered


class View:
    __slots__ = ("counts", "deadlines", "now", "phase", "picture", "since", "state", "subject", "track")

    # Set by the fold for each machine in turn.
    track: Track
    phase: str
    since: float

    def __init__(self, picture: Picture, subject: str) -> None:
        self.picture, self.subject, self.now = picture, subject, picture.state.now
        self.state, self.counts, self.deadlines = picture.state, picture.counts, picture.context.deadlines

    @property
    def set(self) -> SetObject:
        return present(self.state.set)

    @property
    def accepted(self) -> AcceptedSpec:
        return present(self.state.accepted)

    @property
    def load(self) -> Load:
        return self.picture.load

    @property
    def plan(self) -> desired.Plan:
        return self.picture.plan

    @property
    def set_ref(self) -> Ref:
        state = self.state
        return state.set.ref if state.set else Ref(Kind.SET.value, state.namespace, state.name)


class ChildView(View):
    __slots__ = ()

    @property
    def record(self) -> Listener | RunnerSet:
        raise NotImplementedError

    @property
    def object(self) -> ListenerObject | RunnerSetObject:
        return present(self.record.object)


class ListenerView(ChildView):
    __slots__ = ()

    @property
    def record(self) -> Listener:
        return self.state.listeners[self.subject]

    @property
    def object(self) -> ListenerObject:
        return present(self.record.object)


class RunnerSetView(ChildView):
    __slots__ = ()

    @property
    def record(self) -> RunnerSet:
        return self.state.runner_sets[self.subject]

    @property
    def object(self) -> RunnerSetObject:
        return present(self.record.object)


class RunnerView(View):
    """Guards here read only the runner and the context, except in a phase that they always leave."""

    __slots__ = ("context", "runner")

    def __init__(self, picture: Picture, subject: str) -> None:
        super().__init__(picture, subject)
        self.runner: Runner = picture.state.runners[subject]
        self.context = picture.context

    @property
    def pod(self) -> PodObject | None:
        return None if self.runner.pod_gone else self.runner.pod

    @property
    def pod_ref(self) -> Ref:
        pod = self.runner.pod
        return pod.ref if pod else Ref(Kind.POD.value, self.state.namespace, self.subject)

    @property
    def ref(self) -> Ref:
        known = self.runner.object
        return known.ref if known else Ref(Kind.RUNNER.value, self.state.namespace, self.subject)

    @property
    def access(self) -> Access:
        runner = self.runner
        own = Access(self.state.namespace, runner.url, runner.object.secret if runner.object else "")
        return access_for(self.state, runner.url) or own
