"""The worker's machinery, under a toy fold that asks for one call per template that it sees."""

import pickle
import subprocess
import sys
import threading
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import msgspec
import pytest
from rq import Callback, Queue

from events.access import Access
from events.commands import CreatePod
from events.facts import (
    Checkpoint,
    Configured,
    Decision,
    EpochBegan,
    Observed,
    Outcome,
    Step,
    TemplateSeen,
)
from events.failures import Cause
from events.log.wakeups import FOLD_FUNCTION, QUEUE
from events.objects import SetObject, SetSpec, Template
from events.settings import Settings
from specs.fold.engine import Dispatch
from tests.runtime.support import KEY, deliver, logged, running
from tests.runtime.test_trimmer import fill
from tests.waiting import eventually
from workers.process.config import Config
from workers.worker import driver, fold_job, main, rq_queue
from workers.worker.rq_queue import QueueWorker

TOKEN = "ghp_" + "a1B2" * 9


class ToyState(msgspec.Struct):
    position: int = 0
    decided_position: int = 0
    settings: Settings | None = None
    fingerprint: str = ""
    complete: bool = True
    watcher_lost: bool = False
    set: None = None
    wanted: dict[str, float] = {}  # when each call is due


class ToyFold:
    retired = False

    def __init__(self, namespace, name):
        self.state = ToyState()

    def apply(self, entry):
        match entry.event:
            case Checkpoint(state=state) if not self.state.position:
                self.state = msgspec.json.decode(state, type=ToyState)
            case Configured(settings, fingerprint):
                self.state.settings, self.state.fingerprint = settings, fingerprint
            case TemplateSeen("poison"):
                raise ValueError(f"poisoned by {TOKEN}")
            case TemplateSeen(name, body):
                self.state.wanted[name] = entry.at + body.get("delay_s", 0)
            case Decision(steps=steps):
                for step in steps:
                    self.state.wanted.pop(step.call, None)
        self.state.position = max(self.state.position, entry.position)

    def decide(self, now):
        due = [name for name, at in self.state.wanted.items() if at <= now]
        for name in due:
            del self.state.wanted[name]
        steps = tuple(Step("toy", name, "A", "B", "due", (CreatePod(name, 5),), name) for name in due)
        return Decision(self.state.position, now, steps) if steps else None

    def dispatches(self, decision):
        return [Dispatch(step.call, step.effects[0], None) for step in decision.steps]

    @property
    def next_deadline(self):
        return min(self.state.wanted.values(), default=None)

    def snapshot(self):
        return msgspec.json.encode(self.state)


class NoLedger:
    items, next_deadline, level = [], None, None

    def __init__(self, _):
        self.see = self.see_decision = self.pass_time = lambda _: None

    def snapshot(self, now):
        return b"null"


@pytest.fixture
def rig(server, monkeypatch):
    ran, reports, unhang = [], [], threading.Event()

    def execute(dispatch, fence):
        fence()
        ran.append(dispatch.call)
        if dispatch.call.startswith("hang"):
            unhang.wait()
        return Outcome(dispatch.call)

    def start(size=80_000, total=None, **settings):
        limits = {"retention_bytes": size, "retention_total_bytes": total}
        config = Config(server.url, Settings(**settings), lease_s=2, **limits)
        return stack.enter_context(running(partial(main.run, config, None)))

    monkeypatch.setattr(driver, "Fold", ToyFold)
    monkeypatch.setattr(driver, "Ledger", NoLedger)
    monkeypatch.setattr(fold_job.presence, "has_watcher", lambda _: True)
    monkeypatch.setattr(main, "Executor", lambda *_: SimpleNamespace(run=execute))
    monkeypatch.setattr(main, "report_isolated", lambda _, found, message: reports.append((found, message)))
    monkeypatch.setattr(main, "_FINISH_CALLS_S", 0.1)
    with ExitStack() as stack:
        yield SimpleNamespace(start=start, ran=ran, reports=reports)
    unhang.set()


def want(store, *names, key=KEY, **body):
    deliver(store, *(TemplateSeen(name, body) for name in names), key=key)


def answered(store, key=KEY):
    return {
        outcome.call: outcome.failure and outcome.failure.cause for outcome in logged(store, Outcome, key)
    }


def failures(store):
    return [store.queue.fetch_job(job) for job in store.queue.failed_job_registry.get_job_ids()]


