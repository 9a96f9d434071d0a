"""A burst of jobs to put a fault into, and what must hold whatever the fault was."""

import itertools
import shutil
import subprocess
import time

from events.facts import EpochBegan
from events.log import connect
from tests.e2e.harness import ROOT, all_run, all_succeed, eventually

# The same recovery as with the defaults, with less waiting.
QUICK = ("--lease=2s", "--pod-create-timeout=3s", "--scale-down-delay=500ms")
MAX_RUNNERS = 10


class Burst:
    """Two jobs that run until the end, and a queue of short ones, some of which are done."""

    def __init__(self, stage, name="linux", **values):
        self.stage = stage
        self.release = release = stage.install(
            name, namespace=stage.new_namespace(), max_runners=MAX_RUNNERS, **values
        )
        self.long_jobs = release.queue(2, duration_s=None)
        all_run(self.long_jobs)
        # A session whose id was never recorded would cost the service's 90 s.
        eventually(lambda: any(each.get("status", {}).get("sessionId") for each in release.listeners))
        self.short_jobs = []

    def get_going(self):
        jobs = self.queue(24)
        eventually(lambda: sum(job.state == "completed" for job in jobs) >= 6, every=0.01)

    def queue(self, count):
        jobs = [job for n in range(count) for job in self.release.queue(1, duration_s=0.1 + n % 5 / 10)]
        self.short_jobs += jobs
        return jobs

    def goes_on(self):
        """Also with jobs that were queued after the fault, however far the burst had come by then."""
        self.queue(MAX_RUNNERS)
        all_succeed(self.short_jobs, within=120)

    def ends_well(self):
        stage, release = self.stage, self.release
        pods = {pod["metadata"]["name"] for pod in release.pods}
        for job in self.long_jobs:
            assert job.state == "running" and job.runner_name in pods
            stage.github.finish_job(job)
        all_succeed(self.long_jobs + self.short_jobs)
        eventually(lambda: not release.leftovers)
        release.says("Serving")
        assert stage.kubelet.peak_live_pods(release.namespace) <= MAX_RUNNERS
        assert stage.github.violations == []

    def resumed_after(self, moment):
        """The seconds from `moment` to the end of the longest time in which jobs waited and none started."""
        later = sorted((job.started_at, job.queued_at) for job in self.short_jobs if job.started_at > moment)
        pairs = itertools.pairwise([(moment, moment), *later])
        _, end = max((start - max(previous, queued), start) for (previous, _), (start, queued) in pairs)
        return end - moment


def outlast(seconds):
    """For a fault whose length is the point. What follows it waits on conditions."""
    time.sleep(seconds)


def logged(url, key, kind=object):
    store = connect(url)
    try:
        return [entry.event for entry in store.read(key) if isinstance(entry.event, kind)]
    finally:
        store.close()


def epochs(url, key):
    return logged(url, key, EpochBegan)


def says(process, words):
    eventually(lambda: words in process.log)


def children(pid):
    """By the title that each has in `ps`."""
    table = subprocess.check_output(["ps", "-A", "-o", "ppid=,pid=,args="], text=True)
    rows = (line.split(None, 2) for line in table.splitlines())
    return {title.strip(): int(child) for parent, child, title in rows if int(parent) == pid}


def other_version(directory, addition):
    """A copy of the source, for PYTHONPATH, with these lines at the end of the fold's module."""
    for package in ("arcfold", "events", "specs", "statemachine", "workers"):
        shutil.copytree(ROOT / package, directory / package)
    with (directory / "specs" / "fold" / "engine.py").open("a") as module:
        module.write(addition)
    return directory
