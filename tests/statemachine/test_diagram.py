import shutil
import sys
from xml.etree import ElementTree

import pytest

from statemachine import Machine, Phase, after, diagram, go, stay
from tests.statemachine.support import DONE, ask, broken, deleted, patience, ready, report, unanswered

AWKWARD = 'a "b" <c> & | \\N ]'
MACHINE = Machine(
    "Thing",
    "Doc.",
    Phase("end", "Doc.", go("Done", when=deleted), go("Asking", when=ready, unless=broken, do=report)),
    Phase("Asking", "Doc.", after(patience, go="Idle"), go("Done", when=deleted), call=ask),
    Phase("Idle", "Doc.", go("Done", when=deleted), stay(when=broken, do=report), waits_for=AWKWARD),
    DONE,
    awaiting=unanswered,
)


def test_mermaid_shows_every_move_and_escapes_text():
    assert diagram.mermaid(MACHINE).splitlines() == [
        "flowchart TD",
        "  start(( )) --> p0",
        '  p0("<b>end</b>")',
        '  p1("<b>Asking</b><br/>call ask")',
        '  p2("<b>Idle</b><br/>2.#160;broken<br/>/ report<br/>'
        'waits for a #34;b#34; #60;c#62; #38; #124; #92;N #93;")',
        '  p3[["<b>Done</b>"]]',
        '  s0>"from end#160;(1), Asking#160;(2), Idle#160;(1)"] -->|"deleted"| p3',
        '  p0 -->|"2.#160;ready and not broken<br/>/ report"| p1',
        '  p1 -.->|"1.#160;after patience"| p2',
    ]


def test_a_long_machine_stays_readable():
    chain = [Phase(f"P{n}", "Doc.", go(f"P{n + 1}")) for n in range(1, diagram.FAR + 1)]
    first = Phase(
        "P0", "Doc.", go("Done", when=deleted), go("Done", when=broken), go("P0", when=ready), go("P1")
    )
    lines = diagram.mermaid(
        Machine("Long", "Doc.", first, *chain, Phase(f"P{len(chain) + 1}", "Doc.", go("Done")), DONE)
    ).splitlines()
    assert '  p0("<b>P0</b><br/>3.#160;ready<br/>(enters again)")' in lines
    assert '  p0 -->|"1.#160;deleted<br/>2.#160;broken"| t0(["to Done"])' in lines


@pytest.mark.parametrize("engine", ["program", "package"])
def test_svg_shows_the_words_of_the_declaration(engine, monkeypatch, tmp_path):
    if engine == "package":
        monkeypatch.setenv("PATH", str(tmp_path))
    elif not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    drawing = ElementTree.fromstring(diagram.svg([MACHINE]))
    texts = {element.text for element in drawing.findall(".//{*}text")}
    expected = {"Thing", "call ask", "2. ready and not broken", "/ report", "1. after patience", "deleted"}
    assert expected | {f"waits for {AWKWARD}"} <= texts


def test_svg_without_graphviz_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(diagram.DiagramError, match="pip install"):
        diagram.svg([MACHINE])
