"""The checks on Redis. They leave no key of their own."""

import secrets
from contextlib import closing

from redis import RedisError

from arcfold.doctor.checks import Checklist, Finding, Status
from events import log as event_log
from events.log.scripts import SESSIONS_CHANNEL

# With a shebang, a full or read-only server refuses the script as it refuses the controller's.
_TRY_WRITING = """#!lua
redis.call('XADD', KEYS[1], '*', 'check', '')
redis.call('DEL', KEYS[1])
return redis.acl_check_cmd('PUBLISH', ARGV[1], '') and redis.acl_check_cmd('SUBSCRIBE', ARGV[1])
"""

REDIS = Checklist[str]()


@REDIS.check(
    "redis",
    cost="The controller would not start, or could record nothing, so no job would run",
    fix="Point REDIS_URL at a writable Redis 7 or later with free memory, and a login with all rights",
)
def _redis(url: str) -> Finding:
    try:
        store = event_log.connect(url)
    except event_log.RedisProblem as problem:
        return Finding(Status.FAIL, str(problem))
    with closing(store):
        where = f"Redis at {store.server.address}"
        try:
            key = f"arcfold:doctor:{secrets.token_hex(8)}"
            may_publish = store.redis.eval(_TRY_WRITING, 1, key, SESSIONS_CHANNEL)
        except RedisError as error:
            return Finding(Status.FAIL, f"{where} refuses a write: {store.server.describe(error)}")
    if not may_publish:
        fix = "Add `&arcfold:* +@pubsub` to the login's ACL"
        return Finding(Status.FAIL, f"{where} does not let this login use channels", fix=fix)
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
            policy = dict(store.redis.info("memory")).get("maxmemory_policy")
    except (event_log.RedisProblem, RedisError):
        policy = None
    if policy is None:
        return Finding(Status.SKIP, "Redis does not tell its maxmemory-policy")
    return Finding(Status.PASS if policy == "noeviction" else Status.WARN, f"maxmemory-policy is {policy}")
