"""The geometry of the charts, in percent, so that they fit any width with no script."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MOST_LABELS = 6
_BAR_SHARE = 0.74


class Piece(NamedTuple):
    start: float
    size: float


class Bar(NamedTuple):
    slot: Piece
    across: Piece
    pieces: list[Piece]  # one for each series, measured from the top
    label: str  # empty for most


class Chart(NamedTuple):
    bars: list[Bar]
    lines: list[tuple[float, str]]  # from the top, with the value there


def bar_chart(times: Sequence[str], stacks: Sequence[Sequence[float | None]], least: float = 2) -> Chart:
    """`times` are days or hours in ISO form. The scale reaches at least `least`."""
    values = [[each or 0.0 for each in stack] for stack in stacks]
    top = 2 * _round_up(max([least, *map(sum, values)]) / 2)
    width, every = 100 / max(1, len(times)), math.ceil(len(times) / _MOST_LABELS)
    bars = []
    for index, (moment, stack) in enumerate(zip(times, values, strict=True)):
        pieces = [Piece(round(100 - each.start - each.size, 2), each.size) for each in shares(stack, top)]
        across = Piece(round((index + (1 - _BAR_SHARE) / 2) * width, 3), round(_BAR_SHARE * width, 3))
        label = (moment[11:16] or moment[5:10]) if index % every == every // 2 else ""
        bars.append(Bar(Piece(round(index * width, 3), round(width, 3)), across, pieces, label))
    return Chart(bars, [(100 - 50 * step, f"{top * step / 2:,.10g}") for step in range(3)])


def shares(values: Iterable[float], whole: float = 0) -> list[Piece]:
    """Side by side, of `whole` or of their sum, whichever is more."""
    sizes = list(values)
    scale, start, pieces = 100 / (max(whole, sum(sizes)) or 1), 0.0, []
    for size in sizes:
        pieces.append(Piece(round(start, 2), round(size * scale, 2)))
        start += size * scale
    return pieces


def _round_up(value: float) -> float:
    power: float = 10 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 4, 5, 6, 8, 10) if step * power >= value)
