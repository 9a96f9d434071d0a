"""Tells one version of the machines from another."""

import hashlib
from functools import cache
from pathlib import Path

import events
import specs
import statemachine
from events.codec import encode
from events.settings import Settings


@cache
def fingerprint() -> str:
    digest = hashlib.sha256()
    for package in (specs, statemachine, events):
        root = Path(package.__path__[0])
        for path in sorted([*root.rglob("*.py"), *root.rglob("*.lua")]):
            digest.update(
                path.relative_to(root.parent).as_posix().encode() + b"\0" + path.read_bytes() + b"\0"
            )
    return digest.hexdigest()[:16]


def worker_version(settings: Settings) -> str:
    """Equal for workers that decide alike."""
    return f"{fingerprint()}-{hashlib.sha256(encode(settings)).hexdigest()[:16]}"
