"""Measures what arcfold costs with many scale sets, and its watcher among many pods. Linux only."""

import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec

from benchmarks.controllers import Arcfold
from events.log import presence
from sandbox import Sandbox
from sandbox.manifests import release
from specs.kube.crds import crds

SERVICE_LATENCY_S = 0.1
POLL_HOLD_S = 50.0
# The API server reads every RoleBinding of a namespace for each request, and each set brings one.
SETS_A_NAMESPACE = 20
SETTLE_S = 20.0
PATIENCE_S = 1800.0
VARIABLES = 640  # with the server's record of who set them, these make a pod of 96 KB


class Use(NamedTuple):
    name: str
    cpu_s: float
    memory_mb: float
    threads: int
    descriptors: int


def use_of(pid: int) -> Use:
    folder = Path(f"/proc/{pid}")
    stat = (folder / "stat").read_text().rpartition(")")[2].split()
    words = (folder / "cmdline").read_text().replace("\0", " ").split()
    return Use(
        " ".join([Path(words[0]).name, *(words[1:2] if words[0] == "arcfold" else ())]),
        (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK"),
        megabytes(folder / "smaps_rollup", "Pss"),
        int(stat[17]),
        len(list((folder / "fd").iterdir())),
    )


def megabytes(file: Path, field: str) -> float:
    return int(file.read_text().partition(f"\n{field}:")[2].split()[0]) / 1024


def until(condition: Any, every_s: float = 0.2) -> float:
    started = time.monotonic()
    while not condition():
        if time.monotonic() - started > PATIENCE_S:
            raise SystemExit(f"The work was not done after {PATIENCE_S:.0f} s.")
        time.sleep(every_s)
    return time.monotonic() - started


def show(what: str, figure: float) -> None:
    click.echo(f"{what:56}{figure:10.1f}")


def install(box: Sandbox, count: int) -> None:
    """Each with a Secret of its own, as the chart makes them."""
    url, credentials = box.github.config_url("example-org"), box.github.issue_pat()
    for number in range(count):
        namespace = f"ci-{number // SETS_A_NAMESPACE}"
        if number % SETS_A_NAMESPACE == 0:
            box.cluster.create_namespace(namespace)
        box.cluster.apply(release(f"set-{number}", namespace, url, credentials))


def show_idle(controller: Arcfold, seconds: float) -> None:
    before = {pid: use_of(pid) for pid in controller.pids()}
    time.sleep(seconds)
    rows = [(use_of(pid), earlier.cpu_s) for pid, earlier in before.items()]
    table = [(use.name, 100 * (use.cpu_s - cpu_s) / seconds, *use[2:]) for use, cpu_s in rows]
    table.append(("All", *(sum(column) for column in list(zip(*table, strict=True))[1:])))
    click.echo(f"{'Idle':18}{'% of a core':>12}{'PSS (MB)':>12}{'Threads':>12}{'Descriptors':>12}")
    for name, percent, memory_mb, threads, descriptors in table:
        click.echo(f"{name:18}{percent:12.2f}{memory_mb:12.1f}{threads:12}{descriptors:12}")


@click.group(help=__doc__)
def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what was started is stopped
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # the simulated GitHub holds every poll too


@main.command()
@click.option("--count", type=click.IntRange(1), default=2000, show_default=True)
@click.option("--idle", "idle_s", type=click.IntRange(1), default=150, show_default=True, help="Seconds.")
def sets(count: int, idle_s: int) -> None:
    """Many idle sets under one `arcfold run`, and then a job on five of them."""
    controller = Arcfold()
    with Sandbox(crds=crds(), further_rights=True) as box:
        github = box.github
        github.settings.latency_s, github.settings.poll_hold_s = SERVICE_LATENCY_S, POLL_HOLD_S
        controller.start(box)
        try:
            started = time.monotonic()
            install(box, count)
            until(lambda: len(github.sessions()) == count, 1.0)
            show(f"{count:,} new sets, until all listen (s)", time.monotonic() - started)
            until(lambda: serving(box) == count, 5.0)
            time.sleep(SETTLE_S)
            show_idle(controller, idle_s)
            names = [f"set-{(count - 1) * fifth // 4}" for fifth in range(5)]
            jobs = [job for name in names for job in github.queue_jobs(name, duration_s=0.1)]
            show("A job on five of them, until all have run (s)", until(lambda: all(j.result for j in jobs)))
        finally:
            started = time.monotonic()
            controller.stop()
        show("Stopping (s)", time.monotonic() - started)
        show("Sessions left open", len(github.sessions()))


def serving(box: Sandbox) -> int:
    statuses = (each.get("status", {}) for each in box.cluster.list("AutoscalingRunnerSet"))
    return sum(each["reason"] == "Serving" for status in statuses for each in status.get("conditions", ()))


@contextmanager
def role(box: Sandbox, command: str) -> Iterator[int]:
    with (box.directory / f"{command}.log").open("ab") as log:
        argv = [sys.executable, "-m", "arcfold", command]
        process = subprocess.Popen(argv, env=box.controller_env(), stdout=log, stderr=log)
    try:
        yield process.pid
    finally:
        process.terminate()
        process.wait()


def peak_of_a_new_watcher(box: Sandbox) -> float:
    redis = box.redis.client()
    until(lambda: not presence.has_watcher(redis))
    with role(box, "watch") as pid:
        until(lambda: presence.has_watcher(redis))
        time.sleep(10)  # for the watches to begin, and the first search for leftovers
        until(lambda: presence.has_watcher(redis))
        return megabytes(Path(f"/proc/{pid}/status"), "VmHWM")


def pod_of_others(number: int) -> dict[str, Any]:
    """Gated, so that the simulated kubelet has little to do for it."""
    spec = {
        "schedulingGates": [{"name": "example.com/never"}],
        "automountServiceAccountToken": False,
        "containers": [{"name": "app", "image": "example.invalid/app"}],
    }
    about = {"name": f"app-{number}", "namespace": "others", "labels": {"app": "other"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": spec}


@main.command()
@click.option("--pods", type=click.IntRange(1), default=500, show_default=True)
@click.option("--others", type=click.IntRange(0), default=20_000, show_default=True)
def watcher(pods: int, others: int) -> None:
    """A watcher that restarts over large runners and their pods, and then beside the pods of others too."""
    with Sandbox(crds=crds(), further_rights=True) as box:
        box.cluster.create_namespace("ci")
        url, credentials = box.github.config_url("example-org"), box.github.issue_pat()
        objects = release("large", "ci", url, credentials, min_runners=pods)
        [runner] = objects[-1]["spec"]["template"]["spec"]["containers"]
        runner["env"] = [
            {"name": f"SETTING_{number}", "value": f"{number:054}"} for number in range(VARIABLES)
        ]
        with role(box, "listen"), role(box, "work"), role(box, "watch") as pid:
            box.cluster.apply(objects)
            until(lambda: box.kubelet.live_pods("ci") >= pods)
            time.sleep(5)
            show(
                "The watcher that saw them made, peak RSS (MB)",
                megabytes(Path(f"/proc/{pid}/status"), "VmHWM"),
            )
        [pod] = box.cluster.request("GET", "/api/v1/namespaces/ci/pods?limit=1")["items"]
        show("One pod (KB)", len(msgspec.json.encode(pod)) / 1024)
        show(f"A watcher that restarts over {pods:,}, peak RSS (MB)", peak_of_a_new_watcher(box))
        if others:
            box.cluster.create_namespace("others")
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda number: bool(box.cluster.create(pod_of_others(number))), range(others)))
            show(f"The same beside {others:,} pods of others (MB)", peak_of_a_new_watcher(box))


if __name__ == "__main__":
    main()
