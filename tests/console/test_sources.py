"""What is kept between requests, and how little of a long log is read."""

import threading
import time
from itertools import pairwise

import msgspec
import pytest

from arcfold.console.app import create_app
from arcfold.console.masks import EnvValues
from arcfold.console.sources import recent
from arcfold.console.sources.all import Sources
from arcfold.console.sources.recent import Away, Recent
from arcfold.console.views import replay, scale_set
from arcfold.explain.target import parse_target
from arcfold.history.selection import Selection
from arcfold.history.sources import opened
from arcfold.history.usage import GROUPINGS, Prices, usage_of
from arcfold.report.objects import parse_time
from benchmarks.console import KEY, write_day
from events.log import history
from events.log.store import Store
from tests.console.support import write_history
from tests.runtime.conftest import server, workspace
from tests.waiting import eventually

__all__ = ["server", "workspace"]


@pytest.fixture
def sources(server, tmp_path, monkeypatch):
    monkeypatch.setattr(recent, "FRESH_S", 0.0)
    values = {"kubeconfig": str(tmp_path / "absent"), "namespace": "x", "watch_single_namespace": ""}
    return Sources({**values, "redis_url": server.url})


def test_a_read_that_fails_or_hangs_leaves_the_last_result_and_says_so(monkeypatch):
    monkeypatch.setattr(recent, "FRESH_S", 0.0)
    monkeypatch.setattr(recent, "SILENT_S", 0.5)
    mode, released = ["works"], threading.Event()

    def read():
        if mode == ["fails"]:
            raise Away("it is down")
        return released.wait() if mode == ["hangs"] else "first"

    source = Recent("it", read)
    assert source.get().value == "first"
    mode[:] = ["hangs"]
    assert eventually(lambda: (known := source.get()).problem and known).value == "first"
    mode[:] = ["fails"]
    released.set()
    assert eventually(lambda: (known := source.get()).problem == "it is down" and known).value is True


def test_a_value_is_hidden_whole_by_line_and_cut_but_only_where_a_pod_can_have_printed_it():
    env = EnvValues()
    values = ("correct horse\nbattery-staple", "true", "linux-large")
    env.learn("ci/linux-large", {"containers": [{"env": [{"name": "A", "value": each} for each in values]}]})
    said = {"name": "battery-staple", "evidence": ["correct horse is true on linux-large", "no battery-st~"]}
    assert env.hide("ci/linux-large", said) == {**said, "evidence": ["*** is true on linux-large", "no ***"]}
    assert env.hide("ci/other", said) == said


def test_a_short_value_is_hidden_as_a_whole_word_if_it_mixes_letters_and_digits():
    env = EnvValues()
    values = ("hunter2", "p4$s", "true", "1000", "v2")
    env.learn("ci/linux", {"env": [{"name": "A", "value": each} for each in values]})
    said = {"message": "A=hunter2, 'p4$s': true for 1000 of v2 on hunter22"}
    hidden = {"message": "A=***, '***': true for 1000 of v2 on hunter22"}
    assert env.hide("ci/linux", said) == hidden
    assert msgspec.json.decode(env.hide_in_log("ci/linux", msgspec.json.encode(said))) == hidden


@pytest.mark.cluster
def test_the_history_in_memory_follows_trimming_and_a_flush(server, sources):
    def kept():
        return len(sources.records.recent.get().value.kept)

    with server.client() as client, sources.logs.reading() as store:
        write_history(client, [KEY], jobs=200, hours=10)
        assert kept() == 200
        history.trim(store, keep_s=5 * 3600, size=2**30)
        left = client.xlen(history.ITEMS)
        assert 0 < left < 200
        eventually(lambda: kept() == left)
        client.flushall()
        eventually(lambda: kept() == 0)
        write_history(client, [KEY], jobs=30, hours=10)
        eventually(lambda: kept() == 30)


@pytest.mark.cluster
@pytest.mark.parametrize("by", GROUPINGS)
def test_usage_has_the_figures_of_the_command(server, sources, by):
    with server.client() as client:
        write_history(client, ["ci/one", "ci/two", "other/three"], jobs=300, hours=30)
    since = str(int(time.time()) - 20 * 3600)
    query = {"by": by, "set": "ci/", "since": since}
    shown = create_app(sources, []).test_client().get("/api/usage", query_string=query).json
    with opened((), server.url) as source:
        rows, total = usage_of(Selection(source, parse_target("ci/"), lambda _: float(since)), by, Prices())
    assert shown["usage"] == [pytest.approx(row, abs=0.002) for row in rows]
    assert shown["total"] == pytest.approx(total, abs=0.002)
    assert sum(each["idleMinutes"] for each in shown["series"]) == pytest.approx(
        total["idleMinutes"], abs=0.1
    )


@pytest.mark.cluster
def test_a_page_reads_only_its_part_of_a_long_log(server, sources, monkeypatch):
    with server.client() as client:
        size = write_day(client, jobs_an_hour=8)
        whole = client.xlen(f"arcfold:log:{KEY}")
    for module, name in ((scale_set, "TAIL_BYTES"), (replay, "LATEST_BYTES"), (replay, "MOST_BYTES")):
        monkeypatch.setattr(module, name, size // 8)
    read, reading = [], Store.read

    def counted(*arguments, **options):
        for entry in reading(*arguments, **options):
            read.append(entry)
            yield entry

    monkeypatch.setattr(Store, "read", counted)
    http = create_app(sources, []).test_client()

    def data(path, **query):
        read.clear()
        answer = http.get(f"/api/sets/{KEY}{path}", query_string=query)
        assert answer.status_code == 200 and len(read) < whole / 2, answer.text
        return answer.json

    assert data("")["reason"] == "Serving"
    assert data("/replay")["log"][0]["redacted"]
    since = int(time.time()) - 12 * 3600 - 1800
    _, start, *entries = data("/replay", since=since, until=since + 3600)["log"]
    assert start["at"] == since and all(since <= each["at"] <= since + 3600 for each in entries)
    assert msgspec.json.encode(entries).count(b'"succeeded"') >= 8

    parts = data("/replay", since="2d")["parts"]
    assert all(one["until"] == next_one["since"] for one, next_one in pairwise(parts))
    assert parse_time(parts[0]["since"]) < time.time() - 23 * 3600 and parts[-1]["until"] is None
    assert http.get(f"/sets/{KEY}/replay?since=2d").text.count("/replay?since=20") == len(parts) > 2
    assert data("/replay", **parts[1])["log"]
