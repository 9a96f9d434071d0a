"""Tells one version of the machines from another. Comments, docstrings and formatting do not count."""

import ast
import hashlib
import re
import threading
from functools import cache
from pathlib import Path
from typing import Any

import events
import specs
import statemachine
from events.codec import encode
from events.settings import Settings

_LUA_TOKEN = re.compile(r"--.*|('[^']*'|\w+|\S)")
_PARSING = threading.Lock()  # Python 3.11 can fail when two threads build a syntax tree at once


@cache
def fingerprint() -> str:
    digest = hashlib.sha256()
    for package in (specs, statemachine, events):
        root = Path(package.__path__[0])
        for path in sorted([*root.rglob("*.py"), *root.rglob("*.lua")]):
            digest.update(encode([path.relative_to(root.parent).as_posix(), meaning(path)]))
    return digest.hexdigest()[:16]


def worker_version(settings: Settings) -> str:
    """Equal for workers that decide alike."""
    return f"{fingerprint()}-{hashlib.sha256(encode(settings)).hexdigest()[:16]}"


def meaning(path: Path) -> object:
    source = path.read_text(encoding="utf-8")
    if path.suffix == ".lua":
        return list(filter(None, _LUA_TOKEN.findall(source)))
    with _PARSING:
        return _plain(ast.parse(source))


def _plain(node: Any) -> object:
    """Unlike `ast.dump`, the same on every Python: empty fields and empty parts of f-strings are left out."""
    kind = type(node)
    if kind is ast.Name:
        return node.id
    if kind is ast.Constant or kind is ast.MatchSingleton:
        return [ascii(node.value)]
    if kind is list:
        return [_plain(each) for each in node if not _is_docstring(each)]
    if kind is ast.JoinedStr:
        return {"f": [_plain(part) for part in node.values if part.value != ""]}
    if not isinstance(node, ast.AST):
        return node
    fields: dict[str, object] = {"": kind.__name__}
    for name in kind._fields:
        if name != "ctx" and (value := getattr(node, name)):
            fields[name] = _plain(value)
    return fields


def _is_docstring(node: object) -> bool:
    return type(node) is ast.Expr and type(node.value) is ast.Constant
