"""A scale set's message queue: at least once, and longer-lived than any session."""

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from sandbox.github.model import Job

MAX_ENTRIES = 50
EntryKind = Literal["JobAvailable", "JobAssigned", "JobStarted", "JobCompleted"]


@dataclass(frozen=True, slots=True)
class Entry:
    """One thing that happened to a job. `job` is a copy, taken at that moment."""

    kind: EntryKind
    job: "Job"


@dataclass(frozen=True, slots=True)
class Message:
    id: int
    entries: tuple[Entry, ...]


class MessageQueue:
    def __init__(self, first_id: int) -> None:
        self._next_id = first_id
        self._unsent: deque[Entry] = deque()
        self._message_due = False
        self.unacknowledged: dict[int, Message] = {}

    def add(self, *entries: Entry) -> None:
        """With no entries, this still causes a message, which then carries only statistics."""
        self._unsent.extend(entries)
        self._message_due = True

    def next_after(self, cursor: int) -> Message | None:
        for message in self.unacknowledged.values():
            if message.id > cursor:
                return message
        if not self._message_due:
            return None
        # Entries are batched as late as possible, and a message never changes once it was sent.
        count = min(MAX_ENTRIES, len(self._unsent))
        message = Message(self._next_id, tuple(self._unsent.popleft() for _ in range(count)))
        self._next_id += 1
        self._message_due = bool(self._unsent)
        self.unacknowledged[message.id] = message
        # A cursor from another queue skips this one's messages too, as it would at the real service.
        return message if message.id > cursor else None

    def acknowledge(self, message_id: int) -> bool:
        return self.unacknowledged.pop(message_id, None) is not None
