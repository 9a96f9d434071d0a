"""Gives arcfold, and ARC if its binaries are named, the same work on a fresh sandbox each. Linux only."""

import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from benchmarks.controllers import POOL, POOL_SIZE, Arc, Arcfold, Controller
from sandbox import Sandbox
from sandbox.github.model import Settings
from sandbox.manifests import release

NAMESPACE = "ci"
# The simulator answers at once, which no service does, and which would hide how many calls overlap.
SERVICE_LATENCY_S = 0.1
# For the burst alone. A job's start wakes no poll, and ARC removes surplus runners only after an empty one.
# With GitHub's 50 s, the burst would time that wait, and neither controller would hear of the jobs.
BURST_POLL_HOLD_S = 2.0
POLL_HOLD_S = Settings().poll_hold_s
PATIENCE_S = 600.0

Figures = dict[str, float]


class Track:
    """One controller on one sandbox."""

    def __init__(self, box: Sandbox, controller: Controller) -> None:
        self.box, self.controller, self.github = box, controller, box.github

    def install(self, names: list[str], max_runners: int | None = None, **options: Any) -> float:
        """The seconds until all of these sets listen."""
        url, credentials = self.github.config_url("example-org"), self.github.issue_pat()
        releases = [
            release(name, NAMESPACE, url, credentials, max_runners=max_runners, **options) for name in names
        ]
        # Only the sets themselves are timed: the rest of a release is none of the controller's work.
        self.box.cluster.apply([part for objects in releases for part in objects[:-1]])
        expected, started = len(self.github.sessions()) + len(names), time.monotonic()
        self.box.cluster.apply([objects[-1] for objects in releases])
        return until(lambda: sum(each.open_polls > 0 for each in self.github.sessions()) >= expected, started)

    def is_clean(self) -> bool:
        if self.box.kubelet.live_pods(NAMESPACE) or self.github.runners():
            return False
        if self.box.cluster.has_any("EphemeralRunner", NAMESPACE):  # a whole list would slow what it times
            return False
        left = (self.box.cluster.list(kind, NAMESPACE) for kind in ("Pod", "Secret"))
        return not any("-runner-" in each["metadata"]["name"] for objects in left for each in objects)

    def jobs_shown(self) -> int:
        runners = self.box.cluster.list("EphemeralRunner", NAMESPACE)
        return sum("jobRepositoryName" in each.get("status", {}) for each in runners)

    def memory_mb(self) -> float:
        rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in self.controller.pids())
        return sum(int(text.partition("\nPss:")[2].split()[0]) for text in rollups) / 1024

    def cpu_s(self) -> float:
        stats = (
            Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in self.controller.pids()
        )
        return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")

    def idle_cpu_percent(self, seconds: float = 10.0) -> float:
        before = self.cpu_s()
        time.sleep(seconds)
        return 100 * (self.cpu_s() - before) / seconds


def until(condition: Callable[[], object], started: float, every_s: float = 0.1) -> float:
    while not condition():
        if time.monotonic() - started > PATIENCE_S:
            raise SystemExit(f"The work was not done after {PATIENCE_S:.0f} s.")
        time.sleep(every_s)
    return time.monotonic() - started


@contextmanager
def fresh(
    controller: Controller,
    *,
    latency_s: float = SERVICE_LATENCY_S,
    poll_hold_s: float = POLL_HOLD_S,
    audit: bool = False,
) -> Iterator[Track]:
    with Sandbox(crds=controller.crds(), audit=audit, further_rights=True) as box:
        box.cluster.create_namespace(NAMESPACE)
        box.github.settings.latency_s = latency_s
        box.github.settings.poll_hold_s = poll_hold_s
        controller.start(box)
        try:
            yield Track(box, controller)
            if box.github.violations:
                click.echo(f"{controller.name} broke a rule: {box.github.violations[:3]}", err=True)
        finally:
            controller.stop()


def one_job(controller: Controller) -> Figures:
    with fresh(controller, latency_s=0.0) as track:
        track.install(["linux"])
        samples = []
        for _ in range(16):
            time.sleep(0.5)
            before, started = track.box.kubelet.pods_created(NAMESPACE), time.monotonic()
            [job] = track.github.queue_jobs("linux", duration_s=0.05)
            samples.append(
                until(lambda n=before: track.box.kubelet.pods_created(NAMESPACE) > n, started, 0.001)
            )
            until(lambda job=job: job.result and track.is_clean(), started)
        return {"One job, from queued to pod created (ms)": 1000 * statistics.median(samples[1:])}


def settle(track: Track, jobs: int) -> float:
    """Lets all writes of the start be made, so that none is spared, or charged to the end."""
    return until(lambda: track.idle_cpu_percent(1.0) < 10 and track.jobs_shown() >= jobs, time.monotonic())


