from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from redis.exceptions import OutOfMemoryError

from events.access import Access
from events.commands import DropSession, HoldSession
from events.facts import Checkpoint, Decision, EpochBegan, Listed, Outcome, SessionFailed, TemplateSeen
from events.failures import Cause, Failure
from events.log import connect
from events.log.folding import Commit, Cursor, Lease, LeaseLost, Retention, Superseded
from events.log.listening import SessionLeases
from events.log.trimming import cut
from events.log.watching import Delivery, TermEnded, WatcherTerm
from events.log.working import Claim, answer_calls, report_unheld, start_call, sweep
from events.objects import Kind
from tests.runtime.support import KEY, RETENTION, commit, deliver, lease_of, logged, member, names
from tests.waiting import eventually

FACT = Listed(Kind.POD, 1)
BULKY = TemplateSeen("d", {"text": "x" * 1000})


def queued(store):
    return [job.args[0] for job in store.queue.jobs]


def checkpoint(lease):
    return Checkpoint(lease.cursor.position, msgspec.Raw(b"{}"))


def test_positions_are_dense_across_pages(store):
    deliver(store, *[FACT] * 2500)
    entries = list(store.read(KEY))
    assert [entry.position for entry in entries] == list(range(1, 2502))
    assert [entry.at for entry in entries] == sorted(entry.at for entry in entries)
    assert lease_of(store, member(store)).cursor.position == 2501


def test_a_flush_begins_one_epoch_however_many_write(server, store):
    other = connect(server.url)
    deliver(store, FACT), deliver(other, FACT)
    before = logged(store, EpochBegan)
    server.flush()
    deliver(store, FACT), deliver(other, FACT), deliver(store, FACT)
    assert names(store) == ["EpochBegan", "Listed", "Listed", "Listed"]
    assert logged(store, EpochBegan) != before


def test_a_restart_begins_an_epoch_and_voids_leases(server, store):
    deliver(store, FACT)
    lease, term = lease_of(store, member(store)), WatcherTerm(store, 60)
    assert term.acquire()
    server.stop()
    server.start()
    with pytest.raises(TermEnded):
        term.renew()
    with pytest.raises(LeaseLost):
        lease.commit(Commit(), go_on=False)
    assert names(store) == ["EpochBegan", "Listed", "EpochBegan"]
    assert term.unlisted() == {KEY: logged(store, EpochBegan)[1].epoch}


def test_a_lost_tail_begins_an_epoch(store):
    deliver(store, FACT)
    earlier = {key: store.redis.dump(key) for key in store.redis.scan_iter()}
    deliver(store, FACT)
    for key, value in earlier.items():
        store.redis.restore(key, 0, value, replace=True)
    deliver(store, FACT)
    assert names(store) == ["EpochBegan", "Listed", "EpochBegan", "Listed"]


def test_one_watcher_is_active(store):
    first, second = WatcherTerm(store, 60), WatcherTerm(store, 60)
    assert first.acquire() and not second.acquire()
    with pytest.raises(TermEnded):
        second.deliver({KEY: Delivery([FACT])}, {})
    assert store.sets() == []


def test_a_list_completes_only_the_epoch_that_it_was_made_for(store):
    deliver(store, FACT)
    term = WatcherTerm(store, 60)
    term.acquire()
    stale = term.unlisted()
    lease_of(store, member(store)).isolate("a crash")
    term.deliver({KEY: Delivery([], whole=True)}, stale)
    assert "PictureComplete" not in names(store) and term.renew() == 1
    term.deliver({KEY: Delivery([], whole=True)}, term.unlisted())
    assert names(store)[-1] == "PictureComplete" and term.renew() == 0


def test_a_set_is_queued_once_and_urgent_outcomes_go_first(store):
    worker = member(store)
    epoch = commit(store, worker, calls=("a", "b"))
    deliver(store, FACT, key="ci/other"), deliver(store, FACT, key="ci/other")
    answer_calls(store, [(Claim(KEY, epoch, worker.identity, "a"), Outcome("a"))])
    assert queued(store) == ["ci/other", KEY]
    answer_calls(store, [(Claim(KEY, epoch, worker.identity, "b", urgent=True), Outcome("b"))])
    assert queued(store) == [KEY, "ci/other"]


def test_an_entry_that_arrives_during_a_fold_is_not_missed(store):
    lease = lease_of(store, member(store))
    deliver(store, FACT)
    assert lease.commit(Commit(Decision(1, lease.now, ())), go_on=True)
    assert [type(entry.event) for entry in lease.entries()] == [Listed, Decision]
    deliver(store, FACT)
    assert queued(store) == []
    assert not lease.commit(Commit(), go_on=False)
    assert queued(store) == [KEY]


