"""How the text of a flag or variable becomes a value. Each refusal shows the right form."""

import math
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import click

from events.settings import parse_duration

_SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_SMALLEST_SIZE = 2**10
_HIGHEST_PORT = 65535


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """`parse` raises ValueError with the fix."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value.strip()) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def split_envvar_value(self, rv: str) -> list[str]:
        return rv.replace(",", " ").split()


def text(name: str) -> Parsed:
    return Parsed(name, lambda value: value or None)


def duration(*, may_be_zero: bool = False) -> Parsed:
    return Parsed("DURATION", lambda value: parse_duration(value, may_be_zero=may_be_zero))


def one_of(*choices: str, **synonyms: str) -> Parsed:
    def parse(value: str) -> str:
        chosen = synonyms.get(value.lower(), value.lower())
        if chosen not in choices:
            raise ValueError(f"{value[:40]!r} is not one of {', '.join(choices)}")
        return chosen

    return Parsed("|".join(choices), parse)


def _namespace(value: str) -> str:
    if value and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value):
        raise ValueError(f"{value[:70]!r} is not a namespace; give one name of a-z, 0-9 and -")
    return value


def _size(value: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?([kmg]i?|)b?", value.lower())
    if not match:
        raise ValueError(f"{value[:40]!r} is not a size; write it like 256Mi or 1Gi")
    size = round(float(match[1]) * _SIZE_UNITS[match[2]])
    if size < _SMALLEST_SIZE:
        raise ValueError(f"{value!r} is less than 1Ki; write it like 256Mi or 1Gi")
    return size


def _number(what: str) -> Parsed:
    def parse(value: str) -> float:
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            raise ValueError(f"{value[:40]!r} is not {what}")
        return number

    return Parsed("NUMBER", parse)


def _redis_url(value: str) -> str:
    """Never quotes the URL, which may hold a password."""
    if not value:
        return ""
    if not re.match(r"(rediss?(\+sentinel)?|unix)://", value):
        raise ValueError(
            "it is not a Redis URL; write it like redis://HOST:6379/0, rediss://... or unix:///PATH"
        )
    try:
        if "+sentinel" not in value.partition(":")[0]:  # that form lists several hosts
            _ = urlsplit(value).port
    except ValueError:
        raise ValueError("its host or port is malformed; percent-encode any / ? # in the password") from None
    return value


def _address(value: str) -> str:
    """Empty for off, which ARC spells 0."""
    if value in ("", "0"):
        return ""
    match = re.fullmatch(r"(?:[\w.-]*|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", value, re.ASCII)
    if not match or int(match[1]) > _HIGHEST_PORT:
        raise ValueError(f"{value[:70]!r} is not an address; write it like :8080 or HOST:8080, or 0 for off")
    return value


def _pool(value: str) -> tuple[str, int]:
    match = re.fullmatch(r"([a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?) *= *([0-9]{1,6})", value)
    if not match:
        raise ValueError(
            f"{value[:70]!r} is not a pool; give a name of a-z, 0-9 and -, and a size, like gpu=8"
        )
    return match[1], int(match[2])


POOL = Parsed("NAME=SIZE", _pool)
ADDRESS = Parsed("[HOST]:PORT", _address)
NAMESPACE = Parsed("NAME", _namespace)
SIZE = Parsed("SIZE", _size)
RATE = _number("a rate; give a number such as 50, or 0 for no limit")
PRICE = _number("a price; give a number such as 0.008, with no currency")
REDIS_URL = Parsed("URL", _redis_url)
