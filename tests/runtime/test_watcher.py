"""The watcher's rounds, on a cluster that the test plays."""

import queue
from contextlib import ExitStack
from functools import partial

import pytest

from events.facts import EpochBegan, LeftoversSeen, Listed, Observed, PictureComplete, Vanished
from events.failures import CallFailed, Cause
from events.objects import Kind
from events.settings import Settings
from tests.runtime.support import deliver, lease_of, logged, member, names, running
from tests.runtime.test_routing import FAMILY, pod, raw, scale_set
from tests.waiting import eventually
from workers.kube import WatchExpired
from workers.process.config import Config
from workers.watcher import leftovers, main, sweeps


class PlayedWatch:
    def __init__(self, version):
        self.version, self.news = version, queue.SimpleQueue()

    def __iter__(self):
        while (item := self.news.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield [item]

    def close(self):
        self.news.put(None)


class PlayedCluster:
    def __init__(self):
        self.objects, self.lists, self.watches, self.errors = dict(FAMILY), [], {}, []
        self.sweeps, self.leftover_roles = 0, []

    def pages(self, kind, ns, fields="", **_):
        if kind == "Role":
            self.sweeps += 1
            yield self.leftover_roles, "9"
            return
        if not isinstance(kind, Kind) or "!=" in fields:
            raise CallFailed(Cause.FORBIDDEN, "other leftovers are not played")
        if self.errors:
            raise self.errors.pop()
        self.lists.append((kind, ns))
        yield self.objects.get(kind, []), "9"

    def list(self, kind, ns, **_):
        raise CallFailed(Cause.FORBIDDEN, f"{kind} is not played")

    def watch(self, kind, ns, version, **_):
        self.watches[kind] = PlayedWatch(version)
        return self.watches[kind]

    def send(self, kind, item):
        eventually(lambda: kind in self.watches)
        self.watches[kind].news.put(item)


@pytest.fixture
def cluster():
    return PlayedCluster()


@pytest.fixture
def start(server, cluster, monkeypatch):
    monkeypatch.setattr(main, "_ROUND_SPACING_S", 0.1)
    with ExitStack() as stack:

        def start(namespace=""):
            config = Config(server.url, Settings(), namespace, lease_s=1)
            return stack.enter_context(running(partial(main.run, config, cluster)))

        yield start


def wait_for_pictures(store, count):
    eventually(lambda: len(logged(store, PictureComplete)) == count)


def test_a_round_lists_children_first_within_its_namespaces(start, cluster, store):
    deliver(store, key="ci/gone"), deliver(store, key="unwatched/linux")
    cluster.errors.append(CallFailed(Cause.UNAVAILABLE, "down"))
    start("ci")
    wait_for_pictures(store, 1)
    assert cluster.lists == [
        (Kind.POD, "ci"),
        (Kind.RUNNER, "ci"),
        (Kind.RUNNER_SET, "ci"),
        (Kind.LISTENER, "arc-systems"),
        (Kind.SET, "ci"),
    ]
    assert names(store, "ci/gone") == ["EpochBegan", *["Listed"] * 5, "PictureComplete"]
    assert names(store, "unwatched/linux") == ["EpochBegan"] and "unwatched/linux" not in store.live_sets()
    cluster.send(Kind.POD, ("DELETED", pod(10)))
    eventually(lambda: logged(store, Vanished))


def test_a_new_set_is_complete_without_a_round(start, cluster, store):
    cluster.objects = {}
    start()
    cluster.send(Kind.SET, ("ADDED", scale_set(10)))
    wait_for_pictures(store, 1)
    assert len(cluster.lists) == 5


def test_a_watch_resumes_from_its_bookmark_until_it_expires(start, cluster, store):
    start()
    cluster.send(Kind.POD, ("BOOKMARK", raw("", 42)))
    cluster.send(Kind.POD, CallFailed(Cause.UNAVAILABLE, "cut off"))
    eventually(lambda: cluster.watches[Kind.POD].version == "42")
    cluster.objects[Kind.POD] = []
    cluster.send(Kind.POD, WatchExpired())
    eventually(lambda: Listed(Kind.POD, 9) in logged(store, Listed))
    assert len(logged(store, Observed)) == 5


def test_a_new_epoch_and_a_lost_redis_are_listed_again(start, server, store, cluster):
    start()
    wait_for_pictures(store, 1)
    cluster.lists.clear()
    lease_of(store, member(store)).isolate("a crash")
    wait_for_pictures(store, 2)
    assert len(logged(store, Observed)) == 10
    assert {namespace for _, namespace in cluster.lists} == {"ci", "arc-systems"}
    server.stop(save=False)
    server.start(keep_data=False)
    wait_for_pictures(store, 1)
    assert len(logged(store, Observed)) == 5


def test_one_sets_new_epoch_brings_no_sweep_of_the_cluster(start, store, cluster, monkeypatch):
    monkeypatch.setattr(sweeps, "SETTLE_S", 0)
    start()
    eventually(lambda: cluster.sweeps == 1)
    for key in ("ci/a", "ci/b", "ci/c"):
        lease_of(store, member(store), key)  # which begins its log
        eventually(partial(logged, store, PictureComplete, key))
    assert cluster.sweeps == 1


def test_a_new_epoch_is_told_of_its_leftovers_again(start, store, cluster, monkeypatch):
    monkeypatch.setattr(sweeps, "SETTLE_S", 0)
    monkeypatch.setattr(leftovers, "SETTLE_S", 0)
    monkeypatch.setattr(leftovers.chart, "set_held_for", lambda _: "linux")
    monkeypatch.setattr(leftovers.chart, "is_used", lambda *_: False)
    cluster.leftover_roles = [{"metadata": {"namespace": "ci", "name": "old", "deletionTimestamp": "now"}}]
    start()
    eventually(lambda: logged(store, LeftoversSeen))
    lease_of(store, member(store)).isolate("a crash")
    eventually(lambda: len(logged(store, LeftoversSeen)) == 2)


def test_a_standby_takes_over_in_the_same_epoch(start, store):
    stop = start()
    wait_for_pictures(store, 1)
    start()
    stop.set()
    eventually(lambda: len(logged(store, Observed)) == 10)
    assert len(logged(store, EpochBegan)) == 1
