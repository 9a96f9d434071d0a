"""Which servers a role starts on, which it waits for, and whose they are."""

import re
from contextlib import suppress

import pytest
from msgspec.structs import replace
from redis import RedisError
from structlog.testing import capture_logs

from events.access import Access
from events.commands import HoldSession
from events.facts import SessionFailed, SessionRecovered
from events.failures import Cause, Failure
from events.log import RedisProblem, connect, fitness, installation, scripts
from events.log.connection import ACL_RULES
from events.log.folding import Cursor, Lease
from events.log.installation import Taken
from events.log.listening import SessionLeases
from events.log.watching import WatcherTerm
from events.log.working import report_unheld, sweep
from events.settings import Settings
from sandbox import binaries
from sandbox.processes import LOOPBACK, free_port
from sandbox.redis_server import RedisServer
from tests.runtime.proxies import Sharded
from tests.runtime.support import KEY, RETENTION, commit, deliver, logged, member, names, running
from tests.waiting import eventually
from workers.process import redis_link
from workers.process.config import Config
from workers.process.redis_link import RedisLink

HERE = {"arc-systems": "a", "kube-system": "b"}
THERE = {"arc-systems": "c", "kube-system": "d"}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(redis_link, "_RETRY_S", 0.02)
    monkeypatch.setattr(redis_link, "_LOOK_S", 0.02)
    monkeypatch.setenv(redis_link._KNOWN_POLICY, "")


def link(url, namespace="arc-systems", watched="", landmarks=HERE):
    return RedisLink(Config(url, Settings(namespace), watched, landmarks=landmarks))


def refusal(*arguments, **options):
    with pytest.raises(RedisProblem) as raised:
        link(*arguments, **options)
    assert "\n" not in str(raised.value) and "hunter2" not in str(raised.value)
    return str(raised.value)


def login(server, rules):
    server.client().execute_command("ACL", "SETUSER", "some", "reset", "on", ">hunter2", *rules.split())
    return f"redis://some:hunter2@{LOOPBACK}:{server.port}"


def working(first):
    def beat(stop):
        while not stop.wait(0.01):
            sweep(first.store)

    return running(beat)


def fall_silent(server, seconds=60):
    server.client().hincrby(scripts.INSTALLATION, "seen", -seconds * 1000)


@pytest.mark.parametrize(
    ("without", "named"),
    [
        ("resetchannels", "use the channels arcfold:*:"),
        ("resetkeys ~arcfold:*", "use the keys rq:*:"),
        ("resetkeys %R~arcfold:* ~rq:*", "use the keys arcfold:*:"),
        ("-xtrim", "use the command XTRIM:"),
        ("-@scripting", "the command EVALSHA, the command SCRIPT LOAD"),
        ("-@write", "more"),
        ("-multi", "MULTI"),
        ("-exec", "EXEC"),
        ("-ping", "ping"),
    ],
)
def test_a_missing_right_is_named_with_the_line_that_mends_it(server, without, named):
    url = login(server, f"{ACL_RULES} {without}")
    message = refusal(url)
    assert named in message
    assert server.client().keys("*probe*") == []

    server.client().execute_command(*re.search("`(.*)`", message)[1].replace("NAME", "some").split())
    deliver(link(url).store, whole=True)


def test_every_command_of_the_scripts_is_checked():
    files = ("header", "clock", "common", "membership", "folding", "holding", "listening", "trimming")
    files += ("history",)
    source = "".join(map(scripts.lua_file, (*files, "watching", "working", "server", "claim")))
    assert {"XADD", "TIME"} <= set(re.findall(r"call\('(\w+)'", source)) <= fitness.COMMANDS


@pytest.mark.parametrize("rights", ["+@read +@connection +time", "+ping +time +xrange +zrangebyscore"])
def test_reading_logs_needs_no_right_to_write(server, store, rights):
    deliver(store, whole=True)
    reader = connect(login(server, f"%R~arcfold:* {rights}"))
    assert reader.sets() == [KEY] and names(reader) == ["EpochBegan", "PictureComplete"]


def test_a_proxy_over_shards_is_refused_and_one_over_a_single_server_is_not(server, workspace):
    second = RedisServer(workspace)
    second.start()
    with Sharded(server, second) as proxy:
        assert "several shards" in refusal(proxy.url)
    with Sharded(server) as proxy:
        deliver(link(proxy.url).store)
    assert server.client().keys("*probe*") == []
    second.stop(save=False)


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_a_role_starts_on_a_full_redis_since_only_a_worker_makes_room(server, policy):
    server.client().config_set("maxmemory-policy", policy, "maxmemory", 1)
    assert link(server.url).store.server.closed_for == ""


def test_an_evicting_policy_costs_one_warning_even_without_config(server):
    with capture_logs() as lines:
        link(server.url)
        assert lines == []
        server.stop()
        server.start(args=["--maxmemory-policy", "volatile-lru", "--rename-command", "CONFIG", ""])
        link(server.url), link(server.url)
    [line] = lines
    assert line["log_level"] == "warning" and re.search("volatile-lru.*set it to noeviction", line["event"])


def test_a_role_waits_while_redis_is_down_and_writes_nothing_before_the_checks(server):
    server.stop()
    waiting = link(server.url)
    assert "cannot reach Redis" in waiting.store.server.closed_for
    server.start()
    with pytest.raises(RedisError):
        deliver(waiting.store)
    with running(waiting.keep):
        eventually(lambda: not waiting.store.server.closed_for)
    deliver(waiting.store)


