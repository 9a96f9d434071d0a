"""The listener process: it drives the production `Poller` of each set, on the world's clock."""

from events.facts import SessionOpened
from events.failures import CallFailed, Cause
from specs.listener import poller_state as calls
from specs.listener.poller import Append, Done, Poller, Wait
from tests.world.github import Connections
from workers.listener import messages

OWNER = "arcfold-listener"
JITTER = 0.4
PROXY_FAULTS = EMPTY_BODIES, DROPPED_POLLS, NO_STATISTICS = "empty bodies", "dropped polls", "no statistics"
HELD = object()  # GitHub has not answered the poll yet


class Listener:
    def __init__(self, world):
        self._world = world
        self._drivers = {}
        self._connections = Connections(world)
        self.running = True
        self.proxy_fault = None  # one of `PROXY_FAULTS`
        world.github.world.wake_polls = self._wake_polls

    def nudge(self, key):
        if self.running:
            if key not in self._drivers:
                self._drivers[key] = Driver(self._world, self._connections, key)
            self._drivers[key].wake()

    def nudge_all(self):
        for key in self._world.streams:
            self.nudge(key)

    def stop(self):
        """Like `kill -9`: the sessions stay open at GitHub."""
        for driver in self._drivers.values():
            driver.die()
        self._drivers, self._connections, self.running = {}, Connections(self._world), False

    def start(self):
        self.running = True
        self.nudge_all()

    def end_pollers(self, how):
        """`how` is the method of `Poller`: "stop" or "abandon". Another process follows at once."""
        for driver in self._drivers.values():
            driver.end(how)

    def forget_tokens(self):
        self._connections.grants.clear()

    def _wake_polls(self, scale_set):
        for driver in self._drivers.values():
            if driver.session and driver.session.scale_set is scale_set:
                driver.wake()


class Driver:
    def __init__(self, world, connections, key):
        self.session = None
        self._world, self._connections, self._key = world, connections, key
        self._poller = Poller(calls.Timing())
        self._client = self._held_since = self._alarm_at = None
        self._awake = self._dead = self._has_successor = False

    def wake(self):
        if not self._awake:
            self._awake = True
            self._world.soon("poll", self._run)

    def end(self, how):
        getattr(self._poller, how)()
        if self._held_since is not None:
            self._held_since = None
            self._poller.answer(calls.Interrupted())
        self._has_successor = True
        self.wake()

    def die(self):
        self._dead = True
        self._disconnect()

    def _run(self):
        self._awake = False
        if not self._dead and not self._world.redis_is_down:
            with self._world.on_behalf_of(self._key):
                self._drive(self._world.streams[self._key])

    def _drive(self, stream):
        poller = self._poller
        is_urgent = poller.follow(stream.order, stream.order is not None, stream.epoch, 0)
        if is_urgent and self._held_since is not None:
            self._held_since = None
            poller.answer(calls.Interrupted())
        while True:
            match step := poller.step(self._world.now, JITTER):
                case Done(is_fulfilled):
                    if is_fulfilled:
                        stream.order = None
                    self._disconnect()
                    self._poller = Poller(calls.Timing())
                    has_successor, self._has_successor = self._has_successor, False
                    return self.wake() if has_successor else None
                case Wait(until):
                    return self._wake_at(until)
                case Append(epoch, event):
                    if epoch == stream.epoch:
                        stream.append(event)
                    poller.appended(stream.epoch)
                case _:
                    try:
                        answer = self._call(step)
                    except CallFailed as failed:
                        answer = failed.failure
                    if answer is HELD:
                        return None
                    self._held_since = None
                    poller.answer(answer)
                    if isinstance(step, calls.Open | calls.Acknowledge):
                        return self.wake()  # round trips take time

    def _call(self, call):
        match call:
            case calls.Open(order):
                client = self._client = self._connections.client(order.access)
                if order.session_id:
                    self.session = client.refresh_session(order.scale_set_id, order.session_id)
                else:
                    self.session = client.create_session(order.scale_set_id, OWNER)
                self.session.open_polls += 1  # also between polls, so that checks see who holds it
                is_bare = order.session_id and self._world.listener.proxy_fault == NO_STATISTICS
                statistics = None if is_bare else client.statistics(self.session)
                return SessionOpened(order.scale_set_id, self.session.id, statistics)
            case calls.Close(order) if order.session_id:
                self._connections.client(order.access).delete_session(order.scale_set_id, order.session_id)
            case calls.Poll():
                return self._poll(call)
            case calls.ListOffers():
                return calls.Offers(self._client.open_offers(self.session.scale_set.id))
            case calls.Acquire(request_ids):
                self._client.acquire(self.session, list(request_ids))
            case calls.Acknowledge(message_id):
                self._client.acknowledge(self.session, message_id)
            case calls.Disconnect():
                self._disconnect()
        return None

    def _poll(self, poll):
        """A poll that is held asks again at each wake-up, so that new messages and new faults reach it."""
        fault = self._world.listener.proxy_fault
        if fault == EMPTY_BODIES:
            return calls.EmptyBody("the answer has no body")
        if fault != DROPPED_POLLS and (
            message := self._client.poll(self.session, poll.cursor, poll.capacity)
        ):
            return messages.received(self.session.scale_set.id, message)
        if self._held_since is None:
            self._held_since = self._world.now
        hold_s = calls.Timing().poll_timeout if fault == DROPPED_POLLS else self._world.settings.poll_hold_s
        ends_at = self._held_since + (poll.interrupt_after_s or hold_s)
        if self._world.now >= ends_at:
            if fault == DROPPED_POLLS and not poll.interrupt_after_s:
                raise CallFailed(Cause.UNAVAILABLE, "the poll timed out")
            return calls.Interrupted() if poll.interrupt_after_s else None
        self._wake_at(ends_at)
        return HELD

    def _disconnect(self):
        if session := self.session:
            session.open_polls -= 1
            session.last_seen = max(session.last_seen, self._world.now)
        self.session = None

    def _wake_at(self, time):
        if time not in (None, self._alarm_at):
            self._alarm_at = time
            self._world.after(time - self._world.now, lambda: self._alarm_at == time and self.wake())
