"""Finds mistakes in a well-formed machine by reading its table.

Guards are opaque: each may be true or false, whatever the others are. Only a guard and its own negation are
known to exclude each other.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from statemachine.dsl import Move, Phase
from statemachine.gate import Gate
from statemachine.machine import Machine

# A guard, or a deadline having passed, and the value that it must have.
Conditions = Mapping[object, bool]


class Finding(NamedTuple):
    origin: str
    check: str
    problem: str

    def __str__(self) -> str:
        return f"{self.origin}: {self.check}: {self.problem}"


def check(machine: Machine[Any], beside: Iterable[Machine[Any]] = ()) -> list[Finding]:
    """The gates of the machines `beside` it bind this one too."""
    checks = (_unreachable_phases, _shadowed_moves, _silent_waits, _stuck_deletions)
    gates = filter(None, dict.fromkeys(each.gate for each in (machine, *beside)))
    return [
        *(finding for find in checks for finding in find(machine)),
        *(finding for gate in gates for finding in _ways_around(gate, machine)),
    ]


def _unreachable_phases(machine: Machine[Any]) -> Iterator[Finding]:
    reachable = _reachable(machine.initial, _successors(machine, {}))
    for phase in machine.phases.values():
        if phase.name not in reachable:
            yield Finding(
                phase.origin,
                "unreachable",
                f"nothing leads from {machine.initial} to phase {phase.name} of {machine.name}; "
                "add a move to it, or remove it",
            )


def _shadowed_moves(machine: Machine[Any]) -> Iterator[Finding]:
    for phase in machine.phases.values():
        for index, move in enumerate(phase.moves):
            earlier = phase.moves[:index]
            if _can_be_taken(move, earlier, {}):
                continue
            winner = next((other for other in earlier if not _can_be_taken(move, [other], {})), None)
            if not _can_be_taken(move, [], {}):
                why = "it needs a guard to be both true and false"
            elif winner:
                why = f"`{winner.label}` on line {winner.origin.rpartition(':')[2]} always comes first"
            else:
                why = "the moves above it leave it no case"
            yield Finding(
                move.origin,
                "shadowed",
                f"`{move.label}` in phase {phase.name} of {machine.name} is never taken: {why}",
            )


def _silent_waits(machine: Machine[Any]) -> Iterator[Finding]:
    for phase in machine.phases.values():
        if waits(phase) and not phase.waits_for and not any(move.deadline for move in phase.moves):
            yield Finding(
                phase.origin,
                "silent wait",
                f"phase {phase.name} of {machine.name} can wait forever; add a deadline, or waits_for=",
            )


def waits(phase: Phase[Any]) -> bool:
    """Whether in some case no move leads on at once. A call is always answered, so it is no wait."""
    leading_on = [move for move in phase.moves if move.target is not None]
    return not phase.final and not _one_always_holds(_conditions_of(leading_on), {})


def _stuck_deletions(machine: Machine[Any]) -> Iterator[Finding]:
    if not machine.deletion:
        return
    successors = _successors(machine, dict.fromkeys(machine.deletion, True))
    guards = " and ".join(guard.__name__ for guard in machine.deletion)
    for phase in machine.phases.values():
        if not any(machine.phases[name].final for name in _reachable(phase.name, successors)):
            yield Finding(
                phase.origin,
                "stuck deletion",
                f"with {guards}, nothing leads from phase {phase.name} of {machine.name} to a final phase",
            )


def _ways_around(gate: Gate[Any], machine: Machine[Any]) -> Iterator[Finding]:
    """Walks the pairs of a phase and whether the gate is shut in it, and keeps the way to each."""
    ways: dict[tuple[str, bool], tuple[str, ...]] = {(machine.initial, True): (machine.initial,)}
    frontier = list(ways)
    while frontier:
        name, was_shut = here = frontier.pop(0)
        phase = machine.phases[name]
        for index, move in enumerate(phase.moves):
            shut = was_shut and _can_be_taken(move, phase.moves[:index], {}, _proofs_in(gate, phase))
            call = machine.phases[move.target].call if move.target else None
            actions, target = (*move.do, call), move.target or name
            if shut and (action := next((each for each in gate.protects if each in actions), None)):
                yield Finding(
                    move.origin,
                    "open gate",
                    f"`{move.label}` in phase {name} of {machine.name} runs {action.__name__} without a "
                    f"proof, by way of {' > '.join(ways[here])}; but {gate.doc}",
                )
            elif (there := (target, shut or any(each in actions for each in gate.shut_by))) not in ways:
                ways[there] = (*ways[here], target)
                frontier.append(there)


def _proofs_in(gate: Gate[Any], phase: Phase[Any]) -> list[Conditions]:
    return [
        {
            **dict.fromkeys(proof.when, True),
            **dict.fromkeys(proof.unless, False),
            **({(proof.at, False): True} if proof.at else {}),
        }
        for proof in gate.proofs
        if proof.where is None or proof.where in (phase.name, phase.call)
    ]


def _successors(machine: Machine[Any], given: Conditions) -> dict[str, set[str]]:
    return {
        phase.name: {
            move.target
            for index, move in enumerate(phase.moves)
            if move.target is not None and _can_be_taken(move, phase.moves[:index], given)
        }
        for phase in machine.phases.values()
    }


def _reachable(start: str, successors: Mapping[str, set[str]]) -> set[str]:
    found, frontier = {start}, [start]
    while frontier:
        new = successors[frontier.pop()] - found
        found |= new
        frontier += new
    return found


def _can_be_taken(
    move: Move[Any], earlier: Iterable[Move[Any]], given: Conditions, without: Sequence[Conditions] = ()
) -> bool:
    excluded = [*_conditions_of(earlier), *without]
    return any(
        _agree(needed, given) and not _one_always_holds(excluded, {**given, **needed})
        for needed in _conditions_of([move])
    )


def _conditions_of(moves: Iterable[Move[Any]]) -> list[Conditions]:
    """Leaves out the moves that contradict themselves."""
    return [
        {
            **dict.fromkeys(move.when, True),
            **dict.fromkeys(move.unless, False),
            **({(move.deadline, move.relative): True} if move.deadline else {}),
        }
        for move in moves
        if set(move.when).isdisjoint(move.unless)
    ]


def _agree(conditions: Conditions, given: Conditions) -> bool:
    return all(given.get(term, value) == value for term, value in conditions.items())


def _one_always_holds(alternatives: Sequence[Conditions], given: Conditions) -> bool:
    possible = [conditions for conditions in alternatives if _agree(conditions, given)]
    if not possible:
        return False
    open_terms = min(([term for term in conditions if term not in given] for conditions in possible), key=len)
    return not open_terms or all(
        _one_always_holds(possible, {**given, open_terms[0]: value}) for value in (False, True)
    )
