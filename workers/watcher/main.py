"""The watcher: one is active at a time, and copies what happens in Kubernetes into each set's log."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress

import structlog
from redis import RedisError

from events.failures import CallFailed
from events.log import Store, presence
from events.log.metering import Reading
from events.log.watching import Delivery, TermEnded, WatcherTerm
from events.pools import is_pool
from workers.kube import Cluster
from workers.process import health
from workers.process.config import Config
from workers.process.outage import Outage, RedisOutage
from workers.process.pulse import Pulse
from workers.process.redis_link import RedisLink
from workers.process.threads import Vitals
from workers.watcher.cordons import Cordons
from workers.watcher.feeds import Feeds, Source
from workers.watcher.routing import CHILDREN_FIRST, Deliveries, Router
from workers.watcher.sweeps import Sweeps

log = structlog.get_logger()

_POLL_S = 0.5
_GLANCE_S = 0.25
_ROUND_SPACING_S = 1.0
_MOST_LISTED_ALONE = 10
_LONGEST_RETRY_S = 5.0
_STOP_S = 2.0


def run(config: Config, cluster: Cluster, stop: threading.Event) -> None:
    link, vitals = RedisLink(config), Vitals(stop)
    store = link.store
    vitals.start("redis", lambda: link.keep(stop))
    watcher = Watcher(config, Source(config, cluster, outlives_crds=True), store, vitals, stop)
    if config.metrics_addr:
        from workers.metrics.series import REGISTRY
        from workers.metrics.sets import SetGauges

        REGISTRY.register(SetGauges(watcher.readings, config.settings.namespace))
    thread = vitals.start("watcher-lease", watcher.campaign)
    vitals.wait_for_stop()
    thread.join(_STOP_S)
    vitals.raise_if_failed()


class Watcher:
    """Holds the lease on a thread of its own, so that a long list cannot cost it."""

    def __init__(
        self, config: Config, source: Source, store: Store, vitals: Vitals, stop: threading.Event
    ) -> None:
        self.config = config
        self.source = source
        self.store = store
        self.vitals = vitals
        self.redis_outage = RedisOutage(store)
        self.api_outage = Outage("the API server")
        self._stop = stop
        self._poll_s = min(_POLL_S, config.lease_s / 4)
        self._term: WatcherTerm | None = None

    def readings(self) -> list[Reading]:
        return self._term.readings() if self._term else []

    def campaign(self) -> None:
        while not self._stop.is_set():
            health.turning()
            term = self._term = WatcherTerm(self.store, self.config.lease_s)
            try:
                acquired = term.acquire()
                self.redis_outage.over()
            except RedisError as error:
                acquired = False
                self.redis_outage.failed(error)
            if acquired:
                self._lead(term)
            else:
                self._stop.wait(self._poll_s)

    def _lead(self, term: WatcherTerm) -> None:
        log.info("this watcher is now the active one")
        rounds = Rounds(self, term)
        rounds.pulse.publish(presence.WATCHER)  # it sees nothing until it has listed
        self.vitals.start("watcher", rounds.run)
        try:
            while not self._stop.wait(self._poll_s):
                health.turning()
                try:
                    rounds.wanted = term.renew() > 0
                    rounds.pulse.publish(presence.WATCHER)
                    self.redis_outage.over()
                except RedisError as error:
                    self.redis_outage.failed(error)
        except TermEnded:
            log.info("this watcher has lost its lease")
        finally:
            rounds.ended.set()
            with suppress(RedisError):
                term.resign()


class Rounds:
    """The work of one term: list everything, follow the watches, and list again when that is needed."""

    def __init__(self, watcher: Watcher, term: WatcherTerm) -> None:
        self.wanted = False  # some set waits to be listed
        self.ended = threading.Event()
        self.pulse = Pulse(watcher.config, watcher.store)
        self._watcher = watcher
        self._term = term
        self._router = Router(watcher.config.watch_namespace)
        self._sweeps = Sweeps(watcher.source.leftovers, self._router, self.ended)
        self._cordons = Cordons(watcher.source.cluster, self._router, self.ended)

    def run(self) -> None:
        self._watcher.vitals.start("sweeps", self._sweeps.run)
        if not self._watcher.config.watch_namespace:  # which promises no cluster-wide request
            self._watcher.vitals.start("cordons", self._cordons.run)
        retry_s = _ROUND_SPACING_S
        while not self.ended.is_set():
            try:
                self._follow(self._list())
                retry_s = _ROUND_SPACING_S
            except TermEnded:
                return
            except RedisError as error:
                self._watcher.redis_outage.failed(error)
                self.ended.wait(_ROUND_SPACING_S)
            except CallFailed as failed:
                self._watcher.api_outage.failed(failed)
                health.resting()
                self.ended.wait(max(retry_s, failed.failure.retry_after_s))
                retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _list(self) -> Feeds:
        watcher = self._watcher
        health.turning()
        unlisted = self._term.unlisted()  # first: a list says nothing about an epoch that began after it
        logged = watcher.store.live_sets()
        unwatched = {key for key in (*unlisted, *logged) if not self._is_watched(key)}
        self._term.shelve(unwatched, watcher.config.retention_s)
        unlisted = {key: epoch for key, epoch in unlisted.items() if key not in unwatched}
        listings = {kind: watcher.source.list(kind) for kind in CHILDREN_FIRST}
        watcher.api_outage.over()
        deliveries = self._router.listed(listings, unlisted, set(logged) - unwatched)
        self.pulse.turned()  # first, or a fold would log the watcher's loss after this list
        self._deliver(deliveries, unlisted)
        self.pulse.turned()
        self._sweeps.begin_again()
        self._cordons.begin_again()
        versions = {kind: listing.version for kind, listing in listings.items()}
        return Feeds(watcher.source, versions, watcher.api_outage, watcher.vitals)

    def _is_watched(self, key: str) -> bool:
        return is_pool(key) or self._watcher.config.watch_namespace in ("", key.partition("/")[0])

    def _follow(self, feeds: Feeds) -> None:
        earliest_end = time.monotonic() + _ROUND_SPACING_S
        try:
            # Once it is late, folds have been held, and wait for a list.
            while not self.ended.is_set() and not self.pulse.is_late:
                if not self._watcher.api_outage.goes_on:
                    self.pulse.turned()
                merged: Deliveries = {}
                for kind, batch in feeds.take(_GLANCE_S):
                    for key, delivery in self._router.watched(kind, batch).items():
                        joint = merged.setdefault(key, Delivery())
                        joint.events += delivery.events
                        joint.whole |= delivery.whole
                self._deliver(merged, {})
                self._deliver(self._sweeps.take(), {})
                self._deliver(self._cordons.take(), {})
                if time.monotonic() >= earliest_end and (feeds.expired or not self._list_new_epochs()):
                    return
        finally:
            feeds.close()

    def _list_new_epochs(self) -> bool:
        """Each by itself. False if that takes a whole round, as for many at once or for a pool's members."""
        wanted, self.wanted = self.wanted, False
        unlisted = self._term.unlisted() if wanted else {}
        watcher = self._watcher
        is_special = any(is_pool(key) or not self._is_watched(key) for key in unlisted)
        if is_special or len(unlisted) > _MOST_LISTED_ALONE or (unlisted and watcher.source.without_crd):
            return False
        for key in unlisted:
            self._deliver(self._router.listed_alone(key, watcher.source.of_one_set(key)), unlisted)
            self._cordons.begin_again()
            self._sweeps.begin_again_for(key)
        return True

    def _deliver(self, deliveries: Deliveries, listed_for: Mapping[str, str]) -> None:
        """The router will not give these events again, and repeating one is harmless."""
        while True:
            health.turning()
            try:
                return self._term.deliver(deliveries, listed_for)
            except RedisError as error:
                self._watcher.redis_outage.failed(error)
                if self.ended.wait(_POLL_S):
                    raise TermEnded from None
