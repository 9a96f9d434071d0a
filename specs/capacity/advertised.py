"""The capacity that GitHub is told, and why it is below the maximum."""

from specs.fold.views import Picture
from specs.pool.phases import MEMBERSHIP, MembershipPhase
from specs.pool.queries import membership, names_a_pool
from specs.scale_set.options import is_paused


def advertised(p: Picture, maximum: int) -> int:
    if is_paused(p.state):
        return 0
    limit = limit_on_capacity(p)
    return maximum + p.load.extra_capacity if limit is None else min(limit, maximum) + p.load.placeless


def limit_on_capacity(p: Picture) -> int | None:
    load, state = p.load, p.state
    if load.is_narrowed:
        # With no place for its probe, only a job would get it one.
        lacks_a_place = any(claim.serving <= load.servable for claim in state.claims.values())
        return load.servable + lacks_a_place
    if not names_a_pool(state):
        return None
    if not (member := membership(state)):
        return load.servable
    # One more than it can run, since a set hears of no job beyond its capacity.
    is_crowded = state.phase(MEMBERSHIP) == MembershipPhase.CROWDED
    return (load.capacity if is_crowded else member.size // member.units) + 1
