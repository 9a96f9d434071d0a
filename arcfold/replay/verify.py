"""Decides again at each recorded position, and compares."""

import difflib
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec

from arcfold.replay.describe import describe_step, one_line
from arcfold.replay.printing import to_json
from arcfold.replay.times import stamp
from arcfold.replay.walk import Log, open_log
from arcfold.report.words import counted
from events.facts import Decision, Entry, Step
from specs.fold.engine import Fold
from specs.fold.older_logs import steps_as_today

_STEPS_SHOWN = 8


class Difference(NamedTuple):
    line: int
    recorded: Decision
    today: tuple[Step, ...]
    agreed: int  # how many steps are alike
    crash: str = ""


class Verifier:
    def __init__(self, log: Log, fold: Fold) -> None:
        self.decisions = self.steps = 0
        self.difference: Difference | None = None
        self._log, self._fold = log, fold

    def check(self, entry: Entry) -> None:
        """Before the entry is applied. After a difference, the fold has left the recorded path."""
        recorded, state = entry.event, self._fold.state
        # A checkpoint already holds the decision that was made with it.
        if not isinstance(recorded, Decision) or recorded.position <= state.decided_position:
            return
        try:
            decision = self._fold.decide(recorded.at)
        except Exception as error:  # whatever today's machines raise is how they differ
            self.difference = Difference(self._log.line, recorded, (), 0, f"{type(error).__name__}: {error}")
            return
        today = decision.steps if decision else ()
        state.decided_position = recorded.position
        if today != recorded.steps:
            recorded = msgspec.structs.replace(recorded, steps=steps_as_today(recorded.steps))
            pairs = zip_longest(_as_stored(today), _as_stored(recorded.steps))
            agreed = next((index for index, (one, other) in enumerate(pairs) if one != other), None)
            if agreed is not None:
                self.difference = Difference(self._log.line, recorded, today, agreed)
                return
        self.decisions += 1
        self.steps += len(today)

    def as_data(self) -> dict[str, Any]:
        found = self.difference
        return {
            "verified": not found,
            "decisions": self.decisions,
            "transitions": self.steps,
            "difference": found
            and {
                "line": found.line,
                "position": found.recorded.position,
                "time": stamp(found.recorded.at),
                "step": found.agreed,
                "recorded": found.recorded.steps,
                "today": found.today,
                "crash": found.crash or None,
            },
        }

    def __str__(self) -> str:
        if self.difference:
            return "\n".join(_report(self.difference, self.decisions))
        if self._log.header.source == "record":
            return "Nothing to verify: a recording of ARC holds no decisions."
        if not self.decisions:
            return "Nothing to verify: the log holds no decisions."
        return (
            f"Verified: today's machines make the same {counted(self.decisions, 'decision')} "
            f"({counted(self.steps, 'transition')})."
        )


def verify(log: Log) -> Verifier:
    """Reads the log up to its first difference."""
    verifier = Verifier(log, log.fold)
    for entry in log.entries():
        verifier.check(entry)
        if verifier.difference:
            break
        log.apply(entry)
    return verifier


def verify_alongside(log: Log) -> Verifier:
    """Verifies while something else reads the log, on a fold of its own."""
    fold = Fold(log.header.namespace, log.header.name)
    verifier = Verifier(log, fold)

    def follow(entry: Entry) -> None:
        verifier.check(entry)
        if verifier.difference:
            log.on_applied = None
        else:
            fold.apply(entry)

    log.on_applied = follow
    return verifier


def assert_verifies(path: object) -> None:
    """For a test: fails with both decisions where today's machines differ, or if the log holds none."""
    with open_log(str(path)) as log:
        verifier = verify(log)
    if verifier.difference or not verifier.decisions:
        raise AssertionError(f"{path}: {verifier}")


def _as_stored(steps: tuple[Step, ...]) -> list[Any]:
    """A tuple in an untyped field comes back from the log as a list."""
    stored: list[Any] = msgspec.json.decode(msgspec.json.encode(steps))
    return stored


def _report(found: Difference, alike: int) -> Iterator[str]:
    recorded = found.recorded
    yield (
        f"Decision differs at line {found.line} (position {recorded.position}, {stamp(recorded.at)}), "
        f"after {counted(alike, 'decision')} and {counted(found.agreed, 'step')} alike."
    )
    sides = {"recorded": recorded.steps[found.agreed :], "today": found.today[found.agreed :]}
    for side, steps in sides.items():
        yield f"{side}:"
        for step in steps[:_STEPS_SHOWN]:
            yield f"  {one_line(f'{step.machine} {step.subject}')}  {describe_step(step)}"
        if len(steps) > _STEPS_SHOWN:
            yield f"  and {len(steps) - _STEPS_SHOWN:,} more, which -o json shows"
        if not steps:
            crashed = found.crash and side == "today"
            yield f"  the machines fail with {one_line(found.crash)}" if crashed else "  no further move"
    if all(sides.values()):
        texts = [to_json(steps[0], indent=True).splitlines() for steps in sides.values()]
        yield from difflib.unified_diff(texts[0], texts[1], "recorded", "today", lineterm="", n=2)
