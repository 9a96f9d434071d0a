"""Turns a file or standard input into lines of UTF-8, however it was saved."""

import gzip
import io
import json
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from arcfold.errors import BadInput

LONGEST_LINE_MIB = 64
DEEPEST_NESTING = 100

# Gets the bytes read so far, and the size of the input unless it is a pipe.
ProgressHook = Callable[[int, int | None], None]

_LONGEST_LINE = LONGEST_LINE_MIB * 2**20
_CHUNK = 2**16
_GZIP_MAGIC = b"\x1f\x8b"
_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NO_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class Input:
    """Iterate once. Lines end in LF, but perhaps the last; blank ones are kept, to be counted."""

    def __init__(self, name: str, stream: BinaryIO, on_progress: ProgressHook | None = None) -> None:
        self.name = name
        self.cut_off = False  # the compressed data ended early; known once the last line has been given
        self._lines = self._read(stream, on_progress)
        self._blank_lines = 0
        self.first_line = b""  # that is not blank
        for line in self._lines:
            if not line.isspace():
                self.first_line = line
                break
            self._blank_lines += 1

    def __iter__(self) -> Iterator[bytes]:
        blanks = (b"\n" for _ in range(self._blank_lines))
        return chain(blanks, filter(None, [self.first_line]), self._lines)

    def problem(self, line: int, cause: str) -> BadInput:
        return BadInput(f"{self.name}, line {line}: {cause}")

    def _read(self, stream: BinaryIO, on_progress: ProgressHook | None) -> Iterator[bytes]:
        number = 1
        try:
            chunks = _unpacked(stream, on_progress)
            encoding = json.detect_encoding(chunks.head)
            text = io.TextIOWrapper(io.BufferedReader(chunks, _CHUNK), encoding, "replace", newline="\n")
            while line := text.readline(_LONGEST_LINE + 1).encode():
                if len(line) > _LONGEST_LINE:
                    raise self.problem(number, f"the line is longer than the limit of {LONGEST_LINE_MIB} MiB")
                if nests_too_deep(line):
                    raise self.problem(number, f"it nests deeper than the limit of {DEEPEST_NESTING} levels")
                yield line[:-2] + b"\n" if line.endswith(b"\r\n") else line
                number += 1
        except EOFError:
            self.cut_off = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise self.problem(number, f"the gzip data is damaged ({error})") from None
        except OSError as error:
            raise BadInput(f"cannot read {self.name}: {error.strerror or error}") from None


@contextmanager
def open_input(path: str, on_progress: ProgressHook | None = None) -> Iterator[Input]:
    """`-` is standard input. Raises `BadInput`, as does reading the lines."""
    with ExitStack() as stack:
        if path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise BadInput("nothing is piped to standard input: pipe a file in, or name one")
            yield Input("standard input", sys.stdin.buffer, on_progress)
            return
        try:
            stream = stack.enter_context(Path(path).open("rb"))
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from None
        yield Input(path, stream, on_progress)


def nests_too_deep(data: bytes) -> bool:
    """For a line, or for a whole JSON document."""
    if len(data) <= DEEPEST_NESTING:
        return False
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = data.translate(_AS_BRACKETS, _NO_STRUCTURE)
    if structure.count(b"[") <= DEEPEST_NESTING:
        return False
    brackets = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    # Each round takes the innermost level away.
    for _ in range(DEEPEST_NESTING):
        if b"[]" not in brackets:
            return brackets.count(b"[") > DEEPEST_NESTING
        brackets = brackets.replace(b"[]", b"")
    return b"[" in brackets


class _Chunks(io.RawIOBase):
    """A stream whose first bytes are known before it is read, which `peek` does not promise of a pipe."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self.head = b""
        while len(self.head) < 4 and (more := read(4 - len(self.head))):
            self.head += more

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self.head = self.head or self._read(len(buffer)), b""
        buffer[: len(data)] = data
        return len(data)


def _unpacked(stream: BinaryIO, on_progress: ProgressHook | None) -> _Chunks:
    done, size = 0, _size(stream)

    def read(count: int) -> bytes:
        nonlocal done
        data = stream.read(count)
        done += len(data)
        if on_progress:
            on_progress(done, size)
        return data

    chunks = _Chunks(read)
    if chunks.head.startswith(_GZIP_MAGIC):
        return _Chunks(gzip.GzipFile(fileobj=io.BufferedReader(chunks, _CHUNK)).read1)
    return chunks


def _size(stream: BinaryIO) -> int | None:
    try:
        status = os.fstat(stream.fileno())
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
