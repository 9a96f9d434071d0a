"""Watches one scale set, read-only, and gives the entries of its log. It needs no Redis and no session."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator

import msgspec

from arcfold.report.from_cluster import Reader
from arcfold.report.objects import Raw, read_item
from events.facts import Entry, EpochBegan, Event, Listed, Observed, PictureComplete, Vanished
from events.failures import CallFailed, Cause
from events.objects import Kind, ListenerObject
from events.settings import Settings
from specs.kube import names
from workers.kube import Cluster, Watch
from workers.process.config import Config
from workers.process.outage import Outage
from workers.process.threads import Vitals
from workers.watcher.feeds import Feeds, Source
from workers.watcher.routing import CHILDREN_FIRST, Deliveries, Listing, Router, version_number

LISTENER_POD_SELECTOR = f"{names.K8S}component=runner-scale-set-listener"

_GLANCE_S = 0.1
_RETRY_S = 2.0


class _Places(Source):
    """The listeners may be in any namespace."""

    def __init__(self, cluster: Cluster, namespace: str, listener_namespace: str | None) -> None:
        super().__init__(Config("", Settings(), namespace), cluster)
        self.listener_namespace = listener_namespace

    def _namespace(self, kind: Kind) -> str | None:
        return self.listener_namespace if kind is Kind.LISTENER else super()._namespace(kind)


class _ListenerPods(_Places):
    def present(self) -> tuple[list[Raw], str]:
        return self.cluster.list(Kind.POD, self.listener_namespace, labels=LISTENER_POD_SELECTOR)

    def watch(self, kind: Kind, version: str) -> Watch:
        return self.cluster.watch(kind, self.listener_namespace, version, labels=LISTENER_POD_SELECTOR)


class Recorder:
    """A kind that may not be listed is left out of the log, and not shown as empty."""

    def __init__(self, reader: Reader, namespace: str, name: str) -> None:
        self._key = f"{namespace}/{name}"
        self._router = Router(namespace)
        self._outage = Outage("the API server")
        self._position, self._at = 0, 0.0
        self._listeners: set[str] = set()
        self._troubled_pods: set[str] = set()  # by UID
        listeners = reader.listeners(namespace)
        home = listeners[0] if listeners else namespace
        self._source = _Places(reader.cluster, namespace, home)
        self.refused: set[Kind] = set() if listeners else {Kind.LISTENER}
        self._listener_pods = _ListenerPods(reader.cluster, namespace, home)
        self._sees_listener_pods = reader.listed(Kind.POD, home, LISTENER_POD_SELECTOR) is not None
        self._list()

    def entries(self, is_over: Callable[[], bool]) -> Iterator[Entry]:
        yield self._entry(EpochBegan(secrets.token_hex(4), "a recording began"))
        while True:
            yield from map(self._entry, self._ours(self._router.listed(self._listings, logged=[self._key])))
            yield self._entry(PictureComplete())
            yield from map(self._entry, self._follow(is_over))
            if not self._list_again(is_over):
                break
        # Shows for how long nothing more happened.
        yield self._entry(PictureComplete())

    def _list(self) -> None:
        listings = dict.fromkeys(Kind, Listing(0, []))
        for kind in CHILDREN_FIRST:
            try:
                if kind not in self.refused:
                    listings[kind] = self._source.list(kind)
            except CallFailed as failed:
                if failed.cause is not Cause.FORBIDDEN or self._position:
                    raise
                self.refused.add(kind)
        self._listings = listings
        self._pod_listing = self._listener_pods.present() if self._sees_listener_pods else None

    def _list_again(self, is_over: Callable[[], bool]) -> bool:
        next_try = 0.0
        while not is_over():
            if time.monotonic() >= next_try:
                try:
                    self._list()
                except CallFailed as failed:
                    self._outage.failed(failed)
                    next_try = time.monotonic() + _RETRY_S
                else:
                    return True
            time.sleep(_GLANCE_S)
        return False

    def _follow(self, is_over: Callable[[], bool]) -> Iterator[Event]:
        """Until the recording is over, or a watch can no longer resume."""
        crashed = threading.Event()
        vitals = Vitals(crashed)
        versions = {kind: each.version for kind, each in self._listings.items() if kind not in self.refused}
        feeds = Feeds(self._source, versions, self._outage, vitals)
        present, version = self._pod_listing or ([], "")
        pod_versions = {Kind.POD: version_number(version)} if self._pod_listing else {}
        pods = Feeds(self._listener_pods, pod_versions, self._outage, vitals)
        try:
            for raw in present:
                yield from self._listener_trouble("ADDED", raw)
            while not (is_over() or feeds.expired or pods.expired or crashed.is_set()):
                for kind, batch in feeds.take(_GLANCE_S):
                    yield from self._ours(self._router.watched(kind, batch))
                for _, batch in pods.take(0):
                    for change, raw in batch:
                        yield from self._listener_trouble(change, raw)
        finally:
            feeds.close()
            pods.close()
        vitals.raise_if_failed()

    def _ours(self, deliveries: Deliveries) -> Iterator[Event]:
        for event in deliveries[self._key].events if self._key in deliveries else ():
            if isinstance(event, Observed) and isinstance(event.object, ListenerObject):
                self._listeners.add(event.object.name)
            if not (isinstance(event, Listed) and event.kind in self.refused):
                yield event

    def _listener_trouble(self, change: str, raw: Raw) -> Iterator[Event]:
        """A healthy listener's pod stays out of the log, where every pod is otherwise a runner's."""
        if raw["metadata"].get("name") not in self._listeners:
            return
        pod = msgspec.structs.replace(read_item(Kind.POD, raw).seen.object, unwatched=False)
        failing = pod.obstacle or (pod.exit and pod.exit.code != 0 and not pod.deleting)
        if failing or pod.uid in self._troubled_pods:
            self._troubled_pods.add(pod.uid)
            yield Observed(pod)
            if change == "DELETED":
                self._troubled_pods.remove(pod.uid)
                yield Vanished(pod.ref)

    def _entry(self, event: Event) -> Entry:
        self._position, self._at = self._position + 1, max(self._at, round(time.time(), 3))
        return Entry(self._position, self._at, event)
