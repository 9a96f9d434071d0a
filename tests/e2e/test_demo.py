"""`arcfold demo --incident`, as a user runs it. Each run has a control plane of its own."""

import os
import subprocess

import pytest

from arcfold.commands.demo import INCIDENT_NAMES
from arcfold.demo import incidents
from arcfold.demo.play import play
from arcfold.demo.stage import Stage
from arcfold.errors import Problem
from tests.e2e.harness import SCRIPTS

pytestmark = pytest.mark.cluster

SAYS = {
    "scale-set-gone": "runner-scale-set-id: 2",
    "secret-gone": "ScaleSetOrphaned: Scale set 1 ",
    "phantom-runners": "No space left on device",
    "deprecated-runner": f"RunnerOutdated: GitHub refused the runner in image {incidents.OLD_IMAGE}",
    "spot-fallback": "FallbackInUse: New runners get shape 1",
    "shared-pool": "2 idle runners are deregistered",
}
QUICKEST = "deprecated-runner"


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name == QUICKEST else pytest.mark.slow) for name in INCIDENT_NAMES],
)
def test_an_incident_shows_the_fault_what_the_set_says_and_the_recovery(name, tmp_path):
    result = subprocess.run(
        [SCRIPTS / "arcfold", "demo", "--incident", name, "--jobs", "2"],
        env={**os.environ, "KUBECONFIG": str(tmp_path / "none")},
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stderr
    places = [result.stdout.index(words) for words in ("Fault", SAYS[name], "Recovered", "2 of 2 succeeded")]
    assert places == sorted(places)


@pytest.mark.slow
def test_an_incident_that_does_not_end_fails_the_demo(monkeypatch, capsys):
    monkeypatch.setattr(incidents, "NEW_IMAGE", incidents.OLD_IMAGE)
    monkeypatch.setattr(Stage.wait_for, "__defaults__", (20.0,))

    with pytest.raises(Problem, match=r"waiting for a job to start.*RunnerOutdated"):
        play(incidents.deprecated_runner, 1, keep=False, is_incident=True)

    assert "Recovered" not in capsys.readouterr().out
