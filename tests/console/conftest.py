from contextlib import closing
from types import SimpleNamespace

import pytest

from sandbox.kubelet import fates
from tests.console.browser import Browser
from tests.console.support import ENV_VALUE, FALLBACK_VALUE, MARKUP, Console, reader_url
from tests.e2e.harness import Stage, all_run, all_succeed
from tests.replay.browser import CHROMIUM
from tests.waiting import eventually

BROKEN_IMAGE = "example.invalid/broken:1"


@pytest.fixture(scope="module")
def fleet(box, tmp_path_factory):
    """A set that serves, one whose runners crash, and a console that has Redis's read-only user."""
    with closing(Stage(box, tmp_path_factory.mktemp("console"))) as stage:
        stage.start("run", "--shared-pool=gpu=8")
        console = Console(stage, "--allowed-host", "ci.example.com", REDIS_URL=reader_url(box.redis))
        words = f"cannot open {ENV_VALUE} with ghp_{'a1B2' * 9} or {FALLBACK_VALUE}: {MARKUP}"
        stage.kubelet.set_fate(fates.Crash(1, words), image=BROKEN_IMAGE)
        runner = {"name": "runner", "image": BROKEN_IMAGE, "env": [{"name": "DB", "value": ENV_VALUE}]}
        shapes = f"- containers: [{{name: runner, env: [{{name: DB, value: {FALLBACK_VALUE}}}]}}]"
        spec = {"template": {"spec": {"containers": [runner]}}}
        broken = stage.install("broken", spec=spec, annotations={"arcfold/fallback": shapes})
        linux = stage.install("linux", max_runners=5, annotations={"arcfold/pool": "gpu"})
        broken.says("Serving")
        [waiting] = broken.queue(name="deploy")
        linux.says("Serving")
        [ended] = linux.queue(name="compile", repository="example-org/app")
        [odd] = linux.queue(name=MARKUP, repository=f"={MARKUP}", result="failed")
        [running] = linux.queue(1, None, name="soak test", repository="example-org/app")
        all_succeed([ended])
        all_run([running])
        broken.says("RunnersFailing")
        expected = ["failed", "running", "succeeded", "waiting"]
        eventually(lambda: sorted(each["state"] for each in console.data("/jobs")["jobs"]) == expected)
        eventually(lambda: console.rows()["broken"]["reason"] == "RunnersFailing")
        jobs = {"waiting": waiting, "ended": ended, "odd": odd, "running": running}
        yield SimpleNamespace(stage=stage, console=console, linux=linux, broken=broken, **jobs)
        assert console.process.stop() == 0
        assert "Traceback" not in console.process.log


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with closing(Browser(tmp_path_factory.mktemp("profile"))) as opened:
        yield opened
