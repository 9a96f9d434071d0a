"""A transition's cause is checked by deciding again without it."""

import json

import pytest

from arcfold.replay.moments import Transition
from arcfold.replay.narrator import Narrator
from arcfold.replay.roles import BOOKKEEPERS
from arcfold.replay.walk import open_log
from events.facts import Decision
from specs.fold.engine import Fold
from specs.fold.older_logs import load_state
from tests.replay.record_examples import EXAMPLES, INCIDENTS
from tests.replay.support import START, data_of, example, lines_of, marks_of


def moves_after(snapshot, facts, at):
    fold = Fold("", "")
    fold._load(load_state(snapshot))
    for fact in facts:
        fold.apply(fact)
    decision = fold.decide(at)
    return {
        (step.machine, step.subject, step.source, step.target)
        for step in (decision.steps if decision else ())
    }


@pytest.mark.parametrize("name", INCIDENTS)
def test_a_move_is_due_with_its_cause_and_not_before(name):
    sure, unsure, wrong = 0, 0, []
    with open_log(str(EXAMPLES / f"{name}.jsonl")) as log:
        narrator, facts, snapshot = Narrator(log), [], None
        for entry in log.entries():
            told = narrator.tell(entry)
            if not isinstance(entry.event, Decision):
                facts.append(entry)
                continue
            for moment in told if snapshot else ():
                if not isinstance(moment, Transition) or moment.resource in BOOKKEEPERS:
                    continue
                origin, step = moment.origin, moment.step
                if origin.rivals:
                    unsure += 1
                    continue
                sure += 1
                move = step.machine, step.subject, step.source, step.target
                if origin.entry:
                    known = facts.index(origin.entry) + 1
                    before, after = (facts[: known - 1], moment.at), (facts[:known], moment.at)
                else:
                    before, after = (facts, moment.at - 0.01), (facts, moment.at)
                if move in moves_after(snapshot, *before) or move not in moves_after(snapshot, *after):
                    wrong.append((round(moment.at - START, 3), *move, step.guard))
            facts, snapshot = [], log.fold.snapshot()
    assert wrong == []
    assert sure > 5 * unsure


def test_the_recovery_shows_the_start_of_the_probes_job():
    lanes = data_of(example("phantom-runners"))["lanes"]
    health = next(lane for lane in lanes if lane["resource"].endswith(".health"))
    *_, probing, recovery = marks_of(health)
    assert (recovery["what"], recovery["at"]) == ("Probing -> Healthy", START + 102.178)
    assert '"job-5"' in recovery["cause"]
    assert recovery["event"]["jobs"][0]["stage"] == "JobStarted"
    assert (probing["cause"], probing.get("event")) == ("Its deadline passed.", None)


def test_where_a_worker_was_behind_the_other_possible_causes_are_named():
    lines = lines_of(example("phantom-runners"))
    index = next(i for i, line in enumerate(lines) if line.get("at") == START + 102.176)
    lines.insert(index, lines[index] | {"at": START + 102, "event": {"type": "WatcherBack"}})
    lanes = data_of("".join(json.dumps(line) + "\n" for line in lines))["lanes"]
    recovery = marks_of(next(lane for lane in lanes if lane["resource"].endswith(".health")))[-1]
    assert recovery["rivals"] == ["08:01:42.000 A watcher is at work again"]
