"""No machine declares a move that the scenarios never take."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.machines.ledger import VARIABLE


@pytest.mark.timeout(900)
def test_every_declared_move_is_taken(ledger, request, tmp_path):
    """The scenarios that this run has not finished, for whatever reason, are run here."""
    here = Path(__file__)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    rest = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", here.parent, f"--ignore={here}", f"--basetemp={tmp_path}"],
        cwd=request.config.rootpath,
        env={**environment, VARIABLE: str(ledger.folder)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert rest.returncode == 0, rest.stdout[-5000:] + rest.stderr
    missed = ledger.not_taken()
    assert not missed, "\n".join(["Take these moves in a scenario, or delete them:", *missed])
