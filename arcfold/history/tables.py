"""Rows as a table for a terminal, or as CSV. A stranger's text stays text in both."""

import csv
import io
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

import click

from arcfold.report.words import columns, plain

Cell = str | int | float | None

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_WIDEST_CELL = 60


def print_table(header: Sequence[str], rows: Iterable[Sequence[Cell]], notes: Sequence[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a job may have any name, whatever the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    lines = columns([header, *([_shown(cell) for cell in row] for row in rows)])
    click.echo("\n".join([*lines, *([""] if notes else []), *map(plain, notes)]))


def write_csv(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    # Text is always quoted, so that no other separator, such as a semicolon, can begin a cell within it.
    csv.writer(out, lineterminator="\n").writerow(header)
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def print_csv(header: Sequence[str], rows: Iterable[Sequence[Cell]], notes: Sequence[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    write_csv(sys.stdout, header, rows)
    for note in notes:
        click.echo(f"arcfold: {plain(note)}", err=True)


def _inert(text: str) -> str:
    text = plain(text)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _shown(cell: Cell) -> str:
    if isinstance(cell, str):
        text = plain(cell) or "-"
        return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 1] + "~"
    return "-" if cell is None else f"{cell:,.1f}" if isinstance(cell, float) else f"{cell:,}"
