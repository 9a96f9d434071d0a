"""Times as they are typed and as they are shown. All are UTC unless they say otherwise."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from datetime import time as time_of_day

from arcfold.errors import BadInput
from arcfold.setting_types import Parsed
from events.settings import HOUR, parse_duration

DAY = 24 * HOUR

# Gives the time, once the log's start is known.
Time = Callable[[float], float]

_FORMS = "2026-03-01T14:05:00Z, 14:05 (UTC), 10m (ago) or +10m (after the log's start)"


def parse_time(text: str) -> Time:
    with suppress(ValueError, OverflowError):
        return _parse(text)
    raise ValueError(f"{text[:40]!r} is not a time; write it like {_FORMS}")


def _parse(text: str) -> Time:
    if re.fullmatch(r"[0-9]{9,11}(\.[0-9]+)?", text):
        return lambda start: float(text)
    if text.startswith("+"):
        offset = parse_duration(text[1:])
        return lambda start: start + offset
    if re.fullmatch(r"-?[0-9][0-9.dhms]*[dhms]", text.lower()):
        then = time.time() - parse_duration(text.removeprefix("-"))
        return lambda start: then
    if re.match(r"[0-9]{1,2}:", text):
        clock = time_of_day.fromisoformat(text.upper() if text[2:3] == ":" else f"0{text.upper()}")
        seconds = datetime.combine(datetime(1970, 1, 1), clock, clock.tzinfo or UTC).timestamp()
        # The first such time in the log, or else just before it.
        return lambda start: round(seconds - (seconds - start + HOUR) // DAY * DAY, 3)
    moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
    stamp = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return lambda start: stamp


TIME = Parsed("TIME", parse_time)


def time_range(since: Time | None, until: Time | None, start: float) -> tuple[float, float]:
    first, last = since(start) if since else 0.0, until(start) if until else float("inf")
    if since and first > last:
        raise BadInput(f"--since ({stamp(first)}) is later than --until ({stamp(last)}): swap them")
    # Times are shown to the millisecond, and one that is copied from the timeline must take its line in.
    return first - 0.0005, last + 0.0005


def clock(at: float) -> str:
    return stamp(at)[11:-1]


def stamp(at: float) -> str:
    seconds, ms = divmod(round(at * 1000), 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{ms:03}Z"
