"""Cuts a stream down to a log that replays alone: one checkpoint, then entries in fold order."""

from collections.abc import Iterable, Iterator
from itertools import chain, takewhile

import msgspec

from arcfold import __version__
from arcfold.errors import Problem, warn
from arcfold.replay.times import Time, stamp, time_range
from arcfold.replay.walk import time_of
from events.codec import in_fold_order
from events.facts import Checkpoint, Configured, Entry, EpochBegan
from events.logfile import Header
from events.settings import Settings
from specs.fold.engine import Fold
from specs.history.ledger import Ledger

# A worker records its settings as soon as it takes a set, so where none ran the search must end somewhere.
_SETTINGS_WITHIN = 20_000


def excerpt(
    namespace: str, name: str, stream: Iterable[Entry], since: Time | None = None, until: Time | None = None
) -> tuple[Header, Iterator[Entry]]:
    """`stream` is in the order in which it was written. Raises `Problem` and `BadInput`."""
    fold = Fold(namespace, name)
    entries = in_fold_order(stream)
    base = _base(fold, entries)
    first, last = time_range(since, until, base.at)
    if last < base.at:
        raise Problem(f"the log begins at {stamp(base.at)}, after --until; what is older has been trimmed")
    ledger = Ledger(fold)
    if isinstance(base.event, Checkpoint):
        ledger.see(base)
    entries = (each for each in entries if not isinstance(each.event, Checkpoint))
    if isinstance(base.event, EpochBegan):
        entries = chain([base], entries)
    head: list[Entry] = []
    for entry in entries:
        if time_of(entry) >= first:
            head.append(entry)
            break
        fold.apply(entry)
        ledger.see(entry)
        ledger.items.clear()
    state = fold.state
    start = Entry(
        state.position,
        max(base.at, round(first + 0.0005, 3)),
        Checkpoint(state.position, msgspec.Raw(fold.snapshot()), msgspec.Raw(ledger.snapshot(base.at))),
    )
    settings = state.settings or _coming_settings(head, entries)
    header = Header(product_version=__version__, namespace=namespace, name=name, settings=settings)
    return header, chain([start], takewhile(lambda each: time_of(each) <= last, chain(head, entries)))


def _base(fold: Fold, entries: Iterator[Entry]) -> Entry:
    """The first entry from which the rest can be folded. If it is a checkpoint, `fold` has loaded it."""
    refusal = ""
    for entry in entries:
        if isinstance(entry.event, Checkpoint):
            try:
                fold.apply(entry)
            except msgspec.DecodeError as error:
                refusal = (
                    f"the log's checkpoint was written by other machines than this arcfold's ({error}); "
                    "the version of arcfold that the controller ran then can export it"
                )
                continue
        elif not isinstance(entry.event, EpochBegan):
            continue
        if refusal:
            warn(f"all before {stamp(entry.at)} is left out: {refusal}")
        return entry
    raise Problem(refusal or "the log is empty; try again once the controller has seen the scale set")


def _coming_settings(head: list[Entry], entries: Iterator[Entry]) -> Settings | None:
    """Adds what it reads to `head`."""
    while head and not isinstance(head[-1].event, Configured):
        following = next(entries, None) if len(head) < _SETTINGS_WITHIN else None
        if not following:
            return None
        head.append(following)
    return head[-1].event.settings if head and isinstance(head[-1].event, Configured) else None
