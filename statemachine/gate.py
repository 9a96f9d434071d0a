"""Declares that some actions may run only after a proof. `checks` verifies it along every path."""

from dataclasses import dataclass
from typing import Generic

from statemachine.dsl import Action, Deadline, Guard, S


@dataclass(frozen=True)
class Proof(Generic[S]):
    """Conditions that open a gate. `where` limits them to one phase, or to the phases with that call."""

    doc: str
    when: tuple[Guard[S], ...] = ()
    unless: tuple[Guard[S], ...] = ()
    at: Deadline[S] | None = None
    where: str | Action[S] | None = None


@dataclass(frozen=True)
class Gate(Generic[S]):
    """It is shut at the start and after each action in `shut_by`. A move that implies a proof opens it."""

    doc: str
    protects: tuple[Action[S], ...]
    shut_by: tuple[Action[S], ...]
    proofs: tuple[Proof[S], ...]
