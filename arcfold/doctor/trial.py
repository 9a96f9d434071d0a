"""What the checks on GitHub share."""

import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from arcfold.doctor.throwaway import Throwaway
from events.failures import CallFailed, Cause
from workers.github import ActionsClient, EmptyPoll, Group, Message, MessageQueue, PollInterrupted, Session
from workers.worker.handlers.scale_sets import DEFAULT_GROUP_ID, DEFAULT_GROUP_NAME


@dataclass
class Trial:
    """Each client from `connect` signs in by itself, as another process would."""

    url: str
    connect: Callable[[], ActionsClient]
    group_name: str
    uses_labels: bool
    poll_time_s: float
    secrets: set[str]
    group: Group = field(default_factory=lambda: Group(DEFAULT_GROUP_ID, DEFAULT_GROUP_NAME))
    session: Session = field(default_factory=lambda: Session("", None))
    runner_id: int = 0
    last_message_id: int = 0

    def __post_init__(self) -> None:
        self.client, self.other_client = self.connect(), self.connect()
        self.throwaway = Throwaway(self.client)

    def hold(self, session: Session) -> None:
        self.session = session
        self.secrets.add(session.token)

    def poll(self, client: ActionsClient, time_s: float) -> Message | None:
        """At capacity 0, so that no job could be assigned. A message is acknowledged."""
        with closing(MessageQueue(client, self.throwaway.id, self.session)) as queue:
            timer = threading.Timer(time_s, queue.interrupt)
            timer.daemon = True
            timer.start()
            try:
                if message := queue.poll(0, 0):
                    queue.acknowledge(message.id)
                    self.last_message_id = message.id
                return message
            except PollInterrupted:
                return None
            except EmptyPoll as empty:
                raise CallFailed(Cause.UNAVAILABLE, str(empty)) from None
            finally:
                timer.cancel()
                self.hold(queue.session)
