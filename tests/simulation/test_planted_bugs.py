"""The simulation can fail: each of these bugs is caught, by the check that is meant for it."""

import itertools
import subprocess
import sys

import pytest
from click.testing import CliRunner

from events import commands as c
from events.failures import CallFailed
from events.results import RunnerDeregistered
from events.settings import Deadlines
from specs.capacity import demand
from specs.capacity.counts import Counts, Tag
from specs.capacity.demand import Load
from specs.fold import apply_facts
from specs.fold.engine import Fold
from specs.kube import names
from specs.listener import poller_rules
from specs.status import outage, ready
from tests.simulation import __main__ as simulate
from tests.simulation import promise, run, weather
from tests.world import safety, whole
from workers.process import lookout
from workers.worker.handlers import executor, runners, scale_sets

MOST_SEEDS = 400


def favour(monkeypatch, move):
    """Every seed may then make the move that the bug needs, which only shortens the search."""
    monkeypatch.setattr(run, "EVERYDAY", (*run.EVERYDAY, move))


def deregistration_ignores_a_running_job(monkeypatch):
    def deregister(task, command):
        try:
            runners.deregister(task, command)
        except CallFailed as failed:
            if failed.cause != "job_still_running":
                raise
        task.result = RunnerDeregistered()

    monkeypatch.setitem(executor.HANDLERS, c.DeregisterRunner, deregister)


def pods_are_not_counted(monkeypatch):
    count, initialize = Counts.count, Load.__init__

    def without_a_ceiling(load, state, counts):
        initialize(load, state, counts)
        load.shortfall += load.capacity == load.maximum > 0

    monkeypatch.setattr(
        Counts, "count", lambda counts, tag, *owner: 0 if tag == Tag.POD else count(counts, tag, *owner)
    )
    monkeypatch.setattr(Load, "__init__", without_a_ceiling)


def a_lost_pod_is_built_again(monkeypatch):
    favour(monkeypatch, "hit_pod")
    bodies, look = {}, executor.HANDLERS[c.Look]

    def create_pod(task, command):
        bodies[command.name] = task.body
        runners.create_pod(task, command)

    def look_or_rebuild(task, command):
        look(task, command)
        if not task.seen and (body := bodies.pop(command.refs[0].name, None)):
            task.cluster.create("Pod", body["metadata"]["namespace"], body)

    monkeypatch.setitem(executor.HANDLERS, c.CreatePod, create_pod)
    monkeypatch.setitem(executor.HANDLERS, c.Look, look_or_rebuild)


def a_rename_registers_anew(monkeypatch):
    favour(monkeypatch, "edit_name")

    def rename(task, command):
        scale_sets.register(task, c.RegisterScaleSet(command.access, command.name))

    monkeypatch.setitem(executor.HANDLERS, c.RenameScaleSet, rename)


def a_duplicate_deletes_the_original(monkeypatch):
    favour(monkeypatch, "duplicate")

    def delete(task, command):
        task.connections.client(command.access).delete_scale_set(command.scale_set_id)

    monkeypatch.setitem(executor.HANDLERS, c.DeleteScaleSet, delete)


def a_failing_session_is_kept(monkeypatch):
    favour(monkeypatch, "break_session")
    monkeypatch.setattr(poller_rules, "FAILURES_TO_REPLACE", 10**9)


def runners_are_never_deregistered(monkeypatch):
    monkeypatch.setitem(executor.HANDLERS, c.DeregisterRunner, lambda task, command: None)


def the_scale_set_is_never_deleted(monkeypatch):
    monkeypatch.setitem(executor.HANDLERS, c.DeleteScaleSet, lambda task, command: None)


def ready_hides_a_bad_spec(monkeypatch):
    kept = tuple(each for each in ready._RANKED if each is not ready._spec_held_back)
    monkeypatch.setattr(ready, "_RANKED", kept)


def a_stall_goes_unsaid(monkeypatch):
    favour(monkeypatch, "hang_for_long")
    monkeypatch.setattr(ready, "_RANKED", tuple(each for each in ready._RANKED if each is not ready._stalled))


def a_lookout_tells_no_set(monkeypatch):
    favour(monkeypatch, "stay_dead")
    monkeypatch.setattr(lookout, "outage_patch", lambda *_: None)


