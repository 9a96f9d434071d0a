"""Draws machines from their declarations, as Mermaid, DOT or SVG. The same table gives the same text."""

import html
import re
import shutil
import subprocess
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from statemachine.dsl import Move, Phase
from statemachine.machine import Machine

# A move that this many phases have in common is drawn once, or its copies would hide the rest.
SHARED_FROM = 3
# An arrow past this many phases would cross the whole drawing, so it ends in its target's name instead.
FAR = 8
_WRAP = 34
_TIMED_COLOUR = "#b35900"
_SVG_HEAD = re.compile(r'<svg width="([\d.]+)pt" height="([\d.]+)pt"')


class DiagramError(Exception):
    """The message is one line, and names the fix."""


_Label = tuple[list[str], bool]  # the lines of one move, and whether it has a deadline


@dataclass
class _Arrow:
    """From a phase, or else from a note that lists several."""

    source: str
    target: str
    note: list[str] = field(default_factory=list)
    labels: list[_Label] = field(default_factory=list)
    far: bool = False

    @property
    def timed(self) -> bool:
        return all(timed for _, timed in self.labels)


def _wrapped(*parts: str, width: int = _WRAP) -> list[str]:
    return [line for part in parts for line in textwrap.wrap(part, width, break_long_words=False)]


def _describe(move: Move[Any], rank: int | None) -> list[str]:
    effects = ", ".join(action.__name__ for action in move.do)
    return _wrapped(move.label if rank is None else f"{rank}. {move.label}", effects and f"/ {effects}")


def _arrows(machine: Machine[Any]) -> list[_Arrow]:
    leaving = [
        (phase.name, rank, move, (move.target, *_describe(move, None)))
        for phase in machine.phases.values()
        for rank, move in enumerate(phase.moves, 1)
        if move.target not in (None, phase.name)
    ]
    order = list(machine.phases)
    arrows: dict[object, _Arrow] = {}
    for source, rank, move, wording in leaving:
        target, timed = str(move.target), move.deadline is not None
        places = [f"{name}\xa0({place})" for name, place, _, other in leaving if other == wording]
        if len(places) >= SHARED_FROM and move.label != "otherwise":
            note = _wrapped("from " + ", ".join(places), width=_WRAP + 10)
            arrows[wording] = _Arrow("", target, note, [(_describe(move, None), timed)])
        else:
            far = abs(order.index(target) - order.index(source)) > FAR
            arrow = arrows.setdefault((source, target), _Arrow(source, target, far=far))
            arrow.labels.append((_describe(move, rank), timed))
    return list(arrows.values())


def _details(phase: Phase[Any]) -> list[_Label]:
    """What happens inside a phase: its call, the moves that do not leave it, and what it waits for."""
    details = [([f"call {phase.call.__name__}"], False)] if phase.call else []
    for rank, move in enumerate(phase.moves, 1):
        if move.target in (None, phase.name):
            again = ["(enters again)"] if move.target else []
            details.append((_describe(move, rank) + again, move.deadline is not None))
    return details + ([(_wrapped(f"waits for {phase.waits_for}"), False)] if phase.waits_for else [])


def mermaid(machine: Machine[Any]) -> str:
    def label(*groups: Sequence[str]) -> str:
        # Mermaid reads "1. " as the start of a Markdown list.
        lines = (line.replace(". ", ".\xa0", 1) for group in groups for line in group)
        return "<br/>".join("".join(map(_mermaid_character, line)) for line in lines)

    # Numbers serve as ids, since a phase may be named like a keyword.
    ids = {name: f"p{index}" for index, name in enumerate(machine.phases)}
    out = ["flowchart TD", f"  start(( )) --> {ids[machine.initial]}"]
    for phase in machine.phases.values():
        details = label(*(lines for lines, _ in _details(phase)))
        text = f"<b>{label([phase.name])}</b>" + (details and f"<br/>{details}")
        out.append(f'  {ids[phase.name]}[["{text}"]]' if phase.final else f'  {ids[phase.name]}("{text}")')
    for index, arrow in enumerate(_arrows(machine)):
        source = f's{index}>"{label(arrow.note)}"]' if arrow.note else ids[arrow.source]
        target = f't{index}(["to {label([arrow.target])}"])' if arrow.far else ids[arrow.target]
        text = label(*(lines for lines, _ in arrow.labels))
        out.append(f'  {source} {"-.->" if arrow.timed else "-->"}|"{text}"| {target}')
    return "\n".join(out) + "\n"


