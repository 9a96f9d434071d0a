"""The four incidents that ARC's users reported: in each, jobs queued or a deletion hung without a word."""

import time

import pytest

from sandbox.kubelet import fates
from sandbox.manifests import RUNNER_IMAGE
from tests.e2e.harness import HOME, SCOPE, all_run, all_succeed, eventually
from tests.e2e.rig import (
    calls,
    deadlines,
    events,
    gaps,
    holds_for,
    names,
    row,
    rows,  # noqa: F401
    start_job,
    warm,
    with_image,
)

pytestmark = pytest.mark.cluster

NEW_IMAGE = "example.invalid/actions-runner:new"
SECRET = "github-credentials"


# Phantom runners


def crash_at_start(stage):
    rule = stage.kubelet.set_fate(fates.Crash(3, "no space left on device"), namespace=stage.namespace)
    return {}, "RunnersFailing", ("exited with code 3", "no space left on device", RUNNER_IMAGE), rule.clear


def refused_by_admission(stage):
    def enforce(level):
        labels = {"pod-security.kubernetes.io/enforce": level}
        stage.cluster.patch("Namespace", None, stage.namespace, {"metadata": {"labels": labels}})

    enforce("restricted")
    return {}, "PodsRefused", ("violates PodSecurity",), lambda: enforce(None)


def missing_service_account(stage):
    about = {"name": "builder", "namespace": stage.namespace}
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": about}
    spec = {"template": {"spec": {"serviceAccountName": "builder"}}}
    return spec, "PodsRefused", ('"builder" not found',), lambda: stage.cluster.create(account)


def await_probes(stage, count):
    """The registrations of the next few probes. The first is left out, as it may be a straggler."""
    before = len(calls(stage, "generate_jit_config")) + 1
    eventually(lambda: len(calls(stage, "generate_jit_config")) >= before + count)
    return calls(stage, "generate_jit_config")[before:]


@row
@pytest.mark.parametrize("demand", ["warm runners", "waiting jobs"])
@pytest.mark.parametrize("cause", [crash_at_start, refused_by_admission, missing_service_account])
def test_a_set_whose_pods_all_fail_backs_off_and_returns_to_full_size(stage, cause, demand):
    spec, reason, evidence, mend = cause(stage)
    minimum = 4 if demand == "warm runners" else 0
    release = stage.install(min_runners=minimum, spec=spec, annotations=deadlines(failure_backoff="1s"))
    jobs = release.queue(4 - minimum, duration_s=None)

    message = release.says(reason)
    assert all(words in message for words in evidence), message
    eventually(lambda: release.status["currentRunners"] == 0 and not release.registrations)
    assert min(gaps(await_probes(stage, 3))) >= 1

    mend()
    warm(release, 4)
    all_run(jobs)
    assert release.status["currentRunners"] == stage.kubelet.live_pods(stage.namespace) == 4


@row
def test_a_new_template_is_tried_at_full_size_without_a_probe(stage):
    stage.kubelet.set_fate(fates.Crash(), namespace=stage.namespace, image=RUNNER_IMAGE)
    # A probe would have to come up before the others were launched.
    stage.kubelet.set_fate(fates.Unschedulable(), namespace=stage.namespace, image=NEW_IMAGE)
    release = stage.install(min_runners=3)
    release.says("RunnersFailing")

    with_image(release, NEW_IMAGE)

    eventually(lambda: [pod["spec"]["containers"][0]["image"] for pod in release.pods] == [NEW_IMAGE] * 3)


@row
def test_a_pod_that_is_stuck_terminating_is_not_capacity(stage):
    with stage.kubelet.set_fate(fates.StuckTerminating(), namespace=stage.namespace, times=1):
        release = stage.install(min_runners=1, max_runners=1)
        [stuck] = warm(release, 1)

        stage.cluster.delete("Pod", stage.namespace, stuck)
        eventually(lambda: names(release.pods) - {stuck})
        job = start_job(release)

        assert job.runner_name != stuck
        assert stage.cluster.get("Pod", stage.namespace, stuck)["status"]["phase"] == "Running"
        eventually(lambda: release.status["currentRunners"] == 1)


# Deprecated runner


@row
def test_a_runner_refused_as_too_old_parks_the_set_until_its_image_is_updated(stage):
    stage.kubelet.set_fate(fates.Deprecated(), namespace=stage.namespace, image=RUNNER_IMAGE)
    release = stage.install()
    jobs = release.queue(2)

    message = release.says("RunnerOutdated")
    assert all(words in message for words in (RUNNER_IMAGE, "is deprecated", "Update the image")), message
    eventually(lambda: not (release.leftovers or stage.github.sessions()))
    assert (release.status["phase"], release.listeners[0]["spec"]["phase"]) == ("Outdated", "Stopped")

    with_image(release, NEW_IMAGE)
    all_succeed(jobs)
    release.says("Serving")
    assert [each.id for each in stage.github.scale_sets()] == [1]


