"""Which moves each scenario took, kept in files so that several test processes can share the record."""

import hashlib
import json
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from specs.fold.engine import Fold
from specs.listener.poller import POLLER_MACHINE
from specs.machines import MACHINES
from specs.status.lookout import LOOKOUT_MACHINE
from statemachine import Taken

# Set for a run that only completes the ledger of another.
VARIABLE = "MOVE_LEDGER"

# One move can serve several phases, and must be taken from each.
DECLARED = {
    (machine.name, phase.name, index): move
    for machine in MACHINES
    for phase in machine.phases.values()
    for index, move in enumerate(phase.moves)
}
_PLACES = {
    (machine, phase, move): (machine, phase, index) for (machine, phase, index), move in DECLARED.items()
}


@contextmanager
def recording():
    """Gives the keys in `DECLARED` of the moves that are taken meanwhile."""
    taken = set()

    def record(*move):
        taken.add(_PLACES[move])

    def recording_step(name, step, state):
        if isinstance(outcome := step(state), Taken):
            record(name, state.phase, outcome.move)
        return outcome

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Fold, "on_move", record)
        for machine in (POLLER_MACHINE, LOOKOUT_MACHINE):
            patch.setattr(machine, "step", partial(recording_step, machine.name, machine.step))
        yield taken


def others(taken):
    return [
        f"{move.origin}: {machine}, {phase} -> {move.target or phase} ({move.label})"
        for (machine, phase, index), move in DECLARED.items()
        if (machine, phase, index) not in taken
    ]


class Ledger:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def has(self, test):
        return self._page(test).exists()

    def record(self, test, moves):
        draft = self.folder / f"{self._page(test).stem}.draft-{id(self)}"
        draft.write_text(json.dumps(list(moves)))
        draft.replace(self._page(test))

    def not_taken(self):
        pages = self.folder.glob("*.json")
        return others({tuple(place) for page in pages for place in json.loads(page.read_text())})

    def _page(self, test):
        return self.folder / f"{hashlib.sha256(f'{test.path.name}::{test.name}'.encode()).hexdigest()}.json"
