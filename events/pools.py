"""What a shared pool and its sets tell each other. Each is an effect in one log, and a fact in another."""

from events.base import Tagged

# No Kubernetes namespace can have this name, so a pool's log is never taken for a set's.
POOLS = "_pools"


class PoolClaim(Tagged, frozen=True):
    """What a set holds and asks for, in runners."""

    pool: str
    set_key: str
    heard: str = ""  # the id of the last grant
    units: int = 0  # places that one runner takes; 0 from a set that is not in the pool
    priority: int = 0
    held: int = 0  # that have or may get a live pod
    serving: int = 0  # of those, the ones that are not on their way out
    needed: int = 0  # for jobs that wait or run
    wanted: int = 0  # with the warm ones
    waits: tuple[float, ...] = ()  # since when each job that has no place has waited, oldest first
    probes: bool = False  # it cannot recover without one more runner


class PoolGrant(Tagged, frozen=True):
    """A place is granted for one runner, and returns to the pool with it. An empty grant asks for a claim."""

    pool: str
    set_key: str
    id: str
    more: int = 0  # runners that the set may launch
    keep: int | None = None  # runners beyond this that have no job must go


class PoolListed(Tagged, frozen=True):
    """The sets that name this pool, as the watcher has listed them."""

    members: tuple[str, ...] = ()


PoolMessage = PoolClaim | PoolGrant


def is_pool(key: str) -> bool:
    return key.startswith(f"{POOLS}/")


def addressee(message: PoolMessage) -> str:
    """The key of the log that it is appended to."""
    return f"{POOLS}/{message.pool}" if isinstance(message, PoolClaim) else message.set_key
