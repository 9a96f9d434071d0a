"""Folds one scale set's log into its state, and decides from that state.

A decision takes the first move that is due, by a fixed order of machines and subjects, until none is. It is
thus a function of the state and the time alone: which machines were touched only saves looking at the rest.
"""

import heapq
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from events.commands import AnyCall, Call, DropSession, HoldSession, RecordEvent, SessionOrder
from events.facts import Checkpoint, Decision, Entry, EpochBegan, Step
from events.objects import Kind
from events.pools import POOLS
from specs.capacity.counts import Counts, Tag, waits_for_quota
from specs.fold.apply_facts import apply_fact
from specs.fold.apply_steps import apply_step
from specs.fold.older_logs import LAYOUT, load_state
from specs.fold.state import State, Track
from specs.fold.views import ListenerView, Picture, RunnerSetView, RunnerView, View
from specs.kube.build import body_for
from specs.listener.phases import SESSION, SessionPhase
from specs.machines import RUN_IN_A_POOL, RUN_ORDER, RUN_WHILE_BLIND
from specs.runner.context import context_of
from specs.scale_set.desired import Planner
from specs.status.phases import WRITERS
from specs.status.sight import is_blind
from statemachine import Machine, Move, Taken

MOST_MOVES_OF_ONE_SUBJECT = 200

_RUNNER_MACHINES = tuple(machine for kind, machine in RUN_ORDER if kind == Kind.RUNNER)
_OTHER_MACHINES = tuple((kind, machine) for kind, machine in RUN_ORDER if kind != Kind.RUNNER)
_BLIND_MACHINES = tuple((kind, machine) for kind, machine in RUN_ORDER if machine in RUN_WHILE_BLIND)
_POOL_MACHINES = tuple((None, machine) for machine in RUN_IN_A_POOL)


class EndlessDecision(Exception):
    """Some moves undo each other, which is a fault in the machines."""


class Dispatch(NamedTuple):
    call: str  # empty for what is not answered
    command: AnyCall | SessionOrder | RecordEvent
    body: dict[str, Any] | None = None


