import base64
import os
import socket
import threading
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from events.access import Access, Vault
from events.commands import DropSession, HoldSession
from events.facts import MessageReceived, SessionClosed, SessionFailed, SessionOpened, SessionRecovered
from events.failures import Cause
from events.log import connect
from events.log.listening import SessionLeases
from sandbox.github.simulator import GitHub
from specs.listener.poller_state import Timing
from tests.runtime.support import KEY, commit, logged, member, running
from tests.waiting import eventually
from workers.github import Connections
from workers.github.shared_rate_limits import SharedRateLimits
from workers.listener.main import Listener
from workers.listener.session import Shared
from workers.process import health
from workers.process.outage import RedisOutage

QUICK = Timing(100, 0.1, (0.02, 0.05), 0.2, (0.05, 0.1), (0.05, 0.1))


class World:
    """A simulated GitHub, a stand-in for the fold that gives orders, and listener processes as threads."""

    def __init__(self, server, store, github, stack):
        self.store, self.github, self._server, self._stack = store, github, server, stack
        self._secret = {
            key: base64.b64encode(text.encode()).decode() for key, text in github.issue_pat().items()
        }
        self.asked, self.mended = [], threading.Event()
        stack.callback(self.mended.set)
        self.access = Access("ci", github.config_url("example-org"), "credentials")
        self.client = Connections(self).client(self.access)

    def find(self, kind, ns, name):
        if name == "hanging":
            self.hang()
        return {"data": self._secret}

    def hang(self, *_):
        self.asked.append(threading.current_thread())
        self.mended.wait()
        return ""

    def register(self, name="linux"):
        return HoldSession(self.access, self.client.create_scale_set(name, 1, ()).id, 5)

    def order(self, order, key=KEY):
        commit(self.store, member(self.store), key, order=order)

    def listen(self, timing=QUICK):
        def role(stop):
            store = connect(self._server.url)
            connections = Connections(self, SharedRateLimits(store), read_vault=self.hang)
            shared = Shared(SessionLeases(store, 4), connections, RedisOutage(store), stop, timing)
            Listener(shared, lease_s=0.4).run()

        return self._stack.enter_context(running(role))

    def hold(self, timing=QUICK):
        order = self.register()
        self.order(order)
        self.stop = self.listen(timing)
        eventually(lambda: any(session.open_polls for session in self.github.sessions("example-org")))
        return replace(order, session_id=self.session_ids()[0])

    def session_ids(self):
        return [session.id for session in self.github.sessions("example-org")]

    def wait_for(self, kind, count=1):
        eventually(lambda: len(logged(self.store, kind)) >= count)
        return logged(self.store, kind)

    def calls(self, operation):
        return [call for call in self.github.calls if call.operation == operation]


@pytest.fixture
def world(request, server, store):
    with GitHub(getattr(request, "param", "broker")) as github, ExitStack() as stack:
        yield World(server, store, github, stack)


@pytest.mark.parametrize("world", ["broker", "pipelines"], indirect=True)
def test_jobs_are_recorded_and_a_stop_closes_the_session(world):
    world.hold()
    world.github.queue_jobs("linux", 2)
    eventually(
        lambda: any(message.statistics.assigned == 2 for message in logged(world.store, MessageReceived))
    )
    eventually(lambda: world.calls("acknowledge"))
    world.stop.set()
    world.wait_for(SessionClosed)
    assert world.session_ids() == []


def test_a_new_capacity_keeps_the_session_and_a_drop_ends_it(world):
    order = world.hold()
    world.order(replace(order, capacity=9))
    eventually(lambda: world.github.sessions("example-org")[0].capacity == 9)
    assert world.session_ids() == [order.session_id]
    world.order(DropSession())
    eventually(lambda: not world.store.redis.exists("arcfold:orders"))
    assert world.session_ids() == [] and len(logged(world.store, SessionClosed)) == 1


def test_another_scale_set_gets_another_session(world):
    world.hold()
    other = world.register("other")
    world.order(other)
    assert world.wait_for(SessionOpened, 2)[1].scale_set_id == other.scale_set_id
    assert len(world.session_ids()) == 1


def test_the_session_of_a_dead_process_is_resumed(world):
    order = world.register()
    orphan = world.client.create_session(order.scale_set_id, "dead")
    world.order(replace(order, session_id=orphan.id))
    world.listen()
    world.wait_for(SessionOpened)
    assert logged(world.store, SessionFailed) == [] and world.calls("refresh_session")


def test_the_session_of_a_dead_process_is_dropped(world):
    order = world.register()
    orphan = world.client.create_session(order.scale_set_id, "dead")
    world.order(DropSession(replace(order, session_id=orphan.id)))
    world.listen()
    world.wait_for(SessionClosed)
    assert world.session_ids() == []


def test_an_outage_of_redis_keeps_the_session_and_acknowledges_nothing(world, server):
    order = world.hold()
    server.stop(save=False)
    world.github.queue_jobs("linux")
    eventually(lambda: any(call.status == 200 for call in world.calls("poll")))
    assert world.calls("acknowledge") == []
    server.start(keep_data=False)
    world.wait_for(MessageReceived)
    assert logged(world.store, SessionOpened | MessageReceived)[0].session_id == order.session_id


