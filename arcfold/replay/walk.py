"""Folds a log file again, from its facts and its recorded decisions."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

import msgspec

from arcfold.errors import BadInput, warn
from arcfold.inputs import Input, open_input
from events.facts import Checkpoint, Decision, Entry, EpochBegan
from events.logfile import UnreadableLog, read_log
from specs.fold.engine import Fold

LATEST_TIME = 221_845_392_000  # the year 9000
RECOUNT_EVERY = 10_000
MISFITS = (LookupError, TypeError, ValueError, AttributeError, OverflowError)  # of entries that make no sense


def time_of(entry: Entry) -> float:
    """A decision is written down a moment after it was made, perhaps after facts that it did not know."""
    return entry.event.at if isinstance(entry.event, Decision) else entry.at


class Log:
    """A log that is being read, once. Raises `BadInput`."""

    def __init__(self, source: Input) -> None:
        self.source = source
        try:
            self.header, self._entries = read_log(source)
            self._first = list(islice(self._entries, 1))
        except UnreadableLog as error:
            raise BadInput(f"{source.name}, {error}") from None
        self.fold = Fold(self.header.namespace, self.header.name)
        self.count = 0  # of the entries that have been given
        self.first_at = self.last_at = 0.0
        self.ended = False  # its last entry has been given
        self.on_applied: Callable[[Entry], None] | None = None
        for first in self._first:
            if self.header.source == "export" and not isinstance(first.event, Checkpoint | EpochBegan):
                raise self.problem("the checkpoint that a log begins with is missing")
            self.first_at = self.last_at = self._checked_time(first)

    @property
    def line(self) -> int:
        return self._entries.line

    def entries(self, until: float = math.inf) -> Iterator[Entry]:
        """Each must be given to `apply` before the next is asked for."""
        try:
            for entry in chain(self._first, self._entries):
                at = self._checked_time(entry)
                if at > until:
                    return
                self.count += 1
                if at > self.last_at:
                    self.last_at = at
                yield entry
        except UnreadableLog as error:
            raise BadInput(f"{self.source.name}, {error}") from None
        self.ended = True
        if self._entries.cut_off_line or self.source.cut_off:
            warn(f"{self.source.name} is cut off after line {self.line}; what is whole was read")

    def apply(self, entry: Entry) -> None:
        try:
            self.fold.apply(entry)
            # Until it is asked for its counts, the fold keeps the name of every runner that it has met.
            if not self.count % RECOUNT_EVERY:
                self.fold.picture()
        except msgspec.DecodeError as error:
            raise self.problem(
                f"the checkpoint is damaged, or of other machines than this arcfold's ({error}); "
                f"export it again, or read it with arcfold {self.header.product_version}, which wrote it"
            ) from None
        except MISFITS as error:
            raise self.misfit(error) from None
        if self.on_applied:
            self.on_applied(entry)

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

    def _checked_time(self, entry: Entry) -> float:
        at = time_of(entry)
        if not (0 <= at < LATEST_TIME and 0 <= entry.at < LATEST_TIME):
            raise self.problem("the entry's time is no date")
        return at


@contextmanager
def open_log(path: str) -> Iterator[Log]:
    """`-` is standard input. A long read shows a progress bar on a terminal."""
    with open_input(path) as source:
        yield Log(source)
