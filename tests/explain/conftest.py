from tests.e2e.conftest import stage
from tests.world import world

__all__ = ["stage", "world"]
