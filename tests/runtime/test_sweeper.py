import threading

from events.access import Access
from events.commands import HoldSession
from events.facts import SessionFailed
from events.log.listening import SessionLeases
from events.log.working import report_unheld
from events.settings import Settings
from tests.runtime.support import commit, logged, member, running
from tests.waiting import eventually
from workers.process.config import Config
from workers.process.outage import RedisOutage
from workers.worker import sweeper


def test_held_sessions_are_left_unread_until_their_listener_dies(store, monkeypatch):
    checks, scans, revision = [], [], sweeper.sessions_revision
    monkeypatch.setattr(sweeper, "_SESSION_CHECK_S", 0)
    monkeypatch.setattr(sweeper, "_INTERVAL_S", 0.01)
    monkeypatch.setattr(sweeper, "sessions_revision", lambda store: checks.append(1) or revision(store))
    monkeypatch.setattr(sweeper, "report_unheld", lambda *given: scans.append(1) or report_unheld(*given))
    commit(store, member(store), order=HoldSession(Access("ci", "https://github.test/acme", "github"), 1, 5))
    listener = SessionLeases(store, 60)
    listener.beat()
    listener.survey(())
    config = Config("", Settings(), lease_s=0.02)

    with running(sweeper.Sweeper(config, store, RedisOutage(store), threading.Event()).run):
        eventually(lambda: len(checks) > 3)
        assert len(scans) == 1
        store.redis.delete(b"arcfold:alive:" + store.redis.smembers("arcfold:listeners").pop())
        eventually(lambda: logged(store, SessionFailed))
