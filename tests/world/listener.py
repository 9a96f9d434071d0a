"""A model of the listener process: it converges on each stream's session order, as `workers.session` does."""

from events import facts
from events.commands import DropSession
from events.failures import CallFailed, Cause
from events.jobs import Statistics
from tests.world.github import Connections
from workers.listener import messages
from workers.listener.polling import Timing, backoff

OWNER = "arcfold-listener"
CONFLICT_RETRY_S = 7.0
TIMING = Timing()


class Listener:
    def __init__(self, world):
        self._world = world
        self._keepers = {}
        self._connections = Connections(world)
        self._running = True
        world.github.world.wake_polls = self._wake_polls

    def nudge(self, key):
        if self._running:
            if key not in self._keepers:
                self._keepers[key] = Keeper(self._world, self._connections, key)
            self._keepers[key].wake()

    def nudge_all(self):
        for key in self._world.streams:
            self.nudge(key)

    def stop(self):
        """Like `kill -9`: the sessions stay open at GitHub."""
        for keeper in self._keepers.values():
            keeper.die()
        self._keepers, self._connections, self._running = {}, Connections(self._world), False

    def start(self):
        self._running = True
        self.nudge_all()

    def forget_tokens(self):
        self._connections.grants.clear()

    def _wake_polls(self, scale_set):
        for keeper in self._keepers.values():
            if keeper.session and keeper.session.scale_set is scale_set:
                keeper.wake()


class Keeper:
    def __init__(self, world, connections, key):
        self.session = None
        self._world, self._connections, self._key = world, connections, key
        self._order = self._opened_for = self._target = None
        self._opened = self._failure = self._recorded = None
        self._epoch = self._ended_id = ""
        self._failures = self._cursor = self._unacknowledged = 0
        self._retry_at = 0.0
        self._awake = self._dead = False

    def wake(self):
        if not self._awake:
            self._awake = True
            self._world.soon("poll", self._step)

    def die(self):
        self._dead = True
        self._let_go()

    def _step(self):
        self._awake = False
        if not self._dead:
            with self._world.on_behalf_of(self._key):
                self._converge()

    def _converge(self):
        stream = self._world.streams[self._key]
        if not stream.order and not self.session:
            self._target = None
            return
        # An order that is merely missing closes nothing.
        order = self._order = stream.order or self._order
        if isinstance(order, DropSession):
            self._drop(order)
            stream.order = self._target = None
            return
        self._report(None)
        if self._target != (order.access, order.scale_set_id):
            self._close("the scale set or its credentials changed")
            self._target = order.access, order.scale_set_id
            self._failure, self._failures, self._retry_at = None, 0, 0.0
        if self._world.now < self._retry_at:
            return
        try:
            self._poll(order) if self.session else self._open(order)
        except CallFailed as failed:
            pause_s = self._pause_after(order, failed.failure)
            self._retry_at = self._world.now + pause_s
            self._world.after(pause_s, self.wake)

    def _open(self, order):
        client, session = self._connections.client(order.access), None
        if order.session_id not in ("", self._ended_id):
            try:
                session = client.refresh_session(order.scale_set_id, order.session_id)
            except CallFailed as failed:
                if failed.cause not in (Cause.SESSION_GONE, Cause.INVALID):
                    raise
                self._ended_id = order.session_id
        self.session = session or client.create_session(order.scale_set_id, OWNER)
        self.session.open_polls += 1
        self._opened_for, self._cursor, self._unacknowledged, self._recorded = order, 0, 0, None
        counts = self.session.scale_set.statistics
        statistics = Statistics(
            available=counts.available_jobs,
            assigned=counts.assigned_jobs,
            running=counts.running_jobs,
            registered=counts.registered_runners,
            busy=counts.running_jobs,
            idle=counts.idle_runners,
        )
        opened = facts.SessionOpened(order.scale_set_id, self.session.id, statistics)
        self._report(opened)
        self._opened, self._failure = opened, None
        self.wake()

    def _poll(self, order):
        client, session = self._connections.client(order.access), self.session
        self._acknowledge(client)
        if message := client.poll(session, self._cursor, order.capacity):
            if message.id != self._recorded:
                received = messages.received(order.scale_set_id, message)
                self._report(received)
                self._recorded = message.id
                self._opened = facts.SessionOpened(order.scale_set_id, session.id, received.statistics)
            offered = [job.request_id for job in message.jobs if job.type == "JobAvailable"]
            if offered:
                client.acquire(session, offered)
            self._cursor = self._unacknowledged = message.id
            self._acknowledge(client)
            self.wake()
        if self._failure:
            self._report(facts.SessionRecovered(order.scale_set_id))
        self._failure, self._failures = None, 0

    def _acknowledge(self, client):
        if self._unacknowledged:
            client.acknowledge(self.session, self._unacknowledged)
            self._unacknowledged = 0

    def _pause_after(self, order, failure):
        earlier = self._failures
        self._failures += 1
        if failure.cause is Cause.SESSION_GONE and self.session:
            self._let_go()
            self._closed(order.scale_set_id, "the service forgot the session")
            return backoff(TIMING.retry, earlier - 1) if earlier else 0.0
        if failure.cause is Cause.SCALE_SET_GONE:
            self._let_go()
        if failure != self._failure or failure.cause is Cause.SCALE_SET_GONE:
            self._report(facts.SessionFailed(order.scale_set_id, failure))
            self._failure = failure
        if failure.cause is Cause.SESSION_CONFLICT:
            return CONFLICT_RETRY_S
        if failure.cause is Cause.RATE_LIMITED:
            return max(failure.retry_after_s, TIMING.retry[0])
        return backoff(TIMING.retry, earlier)

    def _drop(self, order):
        why = "it is no longer wanted"
        if self.session:
            self._close(why)
        elif order.held:
            self._delete(order.held, order.held.session_id)
            self._closed(order.held.scale_set_id, why)

    def _close(self, why):
        if session := self.session:
            self._let_go()
            if not self._delete(self._opened_for, session.id):
                self._ended_id = ""
            self._closed(self._opened_for.scale_set_id, why)

    def _delete(self, order, session_id):
        try:
            if session_id:
                self._connections.client(order.access).delete_session(order.scale_set_id, session_id)
        except CallFailed:
            return False
        return True

    def _closed(self, scale_set_id, why):
        self._failure = None
        self._report(facts.SessionClosed(scale_set_id, why))

    def _let_go(self):
        if session := self.session:
            session.open_polls -= 1
            session.last_seen = max(session.last_seen, self._world.now)
            self._ended_id = session.id
        self.session = self._opened = None

    def _report(self, event):
        """A new epoch hears of the open session before anything else."""
        stream = self._world.streams[self._key]
        if stream.epoch != self._epoch:
            self._epoch, self._failure = stream.epoch, None
            if self._opened:
                stream.append(self._opened)
        if event:
            stream.append(event)
