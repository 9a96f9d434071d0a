"""Runs many jobs through one scale set on the sandbox, and exits 1 unless memory ends up flat."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from sandbox import Sandbox
from sandbox.manifests import release
from sandbox.processes import wait_until
from specs.kube.crds import crds

NAMESPACE, NAME = "ci", "soak"
KEY = f"{NAMESPACE}/{NAME}"
ROLES = ("watch", "listen", "work")
MEMORIES = ("redis", *ROLES)
SAMPLES = 40
MOST_GROWTH = 0.10  # from the third quarter of the run to the fourth
MIB = 1024 * 1024

Sample = dict[str, float]


@contextmanager
def role_process(box: Sandbox, role: str, retention_size: str) -> Iterator[int]:
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("ARCFOLD_")}
    argv = [sys.executable, "-m", "arcfold", role, f"--retention-size={retention_size}", "--log-level=warn"]
    with subprocess.Popen(argv, env=inherited | box.controller_env()) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


def resident_mib(pid: int) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024


def sample(box: Sandbox, pids: Mapping[str, int]) -> Sample:
    redis: Any = box.redis.client()
    with redis:
        written = int(redis.hget(f"arcfold:meta:{KEY}", "bytes"))
        trimmed = int(redis.lindex(f"arcfold:bases:{KEY}", 0).split()[1])
        return {
            "redis": redis.info("memory")["used_memory"] / MIB,
            **{role: resident_mib(pid) for role, pid in pids.items()},
            "keys": redis.dbsize(),
            "calls": redis.hlen(f"arcfold:outbox:{KEY}"),
            "written": written / MIB,
            "retained": (written - trimmed) / MIB,
            "stream": redis.memory_usage(f"arcfold:log:{KEY}", samples=0) / MIB,
        }


def soak(box: Sandbox, pids: Mapping[str, int], batch: int) -> list[Sample]:
    began, samples = time.monotonic(), []
    for number in range(1, SAMPLES + 1):
        jobs = box.github.queue_jobs(NAME, batch, duration_s=0.2)
        wait_until(lambda jobs=jobs: all(job.result for job in jobs), "a batch of jobs", 600 + batch)
        samples.append(sample(box, pids))
        row = {"jobs": number * batch, "seconds": time.monotonic() - began, **samples[-1]}
        if number == 1:
            print(*(f"{name:>9}" for name in row), " (sizes in MiB)")
        print(*(f"{round(value, 1):>9}" for value in row.values()), flush=True)
    return samples


def problems(box: Sandbox, samples: list[Sample], max_runners: int) -> Iterator[str]:
    third, fourth = samples[SAMPLES // 2 : 3 * SAMPLES // 4], samples[3 * SAMPLES // 4 :]
    for name in MEMORIES:
        before, after = (statistics.mean(each[name] for each in quarter) for quarter in (third, fourth))
        print(f"{name}: {before:.1f} MiB in the third quarter, {after:.1f} MiB in the fourth")
        if after > before * (1 + MOST_GROWTH):
            yield f"the memory of {name} grew"
    if failed := sum(job.result != "succeeded" for job in box.github.jobs):
        yield f"{failed} jobs did not succeed"
    if box.kubelet.peak_live_pods(NAMESPACE) > max_runners:
        yield "maxRunners was exceeded"
    yield from (f"{each.kind}: {each.runner_name}" for each in box.github.violations)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=20_000, help=f"rounded up to a multiple of {SAMPLES}")
    parser.add_argument("--max-runners", type=int, default=50, help="of the scale set")
    parser.add_argument("--retention-size", default="32Mi", help="small, so that trimming starts early")
    options = parser.parse_args()
    with Sandbox(crds=crds()) as box, ExitStack() as stack:
        pids = {role: stack.enter_context(role_process(box, role, options.retention_size)) for role in ROLES}
        url, credentials = box.github.config_url("example-org"), box.github.issue_pat()
        box.cluster.create_namespace(NAMESPACE)
        box.cluster.apply(release(NAME, NAMESPACE, url, credentials, max_runners=options.max_runners))
        samples = soak(box, pids, batch=max(1, -(-options.jobs // SAMPLES)))
        found = list(problems(box, samples, options.max_runners))
        print(f"log: {samples[-1]['written'] * MIB / len(box.github.jobs):,.0f} bytes a job")
    print(*found or ["Memory is flat."], sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
