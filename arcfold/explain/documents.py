"""Parses the text of a dump, JSON or YAML, within limits. Errors give a line, and never quote the text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from arcfold.explain.limits import TOO_DEEP, UnreadableDump, check_depth
from arcfold.explain.yaml_documents import yaml_documents

_BLANK = re.compile(r"\s*")
_LOOKS_LIKE_JSON = re.compile(r'\s*(\[\s*)?(\{\s*["}]|\])')
_MARKDOWN_FENCE = re.compile(r"(?m)^```\w*$")


def parse(text: str) -> Iterator[tuple[int, Any]]:
    """Each document, with the line that it begins on."""
    text = _MARKDOWN_FENCE.sub("", text)  # as copied from a bug report
    return _json_documents(text) if _LOOKS_LIKE_JSON.match(text) else yaml_documents(text)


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
            raise UnreadableDump(TOO_DEEP, line) from None
        except ValueError:
            raise UnreadableDump(
                "the document that begins here has a number that is too long", line
            ) from None
        check_depth(document, line)
        yield line, document
