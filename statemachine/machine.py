"""Validates a table of phases and compiles it to one shared `transitions` machine, which takes the moves.

Guards are tried here, since nearly all fail, and a trigger costs several times as much as they do.
"""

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

    __slots__ = ("effects", "state", "subject")

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.state = subject.phase
        self.effects: list[Any] = []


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
        self._triggers = self._compiled()

    def step(self, subject: S) -> Taken | float | None:
        """Take the first move that is due. If there is none, give the time of the next deadline, if any."""
        triggers = self._triggers[subject.phase]
        if not triggers or (self.awaiting and self.awaiting(subject)):
            return None
        deadline = None
        for move, trigger in triggers:
            if not move.allows(subject):
                continue
            if move.deadline:
                due = move.due(subject, subject.since)
                if due is None:
                    continue
                if due > subject.now:
                    deadline = due if deadline is None or due < deadline else deadline
                    continue
            cursor = _Cursor(subject)
            return Taken(move, cursor.state, cursor.effects) if trigger.trigger(cursor) else None
        return deadline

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

    def _compiled(self) -> dict[str, list[tuple[Move[S], transitions.Event]]]:
        """Each phase's moves, with the event that takes each."""
        if not any(phase.moves for phase in self.phases.values()):
            raise MachineError(self.origin, f"machine {self.name} has no move")
        states = [
            transitions.State(phase.name, on_enter=partial(_call, phase) if phase.call else None)
            for phase in self.phases.values()
        ]
        machine = transitions.Machine(
            model=None, states=states, initial=self.initial, auto_transitions=False, send_event=True
        )
        triggers: dict[str, list[tuple[Move[S], transitions.Event]]] = {name: [] for name in self.phases}
        for phase in self.phases.values():
            for index, move in enumerate(phase.moves):
                event = f"{phase.name}.{index}"
                machine.add_transition(
                    event, phase.name, move.target, before=partial(_act, move) if move.do else None
                )
                triggers[phase.name].append((move, machine.events[event]))
        return triggers


def _act(move: Move[Any], event: transitions.EventData) -> None:
    cursor: Any = event.model
    for action in move.do:
        cursor.effects.extend(action(cursor.subject))


def _call(phase: Phase[Any], event: transitions.EventData) -> None:
    cursor: Any = event.model
    if phase.call:
        cursor.effects.extend(phase.call(cursor.subject))
