"""A set's side of a shared pool: it tells the pool what it holds and needs, and yields when told to."""

from events.notes import DismissRunners, ReturnPlaces
from events.pools import PoolClaim
from specs.capacity.idle_audit import jobs_wait
from specs.capacity.scaling import first_to_go
from specs.fold.calls import Effects
from specs.fold.views import View, present
from specs.pool.claims import claim_of
from specs.pool.phases import MEMBERSHIP
from specs.pool.phases import MembershipPhase as P
from statemachine import Machine, Phase, at, go, stay

CROWDED_AFTER_S = 120.0
CLEAR_AFTER_S = 10.0


def is_in_a_pool(v: View) -> bool:
    return claim_of(v.picture) is not None


def another_pool_counts_it(v: View) -> bool:
    return bool(v.state.claims or v.state.grants) and bool(_other_pools(v))


def holds_too_much(v: View) -> bool:
    return any(_excess(v))


def claim_has_changed(v: View) -> bool:
    claim = _claim(v)
    return claim != v.state.claims.get(claim.pool)


def jobs_lack_a_place(v: View) -> bool:
    return bool(_claim(v).waits)


def crowded_time(v: View) -> float:
    return _claim(v).waits[0] + min(CROWDED_AFTER_S, v.deadlines.job_wait_limit)


def clear_time(v: View) -> float:
    """GitHub assigns the next job of its queue within moments."""
    return max(v.state.demand.last_start_at, v.state.demand.last_withdrawal_at) + CLEAR_AFTER_S


def leave_other_pools(v: View) -> Effects:
    for pool in _other_pools(v):
        yield PoolClaim(pool, f"{v.state.namespace}/{v.state.name}")


def yield_places(v: View) -> Effects:
    unused, runners = _excess(v)
    if unused:
        yield ReturnPlaces(unused)
    if runners:
        yield DismissRunners(runners, "its pool needs the place")


def send_claim(v: View) -> Effects:
    yield _claim(v)


def _claim(v: View) -> PoolClaim:
    return present(claim_of(v.picture))


def _other_pools(v: View) -> list[str]:
    claim = claim_of(v.picture)
    return sorted({*v.state.claims, *v.state.grants} - {claim.pool if claim else ""})


def _excess(v: View) -> tuple[int, tuple[str, ...]]:
    """Unused places and runners that it no longer wants, or that a new grant takes back."""
    claim, limit = _claim(v), _claim(v).wanted
    grant, last = v.state.grants.get(claim.pool), v.state.claims.get(claim.pool)
    if grant and grant.keep is not None and last and last.heard != grant.id:
        limit = min(limit, max(grant.keep, claim.needed))
    excess = max(0, claim.serving - limit)
    unused = min(excess, v.state.unused_places)
    return unused, first_to_go(v, with_probes=True)[: excess - unused] if excess > unused else ()


_LEAVE = stay(when=another_pool_counts_it, do=leave_other_pools)
_KEEP_IN_STEP = (
    _LEAVE,
    go(P.OUTSIDE, unless=is_in_a_pool),
    stay(when=holds_too_much, do=yield_places),
    stay(when=claim_has_changed, do=send_claim),
)

MEMBERSHIP_MACHINE = Machine[View](
    MEMBERSHIP,
    "Claims places of the pool that `arcfold/pool` names. No runner is launched without one.",
    Phase(
        P.OUTSIDE,
        "The set is in no pool.",
        _LEAVE,
        go(P.SHARING, when=is_in_a_pool),
        waits_for="the annotation",
    ),
    Phase(
        P.SHARING,
        "GitHub is told one job more than the pool can run.",
        *_KEEP_IN_STEP,
        at(crowded_time, go=P.CROWDED, when=jobs_lack_a_place),
    ),
    Phase(
        P.CROWDED,
        "A job has waited long, so GitHub is told one more than the set has; Ready says PodsRefused.",
        *_KEEP_IN_STEP,
        at(clear_time, go=P.SHARING, unless=(jobs_lack_a_place, jobs_wait)),
        waits_for="a place",
    ),
)
