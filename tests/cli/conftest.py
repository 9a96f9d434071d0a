import pytest

from sandbox import Sandbox
from specs.kube.crds import crds


@pytest.fixture(scope="package")
def box():
    """Not the one that other packages share: some of these tests replace its CRDs."""
    with Sandbox(crds=crds()) as box:
        yield box
