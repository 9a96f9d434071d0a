"""The job history, as the installed commands show it."""

import json

import pytest

from sandbox.kubelet import fates
from tests.e2e.faults import QUICK, epochs
from tests.e2e.harness import all_run, all_succeed, eventually

pytestmark = pytest.mark.cluster


def answer(stage, *arguments, code=0):
    result = stage.arcfold(*arguments, "-o", "json")
    assert result.returncode == code, result.stdout + result.stderr
    return json.loads(result.stdout)


def logged_jobs(stage):
    lines = (line for each in stage.processes for line in each.log.splitlines(keepends=True))
    return [json.loads(line) for line in lines if '"event":"job"' in line and line.endswith("\n")]


def until_recorded(stage, jobs):
    eventually(lambda: {job.id for job in jobs} <= {each["id"] for each in logged_jobs(stage)})


def url_of(job):
    return f"https://github.com/{job.repository}/actions/runs/{9_000_000_000 + job.request_id}"


def has_a_job(release):
    return any(each.get("status", {}).get("jobId") for each in release.runners)


@pytest.mark.slow
def test_each_job_has_one_record_after_a_restart_an_epoch_and_the_sets_deletion(stage):
    roles = stage.start_roles(*QUICK)
    release = stage.install(min_runners=1, max_runners=3)
    jobs = release.serve(3)
    until_recorded(stage, jobs)
    eventually(lambda: not has_a_job(release))
    [long] = release.queue(duration_s=None, name="nightly")
    all_run([long])
    eventually(lambda: has_a_job(release))
    [story] = answer(stage, "explain", url_of(long))["stories"]
    assert story["state"] == "running"
    assert any(long.runner_name in each["text"] for each in story["story"])

    roles["work"].kill()
    jobs += release.queue(2)
    stage.start("work", *QUICK)
    all_succeed(jobs)
    until_recorded(stage, jobs)

    url = stage.box.redis.url
    before = epochs(url, release.key)
    stage.box.redis.stop()
    stage.box.redis.start()
    jobs += release.serve(2)
    assert epochs(url, release.key) != before

    release.uninstall()
    stage.github.finish_job(long)
    until_recorded(stage, [*jobs, long])
    eventually(lambda: not release.object)

    records = answer(stage, "jobs", release.key)["jobs"]
    assert sorted(each["id"] for each in records) == sorted(job.id for job in [*jobs, long])
    lines = sorted(logged_jobs(stage), key=lambda each: each["id"])
    for line, record in zip(lines, sorted(records, key=lambda each: each["id"]), strict=True):
        assert record.items() <= line.items()
    [row] = answer(stage, "usage", "--by", "set")["usage"]
    assert (row["set"], row["jobs"], row["failures"]) == (release.key, 8, 0)
    assert row["runnerMinutes"] == pytest.approx(sum(each["runSeconds"] for each in records) / 60, abs=0.001)
    assert row["idleMinutes"] > 0

    stage.box.redis.client().delete(f"arcfold:log:{release.key}")
    assert answer(stage, "explain", jobs[0].id)["stories"][0]["state"] == "completed (succeeded)"


def test_reports_state_the_gap_after_a_flush(stage):
    stage.start_roles(*QUICK)
    release = stage.install()
    [forgotten] = release.serve()
    until_recorded(stage, [forgotten])
    eventually(lambda: not release.leftovers)
    release.says("Serving")
    assert answer(stage, "jobs")["gaps"] == []

    stage.box.redis.flush()
    [kept] = release.serve()
    until_recorded(stage, [kept])
    found = answer(stage, "jobs")
    assert [each["id"] for each in found["jobs"]] == [kept.id]
    assert [each["set"] for each in found["gaps"]] == [release.key]
    assert "There is a gap before" in stage.arcfold("usage").stdout
    assert "There is a gap before" in answer(stage, "explain", url_of(forgotten), code=2)["message"]
    told = answer(stage, "explain", kept.id)["stories"][0]["story"]
    assert any(each["text"].startswith("It waited") for each in told)


def test_the_url_of_a_job_that_waits_tells_why(stage):
    stage.start_roles(*QUICK)
    release = stage.install()
    stage.kubelet.set_fate(fates.Unschedulable())
    [job] = release.queue()
    eventually(lambda: stage.arcfold("explain", url_of(job)).returncode == 1)
    [story] = answer(stage, "explain", url_of(job), code=1)["stories"]
    assert story["state"] == "waiting for a runner" and "Unschedulable" in str(story["problems"])
