import pytest

from sandbox import Sandbox
from specs.kube.crds import crds


@pytest.fixture(scope="session")
def box():
    """One real control plane for the whole run, where the controller has the rights of ARC and no more."""
    with Sandbox(crds=crds(), audit=True) as sandbox:
        yield sandbox
