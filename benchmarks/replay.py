"""Events a second of CPU time, and peak memory, of `arcfold replay` on a long log. No servers.

The simulation serves one burst of jobs. The long log is that burst over and over in one epoch, each time with
new runners, UIDs and times. Those names are not the ones that the machines would choose, so `--verify` is
measured on the burst alone, less the time that the command takes to start.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import structlog

from tests.replay.recording import exported
from tests.world import World

_NUMBER = re.compile(rb'"(position|at)":([0-9.]+)')
_UID = re.compile(rb"uid-[0-9]+")


def record_burst(jobs: int) -> tuple[list[bytes], list[bytes]]:
    """The lines up to a set at rest, and those of the burst."""
    world = World()
    world.compares_cold_fold = lambda: False  # type: ignore[method-assign]
    linux = world.serve("linux", max_runners=200)
    at_rest = exported(linux, world).count(b"\n")
    world.until_done(linux.queue(jobs, duration_s=20), within=3600)
    world.run(120)
    lines = exported(linux, world).splitlines(keepends=True)
    return lines[:at_rest], lines[at_rest:]


def repeated(burst: bytes, round_: int, lasting_uids: set[bytes]) -> bytes:
    def later(found: re.Match[bytes]) -> bytes:
        if found[1] == b"at":
            return b'"at":%.3f' % (float(found[2]) + round_ * 3600)
        return b'"position":%d' % (int(found[2]) + round_ * 10**6)

    def another(found: re.Match[bytes]) -> bytes:
        return found[0] if found[0] in lasting_uids else b"%s-%d" % (found[0], round_)

    renamed = burst.replace(b"linux-runner-", b"linux-runner-%d" % round_)
    return _NUMBER.sub(later, _UID.sub(another, renamed))


def write_logs(folder: Path, jobs: int, *, events: int = 0, rounds: int = 0) -> None:
    start, burst = record_burst(jobs)
    opening, body = b"".join(start), b"".join(burst)
    (folder / "rest").write_bytes(opening)
    (folder / "burst").write_bytes(opening + body)
    with (folder / "long").open("wb") as out:
        out.write(opening)
        for round_ in range(rounds or math.ceil(events / len(burst))):
            out.write(repeated(body, round_, set(_UID.findall(opening))))


def measure(*arguments: object) -> tuple[float, float]:
    """CPU seconds, and megabytes at the peak."""
    argv = [sys.executable, "-m", "arcfold", "replay", *map(str, arguments)]
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(argv)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, default=1000, help="in one burst")
    parser.add_argument("--write-to", type=Path, help="only write the logs, into this folder")
    options = parser.parse_args()
    if options.write_to:
        structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
        write_logs(options.write_to, options.jobs, events=options.events)
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, since a child's peak memory starts at its parent's.
        subprocess.run(
            [sys.executable, "-m", "benchmarks.replay", *sys.argv[1:], "--write-to", name], check=True
        )
        start_s, _ = measure(folder / "rest", "--verify")
        for label, log, flags in (
            ("timeline", "long", ()),
            ("--at (the fold alone)", "long", ("--at", "+365d")),
            ("--html", "long", ("--html", folder / "page.html")),
            ("--verify", "burst", ("--verify",)),
        ):
            with (folder / log).open("rb") as lines:
                count = sum(1 for _ in lines) - 1
            seconds, megabytes = measure(folder / log, *flags)
            rate = count / (seconds - (start_s if log == "burst" else 0))
            print(f"{label:22} {count:>10,} events {rate:>8,.0f} a second {megabytes:5.0f} MB", flush=True)


if __name__ == "__main__":
    main()
