"""A progress bar on standard error, which appears only on a terminal and only once a read takes long."""

import io
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

PATIENCE_S = 1.0


class _Counted(io.BufferedReader):
    """rich's own `wrap_file` needs a size, which a pipe lacks."""

    def __init__(self, stream: Any, on_read: Callable[[int], None]) -> None:
        super().__init__(stream)
        self._on_read = on_read

    def readinto(self, buffer: Any) -> int:
        self._on_read(count := super().readinto(buffer))
        return count


@contextmanager
def with_progress(stream: BinaryIO) -> Iterator[BinaryIO]:
    if not sys.stderr.isatty():
        yield stream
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
    task = bar.add_task("", total=os.fstat(stream.fileno()).st_size if stream.seekable() else None)
    shown_from = time.monotonic() + PATIENCE_S

    def advance(count: int) -> None:
        bar.advance(task, count)
        if time.monotonic() >= shown_from:
            bar.start()

    try:
        yield _Counted(stream, advance)
    finally:
        if bar.live.is_started:
            bar.stop()
