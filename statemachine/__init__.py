"""A small language for phase machines, run by `transitions`. It knows neither GitHub nor Kubernetes."""

from statemachine.dsl import Action, Deadline, Guard, MachineError, Move, Phase, after, at, go, stay
from statemachine.gate import Gate, Proof
from statemachine.machine import Machine, Subject, Taken

__all__ = [
    "Action",
    "Deadline",
    "Gate",
    "Guard",
    "Machine",
    "MachineError",
    "Move",
    "Phase",
    "Proof",
    "Subject",
    "Taken",
    "after",
    "at",
    "go",
    "stay",
]
