import json

import pytest

from specs.capacity import scaling
from specs.fold.engine import Fold
from tests.replay.support import assert_verifies, lines_of, replay, verified


@pytest.fixture
def launches_one_at_a_time(monkeypatch):
    room = scaling._room
    monkeypatch.setattr(scaling, "_room", lambda view: min(room(view), 1))


def test_every_decision_is_made_again(log):
    assert verified(log) == sum(line["event"]["type"] == "Decision" for line in lines_of(log)[1:])


def test_changed_machines_stop_at_the_first_difference_and_show_both(log, launches_one_at_a_time):
    plans = (
        (number, effect["names"])
        for number, line in enumerate(lines_of(log)[1:], 2)
        for step in line["event"].get("steps", ())
        for effect in step.get("effects", ())
        if effect["type"] == "PlanRunners"
    )
    number, names = next(plan for plan in plans if len(plan[1]) > 1)
    result = replay(log, "--verify")
    assert result.exit_code == 1
    assert result.stdout.startswith(f"Decision differs at line {number} ")
    recorded, today = result.stdout.split("\ntoday:\n")
    assert f"PlanRunners({', '.join(names)})" in recorded
    assert f"PlanRunners({names[0]})" in today
    assert f'\n-        "{names[-1]}"' in today

    difference = json.loads(replay(log, "--verify", "-o", "json").stdout)["difference"]
    assert difference["line"] == number
    assert difference["today"][difference["step"]]["effects"][0]["names"] == names[:1]


def test_the_page_is_written_whole_beside_the_verdict(log, launches_one_at_a_time, tmp_path):
    result = replay(log, "--verify", "--html", tmp_path / "page.html")
    assert (result.exit_code, result.stdout) == (1, replay(log, "--verify").stdout)
    assert (tmp_path / "page.html").read_text() == replay(log, "--html", "-").stdout


def test_a_move_that_is_no_longer_made_differs(log, monkeypatch):
    monkeypatch.setattr(Fold, "decide", lambda fold, now: None)
    assert "today:\n  no further move" in replay(log, "--verify").stdout


def test_machines_that_crash_differ(log, monkeypatch):
    monkeypatch.setattr(scaling, "_room", lambda view: 1 // 0)
    result = replay(log, "--verify")
    assert result.exit_code == 1
    assert "the machines fail with ZeroDivisionError" in result.stdout


def test_a_log_that_ends_between_a_fact_and_its_decision_verifies(log):
    lines = log.splitlines(keepends=True)
    decisions = [index for index, line in enumerate(lines) if b'"type":"Decision"' in line]
    assert verified(b"".join(lines[: decisions[10]])) == 10


def test_a_recording_has_nothing_to_verify(recording):
    result = replay(recording, "--verify")
    assert (result.exit_code, result.stdout) == (
        0,
        "Nothing to verify: a recording of ARC holds no decisions.\n",
    )


def test_the_helper_fails_on_a_difference_and_on_a_log_that_proves_nothing(
    log, recording, launches_one_at_a_time, tmp_path
):
    for data, words in ((log, "Decision differs"), (recording, "Nothing to verify")):
        (tmp_path / "log").write_bytes(data)
        with pytest.raises(AssertionError, match=words):
            assert_verifies(tmp_path / "log")
