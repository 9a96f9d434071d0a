"""The phase machines, and where one set stands in each."""

from typing import Any

from werkzeug.exceptions import NotFound

from arcfold.console.sources.all import Visit
from arcfold.console.views.query import Data, Query, missing, set_key, text
from arcfold.report.words import timestamp
from events.objects import Kind
from specs.fold.state import State
from specs.machines import MACHINES, RUN_ORDER, display_order
from statemachine import Machine

MOST_SUBJECTS = 5

_IN_ORDER = sorted(MACHINES, key=lambda each: display_order(each.name))
_KINDS = {machine.name: kind for kind, machine in RUN_ORDER}

# By phase: who is in it, and since when. 0 is since ever.
_Present = dict[str, list[tuple[float, str]]]


def machines(visit: Visit, query: Query, machine: str = Kind.SET) -> Data:
    chosen = next((each for each in MACHINES if each.name == machine), None)
    if not chosen:
        raise NotFound(f"There is no machine {machine[:60]!r}. The page Machines lists them.")
    key, state = text(query, "set"), None
    if key:
        tail = visit.tail(set_key(key))
        if not tail and visit.glances is not None and not visit.is_partial:
            raise missing(visit, f"Redis has no log of {key}. Only a set that arcfold runs has phases.")
        state = tail.history.fold.state if tail else None
    present = _present(chosen, state)
    return {
        "set": key,
        "sets": sorted(key for key, each in (visit.glances or {}).items() if each.row),
        "machines": [
            {"name": each.name, "now": {phase: len(its) for phase, its in _present(each, state).items()}}
            for each in _IN_ORDER
        ],
        "name": chosen.name,
        "doc": chosen.doc,
        "inTheLog": chosen.name in _KINDS,
        "phases": [
            {
                "name": phase.name,
                "doc": phase.doc,
                "final": phase.final,
                "call": phase.call.__name__ if phase.call else None,
                "waitsFor": phase.waits_for or None,
                "count": len(present.get(phase.name, ())),
                "subjects": [
                    {"name": name, "since": timestamp(since) if since else None}
                    for since, name in sorted(present.get(phase.name, ()))[:MOST_SUBJECTS]
                ],
                "moves": [
                    {
                        "when": move.label,
                        "to": move.target,
                        "timed": move.deadline is not None,
                        "do": [action.__name__ for action in move.do],
                    }
                    for move in phase.moves
                ],
            }
            for phase in chosen.phases.values()
        ],
    }


def _present(machine: Machine[Any], state: State | None) -> _Present:
    """A machine that has not moved yet is in its first phase, and has no track."""
    if not state or machine.name not in _KINDS:
        return {}
    children = {
        Kind.RUNNER: state.runners,
        Kind.RUNNER_SET: state.runner_sets,
        Kind.LISTENER: state.listeners,
    }
    subjects: Any = children.get(_KINDS[machine.name] or Kind.SET, [state.name] if state.set else [])
    present: _Present = {}
    for name in subjects:
        track = state.track(machine.name, name)
        phase, since = (track.phase, track.since) if track else (machine.initial, 0.0)
        present.setdefault(phase, []).append((since, name))
    return present