def test_a_redis_that_is_loading_is_waited_for(server, workspace):
    server.client().mset({f"filler:{number}": "x" * 1100 for number in range(2000)})
    server.client().config_set("rdbcompression", "no")
    folder = server.client().config_get("dir")["dir"]
    server.stop()
    slowly = ["--key-load-delay", "50000", "--loading-process-events-interval-bytes", "1024"]
    flags = ["--bind", LOOPBACK, "--port", str(server.port), "--dir", folder, *slowly]
    loading = workspace.spawn(binaries.find("redis-server"), flags)
    eventually(lambda: "loading" in link(server.url).store.server.closed_for)
    loading.stop()


def test_a_redis_that_comes_late_can_still_be_refused(server):
    server.stop()
    waiting = link(server.url)
    server.start(password="another")
    with pytest.raises(RedisProblem, match="refused the login"), running(waiting.keep):
        eventually(lambda: server.client().info("errorstats").get("errorstat_NOAUTH"))


def test_what_waiting_cannot_mend_is_refused(server, workspace, tmp_path):
    assert "out of range" in refusal(server.url.replace("/0", "/99"))
    assert "No such file" in refusal(f"rediss://{LOOPBACK}:{server.port}?ssl_ca_certs={tmp_path}/absent")
    port, config = free_port(), tmp_path / "sentinel.conf"
    config.write_text(f"bind {LOOPBACK}\nport {port}\ndir {tmp_path}\nrequirepass word\n")
    sentinel = workspace.spawn(binaries.find("redis-server"), [str(config), "--sentinel"])

    def is_refused(password):
        with suppress(RedisProblem):
            return not link(f"redis+sentinel://:{password}@{LOOPBACK}:{port}/main")
        return True

    eventually(lambda: is_refused("hunter2"))
    assert not is_refused("word")  # it knows no master yet
    sentinel.stop()


@pytest.mark.parametrize(
    ("second", "named"),
    [
        ({"landmarks": THERE}, "in namespace arc-systems of another cluster"),
        ({"namespace": "elsewhere"}, "in namespace arc-systems,"),
        ({"watched": "other"}, "that watches namespace ci"),
    ],
)
def test_a_second_installation_is_refused_while_the_first_runs(server, second, named):
    first = link(server.url, watched="ci")
    with working(first):
        message = refusal(server.url, **second)
    assert named in message and "its own Redis or database number" in message
    deliver(link(server.url.replace("/0", "/1"), **second).store)


@pytest.mark.parametrize(
    "change", [{}, {"watched": "ci"}, {"landmarks": {}}, {"landmarks": {**HERE, "arc-systems": "made anew"}}]
)
def test_new_processes_of_one_installation_join_the_old_and_keep_its_epochs(server, store, change):
    deliver(store)  # as a version that makes no claim
    old = link(server.url)
    deliver(old.store), deliver(link(server.url, **change).store), deliver(old.store), deliver(store)
    assert names(store) == ["EpochBegan"]


def test_a_silent_claim_passes_on_and_its_owner_wins_it_back(server, monkeypatch):
    deliver(link(server.url).store)
    with monkeypatch.context() as patch:
        patch.setattr(installation, "_LISTEN_S", 0.0)
        second = link(server.url, landmarks=THERE)
        assert "once that has been silent" in second.store.server.closed_for
        fall_silent(server)
        with running(second.keep):
            eventually(lambda: not second.store.server.closed_for)
    deliver(second.store)

    first = link(server.url)
    with pytest.raises(RedisError, match="another installation"):
        deliver(second.store)
    deliver(first.store)
    assert names(first.store) == ["EpochBegan"] * 3
    with working(first), pytest.raises(Taken):
        second._look()


def test_a_claim_is_not_won_back_after_a_day(server):
    link(server.url)
    fall_silent(server, 86401)
    with working(link(server.url, landmarks=THERE)):
        assert "another cluster" in refusal(server.url)


def test_a_flush_gives_a_second_installation_nothing(server):
    first = link(server.url)
    server.flush()
    second = link(server.url, landmarks=THERE)

    def delivers():
        with suppress(RedisError):
            return deliver(first.store) is None

    with running(first.keep):
        eventually(delivers)
    with pytest.raises(RedisError, match="another installation"):
        deliver(second.store)


@pytest.mark.parametrize("narrowed", ["this process", "the watcher"])
def test_a_set_outside_the_watch_is_neither_folded_nor_listened_for(server, store, narrowed):
    order = HoldSession(Access("ci", "", ""), 7, 5)
    epoch = commit(store, member(store), order=order)
    commit(store, member(store), "own/linux", order=replace(order, scale_set_id=8))
    narrow = link(server.url, watched="own").store
    if narrowed == "the watcher":
        assert WatcherTerm(narrow, 60).acquire()
        narrow = store
    listener = SessionLeases(narrow, 60)
    listener.beat()

    assert list(listener.survey([KEY]).assignments) == ["own/linux"]
    assert listener.report(KEY, epoch, SessionRecovered(7)) is None
    assert not Lease(narrow, KEY, member(narrow).identity, RETENTION).take("m1", Cursor())
    for _ in range(2):
        report_unheld(narrow, 0, Failure(Cause.UNAVAILABLE, "nobody"))
    assert logged(store, SessionFailed) == []