@row
def test_a_parked_set_returns_by_itself_once_a_probe_is_accepted(stage):
    short = deadlines(outdated_probe_delay="1s", outdated_probe_interval="1s", probe_uptime="3s")
    with stage.kubelet.set_fate(fates.Deprecated(), namespace=stage.namespace):
        release = stage.install(annotations=short)
        jobs = release.queue()
        release.says("RunnerOutdated")
        await_probes(stage, 1)
        assert release.status["phase"] == "Outdated"

    all_succeed(jobs)
    release.says("Serving")


@row
def test_runners_that_exit_0_without_working_are_reported_with_their_last_words(stage):
    stage.kubelet.set_fate(fates.Deprecated(exit_code=0), namespace=stage.namespace, image=RUNNER_IMAGE)
    release = stage.install()
    jobs = release.queue(3)

    assert f"image {RUNNER_IMAGE} end without taking a job" in release.says("RunnersFailing")
    eventually(lambda: "v2.300.0 is deprecated" in release.says("RunnersFailing"))

    with_image(release, NEW_IMAGE)
    all_succeed(jobs)
    release.says("Serving")


@pytest.mark.slow
@row
@pytest.mark.parametrize("jobs", [1, 5, 50])
def test_runners_that_exit_0_without_working_cost_at_most_20_registrations_a_minute(stage, jobs):
    stage.kubelet.set_fate(fates.ExitsWithoutWorking(), namespace=stage.namespace)
    release = stage.install()
    release.queue(jobs)
    release.says("RunnersFailing")

    time.sleep(70)

    # Each job's first runner is launched before any has failed.
    made = [call.time for call in calls(stage, "generate_jit_config")][jobs:]
    assert max(sum(start <= each < start + 60 for each in made) for start in made) <= 20


@row
def test_jobs_that_end_before_their_started_message_are_not_taken_for_failures(stage):
    stage.github.settings.started_message_delay_s = stage.github.settings.completed_message_delay_s = 8
    release = stage.install()

    release.serve(5, duration_s=0.05)
    eventually(lambda: stage.github.scale_set(release.name).statistics.assigned_jobs == 0)
    eventually(lambda: not release.leftovers)

    assert {each["reason"] for each in release.events} <= {"Serving"}
    assert stage.kubelet.pods_created(stage.namespace) == 5


@row
@pytest.mark.parametrize(("exit_code", "reason"), [(7, "RunnerOutdated"), (0, "RunnersFailing")])
def test_a_set_at_zero_runners_finds_out_by_its_canary(stage, exit_code, reason):
    release = stage.install(annotations=deadlines(canary_interval="2s"))
    stage.kubelet.set_fate(fates.Deprecated(exit_code), namespace=stage.namespace, image=RUNNER_IMAGE)

    message = release.says(reason)

    assert RUNNER_IMAGE in message and "is deprecated" in message
    assert stage.github.jobs == []
    with_image(release, NEW_IMAGE)
    release.says("Serving")


# Secret gone


def install_and_lose_secret(stage, warm_runners=0, *, token_lasts=False):
    about = {"name": SECRET, "namespace": stage.namespace}
    stage.cluster.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": about, "stringData": stage.github.issue_pat()}
    )
    release = stage.install(
        credentials=SECRET, min_runners=warm_runners, annotations=deadlines(teardown_grace="2s")
    )
    warm(release, warm_runners)

    def lose():
        stage.cluster.delete("Secret", stage.namespace, SECRET)
        if not token_lasts:
            stage.github.expire_tokens("admin")

    return release, lose


def is_gone(release):
    return not (release.remaining or release.runners or release.runner_sets or release.listeners)


@row
def test_a_set_whose_secret_is_gone_is_unregistered_with_the_token_that_is_left(stage):
    release, lose_secret = install_and_lose_secret(stage, 2, token_lasts=True)
    lose_secret()

    release.uninstall()

    eventually(lambda: is_gone(release) and not release.leftovers)
    assert (stage.github.scale_sets(), events(release, "ScaleSetOrphaned")) == ([], [])


