import pytest

from events.facts import Configured
from tests.e2e.faults import QUICK, Burst, epochs, logged, other_version, says
from tests.e2e.harness import all_run, all_succeed, eventually

pytestmark = pytest.mark.cluster

ACTIVE = "this watcher is now the active one"


def test_several_of_each_role_share_the_sets_and_stand_in_for_each_other(stage):
    counts = {"watch": 2, "listen": 2, "work": 3}
    # With the default lease, so that a busy machine alone deposes nobody.
    roles = {role: [stage.start(role, *QUICK[1:]) for _ in range(count)] for role, count in counts.items()}
    for process in roles["listen"] + roles["work"]:
        says(process, "has started")
    bursts = [Burst(stage, name) for name in ("first", "second")]
    for burst in bursts:
        burst.get_going()
    sessions = {each.id for each in stage.github.sessions()}

    next(each for each in roles["watch"] if ACTIVE in each.log).kill()
    next(each for each in roles["listen"] if "the session is open" in each.log).kill()
    next(each for each in roles["work"] if " -> " in each.log).kill()

    for burst in bursts:
        burst.goes_on()
    for burst in bursts:
        burst.ends_well()
        assert len(epochs(stage.box.redis_url, burst.release.key)) == 1
    assert {each.id for each in stage.github.sessions()} == sessions and len(sessions) == len(bursts)
    assert all(ACTIVE in each.log for each in roles["watch"])


def test_a_set_whose_calls_hang_delays_no_other(stage):
    stage.start()
    slow, other = stage.install("slow"), stage.install("other")
    with stage.github.inject("generate_jit_config", hang=True, scale_set="slow") as fault:
        held = slow.queue(10)
        eventually(lambda: fault.hits >= 8)

        other.serve(3)

        assert {job.state for job in held} == {"assigned"}
    all_succeed(held)


@pytest.mark.slow
def test_a_small_set_does_not_wait_for_the_burst_of_a_huge_one(stage):
    stage.start()
    huge, small = stage.install("huge"), stage.install("small")
    small.says("Serving")
    many = huge.queue(300, duration_s=None)
    all_run(many[:20])

    [job] = small.serve()

    all_run(many, within=180)
    assert job.started_at < max(each.started_at for each in many)
    for each in many:
        stage.github.finish_job(each)
    eventually(lambda: not huge.leftovers, within=120, every=1)


@pytest.mark.slow
def test_a_rolling_upgrade_and_its_rollback_lose_no_job_and_keep_the_earlier_epochs(stage, tmp_path):
    url, upgrade = stage.box.redis_url, other_version(tmp_path / "next", "RELEASE = 'next'\n")
    running = stage.start_roles(*QUICK)
    burst = Burst(stage)
    key = burst.release.key

    def roll(**source):
        """Both versions are live while jobs run, and then the earlier one leaves."""
        begun = len(epochs(url, key))
        fresh = stage.start_roles(*QUICK, **source)
        says(fresh["work"], "has started")
        eventually(lambda: burst.get_going() or len(epochs(url, key)) > begun)
        burst.get_going()
        assert [process.stop() for process in running.values()] == [0, 0, 0]
        burst.goes_on()
        return fresh

    running = roll(PYTHONPATH=upgrade)
    running = roll()
    settled = epochs(url, key)
    burst.goes_on()
    burst.ends_well()

    assert epochs(url, key) == settled
    assert {each.why for each in settled[1:]} == {"the machines changed"}
    first, second, *_, last = (each.fingerprint for each in logged(url, key, Configured))
    assert first == last != second
    exported = stage.arcfold("export", key)
    assert exported.returncode == 0 and all(each.epoch in exported.stdout for each in settled)
