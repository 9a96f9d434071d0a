"""The versioned encoding of the log, the same in Redis and in files."""

from collections.abc import Iterable, Iterator

import msgspec

from events.facts import Checkpoint, Decision, Entry, Event

FORMAT_VERSION = 1

encode = msgspec.json.Encoder().encode
_event_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
_entry_decoder = msgspec.json.Decoder(Entry)


class UnreadableEntry(Exception):
    pass


def decode_event(data: bytes, version: int = FORMAT_VERSION) -> Event:
    if version > FORMAT_VERSION:
        raise UnreadableEntry(
            f"it has format version {version}, and this arcfold reads up to {FORMAT_VERSION}; upgrade arcfold"
        )
    try:
        return _event_decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UnreadableEntry(str(error)) from error


def decode_entry(line: bytes) -> Entry:
    try:
        return _entry_decoder.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UnreadableEntry(str(error)) from error


def in_fold_order(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Moves each decision and checkpoint back to the position that it was made at.

    Other writers go on appending while a worker decides, so a stream can hold facts between a decision and
    the last entry that it knew.
    """
    waiting: list[Entry] = []
    for entry in entries:
        if isinstance(entry.event, Decision | Checkpoint):
            known = entry.event.position
            yield from (earlier for earlier in waiting if earlier.position <= known)
            waiting = [later for later in waiting if later.position > known]
            yield entry
        else:
            waiting.append(entry)
    yield from waiting