class Fold:
    _picture: Picture | None  # kept until the state changes

    # Lets a test see which declared moves are taken.
    on_move: Callable[[str, str, Move[Any]], None] | None = None

    def __init__(self, namespace: str, name: str) -> None:
        self._load(State(namespace, name, LAYOUT))

    def apply(self, entry: Entry) -> None:
        """Entries must come in fold order."""
        event, state, self._picture = entry.event, self.state, None
        if isinstance(event, Decision):
            if event.position > state.decided_position:
                state.now, state.decided_position = max(state.now, event.at), event.position
                for step in event.steps:
                    apply_step(state, step, self._touched)
        elif isinstance(event, Checkpoint):
            if not state.epoch:
                self._load(load_state(event.state))
        elif isinstance(event, EpochBegan):
            self._load(State(state.namespace, state.name, LAYOUT, event.epoch, entry.at, now=entry.at))
        else:
            state.now = max(state.now, entry.at)
            apply_fact(state, event, self._touched)
        self.state.position = max(self.state.position, entry.position)

    def decide(self, now: float) -> Decision | None:
        """Takes and applies every move that is due at `now`."""
        state = self.state
        if not state.complete or not state.settings:
            return None
        before, state.now = state.now, max(state.now, now)
        self._picture = None
        self._wake_runners()
        steps: list[Step] = []
        set_moves = 0
        while True:
            if not is_blind(state):
                self._run_runners(steps)
            if not self._step_set(steps):
                break
            set_moves += 1
            if set_moves > MOST_MOVES_OF_ONE_SUBJECT * (1 + len(state.listeners) + len(state.runner_sets)):
                raise EndlessDecision(_last_moves(steps))
        if not steps:
            # Nothing is recorded, so nothing may change.
            state.now, self._picture = before, None
            return None
        state.decided_position = state.position
        return Decision(state.position, state.now, tuple(steps))

    def dispatches(self, decision: Decision) -> list[Dispatch]:
        """The commands of the decision that was just made, with the bodies that they need."""
        return [
            Dispatch(step.call if isinstance(effect, Call) else "", effect, body_for(self.state, effect))
            for step in decision.steps
            for effect in step.effects
            if isinstance(effect, _COMMANDS)
        ]

    def picture(self) -> Picture:
        """The state with its counts brought up to date, for diagnoses."""
        picture = self._current_picture()
        self._counts.refresh()
        return picture

    def snapshot(self) -> bytes:
        return msgspec.json.encode(self.state)

    @property
    def next_deadline(self) -> float | None:
        """When to decide again if nothing happens before; valid after `decide`."""
        if is_blind(self.state):
            return self._set_deadline
        timers = self._timers
        while timers and self._deadlines.get(timers[0][1]) != timers[0][0]:
            heapq.heappop(timers)
        return _earlier(self._set_deadline, timers[0][0] if timers else None)

    @property
    def retired(self) -> bool:
        state = self.state
        if state.namespace == POOLS:
            return state.complete and not state.members
        left = (
            state.set or state.listeners or state.runner_sets or state.runners or state.calls or state.claims
        )
        return state.complete and not left and state.phase(SESSION) == SessionPhase.CLOSED

    def _load(self, state: State) -> None:
        self.state = state
        self._counts, self._planner = Counts(state, context_of(state)), Planner()
        self._picture = None
        self._touched: set[str] = set(state.runners)
        self._unsettled: set[str] = set()  # to be run again
        self._deadlines: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []
        self._set_deadline: float | None = None

    def _current_picture(self) -> Picture:
        if not self._picture:
            context = context_of(self.state)
            if context != self._counts.context:
                self._counts.context = context
                self._touched.update(self.state.runners)
            self._unsettle_touched()
            self._picture = Picture(self.state, self._counts, self._planner)
        return self._picture

    def _unsettle_touched(self) -> None:
        self._counts.changed |= self._touched
        for name in self._touched:
            if name in self.state.runners:
                self._unsettled.add(name)
            else:
                self._unsettled.discard(name)
                self._deadlines.pop(name, None)
        self._touched.clear()

    def _wake_runners(self) -> None:
        while self._timers and self._timers[0][0] <= self.state.now:
            due, name = heapq.heappop(self._timers)
            if self._deadlines.get(name) == due:
                self._unsettled.add(name)

    def _run_runners(self, steps: list[Step]) -> None:
        picture, state = self._current_picture(), self.state
        # The runner that waits for quota is the only one whose guards watch the others, so it goes last.
        for name in sorted(
            each for each in self._unsettled if not waits_for_quota(state.runners[each], state)
        ):
            self._run_runner(picture, name, steps)
        for name in sorted(self._counts.members(Tag.QUOTA)):
            self._run_runner(picture, name, steps)

    def _run_runner(self, picture: Picture, name: str, steps: list[Step]) -> None:
        runners = self.state.runners
        if name not in runners:
            return
        view = RunnerView(picture, name)
        for _ in range(MOST_MOVES_OF_ONE_SUBJECT):
            deadline = None
            for machine in _RUNNER_MACHINES:
                outcome = self._step(machine, view, view.runner.first_seen, steps)
                if outcome is None:
                    continue
                if not isinstance(outcome, Taken):
                    deadline = _earlier(deadline, outcome)
                    continue
                self._unsettle_touched()
                if name not in runners:
                    return
                if machine.name not in WRITERS or not outcome.effects:  # a writer that calls has no deadline
                    break
            else:
                self._unsettled.discard(name)
                self._schedule(name, deadline)
                return
        raise EndlessDecision(_last_moves(steps))

    def _schedule(self, name: str, deadline: float | None) -> None:
        if deadline is None:
            self._deadlines.pop(name, None)
        elif self._deadlines.get(name) != deadline:
            self._deadlines[name] = deadline
            heapq.heappush(self._timers, (deadline, name))
            if len(self._timers) > 64 + 4 * len(self._deadlines):
                self._timers = sorted((due, each) for each, due in self._deadlines.items())

    def _step_set(self, steps: list[Step]) -> bool:
        self._set_deadline = None
        views = self._views(self._current_picture())
        machines = _BLIND_MACHINES if is_blind(self.state) else _OTHER_MACHINES
        for kind, machine in _POOL_MACHINES if self.state.namespace == POOLS else machines:
            for view, born in views[kind]:
                outcome = self._step(machine, view, born, steps)
                if outcome is None:
                    continue
                if not isinstance(outcome, Taken):
                    self._set_deadline = _earlier(self._set_deadline, outcome)
                elif machine.name not in WRITERS:  # no machine reads those, so none has to start over
                    return True
        return False

    def _views(self, picture: Picture) -> dict[Kind | None, list[tuple[View, float]]]:
        """Each with the time at which its subject was first seen."""
        state = self.state
        itself = [(View(picture, state.name), state.set_seen_at)]
        listeners, runner_sets = sorted(state.listeners.items()), sorted(state.runner_sets.items())
        return {
            None: itself,
            Kind.SET: itself if state.set else [],
            Kind.LISTENER: [(ListenerView(picture, name), each.first_seen) for name, each in listeners],
            Kind.RUNNER_SET: [(RunnerSetView(picture, name), each.first_seen) for name, each in runner_sets],
        }

    def _step(
        self, machine: Machine[Any], view: View, born: float, steps: list[Step]
    ) -> Taken | float | None:
        state = self.state
        track = state.track(machine.name, view.subject) or Track(machine.initial, born)
        view.track, view.phase, view.since = track, track.phase, track.since
        outcome = machine.step(view)
        if isinstance(outcome, Taken):
            calls = any(isinstance(effect, Call) for effect in outcome.effects)
            step = Step(
                machine.name,
                view.subject,
                track.phase,
                outcome.target,
                outcome.move.label,
                tuple(outcome.effects),
                f"{state.epoch}-{state.calls_made}" if calls else "",
                machine.phases[outcome.target].final,
            )
            if Fold.on_move:
                Fold.on_move(machine.name, track.phase, outcome.move)
            apply_step(state, step, self._touched)
            steps.append(step)
            self._picture = None
        return outcome


_COMMANDS = (Call, HoldSession, DropSession, RecordEvent)


def _earlier(one: float | None, other: float | None) -> float | None:
    return other if one is None or (other is not None and other < one) else one


def _last_moves(steps: list[Step]) -> str:
    return "; ".join(f"{step.machine} {step.source} -> {step.target} ({step.guard})" for step in steps[-4:])