def a_lookout_leaves_ready_true(monkeypatch):
    favour(monkeypatch, "stay_dead")

    def still_true(*arguments):
        if patch := outage.outage_patch(*arguments):
            patch["status"]["conditions"][0]["status"] = "True"
        return patch

    monkeypatch.setattr(lookout, "outage_patch", still_true)


def a_lookout_names_the_wrong_part(monkeypatch):
    favour(monkeypatch, "stay_dead")
    unavailable = outage.unavailable
    monkeypatch.setattr(outage, "unavailable", lambda missing: unavailable((outage.Part.REDIS,)))


def an_undone_write_is_repeated_at_once(monkeypatch):
    favour(monkeypatch, "rewrite_objects")
    monkeypatch.setattr(apply_facts, "count_write", lambda state, write: None)


def a_set_ignores_its_pool(monkeypatch):
    monkeypatch.setattr(weather, "POOL_SHARE", 1.0)
    monkeypatch.setattr(demand, "places_left", lambda state: names.UNBOUNDED)


def canaries_never_rest(monkeypatch):
    monkeypatch.setattr(weather, "SHORT_DEADLINES", Deadlines(canary_interval=500))


def timers_wake_no_runner(monkeypatch):
    monkeypatch.setattr(Fold, "_wake_runners", lambda fold: fold._deadlines.clear())


def names_come_from_outside_the_log(monkeypatch):
    counter, generated_name = itertools.count(), names.generated_name
    monkeypatch.setattr(
        names, "generated_name", lambda prefix, seed: generated_name(prefix, str(next(counter)))
    )


BUGS = {
    deregistration_ignores_a_running_job: safety.BUSY_RUNNER,
    pods_are_not_counted: safety.OVER_MAXIMUM,
    a_lost_pod_is_built_again: safety.JIT_REUSED,
    a_rename_registers_anew: safety.SECOND_REGISTRATION,
    a_duplicate_deletes_the_original: safety.TAKEN_OVER,
    a_failing_session_is_kept: run.NOT_LIVE,
    runners_are_never_deregistered: safety.EARLY_RELEASE,
    the_scale_set_is_never_deleted: run.LEAK,
    ready_hides_a_bad_spec: run.NOT_LIVE,
    a_stall_goes_unsaid: promise.SERVING_IN_VAIN,
    a_lookout_tells_no_set: promise.OUTAGE_UNSAID,
    a_lookout_leaves_ready_true: promise.SERVING_IN_VAIN,
    a_lookout_names_the_wrong_part: promise.OUTAGE_UNSAID,
    an_undone_write_is_repeated_at_once: promise.ENDLESS_WRITES,
    a_set_ignores_its_pool: safety.OVER_POOL,
    canaries_never_rest: run.NOT_QUIET,
    timers_wake_no_runner: safety.COLD_FOLD_DIFFERS,
    names_come_from_outside_the_log: safety.REPLAY_DIFFERS,
}


def first_failure(rule):
    failures = filter(None, map(run.run_seed, range(MOST_SEEDS)))
    return next((failed for failed in failures if failed.rule == rule), None)


# These take the most seeds to find.
_SLOW = dict.fromkeys((an_undone_write_is_repeated_at_once, canaries_never_rest), pytest.mark.slow)


@pytest.mark.parametrize("plant", [pytest.param(each, marks=_SLOW.get(each, ())) for each in BUGS])
def test_a_planted_bug_is_caught(monkeypatch, plant):
    plant(monkeypatch)
    if BUGS[plant] != safety.REPLAY_DIFFERS:  # that check is a third of a seed's cost
        monkeypatch.setattr(whole, "replay_difference", lambda stream: "")
    assert first_failure(BUGS[plant])


def test_a_failure_prints_its_seed_and_writes_a_log_that_replays(monkeypatch, tmp_path):
    the_scale_set_is_never_deleted(monkeypatch)
    monkeypatch.setattr(simulate, "prepare_process", lambda: None)
    seed = first_failure(run.LEAK).seed
    result = CliRunner().invoke(
        simulate.main, ["--first", str(seed), "--seeds", "1", "--logs", str(tmp_path)]
    )
    log = tmp_path / f"seed-{seed}-ci.jsonl"
    assert result.exit_code == 1
    assert f"seed {seed}: leak: scale set" in result.output
    assert f"arcfold replay {log}" in result.output
    replay = subprocess.run(
        [sys.executable, "-m", "arcfold", "replay", log, "--verify"], capture_output=True, text=True
    )
    assert replay.returncode == 0, replay.stdout + replay.stderr
