import json
import re
from pathlib import Path

import pytest
import yaml

from arcfold.explain.under_arcfold import PROBLEMS
from specs.status.diagnosis import INTERNAL_ERROR, Reason

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
READY_REASONS = {*Reason, INTERNAL_ERROR}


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


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("reason", "generation", "health"),
    [
        ("Serving", 2, "Healthy"),
        ("Serving", 1, "Progressing"),
        ("Paused", 2, "Suspended"),
        ("PodsRefused", 2, "Degraded"),
        (None, 0, "Progressing"),
    ],
)
def test_the_health_check_for_argo_cd(box, reason, generation, health):
    """Redis has the same Lua as Argo CD, 5.1."""
    page = (ROOT / "docs" / "gitops.md").read_text(encoding="utf-8")
    settings = next(
        each for each in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL) if each.startswith("data:")
    )
    (check,) = yaml.safe_load(settings)["data"].values()
    ready = {"type": "Ready", "reason": reason, "observedGeneration": generation}
    obj = {"metadata": {"generation": 2}, **({"status": {"conditions": [ready]}} if reason else {})}
    script = f"local obj = cjson.decode(ARGV[1]) return (function() {check} end)().status"
    assert box.redis.client().eval(script, 0, json.dumps(obj)) == health.encode()
