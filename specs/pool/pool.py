"""A shared pool. It has a log of its own, which holds its sets' claims and its grants."""

from collections import Counter

from msgspec.structs import replace

from events.pools import PoolClaim, PoolGrant
from specs.fold.calls import Effects
from specs.fold.state import Member
from specs.fold.views import View, present
from specs.pool.phases import POOL
from specs.pool.phases import PoolPhase as P
from specs.pool.queries import grant_id, is_counted
from specs.pool.shares import Shares
from specs.scale_set.options import settings_of
from statemachine import Machine, Phase, at, go, stay

ASK_AGAIN_S = 30.0


def every_set_is_counted(v: View) -> bool:
    return all(is_counted(v.state, member) for member in v.state.members.values())


def grants_are_due(v: View) -> bool:
    return bool(_grants(v))


def time_to_ask(v: View) -> float | None:
    return min((_due_at(member) for member in _uncounted(v).values()), default=None)


def ask_for_claims(v: View) -> Effects:
    due = sorted(key for key, member in _uncounted(v).items() if _due_at(member) <= v.now)
    for offset, key in enumerate(due):
        yield PoolGrant(v.state.name, key, grant_id(v.state, offset))


def grant(v: View) -> Effects:
    yield from _grants(v)


def _uncounted(v: View) -> dict[str, Member]:
    return {key: member for key, member in v.state.members.items() if not is_counted(v.state, member)}


def _due_at(member: Member) -> float:
    return member.granted_at + ASK_AGAIN_S if member.grant else 0.0


def _unanswered(member: Member) -> PoolGrant | None:
    return member.grant if member.grant and member.grant.id != present(member.claim).heard else None


def _grants(v: View) -> list[PoolGrant]:
    """A set has at most one grant that it has not answered, and that one counts as used."""
    members, size = v.state.members, settings_of(v.state).pools.get(v.state.name, 0)
    claims = [_as_granted(members[key]) for key in sorted(members)]
    shares = Shares(size, claims, v.now)
    free = size - sum(claim.held * claim.units for claim in claims)
    more: Counter[str] = Counter()
    for claim in shares.order:
        if (free := free - claim.units) < 0:
            break
        more[claim.set_key] += 1
    grants: list[PoolGrant] = []
    for claim in claims:
        key, share = claim.set_key, shares.of[claim.set_key]
        keep = share if size and claim.serving > share else None
        if (more[key] or keep is not None) and not _unanswered(members[key]):
            grants.append(PoolGrant(v.state.name, key, grant_id(v.state, len(grants)), more[key], keep))
    return grants


def _as_granted(member: Member) -> PoolClaim:
    claim, pending = present(member.claim), _unanswered(member)
    if not pending or not pending.more:
        return claim
    more = pending.more
    return replace(claim, held=claim.held + more, serving=claim.serving + more, waits=claim.waits[more:])


POOL_MACHINE = Machine[View](
    POOL,
    "Grants a pool's places: to waiting jobs before warm runners, then by priority, then in fair shares.",
    Phase(
        P.COUNTING,
        "Some set has not said what it holds, as after a loss of the log, so nothing is granted.",
        go(P.GRANTING, when=every_set_is_counted),
        at(time_to_ask, do=ask_for_claims),
    ),
    Phase(
        P.GRANTING,
        "Free places are granted, and runners without a job yield to waiting jobs.",
        go(P.COUNTING, unless=every_set_is_counted),
        stay(when=grants_are_due, do=grant),
        waits_for="a claim",
    ),
)
