from tests.runtime.conftest import server, store, workspace
from tests.world import make_world, world

__all__ = ["make_world", "server", "store", "workspace", "world"]
