"""Runs many seeds: `python -m tests.simulation --seeds 1000`."""

import gc
import multiprocessing
import os
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
import structlog

from tests.machines import ledger
from tests.simulation.run import run_seed

PROGRESS_EVERY = 100


def prepare_process():
    structlog.configure(processors=[], logger_factory=structlog.ReturnLoggerFactory())
    # A world lives until its seed ends, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(50_000)


def run_and_record(seed, log_folder):
    with ledger.recording() as taken:
        return run_seed(seed, log_folder), taken


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=1000, show_default=True, help="How many to run.")
@click.option("--first", type=click.IntRange(0), default=0, show_default=True, help="The first seed.")
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), help="How many processes.")
@click.option(
    "--logs",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/simulation",
    show_default=True,
    help="Where the logs of failed seeds go, and the list of moves that no seed took.",
)
def main(seeds, first, jobs, logs):
    """Exits 1 if any seed fails."""
    prepare_process()
    began, failures, taken, jobs = time.monotonic(), Counter(), set(), min(jobs, seeds)
    with ExitStack() as stack:
        each = map if jobs == 1 else stack.enter_context(multiprocessing.Pool(jobs, prepare_process)).imap
        results = each(partial(run_and_record, log_folder=logs), range(first, first + seeds))
        for done, (failed, moves) in enumerate(results, 1):
            taken |= moves
            if failed:
                failures[failed.rule] += 1
                click.echo(failed.report + "\n")
            if done % PROGRESS_EVERY == 0 or done == seeds:
                click.echo(f"{done} seeds in {time.monotonic() - began:.0f} s, {failures.total()} failed")
    logs.mkdir(parents=True, exist_ok=True)
    (rest := logs / "moves-not-taken.txt").write_text("".join(f"{each}\n" for each in ledger.others(taken)))
    click.echo(f"They took {len(taken)} of the {len(ledger.DECLARED)} declared moves; {rest} has the rest")
    for rule, count in failures.most_common():
        click.echo(f"{count:6}  {rule}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
