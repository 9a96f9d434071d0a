"""Decodes the API server's JSON, also when one object in it is nested too deep for the decoder."""

import re
from typing import TypeVar

import msgspec

T = TypeVar("T")

# Above what an object may have, so that one which was cut here is still refused.
DEEPEST = 128
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


def decode(decoder: msgspec.json.Decoder[T], data: bytes) -> T:
    try:
        return decoder.decode(data)
    except RecursionError:
        return decoder.decode(_without_deep_parts(data))


def _without_deep_parts(data: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token[0] in b"[{":
            depth += 1
            if depth == DEEPEST:
                kept.append(data[start : token.start()])
        elif token[0] in b"]}":
            if depth == DEEPEST:
                start = token.end()
            depth -= 1
    return b"null".join([*kept, data[start:]])
