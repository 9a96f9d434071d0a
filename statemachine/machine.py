"""Validates a table of phases and compiles it to one shared `transitions` machine, which chooses moves."""

import difflib
import logging
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import transitions

from statemachine.dsl import Guard, MachineError, Move, Phase, caller, named
from statemachine.gate import Gate

# At INFO, `transitions` logs every state change, which makes one five times slower.
logging.getLogger("transitions").setLevel(logging.WARNING)


class Subject(Protocol):
    """What a machine needs to know of the thing that it runs on."""

    @property
    def phase(self) -> str: ...

    @property
    def since(self) -> float: ...

    @property
    def now(self) -> float: ...


S = TypeVar("S", bound=Subject)


@dataclass(slots=True)
class Taken:
    """One move, and the effects that its actions and its target's call asked for."""

    move: Move[Any]
    target: str
    effects: list[Any]


class _Cursor:
    """The model that `transitions` moves. Subjects stay read-only: their owner records the result."""

    __slots__ = ("deadline", "effects", "move", "state", "subject")

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.state = subject.phase
        self.deadline: float | None = None
        self.move: Move[Any] | None = None
        self.effects: list[Any] = []


class _Transition(transitions.Transition):
    """Its own `conditions` cost three times as much as the guards, and most are tried in vain."""

    def __init__(self, *arguments: Any, move: Move[Any]) -> None:
        super().__init__(*arguments)
        self.move = move

    def execute(self, event_data: transitions.EventData) -> bool:
        cursor: Any = event_data.model
        return _is_due(self.move, cursor) and super().execute(event_data)


class _Compiled(transitions.Machine):
    transition_cls = _Transition


class Machine(Generic[S]):
    """A named table of phases, of which the first is the initial one.

    `awaiting` tells whether the subject's last call is still unanswered; no move is tried until it is.
    `deletion` names the guards that hold once the subject is being deleted, for the checks.
    They also verify the `gate`.
    """

    def __init__(
        self,
        name: str,
        doc: str,
        *phases: Phase[S],
        awaiting: Guard[S] | None = None,
        deletion: tuple[Guard[S], ...] = (),
        gate: Gate[S] | None = None,
    ) -> None:
        self.origin = caller()
        self.name = str(name)
        self.doc = doc
        self.awaiting = awaiting
        self.deletion = named("deletion", deletion, self.origin)
        self.gate = gate
        self.phases = self._validated(phases)
        self.initial = phases[0].name
        self._advance = self._compiled().events["advance"]

    def step(self, subject: S) -> Taken | float | None:
        """Take the first move that is due. If there is none, give the time of the next deadline, if any."""
        phase = self.phases[subject.phase]
        if phase.final or (self.awaiting and self.awaiting(subject)):
            return None
        cursor = _Cursor(subject)
        self._advance.trigger(cursor)
        return Taken(cursor.move, cursor.state, cursor.effects) if cursor.move else cursor.deadline

    def _validated(self, phases: tuple[Phase[S], ...]) -> dict[str, Phase[S]]:
        if not phases:
            raise MachineError(self.origin, f"machine {self.name} has no phase")
        by_name: dict[str, Phase[S]] = {}
        for phase in phases:
            if not isinstance(phase, Phase):
                raise MachineError(self.origin, f"machine {self.name} holds {phase!r}, which is no Phase")
            if phase.name in by_name:
                first = by_name[phase.name].origin
                raise MachineError(phase.origin, f"phase {phase.name} is already declared at {first}")
            if phase.call and not self.awaiting:
                raise MachineError(phase.origin, f"phase {phase.name} calls, so its machine needs awaiting=")
            by_name[phase.name] = phase
        if phases[0].call:
            raise MachineError(phases[0].origin, "the first phase is never entered, so it cannot call")
        for phase in phases:
            for move in phase.moves:
                if move.target is not None and move.target not in by_name:
                    close = difflib.get_close_matches(move.target, by_name, n=1)
                    hint = f"; did you mean {close[0]}?" if close else ""
                    raise MachineError(move.origin, f"{self.name} has no phase {move.target}{hint}")
        return by_name

    def _compiled(self) -> transitions.Machine:
        states = [
            transitions.State(phase.name, on_enter=partial(_call, phase) if phase.call else None)
            for phase in self.phases.values()
        ]
        machine = _Compiled(
            model=None, states=states, initial=self.initial, auto_transitions=False, send_event=True
        )
        for phase in self.phases.values():
            for move in phase.moves:
                machine.add_transition(
                    "advance", phase.name, move.target, before=partial(_act, move), move=move
                )
        if "advance" not in machine.events:
            raise MachineError(self.origin, f"machine {self.name} has no move")
        return machine


def _is_due(move: Move[Any], cursor: _Cursor) -> bool:
    subject = cursor.subject
    if not move.allows(subject):
        return False
    if move.deadline is None:
        return True
    due = move.due(subject, subject.since)
    if due is None:
        return False
    if due > subject.now and (cursor.deadline is None or due < cursor.deadline):
        cursor.deadline = due
    return due <= subject.now


def _act(move: Move[Any], event: transitions.EventData) -> None:
    cursor: Any = event.model
    cursor.move = move
    for action in move.do:
        cursor.effects.extend(action(cursor.subject))


def _call(phase: Phase[Any], event: transitions.EventData) -> None:
    cursor: Any = event.model
    if phase.call:
        cursor.effects.extend(phase.call(cursor.subject))
