"""What a set claims of its pool."""

from msgspec.structs import replace

from events.pools import PoolClaim
from specs.capacity.counts import Tag
from specs.capacity.phases import HEALTH, HealthPhase
from specs.fold.views import Picture, once_per_picture
from specs.pool.queries import membership
from specs.runner_set.phases import ROLLOUT, RolloutPhase
from specs.scale_set.options import is_paused
from specs.scale_set.queries import is_winding_down

MOST_WAITS = 64


@once_per_picture
def claim_of(p: Picture) -> PoolClaim | None:
    state, count = p.state, p.counts.count
    if not state.set:  # it was removed by force, and its pods may still live
        last = next(iter(state.claims.values()), None) if count(Tag.SLOT) else None
        heard = state.grants[last.pool].id if last and last.pool in state.grants else ""
        return last and replace(
            last, heard=heard, held=count(Tag.SLOT), serving=0, probes=False, needed=0, wanted=0, waits=()
        )
    if not (member := membership(state)):
        return None
    load, unused, grant = p.load, state.unused_places, state.grants.get(member.pool)
    # Runners that the pool cannot have back, beyond those for assigned jobs.
    kept = count(Tag.HAS_JOB) - count(Tag.BUSY) + count(Tag.CANDIDATE)
    runners = load.capacity + kept
    # The canary of a rollout asks as a job would, since no warm runner can stand in for it.
    with_canary = runners + 1 if state.phase(ROLLOUT) == RolloutPhase.WAITING and not is_paused(state) else 0
    lacks_a_probe = not (count(Tag.PROBE) or count(Tag.QUOTA))
    most = min(load.maximum, runners + lacks_a_probe) if _launches_singly(p) else load.maximum
    # Of the pods that do not start, all but one yield to jobs that can run.
    for_jobs = min(load.for_jobs, load.servable + 1) if load.is_narrowed else load.for_jobs
    needed = max(min(for_jobs + kept, most), min(with_canary, load.maximum), count(Tag.BUSY) + kept)
    will_probe = _launches_singly(p) and not is_paused(state)
    wanted = max(most if will_probe else min(load.target + kept, most), needed, runners)
    if is_winding_down(state):  # it launches nothing more
        needed, wanted = min(needed, runners), runners
    waits, probes = _waits(p, needed - runners - unused), load.is_narrowed or _launches_singly(p)
    if probes:  # each try is a turn, or jobs that cannot run would be the oldest for ever
        tried_at = max(state.room_freed_at, state.streak.last_at if state.streak else 0.0)
        waits = tuple(max(since, tried_at) for since in waits)
    return PoolClaim(
        member.pool,
        f"{state.namespace}/{state.name}",
        grant.id if grant else "",
        member.units,
        member.priority,
        count(Tag.SLOT) + unused,
        runners + unused,
        needed,
        wanted,
        waits,
        probes,
    )


def _launches_singly(p: Picture) -> bool:
    """It must not take more places than its one probe can use."""
    return p.state.phase(HEALTH) not in ("", HealthPhase.HEALTHY) or p.counts.count(Tag.QUOTA) > 0


def _waits(p: Picture, lacking: int) -> tuple[float, ...]:
    """The oldest jobs get the runners that there are. Those that no message has named are older still."""
    demand = p.state.demand
    unnamed = [demand.unnamed_since] * min(lacking, MOST_WAITS) if demand.unnamed_since else []
    return tuple([*unnamed, *demand.waiting.values()][-lacking:][:MOST_WAITS]) if lacking > 0 else ()
