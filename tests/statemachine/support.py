"""A subject whose guards are switched by name."""

import sys
from dataclasses import dataclass, field

from statemachine import Phase

DONE = Phase("Done", "The end.", final=True)


@dataclass
class Thing:
    phase: str
    true: set[str] = field(default_factory=set)
    since: float = 100.0
    now: float = 100.0
    alarm: float | None = None


def ready(thing):
    return "ready" in thing.true


def broken(thing):
    return "broken" in thing.true


def deleted(thing):
    return "deleted" in thing.true


def unanswered(thing):
    return "unanswered" in thing.true


def patience(thing):
    return 30.0


def alarm(thing):
    return thing.alarm


def report(thing):
    yield f"report from {thing.phase}"


def ask(thing):
    yield "ask"


def line_ahead(count):
    """The file and line, as findings and errors name them, so many lines below the caller."""
    frame = sys._getframe(1)
    return f"{frame.f_code.co_filename}:{frame.f_lineno + count}"
