"""The four incidents' logs are regression tests for the machines, and a log of format 1 must always open."""

import gzip
import json
from pathlib import Path

import pytest

from tests.replay.record_examples import EXAMPLES, INCIDENTS
from tests.replay.support import assert_verifies, run, timeline_of

FORMAT_1 = Path(__file__).with_name("format-1.jsonl.gz")

EVIDENCE = {
    "scale-set-gone": "RegisterScaleSet(linux) => ok, scale set 2",
    "secret-gone": "ScaleSetOrphaned",
    "phantom-runners": "Ready=False Serving -> RunnersFailing",
    "deprecated-runner": "Ready=False Serving -> RunnerOutdated",
}


@pytest.mark.parametrize("name", INCIDENTS)
def test_todays_machines_repeat_the_incident(name):
    try:
        assert_verifies(EXAMPLES / f"{name}.jsonl")
    except AssertionError as difference:
        pytest.fail(f"{difference}\nIf that is intended, run: python -m tests.replay.record_examples")


@pytest.mark.parametrize("name", INCIDENTS)
def test_the_timeline_shows_the_cause(name):
    assert EVIDENCE[name] in run("replay", EXAMPLES / f"{name}.jsonl").stdout


def test_a_log_of_format_1_opens_whole(tmp_path):
    """It was exported from the real processes, and is never recorded again."""
    log = FORMAT_1.read_bytes()
    header, *entries = map(json.loads, gzip.decompress(log).splitlines())
    steps = sum(len(entry["event"].get("steps", ())) for entry in entries)
    assert header["format_version"] == 1
    assert entries[0]["event"]["state"]["runners"]
    assert sum(each["type"] == "transition" for each in timeline_of(log, "--all")) == steps > 100
    assert "Ready=True" in run("replay", FORMAT_1, "--at", "+0s").stdout
    assert run("replay", FORMAT_1, "--html", tmp_path / "page.html").exit_code == 0
