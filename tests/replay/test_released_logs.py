"""Logs that the first release wrote. They are never recorded again.

Four are its examples. Those named checkpoint-* begin amid a simulated fault, with flags in their state.
"""

import gzip
from pathlib import Path

import pytest

from specs.fold import older_logs
from tests.replay.support import assert_verifies, lines_of, run, timeline_of

LOGS = sorted(Path(__file__).with_name("released").glob("*.jsonl.gz"))
each_log = pytest.mark.parametrize("log", LOGS, ids=lambda path: path.name.partition(".")[0])


@each_log
def test_it_opens_whole_and_is_explained(log):
    entries = lines_of(gzip.decompress(log.read_bytes()))[1:]
    steps = sum(len(entry["event"].get("steps", ())) for entry in entries)
    assert sum(each["type"] == "transition" for each in timeline_of(log.read_bytes(), "--all")) == steps > 0
    explained = run("explain", "-f", log)
    assert (explained.exit_code in (0, 1), explained.stderr) == (True, "")


@each_log
def test_todays_machines_decide_alike_under_their_new_names(log):
    assert_verifies(log)


def test_they_verify_only_because_old_names_and_flags_are_translated(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(older_logs, "RENAMED", {})
        assert {run("replay", log, "--verify").exit_code for log in LOGS} == {1}
    monkeypatch.setattr(older_logs, "_turn_flags_into_facts", lambda state, old: None)
    assert 1 in {run("replay", log, "--verify").exit_code for log in LOGS}
