"""Seconds until each page of `arcfold console` has arrived, with many sets and a full day's log for one.

The real controller brings two sets up on the sandbox, and is then killed. One is copied, with its log. The
other's log is replaced by a simulated burst, repeated over a day. The job history is made up. While the pages
are asked for, every log seems to grow all the time, so that the console always has logs to read again.
Exits 1 if the median of a page that has the target is above it.
"""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace
from redis import Redis

from benchmarks.replay import _UID, record_burst, repeated
from events.codec import FORMAT_VERSION, decode_entry, encode
from events.facts import Checkpoint, Decision, Entry
from events.log.folding import Retention
from events.logfile import Header
from sandbox import Sandbox
from specs.fold.engine import Fold
from specs.history.ledger import Ledger
from specs.kube.crds import crds
from tests.console.support import Console, reader_url, write_history
from tests.e2e.harness import HOME, Stage
from tests.waiting import eventually
from tests.world.whole import NAMESPACE

TARGET_S = 1.0
KEY = f"{NAMESPACE}/linux"
MODEL = "model-team/model-set"
RUNNERS = 50
HOURS = 24
_COPIED = ("namespace", "name", "labels", "annotations", "finalizers")
_RETENTION = Retention(HOURS * 3600, 256 * 2**20)


def bring_up(stage: Stage) -> None:
    """The set with the day's log, and the one that all others are copies of."""
    roles = stage.start_roles("--log-level=error")
    for key, runners in ((KEY, RUNNERS), (MODEL, 0)):
        namespace, _, name = key.partition("/")
        stage.cluster.create_namespace(namespace)
        release = stage.install(name, namespace=namespace, min_runners=runners, max_runners=200)
        release.says("Serving")
    eventually(lambda: stage.kubelet.live_pods(NAMESPACE) == RUNNERS)
    release.serve(3)
    eventually(lambda: not release.runners)
    for role in roles.values():
        role.kill()
    for each in stage.cluster.list("ServiceAccount", HOME, "arcfold/heartbeat"):
        stage.cluster.delete("ServiceAccount", HOME, each["metadata"]["name"])


def copy_model(stage: Stage, client: Redis, keys: list[str]) -> None:
    """Its objects and its log, under each of these keys."""
    cluster, (its_namespace, its_name) = stage.cluster, MODEL.split("/")
    objects = [
        msgspec.json.encode({**each, "kind": kind})
        for kind in ("AutoscalingRunnerSet", "EphemeralRunnerSet", "AutoscalingListener")
        for each in cluster.list(kind)
        if each["metadata"]["name"].startswith(its_name)
    ]
    entries = client.xrange(f"arcfold:log:{MODEL}")

    def copy(key: str) -> None:
        namespace, name = key.split("/")

        def renamed(data: bytes) -> bytes:
            return data.replace(its_namespace.encode(), namespace.encode()).replace(
                its_name.encode(), name.encode()
            )

        for each in (msgspec.json.decode(renamed(data)) for data in objects):
            about = {field: each["metadata"].get(field) for field in _COPIED}
            cluster.create({**each, "metadata": about})
            cluster.patch(
                each["kind"], about["namespace"], about["name"], {"status": each["status"]}, "status"
            )
        with client.pipeline(transaction=False) as pipe:
            for entry_id, fields in entries:
                pipe.xadd(
                    f"arcfold:log:{key}", {one: renamed(data) for one, data in fields.items()}, entry_id
                )
            for part in ("meta", "bases"):
                pipe.copy(f"arcfold:{part}:{MODEL}", f"arcfold:{part}:{key}")
            pipe.zadd("arcfold:sets", {key: "inf"}).execute()

    for namespace in {key.partition("/")[0] for key in keys}:
        cluster.create_namespace(namespace)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(copy, keys))


def day_of_entries(jobs_an_hour: int) -> Iterator[Entry]:
    """In fold order, numbered through, and ending about now."""
    (header, *start), burst = record_burst(jobs_an_hour)
    assert msgspec.json.decode(header, type=Header).name == KEY.partition("/")[2]
    lasting, body = set(_UID.findall(b"".join(start))), b"".join(burst)
    shift = time.time() - (HOURS - 1) * 3600 - decode_entry(burst[-1]).at
    for hour in range(HOURS):
        for line in (start if hour == 0 else []) + repeated(body, hour, lasting).splitlines():
            entry = decode_entry(line)
            event = entry.event
            event = replace(event, at=event.at + shift) if isinstance(event, Decision) else event
            yield Entry(0, round(entry.at + shift, 3), event)


