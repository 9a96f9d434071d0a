"""Injected failures and held calls."""

from contextlib import suppress
from dataclasses import dataclass, field

from events.failures import CallFailed, Cause, Failure

GITHUB, KUBERNETES = "github", "kubernetes"


@dataclass(eq=False)
class Rule:
    """As a context manager, it clears itself at the end."""

    targets: tuple
    times: int | None = None
    after_effect: bool = False
    key: str | None = None
    hits: int = 0
    active: bool = True

    def takes(self, names, key):
        if not self.active or self.key not in (None, key) or self.hits == self.times:
            return False
        applies = any(name in self.targets for name in names)
        self.hits += applies
        return applies

    def clear(self):
        self.active = False

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.clear()


@dataclass(eq=False)
class Fault(Rule):
    failure: Failure = Failure(Cause.UNAVAILABLE, "injected failure")  # noqa: RUF009


@dataclass(eq=False)
class Hold(Rule):
    commands: list = field(default_factory=list)
    continuations: list = field(default_factory=list)

    def release(self):
        self.active = False
        while self.continuations:
            self.continuations.pop(0)()

    clear = release


class Faults:
    def __init__(self):
        self.failures = []
        self.holds = []
        self.key = None  # the scale set on whose behalf requests are being made

    def failure_for(self, *names):
        return next((fault for fault in self.failures if fault.takes(names, self.key)), None)

    def hold_for(self, command, key, after_effect):
        holds = (hold for hold in self.holds if hold.after_effect == after_effect)
        return next((hold for hold in holds if hold.takes((type(command),), key)), None)

    def attempt(self, system, operation, request):
        """Every request of the controller passes through here."""
        fault = self.failure_for(system, operation) if self.failures else None
        return fail(request, fault.failure, fault.after_effect) if fault else request()

    def clear(self):
        for rule in (*self.failures, *self.holds):
            rule.clear()
        self.failures, self.holds = [], []


def fail(request, failure, after_effect):
    if after_effect:
        with suppress(CallFailed):
            request()
    raise CallFailed(failure.cause, failure.message, failure.status, failure.retry_after_s)
