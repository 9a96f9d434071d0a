"""Folds a log file again, from its facts and its recorded decisions."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click
import msgspec

from arcfold.errors import BadInput
from arcfold.inputs import Input, open_input
from arcfold.replay.progress import progress_bar
from events.facts import Checkpoint, Entry, EpochBegan
from events.logfile import UnreadableLog, read_log
from events.scrub import printable
from specs.fold import Fold


class Log:
    """A log that is being read, once. Raises `BadInput`."""

    def __init__(self, source: Input) -> None:
        self.source = source
        try:
            self.header, self._entries = read_log(source)
        except UnreadableLog as error:
            raise BadInput(f"{source.name}, {error}") from None
        self.fold = Fold(self.header.namespace, self.header.name)
        self.count = 0  # of the entries that have been applied
        self.first_at = self.last_at = 0.0

    @property
    def line(self) -> int:
        return self._entries.line

    def entries(self, until: float = math.inf) -> Iterator[Entry]:
        """Each must be given to `apply` before the next is asked for."""
        try:
            for entry in self._entries:
                if not 0 <= entry.at < _YEAR_9000:
                    raise self.problem("its time is no date")
                if not self.count:
                    if not isinstance(entry.event, Checkpoint | EpochBegan):
                        raise self.problem(
                            "a log begins with a checkpoint or an epoch; this one lost that line"
                        )
                    self.first_at = entry.at
                # A decision is written down a moment after it was made, perhaps after later facts.
                at = getattr(entry.event, "at", entry.at)
                if at > until:
                    return
                self.count += 1
                self.last_at = max(self.last_at, at)
                yield entry
        except UnreadableLog as error:
            raise BadInput(f"{self.source.name}, {error}") from None
        if self._entries.cut_off_line or self.source.cut_off:
            warning = f"{self.source.name} is cut off after line {self.line}; what is whole was read"
            click.echo(f"arcfold: warning: {printable(warning)}", file=sys.stderr)

    def apply(self, entry: Entry) -> None:
        try:
            self.fold.apply(entry)
        except msgspec.DecodeError as error:
            raise self.problem(
                f"the checkpoint is damaged, or of other machines than this arcfold's ({error}); "
                f"read the log with arcfold {self.header.product_version}, which wrote it"
            ) from None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise self.misfit(error) from None

    def folded(self, until: float = math.inf) -> Fold:
        for entry in self.entries(until):
            self.apply(entry)
        return self.fold

    def problem(self, cause: str) -> BadInput:
        return self.source.problem(self.line, cause)

    def misfit(self, error: Exception) -> BadInput:
        return self.problem(
            f"the entry does not fit those before it ({type(error).__name__}: {error}); "
            "lines were removed or changed"
        )


_YEAR_9000 = 221_845_392_000


@contextmanager
def open_log(path: str) -> Iterator[Log]:
    """`-` is standard input. A long read shows a progress bar on a terminal."""
    with progress_bar() as on_progress, open_input(path, on_progress) as source:
        yield Log(source)
