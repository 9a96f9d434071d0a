"""The watcher process: one queue for each kind, and the production `Router`."""

from events.facts import PictureComplete
from events.objects import Kind
from specs.kube.names import RUNNER_POD_SELECTOR
from tests.world.documents import selects
from tests.world.safety import key_of
from workers.watcher.routing import CHILDREN_FIRST, Listing, Router, sight

_KINDS = {kind.value: kind for kind in Kind}


class Watcher:
    def __init__(self, world):
        self.running = True
        self._world = world
        self._router = Router()
        self._queues = {kind: [] for kind in Kind}
        self._last_batch = {kind: [] for kind in Kind}
        self._paused = set()
        self._scheduled = set()
        self._listing = None  # the round of lists that is under way
        world.cluster.observers.append(self._observe)

    def pause(self, *kinds):
        """These kinds, or all, lag until `resume`."""
        self._paused.update(kinds or Kind)

    def resume(self, *kinds):
        self._paused.difference_update(kinds or Kind)
        for kind in Kind:
            self._schedule(kind)

    def drop(self, *kinds):
        """What is queued is never delivered; only `relist` heals that."""
        for kind in kinds or Kind:
            self._queues[kind].clear()

    def repeat(self, kind):
        self._queues[kind][:0] = self._last_batch[kind]
        self._schedule(kind)

    def stop(self):
        self.running, self._listing = False, None

    def start(self):
        """It counts as running once it has listed."""
        self.running = None
        self.restart()

    def restart(self):
        self._router = Router()
        self.relist()

    @property
    def is_following(self):
        return bool(self.running) and self._listing is None

    def list_unless_listing(self):
        if self._listing is None:
            self.relist()

    def list_alone(self, key):
        """As for one set's new epoch, while the watches may lag."""
        world = self._world
        own = (
            sight(kind, obj)
            for kind in reversed(CHILDREN_FIRST)
            for obj in world.cluster.scan(kind)
            if self._is_watched(kind, obj) and key_of(obj) == key
        )
        self._deliver(self._router.listed_alone(key, own), {key: world.streams[key].epoch})

    def cordon(self, node):
        self._deliver(self._router.cordoned({node}), {})

    def relist(self):
        """Each kind is listed at a moment of its own."""
        if self.running is False:
            return
        listings = self._listing = {}
        unlisted = {key: stream.epoch for key, stream in self._world.streams.items() if stream.unlisted}

        def list_next():
            if self._listing is not listings:
                return
            kind = CHILDREN_FIRST[len(listings)]
            found = [
                sight(kind, obj) for obj in self._world.cluster.scan(kind) if self._is_watched(kind, obj)
            ]
            listings[kind] = Listing(self._world.cluster.version, found)
            self._queues[kind], self._last_batch[kind] = [], []
            if len(listings) < len(CHILDREN_FIRST):
                self._world.soon("list", list_next)
                return
            self.running, self._listing = True, None
            logged = [key for key, stream in self._world.streams.items() if not stream.retired]
            self._deliver(self._router.listed(listings, unlisted, logged), unlisted)
            for each in Kind:
                self._schedule(each)

        self._world.soon("list", list_next)

    def _is_watched(self, kind, obj):
        if kind is Kind.LISTENER:
            return obj["metadata"]["namespace"] == self._world.controller_settings.namespace
        return kind is not Kind.POD or selects(obj, RUNNER_POD_SELECTOR)

    def _observe(self, change):
        kind = _KINDS.get(change.kind)
        if kind is None:
            return
        was = change.old is not None and self._is_watched(kind, change.old)
        if not change.gone and self._is_watched(kind, change.new):
            self._queues[kind].append(("MODIFIED" if was else "ADDED", change.new))
        elif was:
            # An object that leaves the selection is shown as it was, with the version that took it out.
            about = {**change.old["metadata"], "resourceVersion": change.new["metadata"]["resourceVersion"]}
            self._queues[kind].append(("DELETED", {**change.old, "metadata": about}))
        self._schedule(kind)

    def _schedule(self, kind):
        if self._queues[kind] and kind not in self._scheduled:
            self._scheduled.add(kind)
            self._world.soon("watch", lambda: self._flush(kind))

    def _flush(self, kind):
        self._scheduled.remove(kind)
        if (
            self.running
            and kind not in self._paused
            and self._listing is None
            and (batch := self._queues[kind])
        ):
            self._queues[kind], self._last_batch[kind] = [], batch
            self._deliver(self._router.watched(kind, batch), {})

    def _deliver(self, deliveries, listed_for):
        for key, delivery in deliveries.items():
            began = key not in self._world.streams
            stream = self._world.open_stream(key)
            for event in delivery.events:
                stream.append(event)
            if delivery.whole and (began or listed_for.get(key) == stream.epoch):
                stream.append(PictureComplete())
                stream.unlisted = False
        if any(stream.unlisted for stream in self._world.streams.values()):
            self.relist()
