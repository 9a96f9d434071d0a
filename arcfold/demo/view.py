"""Shows the demo: a live panel on a terminal, and plain lines anywhere else."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import click
from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from arcfold.demo.controller import PhaseChange
from arcfold.demo.picture import JOB_STATES, Picture
from specs.runner.phases import RUNNER, RunnerPhase
from workers.process.logs import escaped

_COLOURS = {"waiting": "yellow", "running": "cyan", "succeeded": "green", "failed": "red"}
_COLOURS |= {RunnerPhase.IDLE: "green", RunnerPhase.BUSY: "cyan", RunnerPhase.GONE: "dim"}
_COLOURS |= {"Fault": "red", "Set says": "yellow", "Recovered": "green"}
_HEADING_WIDTH = 9


View: TypeAlias = "_PlainView | _LiveView"


@contextmanager
def open_view(*, lists_changes: bool = True) -> Iterator[View]:
    """Without `lists_changes`, plain output holds only what is said and announced."""
    console = Console(highlight=False, markup=False, emoji=False)
    if console.is_terminal and not console.is_dumb_terminal:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            yield _LiveView(live)
    else:
        yield _PlainView(lists_changes)


class _PlainView:
    """Follows only the first runner: the others do the same, and would bury the rest."""

    def __init__(self, lists_changes: bool) -> None:
        self._lists_changes = lists_changes
        self._followed = ""
        self._counts = ""
        self._next_counts_at = 0.0

    def say(self, text: str) -> None:
        click.echo(escaped(text))

    def announce(self, at_s: float, heading: str, text: str) -> None:
        click.echo(f"{at_s:6.1f} s  {heading:<{_HEADING_WIDTH}}  {escaped(text)}")

    def update(self, picture: Picture, changes: Sequence[PhaseChange]) -> None:
        if not self._lists_changes:
            return
        stamp = f"{picture.elapsed_s:6.1f} s"
        for change in changes:
            if change.machine == RUNNER:
                self._followed = self._followed or change.subject
                if change.subject != self._followed:
                    continue
            move = f"{change.source} -> {change.target} ({change.guard})"
            self.say(f"{stamp}  {change.machine} {change.subject}: {move}")
        counts = f"jobs: {_counts(_jobs(picture)).plain}; runners: {_counts(picture.runners_by_phase).plain}"
        if picture.jobs and counts != self._counts and picture.elapsed_s >= self._next_counts_at:
            self._counts, self._next_counts_at = counts, picture.elapsed_s + 1
            self.say(f"{stamp}  {counts}")


class _LiveView:
    def __init__(self, live: Live) -> None:
        self._live = live

    def say(self, text: str) -> None:
        self._live.console.print(escaped(text), soft_wrap=True)

    def announce(self, at_s: float, heading: str, text: str) -> None:
        line = Table.grid(padding=(0, 2))
        line.add_column(justify="right", style="dim", width=8)
        line.add_column(style=f"bold {_COLOURS.get(heading, '')}", width=_HEADING_WIDTH)
        line.add_column(overflow="fold")
        line.add_row(f"{at_s:.1f} s", heading, Text(escaped(text)))
        self._live.console.print(line)

    def update(self, picture: Picture, changes: Sequence[PhaseChange]) -> None:
        rows = max(1, min(12, self._live.console.height - 14))
        body = Group(_overview(picture), "", _latest(picture, rows))
        title = f"arcfold demo, {picture.elapsed_s:.0f} s"
        self._live.update(Panel(body, title=title, title_align="left", border_style="dim"), refresh=True)


def _overview(picture: Picture) -> Table:
    done = picture.jobs["succeeded"] + picture.jobs["failed"]
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(no_wrap=True)
    grid.add_row("Ready", Text(escaped(picture.ready) or "-"))
    grid.add_row("Jobs", _counts(_jobs(picture)))
    grid.add_row("", ProgressBar(max(1, picture.jobs.total()), done, width=40, complete_style="green"))
    grid.add_row("Runners", _counts(picture.runners_by_phase))
    return grid


def _latest(picture: Picture, rows: int) -> Table:
    table = Table(box=None, pad_edge=False, expand=True)
    table.add_column("Time", justify="right", style="dim", no_wrap=True, width=6)
    table.add_column("Object", no_wrap=True, ratio=4)
    table.add_column("Phase change", no_wrap=True, ratio=4)
    table.add_column("Because", style="dim", no_wrap=True, ratio=3)
    for at, change in list(picture.latest)[-rows:]:
        move = Text.assemble(f"{change.source} > ", (change.target, _COLOURS.get(change.target, "bold")))
        table.add_row(f"{at:.1f}", Text(change.subject), move, Text(change.guard))
    return table


def _jobs(picture: Picture) -> dict[str, int]:
    return {state: picture.jobs[state] for state in JOB_STATES if picture.jobs[state]}


def _counts(counts: Mapping[str, int]) -> Text:
    parts = [Text(f"{count} {name}", _COLOURS.get(name, "")) for name, count in counts.items()]
    return Text(", ").join(parts) if parts else Text("none")
