from tests.world import make_world, world

__all__ = ["make_world", "world"]
