"""One epoch of one scale set's log. Every event passes through the production codec."""

from events.codec import decode_event, encode
from events.facts import Entry, EpochBegan


class Stream:
    def __init__(self, world, key, epoch, why):
        self.key, self.epoch = key, epoch
        self.entries = []  # in the order of appending
        self.order = None
        self.claims = {}  # unanswered calls, and whether each has passed its fence
        self.unlisted = True
        self.retired = False
        self._world = world
        self.append(EpochBegan(epoch, why))

    def append(self, event, wake=True):
        data = encode(event)
        self._world.safety.logged(data)
        self.entries.append(Entry(len(self.entries) + 1, round(self._world.now, 3), decode_event(data)))
        if wake:
            self.retired = False
            self._world.worker.wake(self.key)
