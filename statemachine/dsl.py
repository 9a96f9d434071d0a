"""The words in which a machine is declared.

A machine is a list of phases, and a phase an ordered list of moves: the first move whose guards hold is
taken. Guards, actions and deadlines are named, pure functions of one argument, the machine's subject.
Actions yield effects as data and change nothing themselves.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

S = TypeVar("S", contravariant=True)

Guard = Callable[[S], bool]
Action = Callable[[S], Iterable[Any]]
Deadline = Callable[[S], float | None]


class MachineError(Exception):
    """A declaration is malformed. The message starts with the file and line at fault."""

    def __init__(self, origin: str, problem: str) -> None:
        super().__init__(f"{origin}: {problem}")


def caller() -> str:
    """The file and line, outside this package, of the declaration that is being evaluated."""
    frame = sys._getframe(1)
    # `Machine[View](...)` is called through `typing`.
    while frame.f_back and (
        frame.f_globals.get("__package__") == __package__ or frame.f_globals.get("__name__") == "typing"
    ):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@dataclass(frozen=True, eq=False)
class Move(Generic[S]):
    target: str | None  # None stays in the phase without entering it again
    when: tuple[Guard[S], ...]
    unless: tuple[Guard[S], ...]
    do: tuple[Action[S], ...]
    deadline: Deadline[S] | None
    relative: bool  # the deadline gives seconds in the phase, not a time
    origin: str

    @cached_property
    def label(self) -> str:
        """What must hold for this move, in the words of its declaration."""
        terms = [guard.__name__ for guard in self.when] + [f"not {guard.__name__}" for guard in self.unless]
        if self.deadline:
            terms.append(f"{'after' if self.relative else 'at'} {self.deadline.__name__}")
        return " and ".join(terms) or "otherwise"

    def allows(self, subject: S) -> bool:
        for guard in self.when:
            if not guard(subject):
                return False
        for guard in self.unless:  # noqa: SIM110 (the hottest loop of the fold; a generator doubles its cost)
            if guard(subject):
                return False
        return True

    def due(self, subject: S, since: float) -> float | None:
        """When the deadline passes; None if this move has none at present."""
        value = self.deadline(subject) if self.deadline else None
        return since + value if value is not None and self.relative else value


class Phase(Generic[S]):
    """One row of a machine's table.

    `call` is an action run on every entry, whose answer the phase awaits before any move is tried.
    `waits_for` says what a phase without a deadline waits for, in words for an operator.
    """

    def __init__(
        self,
        name: str,
        doc: str,
        *moves: Move[S],
        call: Action[S] | None = None,
        waits_for: str = "",
        final: bool = False,
    ) -> None:
        self.origin = caller()
        if not isinstance(name, str) or not name:
            raise MachineError(self.origin, f"a phase starts with its name, not with {name!r}")
        if not isinstance(doc, str) or not doc:
            raise MachineError(self.origin, f"phase {name} needs a sentence that describes it")
        for move in moves:
            if not isinstance(move, Move):
                raise MachineError(
                    self.origin, f"phase {name} holds {move!r}; use go(), stay(), after() or at()"
                )
        if final and (moves or call):
            raise MachineError(self.origin, f"phase {name} is final, so it can have no move and no call")
        if not final and not moves:
            raise MachineError(self.origin, f"phase {name} has no way out; add a move, or final=True")
        self.name = str(name)
        self.doc = doc
        self.moves = moves
        self.call = named("call", call, self.origin)[0] if call is not None else None
        self.waits_for = waits_for
        self.final = final


Guards = Guard[S] | tuple[Guard[S], ...]
Actions = Action[S] | tuple[Action[S], ...]


def go(target: str, *, when: Guards[S] = (), unless: Guards[S] = (), do: Actions[S] = ()) -> Move[S]:
    """Move to `target`. Naming the phase itself enters it again, which repeats its call."""
    return _move(target, when, unless, do, None, relative=False)


def stay(*, when: Guards[S] = (), unless: Guards[S] = (), do: Actions[S]) -> Move[S]:
    """Act without leaving the phase. The action's effects must make the guards false."""
    return _move(None, when, unless, do, None, relative=False)


def after(
    duration: Deadline[S],
    *,
    go: str | None = None,
    when: Guards[S] = (),
    unless: Guards[S] = (),
    do: Actions[S] = (),
) -> Move[S]:
    """Move once the phase has lasted `duration` seconds; None from it means never."""
    return _move(go, when, unless, do, named("after", duration, caller())[0], relative=True)


def at(
    time: Deadline[S],
    *,
    go: str | None = None,
    when: Guards[S] = (),
    unless: Guards[S] = (),
    do: Actions[S] = (),
) -> Move[S]:
    """Move once the subject's clock reaches `time`; None from it means never."""
    return _move(go, when, unless, do, named("at", time, caller())[0], relative=False)


def named(role: str, given: Any, origin: str) -> tuple[Any, ...]:
    """Diagrams and logs show these functions by name, so each must have one."""
    functions = given if isinstance(given, tuple) else (given,)
    for function in functions:
        if not callable(function):
            raise MachineError(origin, f"`{role}` takes a function, not {function!r}")
        if not getattr(function, "__name__", "<").isidentifier():
            raise MachineError(origin, f"`{role}` takes a named function; replace the lambda with a def")
        code = getattr(function, "__code__", None)
        if code and code.co_argcount != 1:
            raise MachineError(origin, f"{function.__name__} must take one argument, the subject")
    return functions


def _move(
    target: str | None,
    when: Guards[S],
    unless: Guards[S],
    do: Actions[S],
    deadline: Deadline[S] | None,
    *,
    relative: bool,
) -> Move[S]:
    origin = caller()
    if target is not None and not isinstance(target, str):
        raise MachineError(origin, f"a move goes to a phase's name, not to {target!r}")
    move: Move[S] = Move(
        None if target is None else str(target),
        named("when", when, origin),
        named("unless", unless, origin),
        named("do", do, origin),
        deadline,
        relative,
        origin,
    )
    if target is None and not move.do:
        raise MachineError(origin, "a move that stays in its phase needs an action; add do= or go=")
    if target is None and not (move.when or move.unless or deadline):
        raise MachineError(origin, "a move that stays in its phase needs a guard, or it would never stop")
    return move
