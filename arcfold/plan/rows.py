"""The rows of a file of jobs, from JSON or CSV. A column's name is compared without case or punctuation."""

import csv
import io
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from arcfold.inputs import DEEPEST_NESTING, Input, nests_too_deep

LARGEST_FILE_MIB = 512
GITHUBS = ("created_at", "started_at", "completed_at")
OURS = ("finishedAt", "waitSeconds", "runSeconds")

Row = dict[str, Any]

_HEADER_WITHIN = 30
_SPACE = re.compile(r"\s*")


@lru_cache(maxsize=1024)
def column(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def rows_of(source: Input) -> Iterator[tuple[int, Row]]:
    """Each with the line on which it, or its page, begins."""
    data = bytearray()
    for number, line in enumerate(source, 1):
        data += line
        if len(data) > LARGEST_FILE_MIB * 2**20:
            raise source.problem(number, f"the limit for a file is {LARGEST_FILE_MIB} MiB; give fewer days")
    if source.cut_off:
        raise source.problem(data.count(b"\n") + 1, "the gzip data is cut off; copy the file again")
    if not source.first_line:
        raise source.problem(1, "it is empty; save the jobs again")
    if not is_json(source):
        return _of_csv(source, data.decode())
    if nests_too_deep(bytes(data)):
        raise source.problem(1, f"it nests deeper than the limit of {DEEPEST_NESTING} levels")
    return _of_json(source, data.decode())


def is_json(source: Input) -> bool:
    return source.first_line.lstrip().startswith((b"{", b"["))


def missing_columns(row: Row) -> list[str]:
    """Of the form that it comes nearer to."""
    return min(([each for each in form if column(each) not in row] for form in (GITHUBS, OURS)), key=len)


def _of_json(source: Input, text: str) -> Iterator[tuple[int, Row]]:
    # A job's steps are most of its size.
    decoder = json.JSONDecoder(
        object_pairs_hook=lambda pairs: {column(key): value for key, value in pairs if key != "steps"}
    )
    line, counted_to, end = 1, 0, 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted_to = line + text.count("\n", counted_to, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            at, why = getattr(error, "lineno", line), getattr(error, "msg", "a number is too long")
            raise source.problem(at, f"this is not JSON ({why}); save the output of `gh api` again") from None
        for each in _jobs_in(value):
            if not isinstance(each, dict):
                raise source.problem(line, "a job is not an object; give the output of `gh api` as it is")
            if each.get("event", "job") == "job" or "role" not in each:  # the controller's other log lines
                yield line, each


def _jobs_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict) and isinstance(value.get("jobs"), list):
        value = value["jobs"]
    if isinstance(value, list):
        for each in value:
            yield from _jobs_in(each)
    else:
        yield value


def _of_csv(source: Input, text: str) -> Iterator[tuple[int, Row]]:
    lines = io.StringIO(text, newline=None)
    above, separator, header = _header(source, list(islice(lines, _HEADER_WITHIN)))
    lines.seek(0)
    reader = csv.reader(
        islice(lines, above + 1, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = above + 2
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise source.problem(line, "the row has more cells than the header; put text in quotes")
            # Files that were joined repeat their header.
            if any(cells) and not all(
                column(cell) == name for cell, name in zip(cells, header, strict=False)
            ):
                if len(cells) < len(header) and missing_columns(dict(zip(header, cells, strict=False))):
                    raise source.problem(line, "the row has fewer cells than the header; is it cut off?")
                yield line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
            line = above + 2 + reader.line_num
    except csv.Error as error:
        raise source.problem(line, f"this is not CSV ({error}); look for a stray quote") from None


def _header(source: Input, lines: list[str]) -> tuple[int, str, list[str]]:
    """The line and the separator that give the most of the columns that are needed."""
    readings = [
        (number, separator, [column(cell) for cell in _cells(line[:10_000], separator)])
        for number, line in enumerate(lines or [""])
        for separator in ",;\t|"
    ]
    number, separator, header = min(readings, key=lambda each: len(missing_columns(dict.fromkeys(each[2]))))
    if missing := missing_columns(dict.fromkeys(header)):
        raise source.problem(number + 1, lacks(missing))
    if twice := [each for each in (*GITHUBS, *OURS) if header.count(column(each)) > 1]:
        raise source.problem(number + 1, f"the column {twice[0]} is there twice; remove one")
    return number, separator, header


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def lacks(missing: list[str]) -> str:
    return (
        f"there is no column {' or '.join(missing)}; a job needs {', '.join(GITHUBS)} as GitHub's API names "
        "them, or the columns of `arcfold jobs`"
    )