def test_a_new_epoch_hears_of_the_session_with_its_latest_statistics(world, server):
    order = world.hold()
    world.github.queue_jobs("linux", 3)
    eventually(lambda: world.calls("acknowledge"))
    server.flush()
    opened = world.wait_for(SessionOpened)[0]
    assert (opened.session_id, opened.statistics.assigned) == (order.session_id, 3)


def test_a_conflict_is_reported_once_and_outlasted(world):
    order = world.register()
    world.github.hold_session("linux", "someone")
    world.order(order)
    world.listen()
    eventually(lambda: len(world.calls("create_session")) >= 3)
    world.github.forget_session("linux")
    world.wait_for(SessionOpened)
    assert [failed.failure.cause for failed in logged(world.store, SessionFailed)] == [Cause.SESSION_CONFLICT]


def test_a_forgotten_session_is_replaced(world):
    order = world.hold()
    world.github.forget_session("linux")
    assert world.wait_for(SessionOpened, 2)[1].session_id != order.session_id
    assert len(logged(world.store, SessionClosed)) == 1 and logged(world.store, SessionFailed) == []


def test_a_deleted_scale_set_is_reported_on_each_retry(world):
    world.hold()
    world.github.delete_scale_set("linux")
    assert {failed.failure.cause for failed in world.wait_for(SessionFailed, 2)} == {Cause.SCALE_SET_GONE}


@pytest.mark.parametrize("fault", ["outage", "empty_polls"])
def test_failing_polls_are_reported_and_recover_in_the_same_session(world, fault):
    order = world.hold(replace(QUICK, retry=(1, 1)))
    with getattr(world.github, fault)():
        world.wait_for(SessionFailed)
    world.wait_for(SessionRecovered)
    assert world.session_ids() == [order.session_id]


def test_a_silent_poll_is_reported_from_the_second_on(world):
    world.hold(replace(QUICK, poll_timeout=0.3))
    world.wait_for(SessionFailed)
    assert len(world.calls("poll")) >= 2 and logged(world.store, SessionRecovered) == []


def test_a_second_process_takes_over_a_share_without_closing_any(world):
    orders = {f"ci/set-{number}": world.register(f"set-{number}") for number in range(6)}
    for key, order in orders.items():
        world.order(order, key)
    world.listen()
    eventually(lambda: all(logged(world.store, SessionOpened, key) for key in orders))
    for key, order in orders.items():
        world.order(replace(order, session_id=logged(world.store, SessionOpened, key)[0].session_id), key)
    world.listen()
    eventually(lambda: sum(len(logged(world.store, SessionOpened, key)) for key in orders) >= 8)
    assert len(set(world.store.redis.hvals("arcfold:session-holders"))) == 2
    assert world.calls("delete_session") == []


def test_a_session_takes_one_connection_and_no_thread(world):
    def peers():
        """Those of this process's sockets that lead to GitHub."""
        found = 0
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            with suppress(OSError):
                each = socket.socket(fileno=descriptor)
                try:
                    found += each.family == socket.AF_INET and each.getpeername()[1] == port
                finally:
                    each.detach()
        return found

    port = urlsplit(world.access.url).port
    for number in range(30):
        world.order(world.register(f"set-{number}"), f"ci/set-{number}")
    threads, before = threading.active_count(), peers()
    stop = world.listen()
    eventually(lambda: sum(each.open_polls for each in world.github.sessions("example-org")) == 30)
    eventually(lambda: threading.active_count() < threads + 10 and peers() == before + 30)
    stop.set()
    eventually(lambda: peers() == before)


@pytest.mark.parametrize("what", ["Secret", "vault", "server"])
def test_sets_whose_calls_hang_hold_up_no_other(world, what):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for number in range(40):
            access = replace(world.access, url=f"{world.access.url}-{number}")
            access = {
                "Secret": replace(access, secret="hanging"),
                "vault": replace(access, vault=Vault("azure_key_vault")),
                "server": replace(access, url=f"http://127.0.0.1:{silent.getsockname()[1]}/org-{number}"),
            }[what]
            world.order(HoldSession(access, 1, 5), f"ci/stuck-{number}")
        world.listen()
        eventually(lambda: world.store.redis.hlen("arcfold:session-holders") == 40)
        world.order(world.register())
        world.wait_for(SessionOpened)
        assert not any(logged(world.store, SessionFailed, f"ci/stuck-{number}") for number in range(40))
        assert len(world.asked) <= 16
        world.mended.set()


def test_a_session_that_is_stuck_fails_the_liveness_probe(world, monkeypatch):
    monkeypatch.setattr("workers.listener.session._LONGEST_CALL_S", -health.PATIENCE_S)
    world.order(HoldSession(replace(world.access, secret="hanging"), 1, 5))
    world.listen()
    eventually(lambda: f"the loop session-{KEY} is stuck" in health.stuck_loops())
    world.mended.set()


def test_rate_limits_are_shared_and_outlast_redis(server, store):
    first, second, until = SharedRateLimits(store), SharedRateLimits(connect(server.url)), time.time() + 60
    first.set("rest:digest", until)
    assert second.get("rest:digest") == until
    server.stop(save=False)
    first.set("other", until)
    assert (first.get("other"), second.get("other")) == (until, 0.0)
