"""The client of GitHub's runner scale set service. Callers own retries, but for a token that is too new."""

from workers.github.client import ActionsClient
from workers.github.connections import Connections
from workers.github.model import Group, JitConfig, JobEntry, Message, Runner, ScaleSet, Session
from workers.github.queue import EmptyPoll, MessageQueue
from workers.github.sockets import PollInterrupted

__all__ = [
    "ActionsClient",
    "Connections",
    "EmptyPoll",
    "Group",
    "JitConfig",
    "JobEntry",
    "Message",
    "MessageQueue",
    "PollInterrupted",
    "Runner",
    "ScaleSet",
    "Session",
]
