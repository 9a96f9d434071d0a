"""Carries out commands. Each ends in one outcome; whether to try again is for the machines to decide."""

from workers.execute.executor import Executor
from workers.execute.notices import report_isolated
from workers.execute.task import ClaimLost

__all__ = ["ClaimLost", "Executor", "report_isolated"]
