"""What the state says of a set's place in a pool, and of a pool's members."""

from typing import NamedTuple

from specs.fold.state import Member, State
from specs.kube import names
from specs.scale_set.options import annotation, number, settings_of


class Membership(NamedTuple):
    pool: str
    size: int
    units: int
    priority: int


def names_a_pool(state: State) -> bool:
    return annotation(state, names.POOL).strip() != ""


def membership(state: State) -> Membership | None:
    """None also if the pool is unknown, or too small for one runner."""
    pool = annotation(state, names.POOL).strip()
    if not pool:
        return None
    size, units = settings_of(state).pools.get(pool, 0), number(state, names.POOL_UNITS) or 1
    return Membership(pool, size, units, number(state, names.PRIORITY) or 0) if units <= size else None


def pool_problem(state: State) -> str:
    if not names_a_pool(state) or membership(state):
        return ""
    pool, pools = annotation(state, names.POOL).strip(), settings_of(state).pools
    if pool in pools:
        return f"annotation {names.POOL_UNITS}: lower it, since pool {pool} has {pools[pool]} place(s)"
    known = f"name one of {', '.join(sorted(pools))}, or " if pools else ""
    return f"annotation {names.POOL}: there is no pool {pool[:63]!r}: {known}declare it with --shared-pool"


def places_left(state: State) -> int:
    """Runners that the set may launch as far as a pool goes."""
    if not names_a_pool(state):
        return names.UNBOUNDED
    member = membership(state)
    return state.unused_places if member and member.pool in state.claims else 0


def grant_id(state: State, offset: int) -> str:
    return f"{state.epoch}-{state.names_made + offset}"


def is_counted(state: State, member: Member) -> bool:
    """Its claim answers a grant of this epoch, so it covers all that earlier epochs have granted."""
    return member.claim is not None and member.claim.heard.startswith(f"{state.epoch}-")