def _mermaid_character(char: str) -> str:
    return char if char.isalnum() or char in " _.,/()'-" else f"#{ord(char)};"


def dot(machines: Sequence[Machine[Any]]) -> str:
    """One graph, with a box for each machine."""
    out = [
        "digraph machines {",
        '  graph [fontname="Helvetica", fontsize=16, labeljust=l, nodesep=0.35, ranksep=0.3, color=gray];',
        '  node [fontname="Helvetica", fontsize=10, shape=box, style="rounded,filled", fillcolor="#dfe9f8"];',
        '  edge [fontname="Helvetica", fontsize=10, color="#555555"];',
    ]
    for number, machine in enumerate(machines):
        out.append(f"  subgraph cluster_{number} {{")
        out += (f"    {line}" for line in _dot_lines(machine, f"m{number}"))
        out.append("  }")
    return "\n".join([*out, "}"]) + "\n"


def _dot_lines(machine: Machine[Any], prefix: str) -> Iterator[str]:
    ids = {name: f"{prefix}p{index}" for index, name in enumerate(machine.phases)}
    yield f"label=<<b>{_dot_text(machine.name)}</b>>;"
    yield f"{prefix}start [shape=point, width=0.15, fillcolor=black];"
    yield f"{prefix}start -> {ids[machine.initial]};"
    for phase in machine.phases.values():
        name = f'<font point-size="13"><b>{_dot_text(phase.name)}</b></font><br/>'
        final = ', peripheries=2, fillcolor="#e4e4e4"' if phase.final else ""
        yield f"{ids[phase.name]} [label=<{name}{_dot_label(_details(phase))}>{final}];"
    for index, arrow in enumerate(_arrows(machine)):
        source = f"{prefix}s{index}" if arrow.note else ids[arrow.source]
        target = f"{prefix}t{index}" if arrow.far else ids[arrow.target]
        if arrow.note:
            note = _dot_label([(arrow.note, False)])
            yield f"{source} [label=<{note}>, shape=note, style=filled, fillcolor=ivory];"
        if arrow.far:
            yield f'{target} [label=<to {_dot_text(arrow.target)}>, style="rounded,dotted", height=0.25];'
        timed = f', style=dashed, color="{_TIMED_COLOUR}"' if arrow.timed else ""
        yield f"{source} -> {target} [label=<{_dot_label(arrow.labels)}>{timed}];"


def _dot_label(groups: Sequence[_Label]) -> str:
    return "".join(
        f'<font color="{_TIMED_COLOUR if timed else "black"}">{_dot_text(line)}</font><br align="left"/>'
        for lines, timed in groups
        for line in lines
    )


def _dot_text(text: str) -> str:
    # Graphviz expands \N and its like even in HTML labels.
    return html.escape("".join(char if char.isprintable() else " " for char in text)).replace("\\", "\\\\")


def svg(machines: Sequence[Machine[Any]]) -> str:
    """Each machine is laid out alone and put below the last: Graphviz's own packing loses edge labels."""
    drawings, width, height = [], 0.0, 0.0
    for machine in machines:
        drawing = _render(dot([machine]))
        head = _SVG_HEAD.search(drawing)
        if not head:
            raise DiagramError("Graphviz gave no SVG: repair it, or use another format")
        drawings.append(f'<svg y="{height:g}" width="{head[1]}" height="{head[2]}"{drawing[head.end() :]}')
        width, height = max(width, float(head[1])), height + float(head[2])
    size = f'width="{width:g}pt" height="{height:g}pt" viewBox="0 0 {width:g} {height:g}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n{"".join(drawings)}</svg>\n'


def _render(source: str) -> str:
    if program := shutil.which("dot"):
        drawn = subprocess.run([program, "-Tsvg"], input=source.encode(), capture_output=True, check=False)
        if drawn.returncode:
            words = " ".join(drawn.stderr.decode(errors="replace").split())[:300]
            raise DiagramError(f"{program} failed ({words}): repair Graphviz, or use another format")
        return drawn.stdout.decode()
    try:
        import pygraphviz
    except ImportError:
        raise DiagramError(
            "SVG needs Graphviz: put `dot` on PATH, or run `pip install 'pygraphviz>=2'`, which has it"
        ) from None
    return str(pygraphviz.AGraph(string=source).draw(format="svg", prog="dot").decode())
