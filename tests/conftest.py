import gc

import pytest

from sandbox import Sandbox
from specs.kube.crds import crds


@pytest.fixture(scope="session")
def box():
    """One real control plane for the whole run, where the controller has the rights of ARC and no more."""
    with Sandbox(crds=crds(), audit=True) as sandbox:
        yield sandbox


def pytest_collection_finish():
    """Or each collection of garbage would walk all the modules and tests."""
    gc.freeze()
    gc.set_threshold(50_000)
