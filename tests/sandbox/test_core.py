import pytest

from sandbox.github.core import Core
from sandbox.github.model import RunnerEnd, ServiceError
from tests.sandbox.support import Clock


class Bench:
    """A core with one scale set and its session."""

    def __init__(self, generation="broker", seed=0):
        self.clock = Clock()
        self.core = Core(self.clock, generation, seed=seed)
        self.settings = self.core.world.settings
        self.scope = self.core.scope()
        self.scale_set = self.scope.create_scale_set("linux", labels=["linux", "gpu"])
        self.session = self.scope.create_session(self.scale_set.id, "test")
        self.ends = []

    def advance(self, seconds):
        self.clock.time += seconds
        self.core.timers.run_due()

    def drain(self, capacity=100):
        kinds = []
        while message := self.scope.poll(self.session, capacity=capacity):
            kinds += [entry.kind for entry in message.entries]
            self.scope.acknowledge(self.session, message.id)
        return kinds

    def runner(self, name="runner"):
        runner = self.scope.register_runner(self.scale_set.id, name)
        self.core.connect_runner(self.core.claim_jit_config(runner.jit_config), self.ends.append)
        return runner

    def running_job(self, duration_s=None):
        job = self.core.queue_job("linux", duration_s=duration_s)
        runner = self.runner()
        self.drain()
        return job, runner


@pytest.fixture
def bench():
    return Bench()


def refusal(call, *arguments):
    with pytest.raises(ServiceError) as raised:
        call(*arguments)
    return raised.value.status, raised.value.type_name


def test_a_job_runs_and_takes_its_runner_with_it(bench):
    job = bench.core.queue_job("linux", duration_s=10)
    assert bench.drain() == ["JobAssigned"]
    bench.runner()
    assert bench.drain() == ["JobStarted"]
    bench.advance(10)
    assert bench.drain() == ["JobCompleted"]
    assert (job.state, job.result, job.runner_name) == ("completed", "succeeded", "runner")
    assert bench.ends == [RunnerEnd.JOB_FINISHED]
    assert not bench.scope.runners
    assert bench.scale_set.statistics.assigned_jobs == 0


def test_pipelines_assigns_only_what_is_acquired():
    bench = Bench("pipelines")
    job, cancelled = bench.core.queue_job("linux"), bench.core.queue_job("linux")
    assert bench.drain() == ["JobAvailable"] * 2
    assert bench.scale_set.statistics.assigned_jobs == 0
    bench.core.cancel_job(cancelled)
    assert bench.scope.acquire_jobs(bench.session, [job.request_id, cancelled.request_id]) == [job.request_id]
    assert bench.drain() == ["JobAssigned"]


def test_capacity_bounds_assigned_jobs_and_frees_as_they_end(bench):
    jobs = [bench.core.queue_job("linux") for _ in range(3)]
    assert bench.drain(capacity=0) == []
    assert bench.drain(capacity=2) == ["JobAssigned"] * 2
    bench.core.cancel_job(jobs[0])
    assert [job.state for job in jobs] == ["completed", "assigned", "assigned"]


def test_a_job_needs_all_of_its_labels_in_its_own_scope(bench):
    jobs = [
        bench.core.queue_job(["GPU", "linux"]),
        bench.core.queue_job(["linux", "arm"]),
        bench.core.queue_job("linux", scope="example-org/repo"),
    ]
    bench.drain()
    assert [job.state for job in jobs] == ["assigned", "queued", "queued"]


def test_messages_hold_fifty_entries_and_return_until_acknowledged(bench):
    for _ in range(60):
        bench.core.queue_job("linux")
    first = bench.scope.poll(bench.session, capacity=100)
    second = bench.scope.poll(bench.session, cursor=first.id)
    assert (len(first.entries), len(second.entries)) == (50, 10)
    bench.scope.delete_session(bench.scale_set.id, bench.session.id)
    successor = bench.scope.create_session(bench.scale_set.id, "successor")
    assert bench.scope.poll(successor) == first
    bench.scope.acknowledge(successor, first.id)
    assert bench.scope.poll(successor) == second


def test_a_silent_session_blocks_another_for_ninety_seconds(bench):
    bench.advance(89)
    conflict = refusal(bench.scope.create_session, bench.scale_set.id, "second")
    assert conflict == (409, "RunnerScaleSetSessionConflictException")
    bench.advance(1)
    assert bench.scope.create_session(bench.scale_set.id, "second").current
    assert refusal(bench.scope.poll, bench.session)[0] == 401


