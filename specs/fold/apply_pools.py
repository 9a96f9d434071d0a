"""Applies what a pool and its sets tell each other: in the sender's state, and in the addressee's."""

from events.pools import PoolClaim, PoolGrant, PoolListed, PoolMessage
from specs.fold.state import Member, State
from specs.pool.queries import is_counted


def sent(state: State, message: PoolMessage) -> None:
    if isinstance(message, PoolGrant):
        member = state.members[message.set_key]
        member.grant, member.granted_at = message, state.now
        state.names_made += 1
    elif message.units:
        state.claims[message.pool] = message
    else:
        state.grants.pop(message.pool, None)
        if state.claims.pop(message.pool, None):
            state.unused_places = 0


def heard(state: State, fact: PoolMessage | PoolListed) -> None:
    match fact:
        case PoolGrant():
            state.grants[fact.pool] = fact
            state.unused_places += fact.more if fact.pool in state.claims else 0
        case PoolClaim(units=0):
            state.members.pop(fact.set_key, None)
        case PoolClaim():
            member = state.members.setdefault(fact.set_key, Member())
            member.claim = fact
            if not is_counted(state, member):  # whatever was sent may have gone with the set's epoch
                member.grant = None
        case PoolListed():
            state.members |= {key: Member() for key in fact.members if key not in state.members}
