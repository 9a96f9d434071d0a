"""A console as a user starts it, and what the tests put before it."""

import random
import re
import time

import httpx

from events.history import HISTORY_FORMAT, JobRecord, encode_item
from events.log.history import HOURS, ITEMS
from tests.e2e.harness import ROOT
from tests.waiting import eventually

ENV_VALUE = "opensesame"  # a plain word, which `export --redact` leaves in a pod's output
FALLBACK_VALUE = "secondchoice"
MARKUP = "</title></script><img id=planted src=x>\"'&{{7*7}}"
REPOSITORIES = ("shop", "payments", "mobile", "infra", "docs", "search")
JOB_NAMES = ("build", "test (3.12)", "test (3.13)", "lint", "e2e / checkout", "release")


class Console:
    def __init__(self, stage, *flags, **env):
        self.process = stage.start("console", "--listen", "127.0.0.1:0", *flags, **env)
        self.url = address_of(self.process)
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def get(self, path, **query):
        return self.http.get(path, params=query or None)

    def data(self, path, **query):
        response = self.get(f"/api{path}", **query)
        assert response.status_code == 200, response.text
        return response.json()

    def rows(self):
        return {each["name"]: each for each in self.data("/sets")["sets"]}


def address_of(process):
    def printed():
        assert process.popen.poll() is None, process.log
        return re.search(r"The console is at (\S+)/\n", process.log)

    return eventually(printed)[1]


def documented_reader():
    """The rights that the docs give a user who only reads."""
    [rules] = re.findall(r"ACL SETUSER reader on >PASSWORD (.*)", (ROOT / "docs" / "redis.md").read_text())
    return rules.split()


def reader_url(server):
    with server.client() as client:
        client.execute_command("ACL", "SETUSER", "reader", "reset", "on", ">looks-only", *documented_reader())
    return server.url.replace("://", "://reader:looks-only@")


def write_history(client, keys, jobs, hours):
    """Made-up jobs and totals of the last hours. Redis must have no history yet."""
    chance, now = random.Random(0), time.time()
    starts = [int(now // 3600 - back) * 3600 for back in range(hours, 0, -1)]
    weights = [1 + max(0, 7 - abs((now - start) / 3600 % 24 - 7)) * chance.uniform(1, 2) for start in starts]
    ends = sorted(
        round((start + chance.random() * 3600) * 1000) for start in chance.choices(starts, weights, k=jobs)
    )
    with client.pipeline(transaction=False) as pipe:
        pipe.set("arcfold:history-began", starts[0] * 1000)
        for number, at in enumerate(ends):
            job = _job(chance, chance.choice(keys), number, at)
            pipe.xadd(ITEMS, {HISTORY_FORMAT: encode_item(job)}, id=f"{at}-{number}")
            if number % 5000 == 0:
                pipe.execute()
        for start in starts:
            totals = {f"{what} {key}": chance.randrange(ms) for key in keys for what, ms in _MOST_MS}
            pipe.zadd(HOURS, {start: start}).hset(f"{HOURS}:{start}", mapping=totals).execute()


_MOST_MS = (("idle", 2_000_000), ("starting", 600_000))


def _job(chance, key, number, at):
    node, image = (
        round(chance.expovariate(1 / 40_000)) * (chance.random() < 0.2),
        chance.randrange(2000, 14_000),
    )
    wait_ms, run_ms = node + image + 900, round(chance.lognormvariate(12, 0.7))
    return JobRecord(
        *(key, f"past-{number}", at, f"example-org/{REPOSITORIES[number // 6 % 23 % 11 % 6]}", "ci.yml"),
        *(JOB_NAMES[number % 6], 7_100_000 + number // 6, "push"),
        result="failed" if chance.random() < 0.07 else "succeeded",
        runner=f"{key.partition('/')[2]}-x7k2p-runner-{number:05x}",
        node=f"node-{number % 9}",
        millicores=2000,
        mebibytes=4096,
        wait_ms=wait_ms,
        run_ms=run_ms,
        wait_by_cause=(node, image, 0, 0, 800, 100),
        assignments=(wait_ms + run_ms,),
    )
