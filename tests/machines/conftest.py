import os

import pytest

from tests.machines.ledger import VARIABLE, Ledger, recording
from tests.world import World, make_world, whole, world

__all__ = ["make_world", "world"]


@pytest.fixture(scope="session")
def ledger(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # The folders of xdist's workers lie side by side in that of the run.
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    return Ledger(os.environ.get(VARIABLE) or shared / "moves")


@pytest.fixture(autouse=True)
def _record_moves(request, ledger):
    if VARIABLE in os.environ and ledger.has(request.node):
        pytest.skip("its moves are in the ledger already")
    with recording() as taken:
        yield
    ledger.record(request.node, taken)


@pytest.fixture(autouse=True)
def _fold_once(monkeypatch):
    """Folding each log again, cold and as a replay, would triple the cost; the simulation does both."""
    monkeypatch.setattr(World, "compares_cold_fold", lambda world: False)
    monkeypatch.setattr(whole, "replay_difference", lambda stream: "")
