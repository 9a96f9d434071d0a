"""The controller reports that a part of itself is out, blames no runner for it, and takes the word back."""

from collections import Counter
from contextlib import contextmanager

import pytest

from events.commands import WriteStatus
from events.facts import WatcherLost
from events.failures import Cause
from events.objects import Kind
from specs.status import writers
from tests.world import fates

UNAVAILABLE = "ControllerUnavailable"
WORDS = {"watcher": "`arcfold watch`", "worker": "`arcfold work`", "Redis": "REDIS_URL"}
each_part = pytest.mark.parametrize("part", WORDS)


@pytest.fixture(autouse=True)
def _lookouts(world):
    world.lookouts.start()


@contextmanager
def without(world, part):
    world.stop_redis() if part == "Redis" else getattr(world, part).stop()
    yield
    world.start_redis() if part == "Redis" else getattr(world, part).start()


def status_writes(world):
    return [each for each in world.writes if (each.kind, each.subresource) == (Kind.SET, "status")]


def beats(world):
    return [each for each in world.writes if each.kind == "ServiceAccount"]


def reasons_from_now_on(world):
    seen = []

    def note(change):
        if change.kind == Kind.SET:
            seen.extend(each["reason"] for each in change.new.get("status", {}).get("conditions", ())[:1])

    world.cluster.observers.append(note)
    return seen


def since(scale_set):
    return scale_set.status["conditions"][0]["lastTransitionTime"]


@each_part
@pytest.mark.parametrize("after_a_beat_s", [0, 11, 22])
def test_every_set_names_the_part_in_one_write_and_recovers(world, part, after_a_beat_s):
    sets = [world.serve(name) for name in ("ci", "gpu")]
    world.clear_records()
    world.until(lambda: beats(world))
    world.run(after_a_beat_s)
    with without(world, part):
        world.until(lambda: all(each.ready.reason == UNAVAILABLE for each in sets), within=40)
        sets.append(world.install("late"))
        jobs = sets[0].queue(2)
        world.run(200)
        for each in sets:
            assert each.ready[:2] == ("False", UNAVAILABLE)
            assert [name for name in WORDS if name in each.ready.message] == [part]
            assert WORDS[part] in each.ready.message
        assert Counter(each.name for each in status_writes(world)) == {"ci": 1, "gpu": 1, "late": 1}
        assert len(world.lookouts.reporting) == 1
    world.until(lambda: all(each.ready.reason == "Serving" for each in sets), within=10)
    world.until_done(jobs)
    assert not world.lookouts.reporting
    assert [len(each.status["conditions"]) for each in sets] == [1, 1, 1]


def test_at_rest_all_processes_together_make_one_small_write_every_half_minute_or_so(world):
    world.serve()
    world.clear_records()
    world.run(600)
    assert world.writes == beats(world)
    assert 20 <= len(world.writes) <= 27


@each_part
def test_restarts_of_some_seconds_change_no_status(world, part):
    ci = world.serve(min_runners=1)
    seen = reasons_from_now_on(world)
    for _ in range(8):
        with without(world, part):
            world.run(12)
        world.run(11)
    assert set(seen) <= {"Serving"}
    world.until_done(ci.queue())


@pytest.mark.parametrize("role", ["watcher", "listener", "worker"])
def test_a_process_that_alone_cannot_reach_redis_says_nothing(world, role):
    world.serve()
    world.clear_records()
    world.lookouts.cut_off.add(role)
    world.run(600)
    assert status_writes(world) == []


def test_without_a_heartbeat_an_outage_is_still_reported_and_a_lone_process_starts_no_fight(world):
    ci = world.serve()
    for verb in ("get", "create", "patch"):
        world.fail(f"{verb} ServiceAccount", Cause.FORBIDDEN)
    with without(world, "worker"):
        ci.until_ready(UNAVAILABLE)
    ci.until_ready()
    world.clear_records()
    world.lookouts.cut_off.add("listener")
    world.run(600)
    assert (len(status_writes(world)), ci.ready.reason) == (2, "Serving")


def test_the_message_follows_the_outage_and_another_process_takes_over_from_one_that_dies(world):
    ci = world.serve()
    world.stop_redis()
    ci.until_ready(UNAVAILABLE)
    began = since(ci)
    world.start_redis()
    world.worker.stop()
    world.until(lambda: "Every worker" in ci.ready.message)
    world.watcher.stop()
    world.until(lambda: "Every watcher and every worker" in ci.ready.message)
    assert since(ci) == began


def test_nobody_is_blamed_while_the_api_server_fails_them_all(world):
    world.serve()
    seen = reasons_from_now_on(world)
    world.watcher.stop()
    with world.fail("kubernetes"):
        world.run(120)
    world.run(10)
    world.watcher.start()
    world.run(60)
    assert UNAVAILABLE not in seen


def test_a_write_that_fails_is_made_in_the_next_round(world):
    ci = world.serve()
    fault = world.fail("patch AutoscalingRunnerSet/status", times=1)
    world.worker.stop()
    ci.until_ready(UNAVAILABLE)
    assert fault.hits == 1


@each_part
def test_no_runner_is_blamed_for_what_nobody_saw(world, part):
    limits = {"arcfold/start-timeout": "30s", "arcfold/job-wait-limit": "20s"}
    ci = world.serve(min_runners=2, max_runners=6, annotations=limits)
    world.kubelet.set_fate(fates.SlowStart(5))
    ci.edit(spec={"minRunners": 4})
    world.until(lambda: len(ci.pods) == 4)
    pods, seen = {each["metadata"]["name"] for each in ci.pods}, reasons_from_now_on(world)
    with without(world, part):
        jobs = ci.queue(6, duration_s=600)
        world.run(300)
    world.until_running(jobs)
    world.run(30)
    assert pods <= {each["metadata"]["name"] for each in ci.live_pods}
    assert set(seen) - {"Reconciling"} == {"Serving", UNAVAILABLE}
    assert [each.reason for each in world.events if each.warning] == []


@each_part
def test_a_diagnosis_that_the_outage_covered_comes_back_with_its_time(world, part):
    world.kubelet.set_fate(fates.Crash(after_s=0))
    ci = world.install(min_runners=1)
    ci.until_ready("RunnersFailing", within=120)
    began, seen = since(ci), reasons_from_now_on(world)
    with without(world, part):
        world.run(120)
        assert ci.ready.reason == UNAVAILABLE
    world.run(30)
    assert (ci.ready.reason, since(ci)) == ("RunnersFailing", began)
    assert set(seen) == {"RunnersFailing", UNAVAILABLE}


def test_the_condition_is_taken_back_however_often_it_is_written(world):
    ci = world.serve()
    outage = {"type": "Ready", "status": "False", "reason": UNAVAILABLE}
    for _ in range(2 * writers.MOST_REPEATS):
        patch = {"status": {"conditions": [outage]}}
        world.cluster.patch(Kind.SET, ci.namespace, ci.name, patch, subresource="status")
        world.run(0.1)
        assert ci.ready.reason == "Serving"
    assert world.commands(WriteStatus)[-1] == world.commands(WriteStatus)[-5]


def test_a_watcher_whose_loss_is_logged_after_its_list_is_found_again(world):
    ci = world.serve()
    world.watcher.running = False
    jobs = ci.queue()
    world.until(lambda: any(isinstance(each.event, WatcherLost) for each in ci.log))
    world.watcher.running = True
    world.run(5)
    assert not ci.pods
    world.until_done(jobs, within=20)