def test_an_urgent_outcome_moves_a_job_that_the_same_write_asked_for(store):
    worker = member(store)
    epoch = commit(store, worker, calls=("a", "b"))
    deliver(store, FACT, key="ci/other")
    claims = [Claim(KEY, epoch, worker.identity, call, urgent=call == "b") for call in "ab"]
    answer_calls(store, [(claim, Outcome(claim.call)) for claim in claims])
    assert queued(store) == [KEY, "ci/other"]


def test_a_wakeup_that_is_lost_after_its_append_is_renewed_and_no_other(store):
    deliver(store, FACT, key="ci/other")
    store.redis.execute_command("ACL", "SETUSER", "default", "resetkeys", "~arcfold:*")
    deliver(store, FACT)
    store.redis.execute_command("ACL", "SETUSER", "default", "allkeys")
    assert names(store) == ["EpochBegan", "Listed"] and queued(store) == ["ci/other"]
    eventually(lambda: sweep(store) or KEY in queued(store))
    assert queued(store) == [KEY, "ci/other"]


def test_a_timer_wakes_its_set(store):
    worker = member(store)
    commit(store, worker, deadline=store.redis.time()[0] + 1000.0)
    assert sweep(store) > 900 and queued(store) == []
    commit(store, worker, deadline=1.0)
    assert sweep(store) is None and queued(store) == [KEY]


def test_an_expired_worker_loses_its_lease_and_its_calls_are_answered(store):
    frozen, other = member(store), member(store)
    epoch = commit(store, frozen, calls=("begun", "waiting"))
    begun, waiting = (Claim(KEY, epoch, frozen.identity, call) for call in ("begun", "waiting"))
    assert start_call(store, begun)
    lease = lease_of(store, frozen)
    assert not Lease(store, KEY, other.identity, RETENTION).take("m1", Cursor())
    store.redis.delete(f"arcfold:alive:{frozen.identity}")
    assert not start_call(store, waiting)
    sweep(store)
    answer_calls(store, [(begun, Outcome("begun"))])
    causes = [(outcome.call, outcome.failure.cause) for outcome in logged(store, Outcome)]
    assert sorted(causes) == [("begun", Cause.UNKNOWN_OUTCOME), ("waiting", Cause.NOT_STARTED)]
    lease_of(store, other)
    frozen.beat()
    assert frozen.identity != lease.worker
    with pytest.raises(LeaseLost):
        lease.commit(Commit(), go_on=False)


def test_each_vacancy_of_an_ordered_session_is_reported_once(store):
    failure, order = Failure(Cause.UNAVAILABLE, "nobody"), HoldSession(Access("ci", "", ""), 7, 5)
    commit(store, member(store), order=order)
    commit(store, member(store), "ci/closed", order=DropSession(order))
    report_unheld(store, 3600, failure)
    assert logged(store, SessionFailed) == []
    for vacancies in (1, 2):
        eventually(
            lambda n=vacancies: report_unheld(store, 0, failure) or len(logged(store, SessionFailed)) >= n
        )
        report_unheld(store, 0, failure)
        listener = SessionLeases(store, 60)
        listener.beat()
        assert listener.survey([]).assignments[KEY].reported_unheld
        report_unheld(store, 0, failure), report_unheld(store, 0, failure)
        assert logged(store, SessionFailed) == [SessionFailed(7, failure)] * vacancies
        listener.leave()
    assert logged(store, SessionFailed, "ci/closed") == []


@pytest.mark.parametrize(
    ("urgent", "open_calls", "place"), [(True, 0, 0), (False, 0, 1), (True, 50, 1)], ids=str
)
def test_an_outcome_that_comes_during_a_turn_keeps_its_urgency_unless_more_will_follow(
    store, urgent, open_calls, place
):
    worker = member(store)
    epoch = commit(store, worker, calls=("a", *map(str, range(open_calls))))
    store.queue.empty()
    deliver(store, FACT, key="ci/other")
    lease = lease_of(store, worker)
    answer_calls(store, [(Claim(KEY, epoch, worker.identity, "a", urgent), Outcome("a"))])
    lease.commit(Commit(), go_on=False)
    assert queued(store).index(KEY) == place


