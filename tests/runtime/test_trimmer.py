import time

import msgspec
import pytest

from events.facts import Checkpoint, TemplateSeen
from events.log.folding import Commit, Cursor, Lease, Retention
from events.log.trimming import LogSize, measure
from events.settings import Settings
from tests.runtime.support import KEY, commit, deliver, lease_of, logged, member, names
from tests.waiting import eventually
from workers.process.config import MIB, Config
from workers.worker.trimmer import Trimmer, share

EVERYTHING = Retention(3600, 1 << 30)


def fill(store, key, segments, size=10_000):
    """Each segment is one fact of about that size, and a checkpoint."""
    worker = member(store)
    for number in range(segments):
        deliver(store, TemplateSeen(str(number), {"padding": "x" * size}), key=key)
        lease = lease_of(store, worker, key, EVERYTHING)
        lease.commit(Commit(checkpoint=Checkpoint(lease.cursor.position, msgspec.Raw(b"{}"))), go_on=False)
    worker.leave()


def retire(store, key):
    commit(store, member(store), key, retired=True)


def trimmer(store, **limits):
    return Trimmer(Config("", Settings(), **limits), store)


def facts(store):
    return {key: len(logged(store, TemplateSeen, key)) for key in store.sets()}


@pytest.mark.parametrize(
    ("logs", "total", "expected"),
    [
        ([(100, 1), (100, 1), (10, 1)], 110, 50),
        ([(100, 80), (100, 1)], 110, 30),
        ([(100, 80), (100, 80)], 110, 0),
        ([(5, 1)], 10**20, 5),
    ],
)
def test_what_small_logs_leave_is_shared_among_the_large(logs, total, expected):
    assert share([LogSize("", size, needed) for size, needed in logs], total) == expected


def test_idle_logs_are_not_measured_again_until_they_grow(store, monkeypatch):
    monkeypatch.setattr("workers.worker.trimmer._PAUSE_S_A_LOG", 3600)
    fill(store, KEY, 1)
    trimming = trimmer(store)
    assert trimming.is_due()
    trimming.trim()
    assert not trimming.is_due()
    fill(store, KEY, 1)
    assert trimming.is_due()
    trimming.trim()
    store.redis.flushall()
    assert trimming.is_due()


def test_the_total_is_met_by_cutting_the_largest_logs_at_checkpoints(store):
    for key, segments in {"ci/busy": 30, "ci/steady": 12, "ci/quiet": 2}.items():
        fill(store, key, segments)

    assert trimmer(store).trim() == 0
    trimmer(store, retention_total_bytes=350_000).trim()
    assert facts(store) == {"ci/busy": 20, "ci/steady": 12, "ci/quiet": 2}
    trimmer(store, retention_total_bytes=130_000).trim()
    assert facts(store) == {"ci/busy": 5, "ci/steady": 5, "ci/quiet": 2}
    assert names(store, "ci/busy")[0] == "Checkpoint"
    assert logged(store, TemplateSeen, "ci/busy")[-1].digest == "29"


def test_a_lower_size_or_time_reaches_idle_and_deleted_sets(store):
    fill(store, "ci/idle", 10)
    fill(store, "ci/deleted", 10)
    retire(store, "ci/deleted")

    trimmer(store, retention_bytes=35_000, retention_total_bytes=MIB).trim()
    assert facts(store) == {"ci/idle": 3, "ci/deleted": 3}
    time.sleep(0.01)
    trimmer(store, retention_s=0.001).trim()
    assert facts(store) == {"ci/idle": 0}
    assert not store.redis.keys("*ci/deleted")


def test_deleted_sets_go_oldest_first_when_no_cut_meets_the_total(store):
    for key in ("ci/live", "ci/older", "ci/newer"):
        deliver(store, TemplateSeen("", {"padding": "x" * 10_000}), key=key)
        time.sleep(0.002)
    retire(store, "ci/older"), retire(store, "ci/newer")

    trimmer(store, retention_total_bytes=25_000).trim()
    assert facts(store) == {"ci/live": 1, "ci/newer": 1}
    trimmer(store, retention_total_bytes=1024).trim()
    assert facts(store) == {"ci/live": 1}


def test_a_cut_spares_what_a_running_fold_has_yet_to_read(store):
    fill(store, KEY, 1)
    behind = lease_of(store, worker := member(store))
    behind.commit(Commit(), go_on=False)
    fill(store, KEY, 3)
    lease = Lease(store, KEY, worker.identity, EVERYTHING)
    assert lease.take("m1", behind.cursor) and lease.cursor != Cursor(behind.cursor.epoch)

    trimmer(store, retention_bytes=1024).trim()
    assert facts(store) == {KEY: 3}
    worker.leave()
    trimmer(store, retention_bytes=1024).trim()
    assert facts(store) == {KEY: 0}


def test_a_full_redis_costs_history_by_steps(store):
    fill(store, KEY, 21)
    store.redis.config_set("maxmemory", 1)
    trimmer(store).make_room()
    assert facts(store) == {KEY: 15}


def test_after_a_large_cut_redis_starts_again_in_less_memory(server, store):
    def restart():
        server.stop()
        server.start(args=["--appendonly", "yes"])
        store.close()

    def rewriting():
        info = store.redis.info("persistence")
        return info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]

    restart()
    fill(store, KEY, 30, size=MIB)
    trimmer(store, retention_bytes=3 * MIB).trim()
    eventually(lambda: not rewriting())
    restart()

    assert [log.size // MIB for log in measure(store)] == [2]
    assert store.redis.info("memory")["used_memory_peak"] < 15 * MIB
