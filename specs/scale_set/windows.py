"""Recurring windows that override a set's bounds, such as `Mon-Fri 08:00-18:00 Europe/Berlin min=20`."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

MOST_WINDOWS = 50
EXAMPLE = "Mon-Fri 08:00-18:00 Europe/Berlin min=20 max=50"

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_HOURS = re.compile(r"([0-9]{1,2}):([0-5][0-9])-([0-9]{1,2}):([0-5][0-9])")
_BOUND = re.compile(r"(min|max)(?:runners)?=([0-9]{1,9})", re.IGNORECASE)
_DAY = timedelta(days=1)
_WEEK_S = 7 * _DAY.total_seconds()
# A week and a bit to either side covers every window that is open now or opens next.
_DAYS_AROUND = range(-2, 9)


class Window(NamedTuple):
    days: frozenset[int]  # on which it opens
    opens: timedelta  # by the wall clock, from that day's midnight
    closes: timedelta
    zone: ZoneInfo
    minimum: int | None
    maximum: int | None


class Override(NamedTuple):
    minimum: int | None = None
    maximum: int | None = None


@lru_cache(maxsize=1024)
def parse_schedule(text: str) -> tuple[tuple[Window, ...], str]:
    """The windows, or none and the fault."""
    uncommented = re.sub(r"#.*", "", text.lstrip("\ufeff"))
    lines = [line.strip() for line in re.split(r"[;\n]", uncommented) if line.strip()]
    if len(lines) > MOST_WINDOWS:
        return (), f"it has {len(lines)} windows, and the limit is {MOST_WINDOWS}"
    windows = []
    for line in lines:
        try:
            windows.append(_window(line))
        except ValueError as error:
            return (), f"in {line[:80]!r}, {error}; write each window like {EXAMPLE!r}"
    return tuple(windows), ""


def override_at(windows: tuple[Window, ...], now: float) -> tuple[Override, float | None]:
    """What is in force, and when that next changes. Where windows overlap, the later line wins each bound."""
    current, change = _week_ahead(windows, now)
    # A week without a change repeats itself until the clocks of some zone are put forward or back.
    zones = {window.zone for window in windows}
    for start in (now + week * _WEEK_S for week in range(1, 54)):
        if change is None and any(_clocks_change_near(zone, start) for zone in zones):
            change = _week_ahead(windows, start)[1]
    return current, change


def _clocks_change_near(zone: ZoneInfo, moment: float) -> bool:
    before, after = (datetime.fromtimestamp(moment + weeks * _WEEK_S, zone) for weeks in (-2, 2))
    return before.utcoffset() != after.utcoffset()


def _week_ahead(windows: tuple[Window, ...], now: float) -> tuple[Override, float | None]:
    spans = [(opens, closes, window) for window in windows for opens, closes in _occurrences(window, now)]

    def in_force(moment: float) -> Override:
        minimum = maximum = None
        for opens, closes, window in spans:
            if opens <= moment < closes:
                minimum = minimum if window.minimum is None else window.minimum
                maximum = maximum if window.maximum is None else window.maximum
        return Override(minimum, maximum)

    current, horizon = in_force(now), now + 7.5 * _DAY.total_seconds()
    edges = sorted({edge for opens, closes, _ in spans for edge in (opens, closes) if now < edge <= horizon})
    return current, next((edge for edge in edges if in_force(edge) != current), None)


def _occurrences(window: Window, now: float) -> Iterator[tuple[float, float]]:
    today = datetime.fromtimestamp(now, window.zone).date()
    for offset in _DAYS_AROUND:
        day = today + offset * _DAY
        if day.weekday() in window.days:
            closes = max(_instant(day, window.closes, window.zone, fold) for fold in (0, 1))
            yield _instant(day, window.opens, window.zone, 0), closes


def _instant(day: date, since_midnight: timedelta, zone: ZoneInfo, fold: int) -> float:
    """A repeated time opens at its first passing and closes at its second; a skipped one moves forward."""
    return (datetime.combine(day, time()) + since_midnight).replace(tzinfo=zone, fold=fold).timestamp()


def _window(line: str) -> Window:
    words = re.sub(r"\s*([=,])\s*", r"\1", line).split()
    if len(words) < 4:
        raise ValueError("days, hours, a time zone and min= or max= are all needed")
    opens, closes = _hours(words[1])
    bounds: dict[str, int] = {}
    for word in words[3:]:
        if not (bound := _BOUND.fullmatch(word)):
            raise ValueError(f"{word[:40]!r} is neither min=N nor max=N")
        bounds[bound[1].lower()] = int(bound[2])
    if "max" in bounds and bounds.get("min", 0) > bounds["max"]:
        raise ValueError("min is above max")
    return Window(_days(words[0]), opens, closes, parse_zone(words[2]), bounds.get("min"), bounds.get("max"))


def _days(text: str) -> frozenset[int]:
    if text.lower() == "daily":
        return frozenset(range(7))
    days: set[int] = set()
    for part in text.split(","):
        first, _, last = part.partition("-")
        start, end = _day(first), _day(last or first)
        days.update((start + offset) % 7 for offset in range((end - start) % 7 + 1))
    return frozenset(days)


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if name.lower() in (day, day[:3]):
            return number
    raise ValueError(f"{name[:40]!r} is not a day from Mon to Sun, nor daily")


def _hours(text: str) -> tuple[timedelta, timedelta]:
    if parts := _HOURS.fullmatch(text):
        opens, closes = (timedelta(hours=int(parts[at]), minutes=int(parts[at + 1])) for at in (1, 3))
        if opens < _DAY and closes <= _DAY and opens != closes:
            return opens, closes if closes > opens else closes + _DAY
    raise ValueError(f"{text[:40]!r} is not two different times from 00:00 to 24:00")


def parse_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name[:40]!r} is not a time zone such as Europe/Berlin or UTC") from None