def test_a_late_report_does_not_keep_the_sessions_of_a_listener_that_left(store):
    order = HoldSession(Access("ci", "", ""), 7, 5)
    for key in (KEY, "ci/other"):
        commit(store, member(store), key, order=order)
    leaving, successor = SessionLeases(store, 60), SessionLeases(store, 60)
    leaving.beat()
    epoch = leaving.survey([]).assignments[KEY].epoch
    leaving.leave()

    assert leaving.report(KEY, epoch, SessionFailed(7, Failure(Cause.UNAVAILABLE, ""))) is None
    successor.beat()
    assert len(successor.survey([]).assignments) == 2


def test_a_listener_whose_lease_a_report_renewed_counts_as_live(store):
    commit(store, member(store), order=HoldSession(Access("ci", "", ""), 7, 5))
    other = SessionLeases(store, 60)
    before = other.beat()
    SessionLeases(store, 60).report(KEY, "", SessionFailed(7, Failure(Cause.UNAVAILABLE, "")))
    assert other.beat() != before


def test_a_disowned_identity_hands_its_calls_back(store):
    worker = member(store)
    commit(store, worker, calls=("a",))
    worker.disown(worker.identity)
    worker.beat()
    assert [outcome.failure.cause for outcome in logged(store, Outcome)] == [Cause.NOT_STARTED]
    assert worker.active.is_set()


def test_the_newest_version_is_active_and_begins_an_epoch(store):
    old = member(store, "v1")
    first = commit(store, old)
    new = member(store, "v2")
    with pytest.raises(Superseded):
        lease_of(store, old)
    assert lease_of(store, new, machines="m2").cursor.epoch != first
    new.leave()
    old.beat()
    assert old.active.is_set()


def test_a_log_is_trimmed_only_to_a_checkpoint(store):
    worker, small = member(store), Retention(3600, 8000)
    for _ in range(20):
        deliver(store, BULKY, BULKY)
        lease = lease_of(store, worker, retention=small)
        assert lease.checkpoint_due
        lease.commit(Commit(checkpoint=checkpoint(lease)), go_on=False)
    cut(store, KEY, small.seconds, small.size)
    kept = names(store)
    assert kept[0] == "Checkpoint" and 4 <= kept.count("TemplateSeen") <= 8
    behind = Lease(store, KEY, worker.identity, small)
    assert behind.take("m1", Cursor(lease.cursor.epoch, 0, 2)) and behind.cold
    assert [type(entry.event) for entry in behind.entries()] == [Checkpoint]


def test_a_full_redis_refuses_facts_and_gives_up_history(store):
    worker = member(store)
    deliver(store, BULKY)
    lease = lease_of(store, worker)
    store.redis.config_set("maxmemory", 1)
    lease.commit(Commit(checkpoint=checkpoint(lease)), go_on=False)
    for refused in (lambda: deliver(store, FACT), lambda: sweep(store)):
        with pytest.raises(OutOfMemoryError):
            refused()
    assert cut(store, KEY, 3600, 0)
    assert names(store) == ["Checkpoint"]


def test_a_retired_set_expires_unless_it_returns(store):
    worker = member(store)
    deliver(store, whole=True)
    commit(store, worker, retired=True)
    assert (store.sets(), store.live_sets()) == ([KEY], [])
    deliver(store, FACT)
    assert store.live_sets() == [KEY] and store.redis.ttl(f"arcfold:log:{KEY}") == -1
    lease_of(store, worker, retention=Retention(0.05, 1000)).commit(Commit(retired=True), go_on=False)
    eventually(lambda: not store.redis.keys(f"*{KEY}") and not store.sets())


def test_each_crash_pauses_a_set_for_longer(store):
    worker = member(store)
    assert lease_of(store, worker).isolate("a crash") == 1
    assert not Lease(store, KEY, worker.identity, RETENTION).take("m1", Cursor())
    store.redis.hincrby(f"arcfold:meta:{KEY}", "paused_until", -1000)
    assert lease_of(store, worker).isolate("a crash") == 2
    store.redis.hincrby(f"arcfold:meta:{KEY}", "paused_until", -3_600_000)
    assert lease_of(store, worker).isolate('a "crash" at 100%') == 1
    assert logged(store, EpochBegan)[-1].why == 'a "crash" at 100%'


def test_more_threads_than_connections_wait_for_their_turn(store):
    with ThreadPoolExecutor(120) as pool:
        assert list(pool.map(lambda _: store.redis.blpop("nothing", 0.05), range(120))) == [None] * 120
    assert store.redis.info("clients")["connected_clients"] < 40
