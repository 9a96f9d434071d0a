"""Reads the parts of an address. Each refusal names the parameter and the right form."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from werkzeug.exceptions import BadRequest, HTTPException, NotFound, ServiceUnavailable

from arcfold.console.sources.all import Visit
from arcfold.replay.times import parse_time, stamp
from arcfold.replay.walk import LATEST_TIME

Query = Mapping[str, str]
Data = dict[str, Any]

LONGEST_TEXT = 500
_CLOCKS_DIFFER_S = 300
_KEY = re.compile(r"[a-z0-9][-a-z0-9]{0,62}/[a-z0-9][-a-z0-9.]{0,252}")


def text(query: Query, name: str, default: str = "") -> str:
    value = query.get(name, "").strip()
    if len(value) > LONGEST_TEXT:
        raise BadRequest(f"`{name}` is longer than {LONGEST_TEXT} characters: shorten it.")
    return value or default


def choice(query: Query, name: str, choices: Sequence[str]) -> str:
    """The first is the default."""
    if (value := text(query, name, choices[0])) not in choices:
        raise BadRequest(f"`{name}` is {value[:40]!r}: use one of {', '.join(choices)}.")
    return value


def number(query: Query, name: str, default: int) -> int:
    value = text(query, name, str(default))
    if not re.fullmatch(r"[0-9]{1,19}", value):
        raise BadRequest(f"`{name}` is {value[:40]!r}: give a whole number.")
    return int(value)


def period(query: Query, start: float, default_since: str = "") -> tuple[float | None, float | None]:
    """`since` and `until`, as the command line writes times. `start` is what +10m counts from."""
    found = []
    for name, default in (("since", default_since), ("until", "")):
        try:
            at = parse_time(value)(start) if (value := text(query, name, default)) else None
        except ValueError as error:
            raise BadRequest(f"`{name}`: {error}.") from None
        found.append(at and min(max(at, 0.0), LATEST_TIME))
    since, until = found
    if since is not None and until is not None and since > until:
        raise BadRequest(f"`since` ({stamp(since)}) is later than `until` ({stamp(until)}): swap them.")
    if since is not None and since > time.time() + _CLOCKS_DIFFER_S:
        raise BadRequest("`since` is in the future: give an earlier time, such as 15m or 7d.")
    return since, until


def set_key(key: str) -> str:
    if not _KEY.fullmatch(key):
        raise NotFound(f"{key[:80]!r} names no scale set: write NAMESPACE/NAME, like arc-runners/linux.")
    return key


def missing(visit: Visit, words: str) -> HTTPException:
    """With a source away, nobody can say that something does not exist."""
    if visit.is_partial:
        return ServiceUnavailable(f"{words} It may be in what cannot be read just now.")
    return NotFound(words)
