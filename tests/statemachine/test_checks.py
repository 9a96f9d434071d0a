from pathlib import Path

import pytest

from specs.fold.calls import succeeded
from specs.runner import actions, guards
from specs.runner.lifecycle import RUNNER_MACHINE
from specs.runner.verdict import VERDICT_MACHINE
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


def _with_move(machine, phase, move):
    old = machine.phases[phase]
    changed = Phase(old.name, old.doc, move, *old.moves, call=old.call, waits_for=old.waits_for)
    phases = {**machine.phases, phase: changed}.values()
    return Machine(machine.name, machine.doc, *phases, awaiting=machine.awaiting, gate=machine.gate)


WAYS_AROUND_THE_GATE = {
    "a message": ("Retiring", go("RemovingPod", when=guards.job_completed)),
    "a timer": ("Finishing", after(guards.exit_grace, go="RemovingPod")),
    "a failed call": ("Held", go("RemovingPod", unless=succeeded)),
    "another call's success": ("CreatingPod", go("RemovingPod", when=succeeded)),
    "a detour": ("Busy", go("Examining", when=guards.is_unwanted)),
    "the object": ("Idle", go("Releasing", when=guards.is_unwanted)),
    "a proof that is too old": ("Starting", go("RemovingPod", when=guards.was_planned)),
    "half of the exception": ("Retiring", go("RemovingPod", when=guards.set_is_winding_down)),
    "an action": ("Busy", stay(when=guards.is_unwanted, do=actions.remove_pod)),
}


@pytest.mark.parametrize(("phase", "move"), WAYS_AROUND_THE_GATE.values(), ids=WAYS_AROUND_THE_GATE)
def test_a_planted_way_to_a_live_pod_is_found(phase, move):
    assert not check(RUNNER_MACHINE)
    found = [each for each in check(_with_move(RUNNER_MACHINE, phase, move)) if each.check == "open gate"]
    assert found and all(phase in each.problem for each in found)


def test_a_gate_binds_other_machines_too():
    planted = _with_move(VERDICT_MACHINE, "JobLost", stay(when=guards.has_ended, do=actions.remove_pod))
    assert [each.check for each in check(planted, [RUNNER_MACHINE])] == ["open gate"]


def test_only_the_gated_action_asks_for_a_pods_removal():
    sources = Path(actions.__file__).parents[1].rglob("*.py")
    assert sum(path.read_text().count("RemovePod(") for path in sources) == 1
    assert "RemovePod" in actions.remove_pod.__code__.co_names
