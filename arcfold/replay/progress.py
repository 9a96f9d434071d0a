"""A progress bar on standard error, which appears only on a terminal and only once a read takes long."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from arcfold.inputs import ProgressHook

PATIENCE_S = 1.0


@contextmanager
def progress_bar() -> Iterator[ProgressHook | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = ("Reading", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    # Where the output goes to the same terminal, it must pass above the bar.
    bar = Progress(
        *columns,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = bar.add_task("", total=None)
    shown_from = time.monotonic() + PATIENCE_S

    def on_progress(done: int, size: int | None) -> None:
        bar.update(task, completed=done, total=size)
        if time.monotonic() >= shown_from:
            bar.start()

    try:
        yield on_progress
    finally:
        if bar.live.is_started:
            bar.stop()
