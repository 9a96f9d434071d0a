"""The log's time, when the clock of Redis is stepped."""

import time

import pytest

from events.facts import EpochBegan, Listed
from events.log import clock, connect
from events.log.folding import Commit
from events.log.trimming import measure
from events.log.watching import WatcherTerm
from events.log.working import sweep
from events.objects import Kind
from sandbox.redis_server import RedisServer, faketime_library
from tests.runtime.support import KEY, commit, deliver, lease_of, logged, member, names
from tests.waiting import eventually

FACT = Listed(Kind.POD, 1)
HOUR = 3600


@pytest.fixture
def stepped(workspace):
    if not faketime_library():
        pytest.skip("libfaketime is not installed")
    server = RedisServer(workspace)
    server.start(own_clock=True)
    store = connect(server.url)
    yield server, store
    store.close()
    server.stop(save=False)


def lead(store):
    """How far a new entry's time is ahead of the true time."""
    deliver(store, FACT)
    return list(store.read(KEY))[-1].at - time.time()


def timer_fires(store):
    lease = lease_of(store, member(store))
    lease.commit(Commit(deadline=lease.now + 0.2), go_on=False)
    store.queue.empty()
    eventually(lambda: sweep(store) is None, within=20)
    assert store.queue.count == 1
    woken = lease_of(store, member(store))
    assert woken.now >= lease.now + 0.2
    woken.commit(Commit(), go_on=False)


def stamp_ahead(store, seconds):
    """As a version that knows no offset leaves a log, once the clock has been set back."""
    store.redis.hincrby(f"arcfold:meta:{KEY}", "ms", seconds * 1000)
    store.redis.delete("arcfold:clock")


@pytest.mark.parametrize("step_s", [-180, 1800])
def test_time_goes_on_evenly_through_a_step_and_its_correction(stepped, step_s):
    server, store = stepped
    deliver(store, FACT)
    for ahead_s in (step_s, 0):
        server.set_clock(ahead_s)
        assert abs(lead(store)) < 10
        timer_fires(store)
        assert measure(store)[0].quiet_s < 10
    times = [entry.at for entry in store.read(KEY)]
    assert times == sorted(times) and len(logged(store, EpochBegan)) == 1


def test_a_step_forward_fires_no_timer_and_ends_no_retention(stepped):
    server, store = stepped
    worker = member(store)
    commit(store, worker, deadline=time.time() + 600)
    commit(store, worker, "ci/gone", retired=True)
    server.set_clock(HOUR - 60)
    assert sweep(store) > 500
    assert store.sets() == ["ci/gone", KEY]


def test_a_step_back_does_not_prolong_the_lease_of_the_dead(stepped):
    server, store = stepped
    dead = member(store, lease_s=1)
    assert WatcherTerm(store, 1).acquire()
    server.set_clock(-180)
    eventually(WatcherTerm(store, 1).acquire, within=20)
    eventually(lambda: not store.redis.exists(f"arcfold:alive:{dead.identity}"), within=20)


def test_a_pause_is_not_taken_for_a_step(stepped, monkeypatch):
    server, store = stepped
    deliver(store, FACT)
    # Ten minutes pass for everyone, between the writing of a request and its arrival.
    server.set_clock(600)
    at_most = clock.Sighting.at_most
    monkeypatch.setattr(clock.Sighting, "at_most", lambda sighting: at_most(sighting) + 600_000)
    assert lead(store) > 590 and len(logged(store, EpochBegan)) == 1


def test_a_step_forward_of_every_clock_is_followed_in_a_new_epoch(stepped, monkeypatch):
    server, store = stepped
    deliver(store, FACT)
    server.set_clock(900)
    monkeypatch.setattr(clock, "wall_ms", lambda: int(time.time() + 900) * 1000)
    assert lead(store) > 890
    assert names(store) == ["EpochBegan", "Listed", "EpochBegan", "Listed"]


def test_a_log_that_is_ahead_goes_on_and_lets_the_clock_catch_up(store):
    deliver(store, FACT)
    stamp_ahead(store, 180)
    timer_fires(store)
    assert 170 < lead(store) < 181
    eventually(lambda: sweep(store) or float(store.redis.hget("arcfold:clock", "offset")) < 179_900)
    assert len(logged(store, EpochBegan)) == 1


def test_a_log_that_is_far_ahead_begins_anew_and_the_newest_worker_still_rules(store):
    deliver(store, FACT)
    older = member(store, "v1")
    store.redis.hset("arcfold:workers", older.identity, f"{int(time.time() + 24 * HOUR) * 1000} v1")
    stamp_ahead(store, 24 * HOUR)
    deliver(store, FACT)
    assert abs(lead(store)) < 10 and names(store) == ["EpochBegan", "Listed"]
    assert int(store.redis.hget("arcfold:workers", member(store, "v2").identity).split()[0]) > (
        int(store.redis.hget("arcfold:workers", older.identity).split()[0])
    )
