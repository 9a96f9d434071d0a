"""Lists and watches the five kinds."""

import builtins
import queue
import random
import threading
import time
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import structlog

from events.failures import CallFailed
from events.objects import Kind
from specs.kube.metadata import label_value
from specs.kube.names import RUNNER_POD_SELECTOR, SET_NAME_LABEL, SET_NAMESPACE_LABEL
from workers.kube import Cluster, Watch, WatchExpired
from workers.kube.cluster import is_for_want_of_crd
from workers.kube.watch import Batch
from workers.process import health
from workers.process.config import Config
from workers.process.outage import Outage
from workers.process.threads import Vitals
from workers.watcher.leftovers import Leftover, find_leftovers
from workers.watcher.routing import CHILDREN_FIRST, Listing, Sighting, sight, version_number

log = structlog.get_logger()

News: TypeAlias = tuple[Kind, Batch]

_BACKLOG_BATCHES = 64
_PAGE_SIZE = 50  # a page of large pods takes ten times its size once it is decoded
_RETRY_S = 1.0
_AWAIT_CRD_S = 3.0
_NO_OBJECT = "metadata.name=-"


class Source:
    """Where each kind is looked for. With `outlives_crds`, a kind whose CRD is gone has no objects."""

    def __init__(self, config: Config, cluster: Cluster, *, outlives_crds: bool = False) -> None:
        self.without_crd: dict[Kind, CallFailed] = {}  # as of each kind's last list
        self._config = config
        self.cluster = cluster
        self._outlives_crds = outlives_crds

    def list(self, kind: Kind) -> Listing:
        try:
            listing = self._list(kind)
        except CallFailed as failed:
            if not self.lacks_crd(kind, failed):
                raise
            # The emptiness needs a version that is newer than any object of the kind ever was.
            _, version = self.cluster.list(Kind.POD, self._namespace(Kind.POD), fields=_NO_OBJECT)
            if kind not in self.without_crd:
                log.warning("a CRD is gone, so its kind has no objects", error=str(failed))
            self.without_crd[kind] = failed
            return Listing(version_number(version), [])
        self.without_crd.pop(kind, None)
        return listing

    def lacks_crd(self, kind: Kind, failed: CallFailed) -> bool:
        return self._outlives_crds and is_for_want_of_crd(self.cluster, kind, failed)

    def leftovers(self) -> builtins.list[Leftover]:
        return find_leftovers(self.cluster, self._config.settings.namespace, self._config.watch_namespace)

    def of_one_set(self, key: str) -> builtins.list[Sighting]:
        """Those that bear its name, parents first."""
        namespace, _, name = key.partition("/")
        labelled = f"{SET_NAME_LABEL}={label_value(name)}"
        selections = {
            Kind.POD: (namespace, f"{labelled},{RUNNER_POD_SELECTOR}", ""),
            Kind.LISTENER: (
                self._namespace(Kind.LISTENER),
                f"{labelled},{SET_NAMESPACE_LABEL}={namespace}",
                "",
            ),
            Kind.SET: (namespace, "", f"metadata.name={name}"),
        }
        found = [
            self._pages(kind, *selections.get(kind, (namespace, labelled, ""))) for kind in CHILDREN_FIRST
        ]
        return [sighting for listing in reversed(found) for sighting in listing.sightings]

    def _list(self, kind: Kind) -> Listing:
        return self._pages(kind, self._namespace(kind), _labels(kind), "")

    def _pages(self, kind: Kind, namespace: str | None, labels: str, fields: str) -> Listing:
        sightings: list[Sighting] = []
        version = ""
        for items, page_version in self.cluster.pages(
            kind, namespace, labels=labels, fields=fields, size=_PAGE_SIZE
        ):
            health.turning()
            sightings += (sight(kind, raw) for raw in items)
            version = page_version
        return Listing(version_number(version), sightings)

    def watch(self, kind: Kind, version: str) -> Watch:
        timeout_s = random.uniform(90, 150)  # so that the watches do not all end together
        return self.cluster.watch(
            kind, self._namespace(kind), version, labels=_labels(kind), timeout_s=timeout_s
        )

    def _namespace(self, kind: Kind) -> str | None:
        if kind is Kind.LISTENER:
            return self._config.settings.namespace
        return self._config.watch_namespace or None


def _labels(kind: Kind) -> str:
    return RUNNER_POD_SELECTOR if kind is Kind.POD else ""


class Feeds:
    """The watches of one round. Each resumes by itself, until its version expires."""

    def __init__(self, source: Source, versions: dict[Kind, int], outage: Outage, vitals: Vitals) -> None:
        self.expired = False
        self._source = source
        self._outage = outage
        self._news: queue.Queue[News] = queue.Queue(_BACKLOG_BATCHES)
        self._watches: dict[Kind, Watch] = {}
        self._closed = threading.Event()
        for kind, version in versions.items():
            vitals.start(f"feed-{kind}", partial(self._follow, kind, str(version)))

    def take(self, timeout_s: float) -> list[News]:
        try:
            first = self._news.get(timeout=timeout_s)
        except queue.Empty:
            return []
        return [first, *(self._news.get() for _ in range(self._news.qsize()))]

    def close(self) -> None:
        self._closed.set()
        for watch in list(self._watches.values()):
            watch.close()

    def _follow(self, kind: Kind, version: str) -> None:
        while True:
            began = time.monotonic()
            watch = self._watches[kind] = self._source.watch(kind, version)
            if self._closed.is_set():  # checked after the watch is where `close` finds it
                return
            pause_s = _RETRY_S
            try:
                for batch in watch:
                    self._outage.over()
                    self._source.without_crd.pop(kind, None)
                    version = batch[-1][1].get("metadata", {}).get("resourceVersion") or version
                    self._offer((kind, batch))
            except WatchExpired:
                log.info("a watch has expired; everything will be listed again", kind=kind.value)
                self.expired = True
                return
            except CallFailed as failed:
                if not self._source.lacks_crd(kind, failed):
                    self._outage.failed(failed)
                    pause_s = max(pause_s, failed.failure.retry_after_s)
                elif kind in self._source.without_crd:
                    pause_s = _AWAIT_CRD_S
                else:  # the watch may have ended before it showed the last deletions
                    self.expired = True
                    return
            self._closed.wait(began + pause_s - time.monotonic())

    def _offer(self, news: News) -> None:
        while not self._closed.is_set():
            with suppress(queue.Full):
                return self._news.put(news, timeout=_RETRY_S)
        return None