def write_day(client: Redis, jobs_an_hour: int) -> int:
    """With checkpoints as a worker spaces them. Returns the bytes written."""
    log, meta, bases = (f"arcfold:{part}:{KEY}" for part in ("log", "meta", "bases"))
    client.delete(log, bases)
    fold, pipe = Fold(*KEY.split("/")), client.pipeline(transaction=False)
    ledger = Ledger(fold)
    position = written = ms = base_end = base_size = 0

    def append(entry: Entry) -> None:
        nonlocal position, written, ms, base_end, base_size
        position, ms, event = position + 1, max(ms, round(entry.at * 1000)), entry.event
        event = replace(event, position=position - 1) if isinstance(event, Decision | Checkpoint) else event
        data = encode(event)
        pipe.xadd(log, {FORMAT_VERSION: data}, id=f"{ms}-{position}")
        if isinstance(event, Checkpoint):
            pipe.rpush(bases, f"{ms}-{position} {written}").hset(meta, "base", f"{ms}-{position}").execute()
            base_end, base_size = written + len(data), len(data)
        written += len(data)
        if position == 1 or not isinstance(event, Checkpoint):
            fold.apply(numbered := Entry(position, entry.at, event))
            ledger.see(numbered)
            ledger.items.clear()

    for entry in day_of_entries(jobs_an_hour):
        append(entry)
        if isinstance(entry.event, Decision) and _RETENTION.wants_checkpoint(
            written - base_end, 0, base_size
        ):
            snapshots = map(msgspec.Raw, (fold.snapshot(), ledger.snapshot(entry.at)))
            append(Entry(0, entry.at, Checkpoint(0, *snapshots)))
    pipe.hset(meta, mapping={"ms": ms, "position": position, "bytes": written}).execute()
    return written


def stir(client: Redis, keys: list[str], stop: threading.Event) -> None:
    while not stop.wait(2):
        with client.pipeline(transaction=False) as pipe:
            for key in keys:
                pipe.hincrby(f"arcfold:meta:{key}", "ms", 1)
            pipe.execute()


def measure(console: Console, rounds: int, history_jobs: int) -> bool:
    print(f"The fleet: {console.data('/sets')['totals']}")
    last = console.data("/jobs", q=f"past-{history_jobs - 1}")["jobs"][0]
    noon = int(time.time()) - HOURS // 2 * 3600
    with_target = {
        "fleet": "/",
        "fleet as JSON": "/api/sets",
        "the set with the day's log": f"/sets/{KEY}",
        "its phases": f"/machines/EphemeralRunner?set={KEY}",
        "replay of its latest": f"/sets/{KEY}/replay",
        "its whole day, offered in parts": f"/sets/{KEY}/replay?since=2d",
        "search by words": "/jobs?q=payments+test",
        "search that finds nothing": "/jobs?q=absent",
        "search by run URL": f"/jobs?q=https://github.com/{last['repository']}/actions/runs/{last['runId']}",
        "a job's story": f"/sets/{last['namespace']}/{last['set']}/job?id={last['id']}",
        "usage of a day": "/usage",
    }
    others = {
        "usage of a week": "/usage?since=7d",
        "replay of an hour at midday": f"/sets/{KEY}/replay?since={noon}&until={noon + 3600}",
    }
    seconds: dict[str, list[float]] = {label: [] for label in with_target | others}
    for pages, times in ((with_target, rounds), (others, 3)):
        for label, path in [*pages.items()] * times:
            began = time.perf_counter()
            response = console.http.get(path, follow_redirects=True)
            seconds[label].append(time.perf_counter() - began)
            if response.status_code != 200 or "cannot be read" in response.text:
                raise SystemExit(f"{path} answered {response.status_code}: {response.text[-2000:]}")
    print(f"{'':34}{'median':>8}{'slowest':>9}")
    for label, took in seconds.items():
        print(f"{label:34}{statistics.median(took):7.2f}s{max(took):8.2f}s")
    return all(statistics.median(seconds[label]) <= TARGET_S for label in with_target)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--jobs-an-hour", type=int, default=750, help="in the day's log")
    parser.add_argument("--history-jobs", type=int, default=140_000, help="of all sets, in a week")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    keys = [KEY, MODEL, *(f"team-{number % 50}/set-{number}" for number in range(2, options.sets))]
    with Sandbox(crds=crds()) as box, tempfile.TemporaryDirectory() as folder, box.redis.client() as client:
        stage = Stage(box, Path(folder))
        try:
            bring_up(stage)
            copy_model(stage, client, keys[2:])
            client.delete("arcfold:history")
            write_history(client, keys, options.history_jobs, 7 * 24)
            size = write_day(client, options.jobs_an_hour)
            print(
                f"{len(keys):,} sets, {size / 2**20:.0f} MiB in one log, {options.history_jobs:,} past jobs"
            )
            return int(not run_console(stage, client, keys, options))
        finally:
            for process in stage.processes:
                process.stop()


def run_console(stage: Stage, client: Redis, keys: list[str], options: argparse.Namespace) -> bool:
    began, stop = time.monotonic(), threading.Event()
    console = Console(stage, REDIS_URL=reader_url(stage.box.redis))
    with closing(console.http):
        eventually(lambda: not any(console.data(path)["notices"] for path in ("/sets", "/jobs")), 300, 1)
        print(f"Everything had been read once {time.monotonic() - began:.0f} s after the start", flush=True)
        stirrer = threading.Thread(target=stir, args=(client, keys, stop))
        stirrer.start()
        try:
            is_met = measure(console, options.rounds, options.history_jobs)
        finally:
            stop.set()
            stirrer.join()
    if (status := Path(f"/proc/{console.process.popen.pid}/status")).exists():
        peak_kb = int(status.read_text().partition("VmHWM:")[2].split()[0])
        print(f"The console took {peak_kb / 1000:.0f} MB at its peak")
    return is_met


if __name__ == "__main__":
    sys.exit(main())
