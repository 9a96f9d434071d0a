"""Draws machines from their declarations, as Mermaid, DOT or SVG. The same table gives the same text."""

import html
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
_WRAP = 34


class DiagramError(Exception):
    """The message is one line, and names the fix."""


@dataclass
class _Edge:
    sources: list[str]
    target: str
    move: Move[Any]
    ranks: list[int] = field(default_factory=list)  # its place among the moves of each source

    @property
    def shared(self) -> bool:
        return len(self.sources) > 1

    @property
    def lines(self) -> list[str]:
        return _describe(self.move, None if self.shared else self.ranks[0])

    @property
    def source_lines(self) -> list[str]:
        places = (f"{source}\xa0({rank})" for source, rank in zip(self.sources, self.ranks, strict=True))
        return textwrap.wrap("from " + ", ".join(places), _WRAP + 10, break_long_words=False)


def _describe(move: Move[Any], rank: int | None) -> list[str]:
    condition = move.label if rank is None else f"{rank}. {move.label}"
    effects = ", ".join(action.__name__ for action in move.do)
    parts = [condition, f"/ {effects}"] if effects else [condition]
    return [line for part in parts for line in textwrap.wrap(part, _WRAP, break_long_words=False)]


def _edges(machine: Machine[Any]) -> list[_Edge]:
    alike: dict[object, list[_Edge]] = {}
    for phase in machine.phases.values():
        for rank, move in enumerate(phase.moves, 1):
            if move.target is not None:
                key = (move.target, move.label, *(action.__name__ for action in move.do))
                alike.setdefault(key, []).append(_Edge([phase.name], move.target, move, [rank]))
    edges = []
    for group in alike.values():
        if len(group) >= SHARED_FROM and group[0].move.label != "otherwise":
            sources, ranks = [edge.sources[0] for edge in group], [edge.ranks[0] for edge in group]
            edges.append(_Edge(sources, group[0].target, group[0].move, ranks))
        else:
            edges += group
    return edges


def _details(phase: Phase[Any]) -> list[str]:
    """What happens inside a phase: its call, the moves that stay in it, and what it waits for."""
    lines = [f"call {phase.call.__name__}"] if phase.call else []
    for rank, move in enumerate(phase.moves, 1):
        if move.target is None:
            lines += _describe(move, rank)
    return lines + (textwrap.wrap(f"waits for {phase.waits_for}", _WRAP) if phase.waits_for else [])


def mermaid(machine: Machine[Any]) -> str:
    def label(lines: Sequence[str]) -> str:
        return "<br/>".join("".join(map(_mermaid_character, line)) for line in lines)

    # Numbers serve as ids, since a phase may be named like a keyword.
    ids = {name: f"p{index}" for index, name in enumerate(machine.phases)}
    out = ["flowchart TD", f"  start(( )) --> {ids[machine.initial]}"]
    for phase in machine.phases.values():
        text = "<br/>".join(filter(None, [f"<b>{label([phase.name])}</b>", label(_details(phase))]))
        out.append(f'  {ids[phase.name]}[["{text}"]]' if phase.final else f'  {ids[phase.name]}("{text}")')
    for index, edge in enumerate(_edges(machine)):
        source = f's{index}>"{label(edge.source_lines)}"]' if edge.shared else ids[edge.sources[0]]
        arrow = "-.->" if edge.move.deadline else "-->"
        # Mermaid reads "1. " as the start of a Markdown list.
        lines = [edge.lines[0].replace(". ", ".\xa0", 1), *edge.lines[1:]]
        out.append(f'  {source} {arrow}|"{label(lines)}"| {ids[edge.target]}')
    return "\n".join(out) + "\n"


def _mermaid_character(char: str) -> str:
    return char if char.isalnum() or char in " _.,/()'-" else f"#{ord(char)};"


def dot(machines: Sequence[Machine[Any]]) -> str:
    """One graph, with a box for each machine."""
    out = [
        "digraph machines {",
        '  graph [fontname="Helvetica", fontsize=16, labeljust=l, nodesep=0.35, ranksep=0.4, color=gray];',
        '  node [fontname="Helvetica", fontsize=10, shape=box, style="rounded,filled", fillcolor="#eef3fb"];',
        '  edge [fontname="Helvetica", fontsize=10, color="#555555"];',
    ]
    for number, machine in enumerate(machines):
        out.append(f"  subgraph cluster_{number} {{")
        out += (f"    {line}" for line in _dot_lines(machine, f"m{number}"))
        out.append("  }")
    return "\n".join([*out, "}"]) + "\n"


def _dot_lines(machine: Machine[Any], prefix: str) -> Iterator[str]:
    def label(lines: Sequence[str]) -> str:
        return "".join(f'{_dot_text(line)}<br align="left"/>' for line in lines)

    ids = {name: f"{prefix}p{index}" for index, name in enumerate(machine.phases)}
    yield f"label=<<b>{_dot_text(machine.name)}</b>>;"
    yield f"{prefix}start [shape=point, width=0.15, fillcolor=black];"
    yield f"{prefix}start -> {ids[machine.initial]};"
    for phase in machine.phases.values():
        name = f'<font point-size="13"><b>{_dot_text(phase.name)}</b></font><br/>'
        final = ', peripheries=2, fillcolor="#e4e4e4"' if phase.final else ""
        yield f"{ids[phase.name]} [label=<{name}{label(_details(phase))}>{final}];"
    for index, edge in enumerate(_edges(machine)):
        source = f"{prefix}s{index}" if edge.shared else ids[edge.sources[0]]
        if edge.shared:
            yield f"{source} [label=<{label(edge.source_lines)}>, shape=note, style=filled, fillcolor=ivory];"
        timed = ', style=dashed, color="#b35900", fontcolor="#b35900"' if edge.move.deadline else ""
        yield f"{source} -> {ids[edge.target]} [label=<{label(edge.lines)}>{timed}];"


def _dot_text(text: str) -> str:
    # Graphviz expands \N and its like even in HTML labels.
    return html.escape("".join(char if char.isprintable() else " " for char in text)).replace("\\", "\\\\")


def svg(machines: Sequence[Machine[Any]]) -> str:
    source = dot(machines)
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
