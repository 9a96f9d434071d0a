"""Which moves each scenario took, kept in files so that several test processes can share the record."""

import hashlib
import json
from pathlib import Path

from specs.machines import MACHINES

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


class Ledger:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def has(self, test):
        return self._page(test).exists()

    def record(self, test, moves):
        draft = self.folder / f"{self._page(test).stem}.draft-{id(self)}"
        draft.write_text(json.dumps([_PLACES[move] for move in moves]))
        draft.replace(self._page(test))

    def not_taken(self):
        taken = {
            tuple(place) for page in self.folder.glob("*.json") for place in json.loads(page.read_text())
        }
        return [
            f"{move.origin}: {machine}, {phase} -> {move.target or phase} ({move.label})"
            for (machine, phase, index), move in DECLARED.items()
            if (machine, phase, index) not in taken
        ]

    def _page(self, test):
        return self.folder / f"{hashlib.sha256(f'{test.path.name}::{test.name}'.encode()).hexdigest()}.json"
