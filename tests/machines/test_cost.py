"""The work that one event causes does not grow with the number of runners."""

import itertools

from msgspec.structs import replace

from events.facts import Entry, MessageReceived, Observed
from events.jobs import Job, JobUpdate, Stage, Statistics
from events.objects import Exit
from specs.capacity.counts import Counts
from specs.fold.engine import Fold
from statemachine import Move


class Crowd:
    """The fold of a set with one warm runner, shown copies of that runner until there are `size`."""

    def __init__(self, world, ci, size):
        self.fold, self.now = ci.fold, world.now
        state = self.fold.state
        (model,) = state.runners.values()
        self._versions = itertools.count(1_000_000)
        self.pod = model.pod
        for index in range(size - 1):
            name = f"copy-{index}"
            status = {**model.object.status, "runnerName": name}
            self.apply(Observed(replace(model.object, name=name, uid=name, status=status)))
            self.apply(Observed(replace(model.pod, name=name, uid=f"pod-{name}", owner_uid=name)))
        self.jobs = size - 1
        self.apply(self.message())
        self.fold.decide(self.now)
        assert sum(runner.pod.live for runner in state.runners.values()) == size

    def apply(self, event):
        self.fold.apply(Entry(self.fold.state.position + 1, self.now, event))

    def message(self, *updates, more=0):
        return MessageReceived(1, next(self._versions), Statistics(assigned=self.jobs + more), updates)

    def pod_change(self, **changes):
        return Observed(replace(self.pod, version=next(self._versions), **changes))


EVENTS = {
    "a job is assigned": lambda crowd: crowd.message(JobUpdate(Stage.ASSIGNED, Job("job")), more=1),
    "a job starts": lambda crowd: crowd.message(JobUpdate(Stage.STARTED, Job("job"), crowd.pod.name), more=1),
    "a pod ends": lambda crowd: crowd.pod_change(phase="Failed", up=False, exit=Exit("runner", 1)),
}


def counted(monkeypatch, owner, method, calls):
    original = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: calls.append(method) or original(*arguments))


def test_an_event_costs_as_many_guards_with_2000_runners_as_with_100(world, monkeypatch):
    ci = world.serve(min_runners=1)
    # These runners are made up, so their moves are no evidence that a scenario takes them.
    monkeypatch.setattr(Fold, "on_move", None)
    crowds, calls = [Crowd(world, ci, size) for size in (100, 2000)], []
    counted(monkeypatch, Move, "allows", calls)
    counted(monkeypatch, Counts, "update", calls)
    for what, event in EVENTS.items():
        costs = []
        for crowd in crowds:
            calls.clear()
            crowd.apply(event(crowd))
            assert crowd.fold.decide(crowd.now), what
            costs.append((calls.count("allows"), calls.count("update")))
        assert costs[0] == costs[1] > (0, 0), what
