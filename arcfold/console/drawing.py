"""Lays a machine out: its phases in a column, moves onward to the right and moves back to the left.

`arcfold diagram` uses Graphviz, whose wheel needs system libraries that the image does not have.
"""

from typing import NamedTuple

from arcfold.console.views.query import Data

WIDTH, HEIGHT = 190, 30  # of a phase
_ROW = 46
_LANE = 11
_MARGIN = 14
_BEND = 7
_TIP = 6


class Arrow(NamedTuple):
    line: str
    tip: str
    timed: bool  # every move that it stands for has a deadline
    words: str


class Node(NamedTuple):
    phase: Data
    y: int
    arrows: list[Arrow]


class Drawing(NamedTuple):
    view_box: str
    width: int
    height: int
    nodes: list[Node]
    box: tuple[int, int] = (WIDTH, HEIGHT)


def draw(phases: list[Data]) -> Drawing:
    rows = {phase["name"]: row for row, phase in enumerate(phases)}
    moves: dict[tuple[int, int], list[Data]] = {}
    for row, phase in enumerate(phases):
        for move in phase["moves"]:
            if rows.get(move["to"], row) != row:
                moves.setdefault((row, rows[move["to"]]), []).append(move)
    onward = _lanes([pair for pair in moves if pair[1] > pair[0] + 1])
    back = _lanes([pair for pair in moves if pair[1] < pair[0]])
    nodes = [Node(phase, row * _ROW, []) for row, phase in enumerate(phases)]
    for (source, target), its in moves.items():
        if target == source + 1:
            line, tip = _down(source)
        else:
            line, tip = _around(source, target, (onward if target > source else back)[target])
        words = f"to {phases[target]['name']}: " + "; or ".join(move["when"] for move in its)
        nodes[source].arrows.append(Arrow(line, tip, all(move["timed"] for move in its), words))
    left, right = (_MARGIN + _reach(max(each.values())) if each else _MARGIN for each in (back, onward))
    width, height = left + WIDTH + right, (len(phases) - 1) * _ROW + HEIGHT + 2 * _MARGIN
    # The present phases come last, so that their arrows lie on top.
    nodes.sort(key=lambda node: bool(node.phase["count"]))
    return Drawing(f"{-left} {-_MARGIN} {width} {height}", width, height, nodes)


def _lanes(pairs: list[tuple[int, int]]) -> dict[int, int]:
    """By target: all moves to one phase join in one lane. Short lanes lie inside."""
    spans: dict[int, set[int]] = {}
    for source, target in pairs:
        spans.setdefault(target, set()).update(range(min(source, target), max(source, target) + 1))
    lanes: dict[int, int] = {}
    for target in sorted(spans, key=lambda each: (len(spans[each]), each)):
        taken = {lane for other, lane in lanes.items() if spans[other] & spans[target]}
        lanes[target] = next(lane for lane in range(len(spans)) if lane not in taken)
    return lanes


def _reach(lane: int) -> int:
    return 2 * _LANE + lane * _LANE


def _down(source: int) -> tuple[str, str]:
    x, end = WIDTH // 2, (source + 1) * _ROW
    return f"M{x} {source * _ROW + HEIGHT}V{end - _TIP}", f"M{x} {end}l-4 {-_TIP - 1}h8z"


def _around(source: int, target: int, lane: int) -> tuple[str, str]:
    way = 1 if target > source else -1  # both to the side, and along the column
    edge, bend = WIDTH if way > 0 else 0, way * _BEND
    x = edge + way * _reach(lane)
    # It leaves on the side that faces its target and arrives on the other, so the two never overlap.
    start, end = source * _ROW + HEIGHT // 2 + way * 6, target * _ROW + HEIGHT // 2 - way * 6
    line = (
        f"M{edge} {start}H{x - bend}q{bend} 0 {bend} {bend}"
        f"V{end - bend}q0 {bend} {-bend} {bend}H{edge + way * _TIP}"
    )
    return line, f"M{edge} {end}l{way * (_TIP + 1)} -4v8z"
