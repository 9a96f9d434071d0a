"""Finds out from their code which machines read the phases of which others."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from specs.capacity.counts import Counts
from specs.capacity.demand import Load
from specs.machines import RUN_ORDER
from specs.runner.context import context_of
from specs.scale_set.desired import plan_of
from statemachine import Machine

# The figures that a view works out, by the name under which guards ask for them.
_FIGURES: dict[str, Callable[..., Any]] = {
    "counts": Counts.update,
    "load": Load.__init__,
    "plan": plan_of,
    "context": context_of,
}
_NAMES = [machine.name for _, machine in RUN_ORDER]


def rows() -> Iterator[tuple[str, str, str]]:
    """The name, the file and what it reads, of each machine in the order of the fold, then of each figure."""
    for _, machine in RUN_ORDER:
        yield (
            machine.name,
            _link(machine.origin.rpartition(":")[0]),
            _reads(machine.name, _functions(machine)),
        )
    for name, function in _FIGURES.items():
        yield f"*{name}*", _link(inspect.getfile(function)), _reads(name, [function])


def _link(file: str) -> str:
    path = "/".join(Path(file).parts[-2:])
    return f"[{path}]({path})"


def _functions(machine: Machine[Any]) -> Iterator[Any]:
    for phase in machine.phases.values():
        yield phase.call
        for move in phase.moves:
            yield from (*move.when, *move.unless, *move.do, move.deadline)


def _reads(own: str, functions: Iterable[Any]) -> str:
    """Follows calls within `specs`. Code names a machine by the constant in its folder's `phases.py`."""
    waiting, seen, found = list(functions), set(), set()
    while waiting:
        function = waiting.pop()
        function = inspect.unwrap(function) if inspect.isfunction(function) else function
        if (
            not inspect.isfunction(function)
            or function in seen
            or not function.__module__.startswith("specs.")
        ):
            continue
        seen.add(function)
        names = set(_names_in(function.__code__))
        scopes = [function.__globals__]
        scopes += [vars(each) for name in names if isinstance(each := scopes[0].get(name), ModuleType)]
        used = [scope[name] for scope in scopes for name in names if name in scope]
        waiting += [*used, *(each for group in used if isinstance(group, tuple) for each in group)]
        found |= {each for each in used if type(each) is str} | (names & _FIGURES.keys())
    found.discard(own)
    machines = [name for name in _NAMES if name in found]
    return ", ".join([*machines, *(f"*{name}*" for name in _FIGURES if name in found)])


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
