"""The options that `jobs` and `usage` share."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from arcfold.explain.target import parse_target
from arcfold.history.selection import Selection
from arcfold.history.sources import opened
from arcfold.replay.times import TIME
from arcfold.settings import REDIS_SETTING, with_settings

_OBJECTS_PER_COLLECTION = 100_000  # more than a page from Redis, which is then freed without one
_OPTIONS = (
    click.argument("name", metavar="[NS/NAME]", required=False),
    click.option("--since", type=TIME, help="Only jobs that ended from then on, such as 7d or 2026-03-01."),
    click.option("--until", type=TIME, help="Only jobs that ended by then."),
    click.option(
        "-f", "--file", "files", metavar="FILE", multiple=True, help="An export to read in place of Redis."
    ),
    click.option(
        "-o", "--output", type=click.Choice(["text", "json", "csv"], case_sensitive=False), default="text"
    ),
    with_settings([REDIS_SETTING._replace(help="The controller's Redis.", unset="none")]),
)


def history_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@contextmanager
def selected(values: dict[str, Any]) -> Iterator[Selection]:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    with opened(values["files"], values["redis_url"]) as source:
        yield Selection(source, parse_target(values["name"]), values["since"], values["until"])
