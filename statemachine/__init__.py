"""A small language for phase machines, run by `transitions`. It knows neither GitHub nor Kubernetes."""

from statemachine.dsl import MachineError, Move, Phase, after, at, go, stay
from statemachine.machine import Machine, Subject, Taken

__all__ = ["Machine", "MachineError", "Move", "Phase", "Subject", "Taken", "after", "at", "go", "stay"]
