"""Keeps credentials and literal `env` values out of what the console shows."""

import re
import threading
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from cachetools import LRUCache

from arcfold.report.words import plain
from events.scrub import MASK

# Anything shorter would also match ordinary words, and the gaps would give it away.
SHORTEST_VALUE = 8
_NO_ORDINARY_WORD = re.compile(r"(?=.*\d)(?=.*[^\W\d]).{4,}")  # letters and digits
_SHORTEST_STUMP = 4
_MOST_VALUES = 500  # of one set; those of earlier templates go first
_MOST_SETS = 20_000
# The fields that can quote a pod's output or the API server, and with that a value.
_QUOTING = frozenset(
    {"message", "evidence", "fix", "text", "trouble", "lostBecause"}  # of a report
    | {"tail", "log_tail", "words", "refusal_words", "over_quota", "lost", "ending", "last"}  # of a log
)

_plain = lru_cache(2**14)(plain)


def cleaned(data: Any) -> Any:
    """Each text as one line, with nothing shaped like a credential."""
    if isinstance(data, str):
        return _plain(data)
    if isinstance(data, dict):
        return {key: cleaned(item) for key, item in data.items()}
    return [cleaned(item) for item in data] if isinstance(data, list | tuple) else data


class EnvValues:
    """No page shows a template, but a pod may print its variables. Thread-safe."""

    def __init__(self) -> None:
        self._of_set: LRUCache[str, tuple[str, ...]] = LRUCache(_MOST_SETS)
        self._lock = threading.Lock()

    def learn(self, key: str, templates: Any) -> None:
        lines = (line.strip(" .:") for value in _values(templates) for line in value.splitlines())
        telling = (line for line in lines if _stands_out(line) and line not in key)
        # A report joins what a pod printed into one line.
        found = [form for line in telling for form in (line, " ".join(line.split()))]
        with self._lock:
            self._of_set[key] = tuple(dict.fromkeys([*found, *self._of_set.get(key, ())]))[:_MOST_VALUES]

    def hide(self, key: str, data: Any) -> Any:
        return _hidden(data, values, "") if (values := self._longest_first(key)) else data

    def hide_in_log(self, key: str, log: bytes) -> bytes:
        """Redaction leaves a value that is a plain word where a pod has printed it."""
        encoded = (msgspec.json.encode(each)[1:-1] for each in self._longest_first(key))
        if not (left := [each for each in encoded if each in log]):
            return log
        return b"".join(
            msgspec.json.encode(self.hide(key, msgspec.json.decode(line))) + b"\n"
            if any(each in line for each in left)
            else line
            for line in log.splitlines(keepends=True)
        )

    def _longest_first(self, key: str) -> list[str]:
        with self._lock:
            return sorted(self._of_set.get(key, ()), key=len, reverse=True)


def _stands_out(value: str) -> bool:
    return len(value) >= SHORTEST_VALUE or bool(_NO_ORDINARY_WORD.match(value))


def _values(node: Any, key: str = "") -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _values(item, key)
    elif isinstance(node, dict):
        if key == "env" and isinstance(node.get("value"), str):
            yield node["value"]
        for inner, item in node.items():
            yield from _values(item, inner)


def _hidden(data: Any, values: list[str], key: str) -> Any:
    if isinstance(data, dict):
        return {inner: _hidden(item, values, inner) for inner, item in data.items()}
    if isinstance(data, list | tuple):
        return [_hidden(item, values, key) for item in data]
    if not (isinstance(data, str) and key in _QUOTING):
        return data
    text = data
    for value in values:
        if len(value) < SHORTEST_VALUE:
            text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", MASK, text) if value in text else text
            continue
        text = text.replace(value, MASK)
        # A long text is stored cut, with a mark, and the cut may fall within a value.
        if "~" in text or "…" in text:
            for length in range(min(len(value), len(text)) - 1, _SHORTEST_STUMP - 1, -1):
                text = text.replace(f"{value[:length]}~", MASK).replace(f"{value[:length]}…", MASK)
    return text
