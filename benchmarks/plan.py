"""`arcfold plan` on a real trace and on 100,000 made-up jobs, and `arcfold usage` over a million records.

Each figure is of the command as a user runs it, from its start to its exit. `usage` reads a real Redis.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from events.history import HISTORY_FORMAT, JobRecord, encode_item, iso
from events.log import connect, history
from sandbox.processes import Workspace
from sandbox.redis_server import RedisServer

DAY_S, DAYS = 86400, 35
MONDAY = 1_799_625_600
START = ("--start-time", "60s")
POLICIES = (
    *(("--min-runners", size) for size in "0346"),
    ("--warm-while-active", "8", "--active-for", "10m"),
)


def measure(*arguments: object) -> tuple[Any, str]:
    """The command's JSON, and what it cost."""
    argv = [sys.executable, "-m", "arcfold", *map(str, arguments), "-o", "json"]
    with tempfile.TemporaryFile() as output:
        began = time.monotonic()
        _, status, usage = os.wait4(subprocess.Popen(argv, stdout=output).pid, 0)
        seconds = time.monotonic() - began
        if status:
            raise SystemExit(f"{' '.join(argv)} failed")
        output.seek(0)
        found = json.load(output)
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return found, f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {megabytes:.0f} MB"


def figures(plan: Any) -> str:
    return f"mean wait {plan['meanWaitSeconds']:.1f} s, {plan['idleRunnerMinutes']:,.0f} idle minutes"


def search(files: list[Path], *target: str) -> None:
    plan, cost = measure("plan", *files, *START, *target)
    fixed = plan["bestFixed"]
    saved = 1 - plan["idleRunnerMinutes"] / (fixed["idleRunnerMinutes"] or 1)
    print(f"{' '.join(target)} over {plan['jobs']:,} jobs on {plan['days']} days: {cost}")
    print(f"  {plan['values']}: {figures(plan)}, {saved:.0%} fewer than")
    print(f"  minRunners {fixed['policy']['minRunners']}: {figures(fixed)}", flush=True)


def on_trace(folder: Path) -> None:
    if not (files := sorted([*folder.glob("*.csv"), *folder.glob("*.json")])):
        raise SystemExit(f"{folder} has no .csv or .json file of GitHub's job records")
    for policy in POLICIES:
        print(f"{' '.join(policy):42} {figures(measure('plan', *files, *START, *policy)[0])}", flush=True)
    search(files, "--mean-wait", "12.5s")


def arrivals(count: int, draw: random.Random) -> Iterator[float]:
    """Runs of up to 20 jobs, five times as frequent in office hours."""
    while count > 0:
        at = draw.uniform(0, DAYS * DAY_S)
        if (at // DAY_S % 7 < 5 and 8 <= at % DAY_S / 3600 < 18) or draw.random() < 0.2:
            size = min(count, draw.randint(1, 20))
            count -= size
            yield from (MONDAY + at + draw.uniform(0, 10) for _ in range(size))


def on_many_jobs(count: int) -> None:
    draw = random.Random(1)
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "jobs.csv"
        with path.open("w") as out:
            out.write("id,created_at,started_at,completed_at\n")
            for number, at in enumerate(arrivals(count, draw)):
                out.write(f"{number},{iso(at)},{iso(at + 3)},{iso(at + 3 + draw.expovariate(1 / 400))}\n")
        search([path], "--mean-wait", "12.5s")
        search([path], "--p95-wait", "5s")


def record(number: int, at_s: float, draw: random.Random) -> JobRecord:
    wait_ms, run_ms = draw.randrange(90_000), draw.randrange(900_000)
    return JobRecord(
        key=f"arc-runners/linux-{number % 20}",
        id=str(uuid.UUID(int=draw.getrandbits(128))),
        at=round(at_s * 1000),
        repository=f"example-org/service-{draw.randrange(500)}",
        workflow=f"workflow-{draw.randrange(8)}.yml",
        name="test (ubuntu-24.04, 3.12)",
        run_id=20_000_000_000 + number // 10,
        trigger="pull_request",
        result="succeeded",
        runner=f"linux-x7k2p-runner-{number:06}",
        node="ip-10-0-12-34.eu-west-1.compute.internal",
        millicores=2000,
        mebibytes=4096,
        wait_ms=wait_ms,
        run_ms=run_ms,
        wait_by_cause=(0, wait_ms, 0, 0, 0, 0),
        assignments=(wait_ms + run_ms,),
        github_times=(None, wait_ms + run_ms, run_ms, 0),
        runner_start_ms=wait_ms,
    )


def on_many_records(count: int) -> None:
    workspace, draw = Workspace(), random.Random(1)
    try:
        server = RedisServer(workspace)
        server.start()
        store, began = connect(server.url), time.time() - DAYS * DAY_S
        # Past the check for repeats, which would take minutes for so many.
        for first in range(0, count, 1000):
            with store.redis.pipeline(transaction=False) as pipe:
                for number in range(first, min(count, first + 1000)):
                    item = record(number, began + DAYS * DAY_S * number / count, draw)
                    pipe.xadd(history.ITEMS, {HISTORY_FORMAT: encode_item(item)})
                pipe.execute()
        store.redis.set(history.BEGAN, round(began * 1000))
        stored: Any = store.redis.memory_usage(history.ITEMS, samples=0)
        print(f"{count:,} records take {stored / count:.0f} bytes each in Redis")
        for by in ("repository", "workflow", "hour"):
            usage, cost = measure("usage", "--by", by, "--redis-url", server.url)
            print(f"usage --by {by}: {usage['total']['jobs']:,} jobs in {len(usage['usage']):,} rows: {cost}")
    finally:
        workspace.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="?", type=Path, help="a folder of GitHub's job records")
    parser.add_argument("--jobs", type=int, default=100_000, help="to search over; 0 leaves that out")
    parser.add_argument("--records", type=int, default=1_000_000, help="for usage; 0 leaves that out")
    options = parser.parse_args()
    if options.traces:
        on_trace(options.traces)
    if options.jobs:
        on_many_jobs(options.jobs)
    if options.records:
        on_many_records(options.records)


if __name__ == "__main__":
    main()
