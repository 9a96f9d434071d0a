"""A failover behind one address, and a process that does not get over one."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
from redis import RedisError

from events.log import connect, connection
from events.settings import Settings
from sandbox.processes import LOOPBACK
from tests.runtime.proxies import OneAddress
from tests.runtime.support import deliver, names, running
from tests.waiting import eventually
from workers.process import health, redis_link
from workers.process.config import Config
from workers.process.outage import RedisOutage
from workers.process.redis_link import RedisLink


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(connection, "_TIMEOUT_S", 1.0)
    monkeypatch.setattr(redis_link, "_RETRY_S", 0.02)
    monkeypatch.setattr(redis_link, "_LOOK_S", 0.1)
    monkeypatch.setattr(health, "_failing", {})
    monkeypatch.setattr(health, "_due_at", {})


@pytest.fixture
def address(workspace):
    with OneAddress(workspace) as address:
        yield address


def reaches(client):
    return client.info("server")["tcp_port"]


@pytest.mark.parametrize("old_one", ["demoted", "silent"])
def test_one_failed_write_moves_every_connection_of_the_process(address, old_one):
    store = connect(address.url)
    other_client, subscriber = store.server.client(), store.redis.pubsub()
    subscriber.subscribe("news")
    assert subscriber.get_message(timeout=5)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: other_client.blpop("nothing", 0.05), range(8)))
    deliver(store)
    store.redis.wait(1, 900)

    address.fail_over(old_one)
    with pytest.raises(RedisError):
        deliver(store)

    deliver(store)
    assert names(store) == ["EpochBegan", "EpochBegan"]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(reaches, [other_client] * 8)) == {address.new.port}
    with suppress(RedisError):  # it subscribes again by itself
        subscriber.get_message(timeout=0.1)
    eventually(lambda: address.new.client().publish("news", ""), within=5)


def test_a_role_leaves_a_former_primary_that_still_takes_writes(address):
    link = RedisLink(Config(address.url, Settings()))
    with running(link.keep):
        deliver(link.store)
        address.fail_over("still a primary")
        eventually(lambda: reaches(link.store.redis) == address.new.port, within=20)


def test_a_role_waits_at_a_replica_and_notices_its_promotion(address):
    deliver(connect(address.url))
    address.old.client().wait(1, 5000)
    eventually(lambda: address.new.client().exists("arcfold:generation"))
    address.leads_to = address.new
    link = RedisLink(Config(address.url, Settings()))
    assert "replica" in link.store.server.closed_for
    assert names(connect(address.url)) == ["EpochBegan"]  # a reader needs no primary

    address.fail_over("demoted")
    with running(link.keep):
        eventually(lambda: not link.store.server.closed_for)
    deliver(link.store)
    assert names(link.store) == ["EpochBegan", "EpochBegan"]


def keep_failing(link, until):
    outage = RedisOutage(link.store)

    def fails():
        outage.failed(RedisError("no"))
        return until()

    eventually(fails)
    return outage


def test_a_loop_that_fails_on_a_working_redis_fails_liveness(server, monkeypatch):
    monkeypatch.setattr(health, "RECOVERY_S", 0.2)
    link = RedisLink(Config(server.url, Settings()))
    with running(link.keep):
        outage = keep_failing(link, until=health.stuck_loops)
        assert "works for a new connection" in health.stuck_loops()[0]
        outage.over()
        assert health.stuck_loops() == []


def test_single_failures_of_many_sessions_on_one_thread_do_not_add_up(monkeypatch):
    monkeypatch.setattr(health, "_failing", {})
    monkeypatch.setattr(health, "_redis_works_since", 0.0)
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(health, "time", clock)
    for now in range(0, 60, 5):
        health.redis_failed(threading.Thread(name=f"session-{now}"))
    assert health.redis_fails() and not any("keeps failing" in each for each in health.stuck_loops())


@pytest.mark.parametrize(
    "fault",
    [
        "SHUTDOWN NOSAVE",
        "CONFIG SET maxmemory 1",
        "CONFIG SET requirepass changed",
        "CONFIG SET min-replicas-to-write 1",
        "ACL SETUSER default resetchannels",
        f"REPLICAOF {LOOPBACK} {{}}",
    ],
)
def test_a_fault_of_redis_itself_never_fails_liveness(server, monkeypatch, fault):
    monkeypatch.setattr(health, "RECOVERY_S", 0.1)
    link = RedisLink(Config(server.url, Settings()))
    with suppress(RedisError):
        server.client().execute_command(*fault.format(server.port).split())
    health.redis_probed(works=False)
    ends = time.monotonic() + 0.4
    with running(link.keep):
        keep_failing(link, until=lambda: health.stuck_loops() or time.monotonic() > ends)
        assert health.stuck_loops() == []
