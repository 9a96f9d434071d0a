"""Carries out commands. Each ends in one outcome; whether to try again is for the machines to decide."""

from workers.worker.handlers.executor import Executor
from workers.worker.handlers.notices import report_isolated
from workers.worker.handlers.task import ClaimLost

__all__ = ["ClaimLost", "Executor", "report_isolated"]
