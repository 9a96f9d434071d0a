"""A scale set's log as a file: JSON Lines, a header and then entries in fold order, so that it streams."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO, Literal

import msgspec

from events.codec import FORMAT_VERSION, UnreadableEntry, decode_entry, encode
from events.facts import Entry
from events.settings import Settings

FORMAT_NAME = "arcfold-log"

_MAKERS = "make one with `arcfold export` or `arcfold record`"
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Header(msgspec.Struct, frozen=True, kw_only=True, tag=FORMAT_NAME, tag_field="format"):
    format_version: int = FORMAT_VERSION
    product_version: str
    namespace: str
    name: str
    source: Literal["export", "record"] = "export"
    redacted: bool = False
    settings: Settings | None = None  # those in force at the log's start


class UnreadableLog(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line


def write_log(out: BinaryIO, header: Header, entries: Iterable[Entry], *, flush: bool = False) -> None:
    """`flush` is for a writer that may be killed."""
    for each in chain([header], entries):
        out.write(encode(each) + b"\n")
        if flush:
            out.flush()


class Entries(Iterator[Entry]):
    """The entries of a file, decoded as they are asked for. Raises `UnreadableLog`."""

    def __init__(self, lines: Iterator[tuple[int, bytes]], line: int) -> None:
        self.line = line  # of the entry that was given last
        self.cut_off_line = 0  # known once the last entry has been given
        self._lines = lines

    def __next__(self) -> Entry:
        number, text = next(self._lines)
        try:
            entry = decode_entry(text)
        except UnreadableEntry as error:
            if _is_cut_off(text) and next(self._lines, None) is None:
                self.cut_off_line = number
                raise StopIteration from None
            if is_header(text):
                raise UnreadableLog(number, "a second log begins here; give one log at a time") from None
            raise UnreadableLog(number, f"this is no whole entry of a log ({error})") from None
        self.line = number
        return entry


def read_log(lines: Iterable[bytes]) -> tuple[Header, Entries]:
    """Raises `UnreadableLog`."""
    filled = ((number, text) for number, text in enumerate(lines, 1) if text and not text.isspace())
    number, first = next(filled, (1, b""))
    return _header(number, first), Entries(filled, number)


def is_header(line: bytes) -> bool:
    return _fields(line).get("format") == FORMAT_NAME


def _fields(line: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(line, type=dict[str, Any])
    except _UNDECODABLE:
        return {}


def _header(number: int, line: bytes) -> Header:
    fields = _fields(line)
    if fields.get("format") != FORMAT_NAME:
        raise UnreadableLog(number, _what_it_is_instead(line, fields))
    version = fields.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UnreadableLog(
            number,
            f"the log has format version {version}, and this arcfold reads up to {FORMAT_VERSION}; "
            "upgrade arcfold",
        )
    try:
        return msgspec.convert(fields, Header)
    except msgspec.ValidationError as error:
        raise UnreadableLog(number, f"the log's header is damaged ({error})") from None


def _what_it_is_instead(line: bytes, fields: dict[str, Any]) -> str:
    text = line.strip()
    if not text:
        return f"it is empty, so it is no arcfold log; {_MAKERS}"
    if {"position", "event"} <= fields.keys():
        return "the log has lost its first line, the header; to take a part of a log, use `export --since`"
    if FORMAT_NAME.encode() in text:
        return "the log's header is cut off or damaged"
    if "apiVersion" in fields or text == b"{" or text.startswith((b"apiVersion:", b"---", b"kind:")):
        return (
            "this is no arcfold log, which has one JSON object on each line; "
            "for the output of kubectl, use `arcfold explain -f`"
        )
    return f"this is no arcfold log; {_MAKERS}"


def _is_cut_off(line: bytes) -> bool:
    """Whether it is the beginning of a JSON object, and no more."""
    text = line.strip()
    try:
        # A number that is cut after its sign, point or exponent would be called malformed.
        msgspec.json.decode(text.rstrip(b"+-.eE"), type=msgspec.Raw)
    except _UNDECODABLE as error:
        return text.startswith(b"{") and "truncated" in str(error)
    return False
