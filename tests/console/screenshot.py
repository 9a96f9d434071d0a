"""Writes docs/images/console.png, of a fleet on the sandbox: `python -m tests.console.screenshot`.

With a folder, it writes every page there instead, in light and dark.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

from sandbox import Sandbox
from sandbox.kubelet import fates
from specs.kube.crds import crds
from tests.console.browser import Browser
from tests.console.support import JOB_NAMES, REPOSITORIES, Console, reader_url, write_history
from tests.e2e.harness import ROOT, Stage, all_run
from tests.waiting import eventually

BROKEN_IMAGE = "registry.example/runner-gpu:2.331"
# The namespace and name, the minimum and maximum, and the jobs that run.
SETS = (
    ("ci-platform", "linux", 2, 20, 9),
    ("ci-platform", "linux-arm64", 1, 8, 3),
    ("ci-platform", "linux-large", 0, 4, 4),
    ("ci-release", "signing", 1, 2, 0),
    ("ci-web", "browsers", 2, 12, 5),
)


def fill(stage):
    with stage.box.redis.client() as client:
        write_history(client, [f"{each[0]}/{each[1]}" for each in SETS], jobs=9000, hours=24 * 8)
    stage.start("run")
    for namespace in {"ci-ml", *(each[0] for each in SETS)}:
        stage.cluster.create_namespace(namespace)
    stage.kubelet.set_fate(fates.Crash(1, "nvidia-smi: driver/library version mismatch"), image=BROKEN_IMAGE)
    gpu = stage.install("gpu", namespace="ci-ml", max_runners=4, image=BROKEN_IMAGE)
    gpu.says("Serving")
    gpu.queue(3, None, name="train", repository="example-org/search")
    for namespace, name, least, most, busy in SETS:
        release = stage.install(name, namespace=namespace, min_runners=least, max_runners=most)
        release.says("Serving")
        for number in range(busy):
            repository = f"example-org/{REPOSITORIES[number % 4]}"
            all_run(release.queue(1, None, name=JOB_NAMES[number % 6], repository=repository))
    gpu.says("RunnersFailing")


def every_page(browser, console, folder):
    waiting = console.data("/sets/ci-ml/gpu")["waitingJobs"][0]["id"]
    past = max(console.data("/jobs", q="past-8990")["jobs"], key=lambda each: each["waitSeconds"])
    pages = {
        "fleet": "/",
        "set": "/sets/ci-platform/linux",
        "failing": "/sets/ci-ml/gpu",
        "replay": "/sets/ci-ml/gpu/replay",
        "jobs": "/jobs?q=payments+test",
        "job": f"/sets/{past['namespace']}/{past['set']}/job?id={past['id']}",
        "waiting": f"/sets/ci-ml/gpu/job?id={waiting}",
        "usage": "/usage?price=0.004",
        "machines": "/machines/EphemeralRunner?set=ci-platform/linux",
        "error": "/usage?since=yesterday",
    }
    for scheme in ("light", "dark"):
        browser.set_scheme(scheme)
        for name, path in pages.items():
            browser.visit(console.url + path)
            (folder / f"{name}-{scheme}.png").write_bytes(browser.screenshot())


def main():
    with (
        Sandbox(crds=crds()) as box,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name,
        closing(Stage(box, Path(name))) as stage,
        closing(Browser(Path(name, "profile"))) as browser,
    ):
        fill(stage)
        console = Console(stage, REDIS_URL=reader_url(box.redis))
        eventually(lambda: console.data("/sets")["totals"]["busy"] == sum(each[4] for each in SETS))
        if sys.argv[1:]:
            every_page(browser, console, Path(sys.argv[1]))
            return
        browser.set_size(1280, 756)
        browser.visit(console.url)
        (ROOT / "docs" / "images" / "console.png").write_bytes(browser.screenshot())


if __name__ == "__main__":
    main()