def burst(controller: Controller) -> Figures:
    with fresh(controller, poll_hold_s=BURST_POLL_HOLD_S) as track:
        track.install(["linux"])
        started, cpu_before = time.monotonic(), track.cpu_s()
        jobs = track.github.queue_jobs("linux", 1000, duration_s=None)
        start_s = until(lambda: all(job.state == "running" for job in jobs), started)
        shown_s = start_s + settle(track, len(jobs))
        started = time.monotonic()
        for job in jobs:
            track.github.finish_job(job)
        end_s = until(track.is_clean, started, 0.25)
        return {
            "1,000 jobs, until all run (s)": start_s,
            "Until their statuses show them, and it rests (s)": shown_s,
            "Those 1,000 end, until nothing is left (s)": end_s,
            "Pods made for them": track.box.kubelet.pods_created(NAMESPACE),
            "The controller's CPU time for them (s)": track.cpu_s() - cpu_before,
        }


def churn(controller: Controller) -> Figures:
    with fresh(controller) as track:
        track.install(["linux"], max_runners=100)
        started = time.monotonic()
        jobs = track.github.queue_jobs("linux", 600, duration_s=1.0)
        seconds = until(lambda: all(job.result for job in jobs), started)
        return {"600 one-second jobs on 100 runners (jobs/s)": len(jobs) / seconds}


def requests(controller: Controller) -> Figures:
    with fresh(controller, audit=True) as track:
        track.install(["linux"])
        time.sleep(3)
        before, started = len(track.box.plane.audit_events()), time.monotonic()
        jobs = track.github.queue_jobs("linux", 50, duration_s=3.0)
        until(lambda: all(job.result for job in jobs) and track.is_clean(), started)
        time.sleep(3)
        return {"API requests per job": (len(track.box.plane.audit_events()) - before) / len(jobs)}


def many_sets(controller: Controller) -> Figures:
    with fresh(controller) as track:
        track.install(["first"])
        time.sleep(3)
        figures = {"Memory with one idle set (MB)": track.memory_mb()}
        figures["CPU with one idle set (% of a core)"] = track.idle_cpu_percent()
        figures["100 new sets, until all listen (s)"] = track.install(
            [f"set-{number}" for number in range(100)]
        )
        time.sleep(5)
        return figures | {"Memory with those idle (MB)": track.memory_mb()}


def shared_pool(controller: Controller) -> Figures:
    """Fifty sets have a job each. One ends at a time, and the next must start in its place."""
    if not isinstance(controller, Arcfold):
        return {}
    with fresh(controller) as track:
        names, github = [f"set-{number}" for number in range(50)], track.github
        track.install(names, annotations={"arcfold/pool": POOL})
        jobs = [job for name in names for job in github.queue_jobs(name, duration_s=None)]

        def running() -> list[Any]:
            return [job for job in jobs if job.started_at and not job.result]

        until(lambda: len(running()) == POOL_SIZE, time.monotonic())
        samples = []
        for _ in range(30):
            time.sleep(1.5)
            started = time.monotonic()
            github.finish_job(running()[0])
            samples.append(until(lambda: len(running()) == POOL_SIZE, started, 0.005))
        return {
            "A pool of 50 sets, job's end to next start (ms)": 1000 * statistics.median(samples),
            "The slowest of those 30 (ms)": 1000 * max(samples),
            "Most live pods in that pool of 8": track.box.kubelet.peak_live_pods(NAMESPACE),
        }


WORK = {each.__name__: each for each in (one_job, burst, churn, requests, many_sets, shared_pool)}


def interleaved(
    work: Callable[[Controller], Figures], controllers: list[Controller], runs: int
) -> list[list[Figures]]:
    """Each controller's runs. They take turns at going first, so that a drifting machine favours neither."""
    results: list[list[Figures]] = [[] for _ in controllers]
    turns = list(zip(controllers, results, strict=True))
    for run in range(runs):
        for controller, own in reversed(turns) if run % 2 else turns:
            own.append(work(controller))
    return results


def rows(results: list[list[Figures]]) -> Iterator[str]:
    """Each controller's median and range, and the first one's median over the second's."""
    for title in results[0][0]:
        samples = [[run[title] for run in runs] for runs in results if title in runs[0]]
        cells = [f"{statistics.median(each):.1f} ({min(each):.1f} to {max(each):.1f})" for each in samples]
        if len(samples) == 2:
            ours, theirs = map(statistics.median, samples)
            cells.append(f"{ours / theirs:.2f}" if theirs else "")
        yield _line(title, cells)


def _line(title: str, cells: list[str]) -> str:
    return f"{title:50}" + "".join(f"{cell:27}" for cell in cells).rstrip()


@click.command(help=__doc__)
@click.argument("work", nargs=-1, type=click.Choice(list(WORK)))
@click.option(
    "--arc",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    envvar="ARCFOLD_BENCH_ARC",
    help="A folder with ARC's manager, ghalistener and crds/.",
)
@click.option(
    "--arc-flags", default="", envvar="ARCFOLD_BENCH_ARC_FLAGS", help="Further flags for its manager."
)
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True, help="Of each controller.")
def main(work: tuple[str, ...], arc: Path | None, arc_flags: str, runs: int) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the controllers are stopped
    controllers: list[Controller] = [Arcfold(), *([Arc(arc, arc_flags)] if arc else [])]
    heads = [each.name for each in controllers] + (["arcfold / ARC"] if arc else [])
    click.echo(_line(f"Median of {runs}, and range", heads))
    for name in work or WORK:
        for row in rows(interleaved(WORK[name], controllers, runs)):
            click.echo(row)


if __name__ == "__main__":
    main()
