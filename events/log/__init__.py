"""The log on Redis: one stream per scale set, and the leases, claims and wake-ups around it."""

from events.log.connection import RedisProblem
from events.log.store import Store, connect

__all__ = ["RedisProblem", "Store", "connect"]
