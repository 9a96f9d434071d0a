"""What a check is, and how a list of them is run."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Generic, NamedTuple, TypeVar

from events.failures import CallFailed, Cause

T = TypeVar("T")


class Status(StrEnum):
    PASS = "pass"
    WARN = "warn"  # arcfold copes, at a cost
    FAIL = "fail"
    SKIP = "skip"


class Finding(NamedTuple):
    """`cost` and `fix` are given only where the check's own do not fit."""

    status: Status
    detail: str
    cost: str = ""
    fix: str = ""


class Result(NamedTuple):
    name: str
    status: Status
    detail: str
    cost: str
    fix: str


class Check(NamedTuple, Generic[T]):
    """`cost` is what a failure would cost. `needs` names an earlier check that must not have failed."""

    name: str
    run: Callable[[T], Finding]
    cost: str
    fix: str
    needs: str = ""

    def result(self, finding: Finding) -> Result:
        status, detail, cost, fix = finding
        return Result(self.name, status, detail, cost or self.cost, fix or self.fix)


class Checklist(Generic[T]):
    """The checks on one kind of thing, in the order of their declaration."""

    def __init__(self) -> None:
        self._checks: list[Check[T]] = []

    def check(
        self, name: str, *, cost: str, fix: str, needs: str = ""
    ) -> Callable[[Callable[[T], Finding]], Callable[[T], Finding]]:
        def declare(run: Callable[[T], Finding]) -> Callable[[T], Finding]:
            self._checks.append(Check(name, run, cost, fix, needs))
            return run

        return declare

    def run(self, subject: T) -> Iterator[Result]:
        obstacles: dict[str, str] = {}  # by check: why those that need it cannot run
        for check in self._checks:
            if obstacle := obstacles.get(check.needs):
                finding, obstacles[check.name] = Finding(Status.SKIP, obstacle), obstacle
            else:
                try:
                    finding = check.run(subject)
                except CallFailed as failed:
                    finding = Finding(Status.FAIL, str(failed), fix=_general_fix(failed))
                if finding.status is Status.FAIL:
                    obstacles[check.name] = f"needs {check.name}"
            yield check.result(finding)

    def skip(self, why: str) -> Iterator[Result]:
        first, *others = self._checks
        yield first.result(Finding(Status.SKIP, why))
        yield from (check.result(Finding(Status.SKIP, f"needs {first.name}")) for check in others)


def _general_fix(failed: CallFailed) -> str:
    """For a failure that says nothing about the check that met it."""
    if failed.cause is Cause.UNAVAILABLE:
        return "Check the address, the network and the server's health, then run this again"
    return "Run this again when the limit has ended" if failed.failure.retry_after_s else ""
