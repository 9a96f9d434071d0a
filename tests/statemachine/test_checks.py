import pytest

from statemachine import Machine, Phase, after, at, go, stay
from statemachine.checks import check
from tests.statemachine.support import (
    DONE,
    alarm,
    ask,
    broken,
    deleted,
    line_ahead,
    patience,
    ready,
    report,
    unanswered,
)


def findings(*phases, **options):
    machine = Machine("Thing", "Doc.", *phases, DONE, awaiting=unanswered, **options)
    return [(finding.origin, finding.check) for finding in check(machine)]


def test_phases_that_only_reach_each_other_are_unreachable():
    lines = line_ahead(1), line_ahead(2)
    left = Phase("Left", "Doc.", go("Right"))
    right = Phase("Right", "Doc.", go("Left"))
    assert findings(Phase("A", "Doc.", go("Done")), left, right) == [(line, "unreachable") for line in lines]


def test_a_phase_behind_a_shadowed_move_is_unreachable():
    found = findings(Phase("A", "Doc.", go("Done"), go("B", when=ready)), Phase("B", "Doc.", go("Done")))
    assert [name for _, name in found] == ["unreachable", "shadowed"]


@pytest.mark.parametrize(
    "earlier",
    [
        [go("Done")],
        [go("Done", when=ready)],
        [go("Done", unless=broken)],
        [stay(when=ready, do=report)],
        [after(patience, go="Done")],
        [go("Done", when=deleted), go("Done", unless=deleted)],
    ],
)
def test_a_move_is_shadowed_by_earlier_ones_that_ask_for_less(earlier):
    line = line_ahead(1)
    move = after(patience, go="Done", when=ready, unless=broken)
    assert findings(Phase("A", "Doc.", go("Done", when=unanswered), *earlier, move)) == [(line, "shadowed")]


@pytest.mark.parametrize(
    "earlier",
    [
        go("Done", when=(ready, broken)),
        go("Done", unless=ready),
        at(alarm, go="Done"),
        at(patience, go="Done"),
    ],
)
def test_a_move_with_a_case_of_its_own_is_not_shadowed(earlier):
    assert findings(Phase("A", "Doc.", earlier, after(patience, go="Done", when=ready))) == []


def test_a_finding_names_the_move_that_wins():
    winner, loser = line_ahead(1), line_ahead(2)
    first = go("Done", when=ready)
    second = go("Done", when=(ready, broken))
    [finding] = check(Machine("Thing", "Doc.", Phase("A", "Doc.", first, second, go("Done")), DONE))
    assert str(finding) == (
        f"{loser}: shadowed: `ready and broken` in phase A of Thing is never taken: "
        f"`ready` on line {winner.rpartition(':')[2]} always comes first"
    )


def test_a_move_that_contradicts_itself_is_never_taken():
    line = line_ahead(1)
    move = go("Done", when=ready, unless=ready)
    assert findings(Phase("A", "Doc.", move, go("Done"))) == [(line, "shadowed")]


@pytest.mark.parametrize("call", [None, ask])
def test_a_wait_needs_a_deadline_or_a_reason(call):
    line = line_ahead(1)
    waiting = Phase("B", "Doc.", go("Done", when=ready), stay(unless=ready, do=report), call=call)
    assert findings(Phase("A", "Doc.", go("B")), waiting) == [(line, "silent wait")]


@pytest.mark.parametrize(
    "phase",
    [
        Phase("B", "Doc.", go("Done", when=ready), waits_for="the thing to be ready"),
        Phase("B", "Doc.", go("Done", when=ready), after(patience, go="Done")),
        Phase("B", "Doc.", go("Done", when=ready), go("Done")),
        Phase("B", "Doc.", go("Done", when=ready), go("B", unless=ready), call=ask),
    ],
)
def test_these_are_no_silent_waits(phase):
    assert findings(Phase("A", "Doc.", go("B")), phase) == []


@pytest.mark.parametrize(
    "moves",
    [
        [go("Done", unless=deleted)],
        [go("B", when=deleted), go("Done", when=ready)],
        [stay(when=deleted, do=report), after(patience, go="Done")],
    ],
)
def test_a_deletion_must_be_able_to_finish_from_every_phase(moves):
    start = Phase("A", "Doc.", go("Done", when=deleted), go("B"))
    line = line_ahead(1)
    trap = Phase("B", "Doc.", *moves, waits_for="something")
    assert findings(start, trap, deletion=(deleted,)) == [(line, "stuck deletion")]
    assert findings(start, trap) == []


def test_a_deletion_may_pass_through_other_phases():
    start = Phase("A", "Doc.", go("B", when=deleted), waits_for="its deletion")
    retrying = Phase("B", "Doc.", go("B", when=(deleted, broken)), after(patience, go="Done"))
    assert findings(start, retrying, deletion=(deleted,)) == []