@row
@pytest.mark.parametrize("idle_runners", [0, 3])
def test_a_set_whose_secret_is_gone_is_deleted_and_its_orphan_is_named(stage, idle_runners):
    release, lose_secret = install_and_lose_secret(stage, idle_runners)
    lose_secret()

    release.uninstall()

    eventually(lambda: is_gone(release) and not release.pods)
    [event] = eventually(lambda: events(release, "ScaleSetOrphaned"))
    assert event["type"] == "Warning"
    assert f"Scale set {stage.github.scale_set(release.name).id} " in event["message"]
    assert SECRET in event["message"]


@row
def test_a_set_whose_secret_is_gone_lets_its_job_finish(stage):
    release, lose_secret = install_and_lose_secret(stage, 1)
    job = start_job(release)
    warm(release, 2)
    lose_secret()

    release.uninstall()
    eventually(lambda: names(release.pods) == {job.runner_name})
    holds_for(3, lambda: job.state == "running")
    assert "1 running job" in release.says("Deleting")

    stage.github.finish_job(job)
    eventually(lambda: is_gone(release))


@row
def test_a_namespace_that_is_deleted_with_its_secret_goes_and_the_event_outlives_it(stage):
    release, lose_secret = install_and_lose_secret(stage, 2)
    lose_secret()

    stage.cluster.delete("Namespace", None, stage.namespace)

    eventually(lambda: is_gone(release))
    [event] = eventually(lambda: events(release, "ScaleSetOrphaned"))
    assert event["metadata"]["namespace"] == HOME
    eventually(lambda: not stage.cluster.get("Namespace", None, stage.namespace), within=120)


@row
def test_a_set_without_its_manager_role_binding_drains_and_names_what_it_cannot_release(stage):
    release, lose_secret = install_and_lose_secret(stage, 2)
    for kind in ("RoleBinding", "Role"):
        manager = (kind, stage.namespace, f"{release.name}-gha-rs-manager")
        stage.cluster.patch(*manager, {"metadata": {"finalizers": None}})
        stage.cluster.delete(*manager)
    lose_secret()

    release.uninstall()

    eventually(lambda: events(release, "ScaleSetOrphaned"))
    eventually(lambda: not (release.runners or release.listeners or release.pods))
    # Only the binding gave the right to take the chart's finalizer off this account.
    account = f"{release.name}-gha-rs-no-permission"
    eventually(lambda: account in release.says("Deleting"))
    stage.cluster.patch("ServiceAccount", stage.namespace, account, {"metadata": {"finalizers": None}})
    eventually(lambda: is_gone(release))


# Scale set gone


@row
@pytest.mark.parametrize("runners", ["none", "exit", "stay up"])
def test_a_scale_set_that_github_lost_is_registered_again(stage, runners):
    minimum = 0 if runners == "none" else 3
    release = stage.install(min_runners=minimum, max_runners=3)
    dead = warm(release, minimum)
    if runners == "stay up":
        stage.kubelet.set_fate(fates.StaysUpWhenDeregistered(), namespace=stage.namespace)

    stage.github.delete_scale_set(release.name)
    release.serve(3)

    warm(release, minimum)
    assert [each.id for each in stage.github.scale_sets()] == [2]
    assert release.object["metadata"]["annotations"]["runner-scale-set-id"] == "2"
    eventually(lambda: not dead & names(release.pods))
    assert events(release, "RunnersFailing") == []


@row
def test_a_scale_set_that_came_back_under_a_new_id_is_adopted(stage):
    release = stage.install(min_runners=1)
    warm(release, 1)

    with stage.github.locked() as core:
        stage.github.delete_scale_set(release.name)
        namesake = core.scope(SCOPE).create_scale_set(release.name)
    release.serve()

    assert stage.github.scale_sets() == [namesake]
    assert len(calls(stage, "create_scale_set")) == 1


@row
@pytest.mark.parametrize("status", [503, 404, None])
def test_an_outage_never_registers_a_second_scale_set(stage, status):
    release = stage.install(annotations=deadlines(session_grace="2s"))
    release.says("Serving")

    with stage.github.outage(status):
        jobs = release.queue()
        release.says("ServiceUnavailable")

    all_succeed(jobs)
    release.says("Serving")
    assert len(calls(stage, "create_scale_set")) == len(calls(stage, "find_scale_set")) == 1


@row
def test_a_set_is_deleted_although_github_has_lost_it(stage):
    release = stage.install(min_runners=2)
    warm(release, 2)
    stage.kubelet.set_fate(fates.StaysUpWhenDeregistered(), namespace=stage.namespace)

    stage.github.delete_scale_set(release.name)
    release.uninstall()

    eventually(lambda: is_gone(release) and not release.leftovers)
    assert stage.github.scale_sets() == []
