"""Runs many seeds: `python -m tests.simulation --seeds 1000`."""

import gc
import multiprocessing
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
import structlog

from tests.simulation.run import run_seed

PROGRESS_EVERY = 100


def prepare_process():
    structlog.configure(processors=[], logger_factory=structlog.ReturnLoggerFactory())
    # A world lives until its seed ends, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(50_000)


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=1000, show_default=True, help="How many to run.")
@click.option("--first", type=click.IntRange(0), default=0, show_default=True, help="The first seed.")
@click.option("--jobs", type=click.IntRange(1), default=1, show_default=True, help="How many processes.")
@click.option(
    "--logs",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/simulation",
    show_default=True,
    help="Where the logs of failed seeds go.",
)
def main(seeds, first, jobs, logs):
    """Exits 1 if any seed fails."""
    prepare_process()
    began, failures = time.monotonic(), Counter()
    with ExitStack() as stack:
        each = map if jobs == 1 else stack.enter_context(multiprocessing.Pool(jobs, prepare_process)).imap
        for done, failed in enumerate(
            each(partial(run_seed, log_folder=logs), range(first, first + seeds)), 1
        ):
            if failed:
                failures[failed.rule] += 1
                click.echo(failed.report + "\n")
            if done % PROGRESS_EVERY == 0 or done == seeds:
                click.echo(f"{done} seeds in {time.monotonic() - began:.0f} s, {failures.total()} failed")
    for rule, count in failures.most_common():
        click.echo(f"{count:6}  {rule}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
