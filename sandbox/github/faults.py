"""Faults that take the place of the service's answers, and the record of every call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from sandbox.github import wire
from sandbox.github.api import Exchange
from sandbox.github.model import ServiceError, Settings
from sandbox.github.wire import Response


@dataclass(slots=True)
class Call:
    """`status` is None while the call is open, and stays None if it is never answered."""

    operation: str
    owner: str | None
    scale_set: str | None
    time: float
    status: int | None = None


@dataclass(eq=False, slots=True)
class Fault:
    """A rule for calls; see `GitHub.inject`. As a context manager, it clears itself at the end."""

    operations: frozenset[str]
    status: int | None
    body: object
    type_name: str | None
    message: str
    headers: Mapping[str, str]
    hang: bool
    disconnect: bool
    delay_s: float
    after_effect: bool
    times: int | None
    until: float
    owner: str | None
    scale_set: str | None
    on_clear: Callable[["Fault"], None] = field(repr=False)
    hits: int = 0
    cleared: bool = False

    def clear(self) -> None:
        """Stop applying. Calls that hang on this fault go on."""
        self.cleared = True
        self.on_clear(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

    def applies_to(self, exchange: Exchange, now: float) -> bool:
        return (
            exchange.operation in self.operations
            and (self.times is None or self.hits < self.times)
            and now < self.until
            and self.owner in (None, exchange.owner)
            and self.scale_set in (None, exchange.scale_set)
        )

    def response(self, settings: Settings) -> Response | None:
        if self.status is None:
            return None
        if isinstance(self.body, str):
            response = wire.plain_text(self.status, self.body)
        elif self.body is not None:
            response = wire.respond(self.status, self.body)
        elif self.status >= 400:
            response = wire.refusal(ServiceError(self.status, self.type_name, self.message), settings)
        else:
            response = Response(self.status)
        return replace(response, headers={**response.headers, **self.headers})
