"""Shows a view again and again, until Ctrl-C."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, groupby

import click
from rich.live import Live
from rich.text import Text

from arcfold.errors import BadInput, warn
from events.failures import CallFailed

PAUSE_S = 2.0
# Each round lists everything, so on a large cluster the pause grows with the time that this took.
PAUSE_PER_SECOND_OF_WORK = 5.0


def watch(view: Callable[[], str], *, in_place: bool) -> None:
    """`in_place` is for a terminal; otherwise each view that differs from the last is printed."""
    first = view()  # what fails at once is more likely a mistake than an outage
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        live = stack.enter_context(Live(auto_refresh=False)) if in_place else None
        for text, _ in groupby(chain([first], _views(view))):
            if live:
                live.update(Text(text), refresh=True)
            else:
                click.echo(text)


def _views(view: Callable[[], str]) -> Iterator[str]:
    pause_s, has_failed = PAUSE_S, False
    while True:
        time.sleep(pause_s)
        began = time.monotonic()
        try:
            text = view()
        except (CallFailed, BadInput) as problem:
            if not has_failed:
                warn(f"{problem}; still watching")
            pause_s, has_failed = PAUSE_S, True
        else:
            pause_s, has_failed = max(PAUSE_S, PAUSE_PER_SECOND_OF_WORK * (time.monotonic() - began)), False
            yield text
