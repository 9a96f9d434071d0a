import subprocess

import pytest

from tests.e2e.arc_objects import ERAS, LeftByArc
from tests.e2e.harness import SCRIPTS, eventually

pytestmark = pytest.mark.cluster


@pytest.fixture
def arc(stage):
    arc = LeftByArc(stage, ERAS["0.14.2"])
    arc.runner_set = arc.add_runner_set()
    arc.add_listener(arc.runner_set)
    arc.session.last_seen = 0  # its listener has died, so the session has lapsed
    return arc


def cleanup(stage, *arguments, answer=""):
    argv, env = [SCRIPTS / "arcfold", "cleanup", *arguments], stage.environment(REDIS_URL=None)
    return subprocess.run(argv, env=env, input=answer, capture_output=True, text=True, timeout=120)


def is_gone(arc):
    release = arc.release
    left = release.remaining or release.runner_sets or release.listeners or release.runners or release.pods
    return not (left or release.jit_secrets or arc.remaining_listener_parts())


def remove_finalizers(stage, kind, name):
    stage.cluster.patch(kind, stage.namespace, name, {"metadata": {"finalizers": None}})


@pytest.mark.slow
def test_it_refuses_a_live_set_shows_its_plan_and_changes_nothing_unless_told_to(stage, arc):
    key = arc.release.key
    arc.add_runner(arc.runner_set)
    live = cleanup(stage, key, "--yes")
    assert (live.returncode, live.stdout) == (1, "")
    assert "is not being deleted" in live.stderr

    arc.release.uninstall()
    before = arc.release.remaining, arc.release.runners
    unanswered = cleanup(stage, key)
    assert unanswered.returncode == 1
    assert "--yes" in unanswered.stderr
    assert f"Delete scale set {arc.id} at {stage.github.config_url()}" in unanswered.stdout
    assert (arc.release.remaining, arc.release.runners) == before

    agreed = cleanup(stage, key, answer="y\n")
    assert agreed.returncode == 0, agreed.stderr
    eventually(lambda: is_gone(arc))
    assert (stage.github.scale_sets(), stage.github.runners()) == ([], [])
    assert "Nothing of" in cleanup(stage, key).stdout


def test_it_waits_for_jobs_even_one_that_nobody_recorded(stage, arc):
    jobs = [arc.start_job(arc.runner_set), arc.start_job(arc.runner_set, recorded=False)]
    arc.add_runner(arc.runner_set)
    stage.github.forget_session(arc.name)  # as ARC's listener does when it stops
    arc.release.uninstall()

    process = stage.start("cleanup", arc.release.key, "--yes", REDIS_URL=None, ARCFOLD_NAMESPACE="elsewhere")
    eventually(lambda: "Waiting for 2 running job" in process.log and len(arc.release.pods) == 2)
    for job in jobs:
        stage.github.finish_job(job)

    assert process.popen.wait(60) == 0
    eventually(lambda: is_gone(arc))
    assert ({job.result for job in jobs}, stage.github.scale_sets()) == ({"succeeded"}, [])


def test_without_credentials_a_runner_is_removed_only_on_the_word_of_the_user(stage, arc):
    runner = arc.add_runner(arc.runner_set)
    arc.release.uninstall()
    remove_finalizers(stage, "Secret", "linux-gha-rs-github-secret")

    careful = cleanup(stage, arc.release.key, "--yes")
    assert careful.returncode == 1
    assert runner in careful.stderr
    assert "--assume-idle" in careful.stderr
    assert ["deletionTimestamp" in pod["metadata"] for pod in arc.release.pods] == [False]

    told = cleanup(stage, arc.release.key, "--yes", "--assume-idle")
    assert told.returncode == 0, told.stderr
    assert "Warning: " in told.stdout
    eventually(lambda: is_gone(arc))


def test_it_clears_what_a_finalizer_removed_by_hand_has_stranded(stage, arc):
    arc.add_runner(arc.runner_set)
    neighbour = stage.install("neighbour")
    neighbour.uninstall()
    arc.release.uninstall()
    remove_finalizers(stage, "AutoscalingRunnerSet", "linux")

    result = cleanup(stage, arc.release.key, "--yes")

    assert result.returncode == 0, result.stderr
    eventually(lambda: is_gone(arc))
    assert stage.github.runners() == []
    assert len(neighbour.remaining) == len(neighbour.objects) - 1


def test_it_names_what_it_cannot_get_past(stage, arc):
    ours = arc.release.object["metadata"]["finalizers"]
    patch = {"metadata": {"finalizers": [*ours, "example.com/backup"]}}
    stage.cluster.patch("AutoscalingRunnerSet", stage.namespace, "linux", patch)
    arc.release.uninstall()

    with stage.github.inject("delete_scale_set", status=503):
        outage = cleanup(stage, arc.release.key, "--yes", "--patience=1s")
    foreign = cleanup(stage, arc.release.key, "--yes")

    assert (outage.returncode, foreign.returncode) == (1, 1)
    assert "makes no progress" in outage.stderr
    assert "example.com/backup" in foreign.stderr
    assert arc.release.object["metadata"]["finalizers"] == ["example.com/backup"]
