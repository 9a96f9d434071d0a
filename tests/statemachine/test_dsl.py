import pytest
import transitions

from statemachine import Machine, MachineError, Phase, after, at, go, stay
from tests.statemachine.support import DONE, Thing, alarm, ask, broken, patience, ready, report, unanswered


def takes_two(thing, other):
    return True


START = Phase("Start", "The start.", go("Done"))

MALFORMED = {
    "starts with its name": lambda: Phase(go("Done"), "No name."),
    "needs a sentence": lambda: Phase("A", go("Done")),
    "use go(), stay()": lambda: Phase("A", "Doc.", "Done"),
    "is final, so it can have no move": lambda: Phase("A", "Doc.", go("Done"), final=True),
    "has no way out": lambda: Phase("A", "Doc."),
    "`call` takes a function": lambda: Phase("A", "Doc.", go("Done"), call="ask"),
    "goes to a phase's name": lambda: go(DONE),
    "`when` takes a function": lambda: go("Done", when=True),
    "`unless` takes a function": lambda: go("Done", unless=[ready]),
    "replace the lambda": lambda: go("Done", do=lambda thing: ()),
    "takes_two must take one argument": lambda: go("Done", when=takes_two),
    "`after` takes a function": lambda: after(30, go="Done"),
    "`at` takes a function": lambda: at(30, go="Done"),
    "needs an action": lambda: after(patience),
    "needs a guard": lambda: stay(do=report),
    "M has no phase": lambda: Machine("M", "Doc."),
    "which is no Phase": lambda: Machine("M", "Doc.", go("Done")),
    "has no move": lambda: Machine("M", "Doc.", DONE),
    "already declared at": lambda: Machine("M", "Doc.", START, DONE, Phase("Done", "Again.", final=True)),
    "did you mean Done?": lambda: Machine("M", "Doc.", Phase("A", "Doc.", go("Dome")), DONE),
    "needs awaiting=": lambda: Machine("M", "Doc.", START, Phase("A", "Doc.", go("Done"), call=ask), DONE),
    "cannot call": lambda: Machine("M", "Doc.", Phase("A", "Doc.", go("A"), call=ask), awaiting=unanswered),
    "`deletion` takes a function": lambda: Machine("M", "Doc.", START, DONE, deletion=("deleted",)),
}


@pytest.mark.parametrize("words", MALFORMED)
def test_a_malformed_declaration_names_its_line(words):
    declare = MALFORMED[words]
    with pytest.raises(MachineError) as raised:
        declare()
    assert str(raised.value).startswith(f"{__file__}:{declare.__code__.co_firstlineno}: ")
    assert words in str(raised.value)


MACHINE = Machine(
    "Thing",
    "A machine with one move of each form.",
    Phase(
        "Waiting",
        "Not ready yet.",
        go("Asking", when=ready, unless=broken, do=report),
        stay(when=(ready, broken), do=(report, ask)),
        after(patience, go="Done"),
        at(alarm, go="Asking"),
    ),
    Phase("Asking", "Asks until it works.", go("Asking", when=broken), go("Done"), call=ask),
    DONE,
    awaiting=unanswered,
)


def outcome(thing):
    taken = MACHINE.step(thing)
    return taken.move.label, taken.target, taken.effects


def test_a_move_gives_its_effects_and_then_its_targets_call():
    thing = Thing("Waiting", {"ready"})
    assert outcome(thing) == ("ready and not broken", "Asking", ["report from Waiting", "ask"])
    assert thing.phase == "Waiting"


def test_staying_acts_without_leaving():
    expected = ("ready and broken", "Waiting", ["report from Waiting", "ask"])
    assert outcome(Thing("Waiting", {"ready", "broken"})) == expected


def test_the_first_move_that_holds_wins():
    assert outcome(Thing("Waiting", {"ready"}, now=500))[1] == "Asking"
    assert outcome(Thing("Waiting", now=500, alarm=101))[1] == "Done"


@pytest.mark.parametrize(("alarm_at", "expected"), [(None, 130), (110, 110), (200, 130)])
def test_with_no_move_due_the_nearest_deadline_is_given(alarm_at, expected):
    assert MACHINE.step(Thing("Waiting", alarm=alarm_at)) == expected


def test_a_deadline_is_due_at_its_very_moment():
    assert outcome(Thing("Waiting", now=130)) == ("after patience", "Done", [])
    assert outcome(Thing("Waiting", now=110, alarm=110)) == ("at alarm", "Asking", ["ask"])


def test_a_deadline_whose_guard_is_false_sets_no_timer():
    machine = Machine("M", "Doc.", Phase("A", "Doc.", after(patience, go="Done", when=ready)), DONE)
    assert machine.step(Thing("A", now=500)) is None


def test_no_move_is_tried_until_the_call_is_answered():
    assert MACHINE.step(Thing("Asking", {"unanswered"})) is None
    assert outcome(Thing("Asking")) == ("otherwise", "Done", [])


def test_entering_a_phase_again_repeats_its_call():
    assert outcome(Thing("Asking", {"broken"})) == ("broken", "Asking", ["ask"])


def test_a_final_phase_is_never_left():
    assert MACHINE.step(Thing("Done", {"ready"})) is None


def test_no_move_is_taken_without_transitions(monkeypatch):
    machine = Machine("M", "Doc.", START, DONE)
    assert machine.step(Thing(phase="Start")).target == "Done"
    monkeypatch.setattr(transitions.Event, "trigger", lambda *arguments: False)
    assert machine.step(Thing(phase="Start")) is None


def test_a_machine_with_a_type_argument_knows_its_own_line():
    assert Machine[Thing]("M", "Doc.", START, DONE).origin.startswith(__file__)
