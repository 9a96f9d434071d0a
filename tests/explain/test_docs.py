import re
from pathlib import Path

from arcfold.explain.own import PROBLEMS
from specs.reasons import Reason
from workers.execute.notices import ISOLATED_REASON

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
READY_REASONS = {*Reason, ISOLATED_REASON}


def named_in(folder, pattern):
    sources = (path.read_text(encoding="utf-8") for path in (ROOT / folder).rglob("*.py"))
    return {reason for source in sources for reason in re.findall(pattern, source)}


def rows(page):
    return set(re.findall(r"(?m)^\| `(\w+)` \|", page))


def test_every_ready_reason_has_an_entry_and_a_headline():
    assert READY_REASONS - set(re.findall(r"(?m)^### (\w+)$", PAGE)) == set()
    assert READY_REASONS - PROBLEMS.keys() == {Reason.SERVING}


def test_every_event_reason_has_a_row():
    recorded = named_in("specs", r'RecordEvent\(\s*[\w.]+,\s*"(\w+)"')
    assert "JobLost" in recorded
    assert recorded - rows(PAGE) == set()


def test_every_fault_that_explain_adds_has_a_row():
    added = named_in("arcfold/explain", r'Finding\(\s*"(\w+)"')
    assert "ListenerOnDeadId" in added
    assert added - rows(PAGE + (ROOT / "docs" / "explain.md").read_text(encoding="utf-8")) == set()
