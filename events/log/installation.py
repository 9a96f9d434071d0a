"""Keeps a database to one installation at a time.

Every script renews its installation's claim, and is refused under another's. A claim that has fallen silent
passes to whoever asks, so a rebuilt cluster or a moved controller needs no help. The older claim wins it
back, so a second installation gains nothing from the first one's restart, or from a flush.
"""

import secrets
import time
from contextlib import suppress
from typing import Any

import msgspec
from redis import Redis

from events.log.connection import RedisAway, RedisProblem
from events.log.scripts import INSTALLATION, lua_file
from events.scrub import scrub

SILENCE_S = 20.0
_REMEMBERED_S = 86400.0
_LISTEN_S = 1.5  # a running role renews the claim twice a second


class Taken(RedisProblem):
    """Another installation runs on this database."""


class Installation(msgspec.Struct, frozen=True):
    namespace: str = ""
    watched: str = ""  # empty: all namespaces
    landmarks: dict[str, str] = {}  # the UIDs of objects that every cluster has, as far as it may read them

    def difference(self, other: "Installation") -> str:
        """Where the other one is. Empty if the two may be one, before and after a change of settings."""
        shared = self.landmarks.keys() & other.landmarks.keys()
        if shared and all(self.landmarks[name] != other.landmarks[name] for name in shared):
            return f"in namespace {other.namespace} of another cluster"
        if self.namespace != other.namespace:
            return f"in namespace {other.namespace}"
        if self.watched and other.watched and self.watched != other.watched:
            return f"that watches namespace {other.watched}"
        return ""


class _Mark(msgspec.Struct, frozen=True):
    id: str  # begins with the time of the first claim, so the older sorts first
    about: Installation
    seen: int  # when it was last renewed, in milliseconds by Redis's own clock


class Claim:
    """One process's. `header` is what its scripts show; it is empty until `assert_on` has succeeded."""

    def __init__(self, own: Installation, address: str) -> None:
        self._own = own
        self._about = msgspec.json.encode(own)
        self._address = address
        self._id = ""

    @property
    def header(self) -> tuple[str, bytes]:
        return self._id, self._about

    def assert_on(self, redis: Redis) -> None:
        """Raises `Taken` while another installation runs, and `RedisAway` while that is unclear."""
        while not self._try(redis):
            pass

    def _try(self, redis: Redis) -> bool:
        fields: Any = redis.hgetall(INSTALLATION)
        seconds, microseconds = redis.time()
        now = seconds * 1000 + microseconds // 1000
        held, former = _mark(fields, b""), _mark(fields, b"former_")
        fresh = f"{now:015d}-{secrets.token_hex(4)}"
        if not held:
            return self._write(redis, "", self._id or fresh, now)
        if held.id == self._id:
            return True
        where = self._own.difference(held.about)
        if not where:
            return self._write(redis, held.id, min(held.id, self._id or held.id), now)
        if former and now - former.seen > _REMEMBERED_S * 1000:
            former = None
        own_id = self._id or (former.id if former and not self._own.difference(former.about) else "")
        if own_id and own_id < held.id:
            return self._write(redis, held.id, own_id, now, former_id="")
        if abs(now - held.seen) < SILENCE_S * 1000:
            raise self._obstacle(redis, held, where)
        first = former if former and former.id < held.id else held
        remembered: dict[str, Any] = {
            "former_about": msgspec.json.encode(first.about),
            "former_seen": first.seen,
        }
        later = max(fresh, f"{held.id}+")  # whatever the clock has done
        return self._write(redis, held.id, later, now, former_id=first.id, **remembered)

    def _write(self, redis: Redis, expected: str, own_id: str, now: int, **former: str | bytes | int) -> bool:
        fields: dict[str, Any] = {"id": own_id, "about": self._about, "seen": now, **former}
        pairs = (part for pair in fields.items() for part in pair)
        if not redis.eval(lua_file("claim"), 1, INSTALLATION, expected, int(bool(former)), *pairs):
            return False
        self._id = own_id
        return True

    def _obstacle(self, redis: Redis, held: _Mark, where: str) -> RedisProblem:
        taken = f"this database of Redis at {self._address} belongs to the arcfold {scrub(where, 200)}"
        deadline = time.monotonic() + _LISTEN_S
        while time.monotonic() < deadline:
            time.sleep(0.05)
            holder: Any = redis.hmget(INSTALLATION, "id", "seen")
            if holder[0] != held.id.encode():
                break
            if holder[1] != str(held.seen).encode():
                return Taken(
                    f"{taken}, which is running: give each installation its own Redis or database number "
                    "in REDIS_URL, or stop the other one"
                )
        return RedisAway(f"{taken}; it passes to this one once that has been silent for {SILENCE_S:g} s")


def _mark(fields: dict[bytes, bytes], prefix: bytes) -> _Mark | None:
    if not fields.get(prefix + b"id"):
        return None
    about, seen = Installation(), 0
    with suppress(KeyError, ValueError):  # an unreadable claim counts as a silent one
        about = msgspec.json.decode(fields[prefix + b"about"], type=Installation)
        seen = int(fields[prefix + b"seen"])
    return _Mark(fields[prefix + b"id"].decode(errors="replace"), about, seen)