def test_several_workers_run_each_call_once_and_leave_no_jobs_behind(rig, store):
    rig.start(), rig.start(), rig.start()
    calls = [f"call-{number}" for number in range(300)]
    for call in calls:
        want(store, call, padding="x" * 500)
    eventually(lambda: len(rig.ran) >= len(calls) and calls[-1] in answered(store))
    assert sorted(rig.ran) == sorted(calls)
    eventually(lambda: not store.redis.keys("rq:job:*") and not store.redis.exists("arcfold:wakeups"))
    assert not store.redis.exists(store.queue.key, store.queue.intermediate_queue_key)
    assert not store.redis.keys("rq:execution*") and not failures(store)


def test_a_backlog_of_calls_holds_up_neither_its_own_set_nor_another(rig, store):
    rig.start()
    want(store, *(f"call-{number}" for number in range(60)), "hang")
    eventually(lambda: len(answered(store)) == 60)
    want(store, *(f"hang-{number}" for number in range(30)))
    eventually(lambda: len(logged(store, Decision)) == 2)
    want(store, "other", key="ci/other")
    eventually(lambda: "other" in answered(store, "ci/other"))
    eventually(lambda: not store.redis.hexists(f"arcfold:meta:{KEY}", "holder"))


def test_a_deadline_is_kept_by_a_worker_that_starts_from_the_checkpoint(rig, store):
    stop = rig.start()
    want(store, "now", padding="x" * 20_000)
    want(store, "later", delay_s=1)
    eventually(lambda: logged(store, Checkpoint) and "now" in answered(store))
    stop.set()
    rig.start()
    eventually(lambda: "later" in answered(store))
    assert rig.ran == ["now", "later"] and len(logged(store, Configured)) == 1


def test_a_lower_size_trims_an_idle_log_that_has_no_checkpoint_yet(rig, store):
    stop = rig.start(size=1 << 30)
    want(store, *"abcde", padding="x" * 20_000)
    eventually(lambda: len(answered(store)) == 5 and not store.redis.exists("arcfold:wakeups"))
    stop.set()
    assert not logged(store, Checkpoint)
    rig.start(size=50_000)
    eventually(lambda: not logged(store, TemplateSeen))


def test_a_redis_that_starts_above_its_maxmemory_keeps_the_new_total_and_serves(rig, server, store, capsys):
    for key in ("ci/a", "ci/b"):
        fill(store, key, segments=40, size=100_000)
    store.redis.config_set("maxmemory", store.redis.info("memory")["used_memory"] - 3_000_000)
    rig.start(size=1 << 30, total=2_050_000)
    eventually(lambda: [len(logged(store, Checkpoint, key)) for key in ("ci/a", "ci/b")] == [11, 11])
    want(store, "after")
    eventually(lambda: "after" in answered(store))
    assert len(logged(store, TemplateSeen, "ci/a")) == 10
    assert "Redis is full" not in "".join(capsys.readouterr())


def test_a_stop_hands_back_unfinished_calls(rig, store):
    stop = rig.start()
    want(store, *(f"hang-{number}" for number in range(9)))
    eventually(lambda: len(rig.ran) == 8)
    stop.set()
    eventually(lambda: len(answered(store)) == 9)
    assert sorted(answered(store).values()) == [Cause.NOT_STARTED] + [Cause.UNKNOWN_OUTCOME] * 8


def test_a_crash_isolates_one_set(rig, store):
    spec = SetSpec(Access("ci", "", ""), Template())
    found = SetObject(namespace="ci", name="linux", uid="u", version=1, spec=spec)
    deliver(store, Observed(found), TemplateSeen("poison", {}))
    want(store, "healthy", key="ci/other")
    rig.start()
    eventually(lambda: rig.reports and answered(store, "ci/other"))
    assert rig.reports[0][0] == found and "poisoned" in rig.reports[0][1]
    want(store, "recovered")
    eventually(lambda: "recovered" in answered(store))
    assert len(logged(store, EpochBegan)) == 2
    [failed] = failures(store)
    traceback = failed.latest_result().exc_string
    assert failed.args == [KEY] and "ValueError: poisoned by" in traceback and TOKEN not in traceback
    assert 0 < store.redis.ttl(failed.key) <= 86400


