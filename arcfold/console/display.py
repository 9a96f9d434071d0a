"""What the templates use to put data into words and addresses."""

import math
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from flask import request, url_for

from arcfold import __version__
from arcfold.console import charts, drawing
from arcfold.console.views.query import Data, number
from arcfold.report.objects import parse_time
from arcfold.report.words import counted, span, timestamp

PAGE_SIZE = 100
UNKNOWN = "\N{EN DASH}"

_PARAMETERS = ("q", "show", "by", "set", "since", "until", "price", "id", "run")
_TONES = {
    "good": ("Serving", "succeeded", "idle"),
    "busy": ("running", "busy"),
    "warn": ("Reconciling", "waiting", "starting"),
    "plain": ("Paused", "Deleting", "Deleted", "canceled", "cancelled", "unknown", "finished", "leaving"),
}
_TONE_OF = {word.lower(): tone for tone, words in _TONES.items() for word in words}


def here(endpoint: str = "", **changed: Any) -> str:
    """This address with other parameters, or another endpoint for the same."""
    given = {name: request.args.get(name) for name in _PARAMETERS} | changed
    query = urlencode({name: value for name, value in given.items() if value})
    path = url_for(endpoint or request.endpoint or "fleet", **(request.view_args or {}))
    return f"{path}?{query}" if query else path


def job_url(job: Data) -> str:
    return url_for("job", namespace=job["namespace"], name=job["set"], id=job["id"], run=job["runId"] or None)


def replay_url(namespace: str, name: str, since: str, until: str | None = None, margin_s: float = 0) -> str:
    since = timestamp(parse_time(since) - margin_s) if margin_s else since
    until = timestamp(parse_time(until) + margin_s) if margin_s and until else until
    return url_for("replay", namespace=namespace, name=name, since=since, until=until)


def paged(data: Data, key: str) -> Data:
    rows = data[key]
    pages = max(1, math.ceil(len(rows) / PAGE_SIZE))
    page = min(max(1, number(request.args, "page", 1)), pages)
    return {**data, key: rows[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], "page": page, "pages": pages}


def _amount(value: float | None, digits: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{digits}f}"


def _seconds(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.1f}s" if value < 9.95 else span(round(value))


def _age(moment: str | None) -> str:
    return span(time.time() - parse_time(moment)) if moment else UNKNOWN


def _clock(moment: str | None) -> str:
    """Today's times go without their date."""
    if not moment:
        return UNKNOWN
    return moment[11:19] if moment[:10] == timestamp(time.time())[:10] else f"{moment[:10]} {moment[11:19]}"


FILTERS: dict[str, Callable[..., Any]] = {
    "amount": _amount,
    "seconds": _seconds,
    "age": _age,
    "clock": _clock,
    "counted": counted,
    "tone": lambda word: _TONE_OF.get(word.lower(), "bad"),
}
GLOBALS: dict[str, Any] = {
    "here": here,
    "job_url": job_url,
    "replay_url": replay_url,
    "bar_chart": charts.bar_chart,
    "shares": charts.shares,
    "draw": drawing.draw,
    "version": __version__,
}
