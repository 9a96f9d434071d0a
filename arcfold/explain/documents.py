"""Parses the text of a dump, JSON or YAML, within limits. Errors give a line, and never quote the text."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from arcfold.inputs import DEEPEST_NESTING

MOST_REPEATED_BY_ALIASES = 1_000_000  # in characters, roughly

_BLANK = re.compile(r"\s*")
_LOOKS_LIKE_JSON = re.compile(r'\s*(\[\s*)?(\{\s*["}]|\])')
_MARKDOWN_FENCE = re.compile(r"(?m)^```\w*$")
_TOO_DEEP = f"it nests deeper than the limit of {DEEPEST_NESTING} levels"


class UnreadableDump(Exception):
    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.line = line


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Gives only what JSON has."""

    def as_text(self, node: yaml.Node) -> str:
        return str(self.construct_scalar(node))

    def as_number(self, node: yaml.Node) -> int | str:
        text = self.as_text(node)
        return int(text) if re.fullmatch(r"-?(0|[1-9][0-9]{0,18})", text) else text


for _tag in ("timestamp", "binary", "float", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.as_text)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.as_number)


def parse(text: str) -> Iterator[tuple[int, Any]]:
    """Each document, with the line that it begins on."""
    text = _MARKDOWN_FENCE.sub("", text)  # as copied from a bug report
    return _json_documents(text) if _LOOKS_LIKE_JSON.match(text) else _yaml_documents(text)


def _json_documents(text: str) -> Iterator[tuple[int, Any]]:
    """Appending one `kubectl get` to another, or `jq '.items[]'`, gives several."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line, start = line + text.count("\n", start, blank.end()), blank.end()
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cut_off = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
            cause = "the JSON is cut off; take the dump again" if cut_off else f"bad JSON ({error.msg})"
            raise UnreadableDump(cause, error.lineno) from None
        except RecursionError:
            raise UnreadableDump(_TOO_DEEP, line) from None
        except ValueError:
            raise UnreadableDump(
                "the document that begins here has a number that is too long", line
            ) from None
        _check_depth(document, line)
        yield line, document


def _yaml_documents(text: str) -> Iterator[tuple[int, Any]]:
    line = 0
    try:
        _check_size(text)
        loader = _Loader(text)
        while loader.check_node():
            for node in _unjoined(loader.get_node()):
                line = node.start_mark.line + 1
                document = loader.construct_document(node)
                _check_depth(document, line)  # aliases can nest deeper than the text does
                yield line, msgspec.to_builtins(document, str_keys=True)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        words = ", ".join(filter(None, (error.context, error.problem)))
        problem = re.sub(r""" ?['"][^'"]{3,}['"]""", "", words).strip()
        raise UnreadableDump(f"bad YAML ({problem})", mark.line + 1 if mark else line) from None
    except (yaml.reader.ReaderError, UnicodeError):
        odd = re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]", text)
        line = text.count("\n", 0, odd.start()) + 1 if odd else 0
        raise UnreadableDump("it holds a control character, so it is no YAML or JSON", line) from None
    except (TypeError, ValueError, KeyError, RecursionError):
        raise UnreadableDump("the document that begins here has a key or tag that JSON lacks", line) from None


def _check_size(text: str) -> None:
    """Before anything is built, since the parser recurses in C and an alias is copied wherever it is used."""
    sizes: dict[str, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    total = repeated = 0
    for event in yaml.parse(text, _Loader):
        line = event.start_mark.line + 1 if event.start_mark else 0
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise UnreadableDump("a YAML alias names no finished anchor", line)
            total, repeated = total + sizes[event.anchor], repeated + sizes[event.anchor]
            if repeated > MOST_REPEATED_BY_ALIASES + 10 * len(text):
                raise UnreadableDump("its YAML aliases expand too far; write them out", line)
        elif isinstance(event, yaml.ScalarEvent):
            total += 1 + len(event.value)
            sizes[event.anchor or ""] = 1 + len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
            total += 1
            if len(open_nodes) > DEEPEST_NESTING:
                raise UnreadableDump(_TOO_DEEP, line)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor or ""] = total - before


def _unjoined(root: yaml.Node) -> Iterator[yaml.Node]:
    """`kubectl get -o yaml >> file` writes no `---`, and YAML keeps only the last of repeated keys."""
    if not isinstance(root, yaml.MappingNode):
        yield root
        return
    pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    start = root.start_mark
    for key, value in root.value:
        name = key.value if isinstance(key, yaml.ScalarNode) else ""
        if name in pairs:
            yield yaml.MappingNode(root.tag, list(pairs.values()), start)
            pairs, start = {}, key.start_mark
        pairs[name] = key, value
    yield yaml.MappingNode(root.tag, list(pairs.values()), start)


def _check_depth(document: Any, line: int) -> None:
    level = [document]
    for _ in range(DEEPEST_NESTING + 1):
        level = [
            child
            for each in level
            if isinstance(each, dict | list | tuple)
            for child in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise UnreadableDump(_TOO_DEEP, line)
