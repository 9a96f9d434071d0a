"""This process's registry, and what makes two series the same."""

from collections.abc import Mapping
from typing import TypeAlias

from prometheus_client import CollectorRegistry, disable_created_metrics, generate_latest

Identity: TypeAlias = tuple[str, frozenset[tuple[str, str]]]

REGISTRY = CollectorRegistry()
disable_created_metrics()  # type: ignore[no-untyped-call]


def exposition() -> bytes:
    return generate_latest(REGISTRY)


def identity(name: str, labels: Mapping[str, str]) -> Identity:
    """To Prometheus, an empty label is no label."""
    return name, frozenset(pair for pair in labels.items() if pair[1])
