import json

import pytest

from arcfold.replay import jobs
from tests.replay.record_examples import play
from tests.replay.recording import exported
from tests.replay.support import START, data_of, example, replay


def jobs_of(log, *options):
    return {each["name"]: each for each in data_of(log, *options)["jobs"]}


def waiting_at(data, seconds):
    return [point for point in data["points"] if point[0] <= START + seconds][-1][1]


def test_a_job_has_its_whole_wait_and_the_causes(log):
    job = jobs_of(log)["job-5"]
    assert job["wait"] == pytest.approx(70.7, abs=0.05)
    assert job["started"] - job["assigned"] == pytest.approx(job["wait"], abs=0.01)
    assert max(job["causes"], key=job["causes"].get) == "backOff"
    assert (job["state"], job["run"], job["runner"]) == ("succeeded", "9000000005", "linux-runner-k64d7")


def test_a_job_that_still_waits_is_there(log):
    job = jobs_of(log, "--until", "+80s")["job-5"]
    assert (job["state"], job["started"], job["ended"]) == ("waiting", None, None)
    assert job["wait"] == pytest.approx(48.5, abs=0.05)


def test_a_cut_does_not_shorten_a_wait(incident, log):
    world, ci = incident
    for found in (jobs_of(log, "--since", "+60s"), jobs_of(exported(ci, world, since="+60s"))):
        assert found["job-5"] == jobs_of(log)["job-5"]
        assert "job-1" not in found


def test_the_options_choose_the_jobs(log):
    assert list(jobs_of(log, "--job", "9000000005", "--until", "+80s")) == ["job-5"]
    assert list(jobs_of(log, "--resource", "linux-runner-k64d7")) == ["job-5"]


def test_jobs_that_waited_long_are_kept_when_there_are_too_many(log, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_JOBS", 2)
    data = data_of(log)
    assert ([each["wait"] > 50 for each in data["jobs"]], data["jobsLeftOut"]) == (
        [False] * 2 + [True] * 2,
        5,
    )


def test_jobs_go_on_waiting_while_the_set_has_no_session():
    world, ci = play("deprecated-runner")
    for log in (example("deprecated-runner"), exported(ci, world, since="+2m")):
        assert [waiting_at(data_of(log), seconds) for seconds in (180, 380, 400)] == [2, 2, 0]
        state = json.loads(replay(log, "--at", "08:03", "-o", "json").stdout)
        assert state["counts"]["waiting"] == 2
        assert [each["name"] for each in state["waitingJobs"]] == ["job-2", "job-3"]
        text = replay(log, "--at", "08:03").stdout
        assert "Jobs: 2 waiting" in text
        assert any('"job-2"' in line and "2m35s" in line for line in text.splitlines())
