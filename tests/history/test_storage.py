"""The history in a real Redis."""

import json
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from events.history import (
    LARGEST_RECORD,
    Gap,
    Hour,
    Intake,
    IntakeChanged,
    JobRecord,
    Level,
    decode_item,
    encode_item,
    fitted,
    iso,
)
from events.log import history
from events.settings import Settings
from tests.history.support import as_json
from tests.replay.support import refusal, run
from workers.process.config import Config
from workers.worker.trimmer import Trimmer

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


def test_a_history_that_was_stored_in_format_1_opens(store, server):
    stored = json.loads((Path(__file__).parent / "format-1.json").read_text())
    for entry_id, item in stored.pop("arcfold:history").items():
        store.redis.xadd("arcfold:history", {"1": bytes.fromhex(item)}, entry_id)
    store.redis.set("arcfold:history-began", stored.pop("arcfold:history-began"))
    store.redis.zadd("arcfold:hours", stored.pop("arcfold:hours"))
    for key, fields in stored.items():
        store.redis.hset(key, mapping=fields)
    first, second = as_json("jobs", redis_url=server.url)["jobs"]
    assert (first["name"], first["waitSeconds"], first["runSeconds"]) == ("job-1", 0.496, 0.753)
    assert (second["node"], second["github"]["finishedAt"]) == ("sandbox-node", "2026-12-29T04:31:13.135Z")
    usage = as_json("usage", "--until", "2026-12-29T04:00:00Z", redis_url=server.url)
    assert (usage["historyBeginsAt"], usage["total"]["idleMinutes"]) == ("2026-12-29T04:31:09.651Z", 0)
    assert history.levels(store)[KEY][1] == Level(idle=2, starting=1, has_jobs=True)
    assert sorted(history.hours(store), key=lambda each: each.idle_s) == [
        Hour(KEY, 1_798_516_800, starting_s=18.0),
        Hour(KEY, 1_798_516_800, idle_s=54.0),
    ]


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


def test_a_burst_that_is_folded_again_is_not_added_twice(store):
    burst = [job(number) for number in range(2500)]
    history.add(store, KEY, burst)
    assert history.add(store, KEY, burst) == []


def test_a_period_has_no_idle_time_of_the_hours_beside_it(store, server):
    midnight = int(time.time() // DAY_S - 2) * DAY_S
    for hour in (midnight - 3600, midnight, midnight + DAY_S):
        store.redis.zadd(history.HOURS, {hour: hour})
        store.redis.hset(f"{history.HOURS}:{hour}", f"idle {KEY}", 60_000)
    store.redis.hset(history.LEVELS, "ci/other", f"{(midnight - 600) * 1000} 1 0 0")
    store.redis.set(history.BEGAN, 1000)
    period = ("usage", "--by", "day", "--until", iso(midnight + DAY_S), "--since")
    whole = as_json(*period, iso(midnight), redis_url=server.url)
    assert [(each["day"], each["idleMinutes"]) for each in whole["usage"]] == [(iso(midnight)[:10], 1441)]
    assert whole["notes"] == []
    assert "by the hour" in as_json(*period, iso(midnight + 60), redis_url=server.url)["notes"][0]


def test_a_set_whose_log_has_expired_is_idle_no_longer(store):
    store.redis.hset(history.LEVELS, mapping=dict.fromkeys((KEY, "ci/gone"), "1000 3 0 0"))
    store.redis.hset(f"arcfold:meta:{KEY}", "position", 1)
    history.trim(store, DAY_S, 2**20)
    assert list(history.levels(store)) == [KEY]


def test_a_history_that_fills_redis_gives_way(store, server):
    history.add(store, KEY, [job(number, name="x" * 300) for number in range(4000)])
    store.redis.set(history.BEGAN, 1000)
    store.redis.config_set("maxmemory", 1)
    Trimmer(Config(server.url, Settings()), store).make_room()
    kept = list(history.items(store))
    assert 0 < len(kept) < 4000 and kept[-1].id == "job-3999"
    assert history.began(store) > 1


def test_a_set_that_is_full_again_within_seconds_has_one_spell(store, server):
    began = round(time.time() - 3600)
    turns = [
        (second, Intake.OPEN if second % 60 else Intake.FULL)
        for n in range(20)
        for second in (n * 60, n * 60 + 58)
    ]
    history.add(store, KEY, [IntakeChanged(KEY, (began + second) * 1000, intake) for second, intake in turns])
    result = run("explain", "https://github.com/octo/app/actions/runs/1", "-o", "json", redis_url=server.url)
    [spell] = json.loads(result.stdout)["heldBack"]
    assert (spell["since"], spell["until"]) == tuple(iso(began + each)[:19] + "Z" for each in (0, 1198))
