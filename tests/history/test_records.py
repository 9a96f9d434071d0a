"""What the worker records of each job."""

import msgspec
import pytest

from arcfold.replay.redact import Redactor
from events.history import Gap, Intake, IntakeChanged
from events.jobs import Job
from specs.history.story import Story
from tests.history.support import as_json, recorded
from tests.replay.recording import exported
from tests.world import NAMESPACE, fates

REQUESTS = {"requests": {"cpu": "1500m", "memory": "2Gi"}, "limits": {"nvidia.com/gpu": 1}}


def only_record(world):
    world.until(lambda: recorded(world), within=2000)
    world.run(200)
    [record] = recorded(world)
    assert sum(record["waitByCause"].values()) == pytest.approx(record["waitSeconds"], abs=0.01)
    return record


def test_a_record_has_the_job_its_runner_and_githubs_times(world):
    container = {"name": "runner", "image": "runner:1", "resources": REQUESTS}
    ci = world.serve(spec={"template": {"spec": {"containers": [container]}}})
    [job] = ci.queue(duration_s=90, name="build", repository="octo/app", result="failed")
    record = only_record(world)
    assert (record["id"], record["name"], record["repository"]) == (job.id, "build", "octo/app")
    assert (record["set"], record["runner"], record["result"]) == (ci.name, job.runner_name, "failed")
    assert record["requests"] == {"cpu": 1.5, "memoryMiB": 2048, "gpu": 1}
    assert record["runSeconds"] == pytest.approx(90, abs=0.1)
    assert record["waitSeconds"] == pytest.approx(job.started_at - job.queued_at, abs=0.1)
    assert record["node"] and record["workflow"].endswith(".yml") and not record["lost"]
    assert [bool(each) for each in record["github"].values()] == [False, True, True, True]
    assert len(record["assignments"]) == 1


@pytest.mark.parametrize(
    ("cause", "fate"),
    [("noNode", fates.Unschedulable()), ("imagePull", fates.ImagePullError()), ("backOff", fates.Crash())],
)
def test_a_wait_is_put_down_to_its_cause(world, cause, fate):
    ci = world.serve(annotations={"arcfold/start-timeout": "100s"})
    with world.kubelet.set_fate(fate):
        ci.queue()
        world.run(90)
    record = only_record(world)
    assert record["waitByCause"][cause] > 0.6 * record["waitSeconds"] > 50


def test_a_wait_for_quota(world):
    ci = world.serve()
    world.cluster.pod_quota[NAMESPACE] = 0
    ci.queue()
    world.run(90)
    del world.cluster.pod_quota[NAMESPACE]
    assert only_record(world)["waitByCause"]["quota"] > 85


def test_a_wait_behind_the_maximum_is_githubs_and_the_set_was_full(make_world):
    world = make_world(generation="pipelines")  # which says when it queued a job
    ci = world.serve(max_runners=1)
    world.until_done(ci.queue(2, duration_s=100), within=400)
    world.run(5)
    assert recorded(world)[1]["waitByCause"]["github"] > 100
    intakes = [each.intake for each in world.worker.history if isinstance(each, IntakeChanged)]
    assert Intake.FULL in intakes and intakes[-1] is Intake.OPEN


def test_a_job_that_is_assigned_four_times_has_one_record(world):
    ci = world.serve(annotations={"arcfold/capacity": "fixed"})
    world.kubelet.set_fate(fates.ImagePullError())
    ci.queue()
    record = only_record(world)
    assert len(record["assignments"]) == 4
    assert record["waitSeconds"] == pytest.approx(1200, abs=5)
    assert record["runner"] is None and record["trouble"].startswith("PodsNotStarting")


def test_a_lost_job_says_why_and_ends_with_its_runner(world):
    ci = world.serve()
    [job] = jobs = ci.queue(duration_s=None)
    world.until_running(jobs)
    world.run(40)
    world.kubelet.oom_kill(ci.pod_of(job))
    record = only_record(world)
    world.run(1000)
    assert record["lost"] and "OOMKilled" in record["lostBecause"]
    assert record["runSeconds"] == pytest.approx(40, abs=2)
    assert len(recorded(world)) == 1


@pytest.mark.parametrize("mishap", ["crash_worker", "crash_listener", "lose_log"])
def test_each_job_is_recorded_once_across(world, mishap):
    ci = world.serve()
    jobs = ci.queue(3, duration_s=2) + ci.queue(3, duration_s=200)
    world.until_done(jobs[:3])
    world.run(10)
    getattr(world, mishap)()
    world.until_done(jobs, within=400)
    world.run(200)
    assert sorted(each["id"] for each in recorded(world)) == sorted(job.id for job in jobs)
    assert [round(each["runSeconds"]) for each in recorded(world)] == [2, 2, 2, 200, 200, 200]
    assert any(isinstance(each, Gap) for each in world.worker.history) == (mishap == "lose_log")


def test_the_last_job_of_a_deleted_set_is_recorded(world):
    ci = world.serve()
    world.until_running(ci.queue(duration_s=30))
    ci.delete()
    ci.until_gone(within=200)
    assert only_record(world)["runSeconds"] == pytest.approx(30, abs=2)


@pytest.mark.parametrize("since", [None, "+30s"])
def test_an_export_gives_the_same_records(world, since):
    ci = world.serve(min_runners=1)
    world.until_done(ci.queue(4, duration_s=60), within=200)
    world.run(30)
    derived = as_json("jobs", "-f", "-", stdin=exported(ci, world, since=since))["jobs"]
    assert len(derived) == 4
    assert sorted(derived, key=str) == sorted(recorded(world), key=str)


def test_redaction_reaches_a_pods_last_words_in_a_job_that_is_not_recorded_yet():
    words = "cannot log in with s3cret-value"
    story = msgspec.to_builtins(Story(Job("j"), 1.0, ending=words, lost=words, trouble=words))
    redactor = Redactor(NAMESPACE, "ci")
    redactor.learn({"env": [{"name": "TOKEN", "value": "s3cret-value"}]})
    redactor.prepare()
    masked = str(redactor.mask(story))
    assert masked.count("cannot log in") == 3 and "s3cret" not in masked