def test_a_held_session_never_lapses(bench):
    bench.scope.hold_session(bench.scale_set, "other")
    bench.advance(10_000)
    assert refusal(bench.scope.create_session, bench.scale_set.id, "test")[0] == 409


def test_a_busy_runner_and_its_scale_set_cannot_be_removed(bench):
    _, runner = bench.running_job()
    assert refusal(bench.scope.remove_runner, runner.id) == (400, "JobStillRunningException")
    assert refusal(bench.scope.delete_scale_set, bench.scale_set.id) == (400, "JobStillRunningException")


def test_names_are_unique(bench):
    bench.runner()
    assert refusal(bench.scope.register_runner, bench.scale_set.id, "Runner") == (409, "AgentExistsException")
    assert refusal(bench.scope.create_scale_set, "LINUX") == (400, "RunnerScaleSetExistsException")
    assert bench.scope.create_scale_set("linux", bench.scope.add_group("other").id).id == 2


def test_a_lost_scale_set_takes_its_runners_and_leaves_waiting_jobs_to_its_successor(bench):
    running, _ = bench.running_job()
    waiting = bench.core.queue_job("linux")
    bench.scope.delete_scale_set(bench.scale_set.id, force=True)
    assert (running.result, waiting.state, bench.scope.runners) == ("failed", "queued", {})
    successor = bench.scope.create_scale_set("linux")
    bench.scope.poll(bench.scope.create_session(successor.id, "test"), capacity=1)
    assert waiting.scale_set is successor


def test_a_job_that_no_runner_takes_is_reassigned_three_times(bench):
    job = bench.core.queue_job("linux")
    bench.drain()
    for _ in range(3):
        bench.advance(bench.settings.reassign_after_s)
        assert bench.drain() == ["JobCompleted", "JobAssigned"]
    bench.advance(bench.settings.reassign_after_s)
    assert bench.drain() == ["JobCompleted"]
    assert job.result == "failed"


@pytest.mark.parametrize(("pod_deleted", "violations"), [(True, ["busy-runner-killed"]), (False, [])])
def test_the_job_of_a_killed_runner_fails_later(bench, pod_deleted, violations):
    job, runner = bench.running_job(duration_s=5)
    bench.core.disconnect_runner(runner, pod_deleted=pod_deleted)
    bench.advance(bench.settings.lost_job_fails_after_s - 1)
    assert (job.state, runner.busy) == ("running", True)
    bench.advance(1)
    assert (job.result, runner.registered) == ("failed", False)
    assert [violation.kind for violation in bench.core.world.violations] == violations


def test_an_offline_runner_gets_no_job(bench):
    bench.core.disconnect_runner(bench.runner())
    bench.core.queue_job("linux")
    assert bench.drain() == ["JobAssigned"]


def test_a_jit_config_serves_once(bench):
    assert bench.core.claim_jit_config(bench.runner().jit_config) is None
    assert [violation.kind for violation in bench.core.world.violations] == ["jit-config-reused"]


def test_late_messages_bring_late_statistics(bench):
    bench.settings.completed_message_delay_s, bench.settings.started_message_delay_s = 5, 10
    job, _ = bench.running_job()
    bench.core.finish_job(job)
    assert (bench.drain(), bench.scale_set.statistics.assigned_jobs) == ([], 1)
    bench.advance(10)
    assert (bench.drain(), bench.scale_set.statistics.assigned_jobs) == (["JobCompleted", "JobStarted"], 0)


@pytest.mark.parametrize(("skew", "reported"), [(3, 4), (-5, 0)])
def test_skewed_statistics_are_announced(bench, skew, reported):
    bench.running_job()
    bench.scope.skew_statistics(bench.scale_set, skew)
    assert bench.scope.poll(bench.session).entries == ()
    assert bench.scale_set.statistics.assigned_jobs == reported


@pytest.mark.parametrize(("changes", "labels"), [(False, ("linux", "gpu")), (True, ("arm",))])
def test_whether_a_patch_changes_labels_is_a_setting(bench, changes, labels):
    bench.settings.patch_changes_labels = changes
    assert bench.scope.update_scale_set(bench.scale_set.id, labels=["arm"]).labels == labels


def test_the_seed_decides_every_id():
    def ids(seed):
        bench = Bench(seed=seed)
        job, runner = bench.running_job()
        return bench.session.id, job.id, runner.jit_config

    assert ids(1) == ids(1)
    assert not set(ids(1)) & set(ids(2))
