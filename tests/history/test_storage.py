"""The history in a real Redis."""

import time

import pytest
from msgspec.structs import replace

from events.history import LARGEST_RECORD, Gap, JobRecord, decode_item, encode_item, fitted
from events.log import history
from tests.history.support import as_json
from tests.replay.support import refusal, run

KEY = "arc-runners/linux"
DAY_S = 86400


def job(number, **fields):
    usual = JobRecord(
        KEY, f"job-{number}", round(time.time() * 1000), runner="r", run_ms=60_000, wait_ms=1000
    )
    return replace(usual, **fields)


def test_format_1_is_still_read():
    stored = (
        "dc001601a863692f6c696e7578a16acf000001a3185c5000a86f63746f2f617070a663692e796d6ca56275696c6407a4"
        "70757368a66661696c6564a172a16ecd05dccd08000115cd23289601020304050691cd233d94c0cd233dcd232800a94f"
        "4f4d4b696c6c6564a75374616c6c6564"
    )
    assert decode_item(bytes.fromhex(stored)) == JobRecord(
        *("ci/linux", "j", 1_800_000_000_000, "octo/app", "ci.yml", "build", 7, "push", "failed", "r", "n"),
        *(
            1500,
            2048,
            1,
            21,
            9000,
            (1, 2, 3, 4, 5, 6),
            (9021,),
            (None, 9021, 9000, 0),
            "OOMKilled",
            "Stalled",
        ),
    )
    assert decode_item(bytes.fromhex("9303a3612f6205")) == Gap("a/b", 5)
    assert decode_item(bytes.fromhex("9402a3612f6205a466756c6c")).intake == "full"


def test_a_job_takes_at_most_500_bytes_whatever_its_names(store):
    texts = dict.fromkeys(("repository", "workflow", "name", "node", "runner", "lost", "trouble"), "ü" * 300)
    records = [fitted(job(number, assignments=(2**31,) * 8, **texts)) for number in range(2000)]
    assert {each.id for each in records} == {f"job-{number}" for number in range(2000)}
    assert len(encode_item(records[0])) > LARGEST_RECORD * 0.9
    history.add(store, KEY, records)
    assert store.redis.memory_usage(history.ITEMS, samples=0) / len(records) <= history.BYTES_A_JOB


def test_a_record_that_comes_again_is_not_added(store, server):
    assert len(history.add(store, KEY, [job(1), job(2)])) == 2
    assert [each.id for each in history.add(store, KEY, [job(2, at=5), job(3)])] == ["job-3"]
    assert len(as_json("jobs", redis_url=server.url)["jobs"]) == 3


def test_a_job_that_github_gave_back_much_later_counts_once(store, server):
    now = round(time.time() * 1000)
    early = job(1, at=now - 600_000, runner="", run_ms=0, wait_ms=300_000, assignments=(300_000,))
    history.add(store, KEY, [replace(early, wait_by_cause=(300_000, 0, 0, 0, 0, 0))])
    history.add(store, KEY, [job(1, at=now, assignments=(61_000,))])
    [found] = as_json("jobs", redis_url=server.url)["jobs"]
    assert (found["waitSeconds"], len(found["assignments"])) == (840, 2)
    assert (found["waitByCause"]["noNode"], found["waitByCause"]["github"]) == (300, 540)


def test_the_oldest_go_when_the_size_or_the_age_is_passed(store):
    history.add(store, KEY, [job(number) for number in range(100)])
    history.trim(store, DAY_S, 10 * history.BYTES_A_JOB)
    assert [each.id for each in history.items(store)] == [f"job-{number}" for number in range(90, 100)]
    history.trim(store, -2, 2**20)
    assert not list(history.items(store))


def test_idle_time_counts_up_to_now(store, server):
    store.redis.hset(history.LEVELS, KEY, f"{round((time.time() - 7200) * 1000)} 3 0 0")
    found = as_json("usage", "--by", "hour", redis_url=server.url)
    assert found["total"]["idleMinutes"] == pytest.approx(360, abs=2)
    assert len(found["usage"]) == 3


def test_reports_state_a_gap(store, server):
    history.add(store, KEY, [Gap(KEY, round(time.time() * 1000)), job(1)])
    assert "There is a gap before" in run("usage", redis_url=server.url).stdout
    assert "There is a gap before" in run("jobs", "-o", "csv", redis_url=server.url).stderr
    assert as_json("jobs", redis_url=server.url)["gaps"][0]["set"] == KEY


def test_a_later_format_is_refused_with_the_fix(store, server):
    store.redis.xadd(history.ITEMS, {"2": b""})
    assert "upgrade arcfold" in refusal(run("jobs", redis_url=server.url), 1)