def test_a_bug_outside_the_fold_ends_the_worker(server, store, monkeypatch):
    monkeypatch.setattr(fold_job.Lease, "take", lambda *_: 1 / 0)
    deliver(store)
    with pytest.raises(ZeroDivisionError):
        main.run(Config(server.url, Settings()), None, threading.Event())


def test_only_the_latest_failures_are_kept(rig, store, monkeypatch):
    monkeypatch.setattr(rq_queue, "FAILURES_KEPT", 3)
    for _ in range(8):
        store.queue.enqueue(FOLD_FUNCTION, "no key")
    want(store, "last")
    rig.start()
    eventually(lambda: answered(store) and len(store.redis.keys("rq:job:*")) == 3)
    assert len(failures(store)) == len(store.redis.keys("rq:results:*")) == 3


def test_rq_info_lists_the_workers_and_the_queue_even_after_a_flush(rig, server, store):
    def listed():
        command = [sys.executable, "-m", "rq.cli", "info", "--raw", "--url", server.url]
        lines = subprocess.check_output(command, text=True).splitlines()
        return [line.split()[0] for line in lines if QUEUE in line]

    store.redis.execute_command("ACL", "SETUSER", "default", "-client")
    stop, _ = rig.start(), rig.start()
    eventually(lambda: listed() == ["queue", "worker", "worker"])
    server.flush()
    eventually(lambda: listed() == ["queue", "worker", "worker"])
    stop.set()
    eventually(lambda: listed() == ["queue", "worker"])


def test_a_job_as_the_first_release_wrote_it_is_served(store):
    job = {"data": f'["arcfold.fold",null,["{KEY}"],{{}}]', "origin": QUEUE, "status": "queued"}
    store.redis.hset("rq:job:fold-1", mapping=job)
    store.redis.rpush(store.queue.key, "fold-1")
    folded = []
    QueueWorker("one", store.server.client(), folded.append, lambda: True).work(burst=True)
    assert folded == [KEY] and not store.redis.keys("rq:job:*")


def test_the_newest_settings_apply_until_their_worker_leaves(rig, store):
    def versions():
        return [configured.settings.version for configured in logged(store, Configured)]

    def configured_by(version):
        deliver(store)
        return versions()[-1:] == [version]

    rig.start(version="old")
    eventually(lambda: configured_by("old"))
    stop = rig.start(version="new")
    eventually(lambda: configured_by("new"))
    stop.set()
    eventually(lambda: configured_by("old"))
    assert versions() == ["old", "new", "old"] and len(logged(store, EpochBegan)) == 1


def test_a_worker_outlasts_redis_quietly(rig, server, store, capsys):
    rig.start()
    want(store, "before")
    eventually(lambda: answered(store))
    server.stop(save=False)
    printed = []
    eventually(lambda: printed.extend(capsys.readouterr()) or "cannot use Redis" in "".join(printed))
    server.start(keep_data=False)
    want(store, "after")
    eventually(lambda: "after" in answered(store))
    output = "".join([*printed, *capsys.readouterr()])
    assert output.count("cannot use Redis") == 1 and "Traceback" not in output


def test_a_flush_in_the_middle_of_a_job_neither_ends_the_worker_nor_leaves_the_job(server, store):
    deliver(store)
    QueueWorker("one", store.server.client(), lambda key: server.flush(), lambda: True).work(burst=True)
    assert all(store.redis.ttl(key) > 0 for key in store.redis.keys("rq:job:*"))


NOTED = []


def note(*arguments):
    NOTED.append(arguments)


class Pickled:
    def __reduce__(self):
        return note, ("unpickled",)


def test_a_queued_job_can_run_nothing_but_a_fold(rig, store):
    queue, callbacks = store.queue, {"on_success": Callback(note), "on_failure": Callback(note)}
    queue.enqueue(note, "ci/other", **callbacks)
    Queue(QUEUE, connection=store.redis).enqueue(FOLD_FUNCTION, Pickled())
    fold = queue.enqueue(FOLD_FUNCTION, KEY, **callbacks)
    store.redis.hset(fold.key, "meta", pickle.dumps(Pickled()))
    queue.enqueue(note, "ci/dependent", depends_on=fold)
    rig.start()
    eventually(lambda: logged(store, Configured) and len(failures(store)) == 3)
    assert NOTED == [] and store.sets() == [KEY]
