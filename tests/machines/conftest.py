import os
from functools import partial

import pytest

from specs.fold.engine import Fold
from specs.listener.poller import POLLER_MACHINE
from specs.status.lookout import LOOKOUT_MACHINE
from statemachine import Taken
from tests.machines.ledger import VARIABLE, Ledger
from tests.world import World, make_world, whole, world

__all__ = ["make_world", "world"]


@pytest.fixture(scope="session")
def ledger(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # The folders of xdist's workers lie side by side in that of the run.
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    return Ledger(os.environ.get(VARIABLE) or shared / "moves")


@pytest.fixture(autouse=True)
def _record_moves(request, ledger, monkeypatch):
    if VARIABLE in os.environ and ledger.has(request.node):
        pytest.skip("its moves are in the ledger already")
    taken = set()
    monkeypatch.setattr(Fold, "on_move", lambda *move: taken.add(move))

    def recording_step(name, step, state):
        if isinstance(outcome := step(state), Taken):
            taken.add((name, state.phase, outcome.move))
        return outcome

    for machine in (POLLER_MACHINE, LOOKOUT_MACHINE):
        monkeypatch.setattr(machine, "step", partial(recording_step, machine.name, machine.step))
    yield
    ledger.record(request.node, taken)


@pytest.fixture(autouse=True)
def _fold_once(monkeypatch):
    """Folding each log again, cold and as a replay, would triple the cost; the simulation does both."""
    monkeypatch.setattr(World, "compares_cold_fold", lambda world: False)
    monkeypatch.setattr(whole, "replay_difference", lambda stream: "")
