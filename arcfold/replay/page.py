"""Writes a log as one page that needs nothing beside it."""

import base64
import hashlib
import html
import sys
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec

from arcfold.errors import BadInput
from arcfold.replay.lanes import Gatherer
from arcfold.replay.printing import title
from arcfold.replay.timeline import Selection
from arcfold.replay.walk import Log

_DATA = "\0"
# They share one scope, and the last one starts the page.
_SCRIPTS = (
    "base.js",
    "model.js",
    "address.js",
    "chart.js",
    "lanes.js",
    "incident.js",
    "details.js",
    "page.js",
)


def write_page(log: Log, selection: Selection, until: float, path: str, home: str = "") -> None:
    """`-` is standard output. The heading links to `home`, if there is one."""
    data = msgspec.json.encode(Gatherer(log, selection).gather(until))
    style, script = _asset("page.css"), "".join(map(_asset, _SCRIPTS))
    name, _, origin = title(log).partition(": ")
    page = Template(_asset("page.html")).substitute(
        name=html.escape(name),
        heading=f'<a href="{html.escape(home)}">{html.escape(name)}</a>' if home else html.escape(name),
        origin=html.escape(origin),
        # Should strangers' text ever be taken for markup, the browser would still run and fetch nothing.
        policy=f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}",
        style=style,
        script=script,
        data=_DATA,
    )
    # The data is nearly all of a page, so it is not copied into the text.
    head, _, tail = page.rpartition(_DATA)
    parts = head.encode(), data.replace(b"<", b"\\u003c"), tail.encode()
    if path == "-":
        sys.stdout.buffer.writelines(parts)
        return
    try:
        with Path(path).open("wb") as out:
            out.writelines(parts)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def _asset(name: str) -> str:
    return files("arcfold.replay").joinpath("assets", name).read_text("utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
