"""The client of GitHub's runner scale set service. It never waits to retry: its callers own that."""

from workers.actions.client import ActionsClient
from workers.actions.connections import Connections
from workers.actions.holds import Holds, MemoryHolds
from workers.actions.line import PollInterrupted
from workers.actions.model import Group, JitConfig, JobEntry, Message, Runner, ScaleSet, Session, Statistics
from workers.actions.queue import EmptyPoll, MessageQueue

__all__ = [
    "ActionsClient",
    "Connections",
    "EmptyPoll",
    "Group",
    "Holds",
    "JitConfig",
    "JobEntry",
    "MemoryHolds",
    "Message",
    "MessageQueue",
    "PollInterrupted",
    "Runner",
    "ScaleSet",
    "Session",
    "Statistics",
]
