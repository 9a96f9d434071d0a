"""Builds what JSON has from PyYAML's events. Its own tree of nodes is too slow and large for a dump."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import yaml

from arcfold.explain.limits import TOO_DEEP, UnreadableDump, check_depth
from arcfold.inputs import DEEPEST_NESTING

MOST_REPEATED_BY_ALIASES = 1_000_000  # in characters, roughly

_TAG = "tag:yaml.org,2002:"
_KINDS = "str int bool null float timestamp binary value map seq"
_TAGS = {None, "!", *(_TAG + each for each in _KINDS.split())}
_MEANINGS = {"yes true on": True, "no false off": False, "null": None}
_WORDS: dict[str, Any] = {"": None, "~": None} | {
    form: meaning
    for words, meaning in _MEANINGS.items()
    for word in words.split()
    for form in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")


def yaml_documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each with the line that it begins on."""
    try:
        yield from _Builder(text).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        words = ", ".join(filter(None, (error.context, error.problem)))
        problem = re.sub(r""" ?['"][^'"]{3,}['"]""", "", words).strip()
        raise UnreadableDump(f"bad YAML ({problem})", mark.line + 1 if mark else 0) from None
    except (yaml.reader.ReaderError, UnicodeError):
        odd = _CONTROL.search(text)
        line = text.count("\n", 0, odd.start()) + 1 if odd else 0
        raise UnreadableDump("it holds a control character, so it is no YAML or JSON", line) from None


class _Builder:
    def __init__(self, text: str) -> None:
        self._next = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}  # with its size
        self._size = self._repeated = 0
        self._most_repeated = MOST_REPEATED_BY_ALIASES + 10 * len(text)

    def documents(self) -> Iterator[tuple[int, Any]]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                is_plain = isinstance(event, yaml.MappingStartEvent) and not (event.anchor or event.tag)
                for line, document in (
                    self._unjoined(event) if is_plain else [(_line(event), self._value(event, 0))]
                ):
                    if self._repeated:  # aliases can nest deeper than the text does
                        check_depth(document, line)
                    yield line, document

    def _unjoined(self, start: Any) -> Iterator[tuple[int, Any]]:
        """`kubectl get -o yaml >> file` writes no `---`, and YAML keeps only the last of repeated keys."""
        line, document = _line(start), dict[str, Any]()
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if getattr(event, "value", None) in document:
                yield line, document
                line, document = _line(event), {}
            self._add_pair(document, event, 1)
        yield line, document

    def _value(self, event: Any, depth: int) -> Any:
        kind, size_before = type(event), self._size
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag not in _TAGS:
            raise UnreadableDump("bad YAML (it has a tag that JSON lacks)", _line(event))
        self._size += 1
        value: Any
        if kind is yaml.ScalarEvent:
            value = event.value
            self._size += len(value)
            if event.implicit[0] or event.tag not in (None, _TAG + "str"):
                value = int(value) if _NUMBER.fullmatch(value) else _WORDS.get(value, value)
        elif depth >= DEEPEST_NESTING:
            raise UnreadableDump(TOO_DEEP, _line(event))
        elif kind is yaml.MappingStartEvent:
            value = {}
            while type(key := self._next()) is not yaml.MappingEndEvent:
                self._add_pair(value, key, depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _add_pair(self, mapping: dict[str, Any], key: Any, depth: int) -> None:
        is_text = type(key) is yaml.ScalarEvent and not key.anchor
        name = key.value if is_text else self._value(key, depth)
        if not isinstance(name, str):
            raise UnreadableDump("it has a key that JSON lacks", _line(key))
        self._size += len(name)
        value = self._value(self._next(), depth)
        if name != "<<" or not is_text or not key.implicit[0]:
            mapping[sys.intern(name)] = value
            return
        for merged in value if isinstance(value, list) else [value]:
            if not isinstance(merged, dict):
                raise UnreadableDump("bad YAML (`<<` takes a mapping)", _line(key))
            mapping |= {name: each for name, each in merged.items() if name not in mapping}

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise UnreadableDump("a YAML alias names no finished anchor", _line(event))
        value, size = self._anchors[event.anchor]
        self._size, self._repeated = self._size + size, self._repeated + size
        if self._repeated > self._most_repeated:
            raise UnreadableDump("its YAML aliases expand too far; write them out", _line(event))
        return value


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
