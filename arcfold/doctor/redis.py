"""The checks on Redis. They leave no key of their own."""

import secrets
from contextlib import closing

from redis import RedisError

from arcfold.doctor.checks import Checklist, Finding, Status
from events import log as event_log
from events.log import fitness

# With a shebang, a full or read-only server refuses the script as it refuses the controller's.
_TRY_WRITING = """#!lua
redis.call('XADD', KEYS[1], '*', 'check', '')
redis.call('DEL', KEYS[1])
"""

REDIS = Checklist[str]()


@REDIS.check(
    "redis",
    cost="The controller would not start, or could record nothing, so no job would run",
    fix="Point REDIS_URL at one writable Redis 7 or later with free memory, and a login with enough rights",
)
def _redis(url: str) -> Finding:
    try:
        store = event_log.connect(url)
    except event_log.RedisProblem as problem:
        return Finding(Status.FAIL, str(problem))
    with closing(store):
        where = f"Redis at {store.server.address}"
        try:
            fitness.check(store.server, store.redis)
            store.redis.eval(_TRY_WRITING, 1, f"arcfold:doctor:{secrets.token_hex(8)}")
        except event_log.RedisProblem as problem:
            return Finding(Status.FAIL, str(problem))
        except RedisError as error:
            return Finding(Status.FAIL, f"{where} refuses a write: {store.server.describe(error)}")
    return Finding(Status.PASS, f"{where} takes scripts, writes and messages")


@REDIS.check(
    "redis-eviction",
    needs="redis",
    cost="When Redis is full it drops leases or logs without a word, and scale sets stall",
    fix="Set maxmemory-policy to noeviction",
)
def _eviction(url: str) -> Finding:
    try:
        with closing(event_log.connect(url)) as store:
            policy = fitness.eviction_policy(store.redis)
    except (event_log.RedisProblem, RedisError):
        policy = None
    if policy is None:
        return Finding(Status.SKIP, "Redis does not tell its maxmemory-policy")
    return Finding(Status.PASS if policy == "noeviction" else Status.WARN, f"maxmemory-policy is {policy}")
