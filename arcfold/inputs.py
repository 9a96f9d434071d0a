"""Turns a file or standard input into lines of UTF-8, however it was saved."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from arcfold.errors import BadInput
from arcfold.progress import with_progress

LONGEST_LINE_MIB = 64
LARGEST_DUMP_MIB = 256
DEEPEST_NESTING = 100

_LONGEST_LINE = LONGEST_LINE_MIB * 2**20
_CHUNK = 2**16
_GZIP_MAGIC = b"\x1f\x8b"
_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NO_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class Input:
    """Iterate once. Lines end in LF, but perhaps the last; blank ones are kept, to be counted."""

    def __init__(self, name: str, stream: BinaryIO) -> None:
        self.name = name
        self.cut_off = False  # the compressed data ended early; known once the last line has been given
        self._lines = self._read(stream)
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

    def dump_text(self) -> str:
        """All of it, for a dump cannot be read line by line."""
        data = bytearray()
        for number, line in enumerate(self, 1):
            data += line
            if len(data) > LARGEST_DUMP_MIB * 2**20:
                raise self.problem(
                    number, f"a dump may have at most {LARGEST_DUMP_MIB} MiB; dump one namespace"
                )
        if self.cut_off:
            raise self.problem(data.count(b"\n") + 1, "the gzip data is cut off; copy the dump again")
        return data.decode()

    def problem(self, line: int, cause: str) -> BadInput:
        return BadInput(f"{self.name}, line {line}: {cause}")

    def _read(self, stream: Any) -> Iterator[bytes]:
        number = 1
        try:
            # A pipe's own `peek` may give a single byte. This one waits for a whole chunk.
            data: Any = io.BufferedReader(stream, _CHUNK)
            if data.peek(2).startswith(_GZIP_MAGIC):
                data = gzip.GzipFile(fileobj=data)
            text = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), "replace", newline="\n")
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
def open_input(path: str) -> Iterator[Input]:
    """`-` is standard input. Raises `BadInput`, as does reading the lines."""
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise BadInput("nothing is piped to standard input: pipe a file in, or name one")
    try:
        opened = nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    with opened as stream, with_progress(stream) as counted:
        yield Input("standard input" if path == "-" else path, counted)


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
