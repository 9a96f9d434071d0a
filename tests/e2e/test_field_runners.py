"""What goes wrong with runners and their pods, and that no repair kills a job which lands meanwhile."""

import socket
from contextlib import contextmanager

import pytest

from sandbox.kubelet import fates
from sandbox.kubelet.pod import NODE_NAME
from sandbox.manifests import RUNNER_IMAGE
from tests.e2e.harness import all_run, all_succeed, eventually
from tests.e2e.rig import (
    calls,
    deadlines,
    events,
    holds_for,
    names,
    row,
    rows,  # noqa: F401
    start_job,
    warm,
    with_image,
)

pytestmark = pytest.mark.cluster


def set_fate(stage, fate, **limits):
    return stage.kubelet.set_fate(fate, namespace=stage.namespace, **limits)


def pods_created(stage):
    return stage.kubelet.pods_created(stage.namespace)


def hold_removals(stage):
    """Keeps a deregistration on its way, and every start unheard of, so that a job can land unseen."""
    stage.github.settings.started_message_delay_s = 3600
    return stage.github.inject("remove_runner", hang=True)


def assert_survives(stage, release, job, held):
    all_run([job])
    held.clear()
    eventually(lambda: 400 in {call.status for call in calls(stage, "remove_runner")})
    holds_for(3, lambda: job.runner.online)
    stage.github.finish_job(job)
    eventually(lambda: job.runner_name not in names(release.runners))


@row
@pytest.mark.parametrize("trouble", ["gone", "offline"])
def test_idle_runners_with_dead_registrations_are_replaced_when_jobs_wait(stage, trouble):
    set_fate(stage, fates.StaysUpWhenDeregistered())
    release = stage.install(min_runners=3, max_runners=3, annotations=deadlines(idle_check_delay="2s"))
    dead = warm(release, 3)
    for name in dead:
        (stage.github.drop_runner if trouble == "gone" else stage.github.mark_runner_offline)(name)

    release.serve(3)

    eventually(lambda: not dead & names(release.pods))
    eventually(lambda: events(release, "DeadRunnersReplaced"))
    release.says("Serving")


@row
def test_runners_that_never_connect_are_replaced_at_a_capped_rate(stage):
    with set_fate(stage, fates.NeverConnects()):
        release = stage.install(annotations=deadlines(idle_check_delay="2s"))
        jobs = release.queue(12)
        eventually(lambda: "offline" in release.ready.get("message", ""), within=150)
        eventually(lambda: len(calls(stage, "remove_runner")) >= 11)

    # Ten go after one check, and the next check comes after a pause.
    assert calls(stage, "remove_runner")[10].time - calls(stage, "get_runner")[0].time >= 15
    for job in jobs:
        stage.github.cancel_job(job)


@row
def test_an_offline_runner_that_takes_a_job_while_it_is_replaced_keeps_it(stage):
    release = stage.install(min_runners=1, max_runners=1, annotations=deadlines(idle_check_delay="2s"))
    [name] = warm(release, 1)
    stage.github.mark_runner_offline(name)
    held = hold_removals(stage)
    [job] = release.queue(duration_s=None)
    eventually(lambda: held.hits)

    stage.github.mark_runner_online(name)

    assert_survives(stage, release, job, held)


@row
def test_a_busy_runner_whose_pod_vanishes_is_recorded_and_never_rebuilt(stage):
    release = stage.install(max_runners=2, annotations=deadlines(deregister_timeout="5s"))
    lost = start_job(release, name="nightly build")

    stage.kubelet.vanish(stage.namespace, lost.runner_name)

    [event] = eventually(lambda: events(release, "JobLost"))
    assert all(words in event["message"] for words in ("nightly build", lost.runner_name, NODE_NAME))
    start_job(release)
    eventually(lambda: release.status["currentRunners"] == 1)
    eventually(lambda: events(release, "RunnerOrphaned") and lost.runner_name not in names(release.runners))
    assert pods_created(stage) == 2


@row
def test_the_slot_of_a_vanished_runner_is_free_while_it_cannot_be_deregistered(stage):
    release = stage.install(min_runners=1, max_runners=1)
    lost = start_job(release)

    stage.kubelet.vanish(stage.namespace, lost.runner_name)

    eventually(lambda: names(release.pods) - {lost.runner_name})
    eventually(lambda: [call.status for call in calls(stage, "remove_runner")][:2] == [400, 400])
    stage.github.finish_job(lost, "failed")
    eventually(lambda: lost.runner_name not in names(release.runners))


@row
@pytest.mark.parametrize("started_message_delay_s", [0, 5])
def test_a_runner_that_is_killed_for_memory_is_removed_and_its_job_recorded(stage, started_message_delay_s):
    stage.github.settings.started_message_delay_s = started_message_delay_s
    release = stage.install()
    if started_message_delay_s:
        [job] = release.queue(duration_s=None, name="link everything")
        all_run([job])
    else:
        job = start_job(release, name="link everything")

    stage.kubelet.oom_kill(stage.namespace, job.runner_name)

    eventually(lambda: job.runner_name not in names(release.pods))
    [event] = eventually(lambda: events(release, "JobLost"))
    [line] = [line for line in stage.controller.log.splitlines() if job.id in line and "JobLost" in line]
    for words in ("OOMKilled", "link everything", NODE_NAME):
        assert words in event["message"] and words in line


@row
def test_a_runner_that_never_exits_after_its_job_is_removed_after_a_grace(stage):
    set_fate(stage, fates.HangsAfterJob(), times=1)
    release = stage.install(max_runners=1, annotations=deadlines(exit_grace="3s"))

    first, second = release.serve(2)

    assert second.started_at - first.finished_at >= 3
    eventually(lambda: not release.leftovers)


@row
def test_an_image_that_cannot_be_pulled_is_named_and_a_new_template_replaces_its_pods(stage):
    set_fate(stage, fates.ImagePullError("manifest unknown"), image=RUNNER_IMAGE)
    release = stage.install(annotations=deadlines(stuck_pod_delay="1s"))
    jobs = release.queue(2)

    message = release.says("PodsNotStarting")
    assert RUNNER_IMAGE in message and "manifest unknown" in message

    with_image(release, "example.invalid/actions-runner:new")
    all_succeed(jobs)
    release.says("Serving")


@row
def test_a_volume_that_cannot_be_mounted_is_quoted_from_its_event(stage):
    with set_fate(stage, fates.SetUpFails()):
        release = stage.install(min_runners=1, annotations=deadlines(stuck_pod_delay="1s"))
        assert 'configmap "absent" not found' in release.says("PodsNotStarting")
        told = stage.arcfold("explain", release.key)
        assert (told.returncode, told.stdout.count("FailedMount")) == (1, 1)
    release.says("Serving")


@row
def test_a_crashing_sidecar_is_named_and_a_gate_is_waited_for(stage):
    sidecar = {"name": "dind", "image": "docker", "restartPolicy": "Always"}
    pod_spec = {"initContainers": [sidecar], "schedulingGates": [{"name": "example.com/queue"}]}
    with set_fate(stage, fates.SidecarCrashes(exit_code=3)):
        release = stage.install(
            min_runners=1, spec={"template": {"spec": pod_spec}}, annotations=deadlines(stuck_pod_delay="1s")
        )
        eventually(lambda: "example.com/queue" in release.ready.get("message", ""))
        [name] = names(release.pods)
        stage.cluster.patch("Pod", stage.namespace, name, {"spec": {"schedulingGates": None}})
        assert "container dind exited with code 3" in release.says("PodsNotStarting")
    assert warm(release, 1) == {name}


@row
def test_a_job_whose_runner_exits_0_under_it_is_lost(stage):
    release = stage.install(annotations=deadlines(report_timeout="4s"))
    job = start_job(release)

    stage.kubelet.kill_listener(stage.namespace, job.runner_name, "OOMKilled")

    [lost] = eventually(lambda: events(release, "JobLost"))
    assert "code 0 (OOMKilled)" in lost["message"]


@row
@pytest.mark.parametrize("accident", ["preempt", "evict", "lose_node"])
def test_idle_runners_that_the_cluster_stops_are_no_failures(stage, accident):
    release = stage.install(min_runners=4)
    stopped = warm(release, 4)

    for name in stopped:
        getattr(stage.kubelet, accident)(stage.namespace, name)

    eventually(lambda: events(release, "RunnerDisrupted") and not stopped & names(release.runners))
    warm(release, 4)
    assert events(release, "RunnersFailing") == []


@contextmanager
def hung_webhooks(stage, count):
    """For this namespace's pods. Each is given up after the default 10 s, and then ignored."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        hook = {
            "clientConfig": {"url": f"https://127.0.0.1:{server.getsockname()[1]}/"},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": stage.namespace}},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
            ],
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        # Mutating webhooks run one after the other.
        kind = "MutatingWebhookConfiguration"
        hooks = [{**hook, "name": f"hung-{each}.example.com"} for each in range(count)]
        about = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": stage.namespace},
        }
        stage.cluster.create({**about, "webhooks": hooks})
        yield
        stage.cluster.delete(kind, None, stage.namespace)


@row
def test_a_hung_webhook_that_may_be_ignored_delays_pods_and_stops_none(stage):
    with hung_webhooks(stage, 1):
        release = stage.install()
        release.says("Serving")
        jobs = release.serve(2)
    assert min(job.started_at - job.queued_at for job in jobs) > 10
    assert len(calls(stage, "generate_jit_config")) == 2 and not events(release, "PodsRefused")


@row
def test_webhooks_that_take_longer_than_a_create_may_are_named(stage):
    with hung_webhooks(stage, 4):
        release = stage.install()
        release.says("Serving")
        jobs = release.queue()
        assert "admission webhook is the likely cause" in release.says("PodsRefused", within=90)
    all_succeed(jobs, within=90)


@row
def test_an_unschedulable_pod_is_reported_once_jobs_have_waited_but_is_kept(stage):
    with set_fate(stage, fates.Unschedulable("0/3 nodes are available: 3 Insufficient nvidia.com/gpu.")):
        release = stage.install(annotations={**deadlines(job_wait_limit="3s"), "arcfold/capacity": "fixed"})
        jobs = release.queue()
        eventually(lambda: "Insufficient nvidia.com/gpu" in release.says("PodsNotStarting"))

    all_succeed(jobs)
    release.says("Serving")
    assert pods_created(stage) == 1


@row
@pytest.mark.parametrize("fate", [fates.ImagePullError, fates.Unschedulable])
def test_a_pod_that_does_not_start_is_replaced_after_the_start_timeout(stage, fate):
    with set_fate(stage, fate()):
        release = stage.install(annotations=deadlines(start_timeout="3s"))
        [job] = release.queue()
        eventually(lambda: fate().message in release.says("PodsNotStarting"))
        eventually(lambda: pods_created(stage) > 1)
        assert calls(stage, "remove_runner")[0].time >= job.queued_at + 3
        release.edit(annotations=deadlines(start_timeout="15m"))

    all_succeed([job])
    release.says("Serving")


@row
@pytest.mark.parametrize("fate", [fates.ImagePullError, fates.Unschedulable])
def test_a_pod_that_starts_and_takes_a_job_just_as_it_times_out_keeps_it(stage, fate):
    held = hold_removals(stage)
    with set_fate(stage, fate()):
        release = stage.install(max_runners=1, annotations=deadlines(start_timeout="3s"))
        [job] = release.queue(duration_s=None)
        eventually(lambda: held.hits)

    assert_survives(stage, release, job, held)


@row
def test_a_full_quota_is_named_and_jobs_proceed_as_room_frees(stage):
    about = {"name": "two-pods", "namespace": stage.namespace}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": about, "spec": {"hard": {"pods": "2"}}}
    stage.cluster.create(quota)
    eventually(lambda: stage.cluster.get("ResourceQuota", stage.namespace, "two-pods").get("status"))
    release = stage.install()
    jobs = release.queue(8, duration_s=None)

    assert "two-pods" in release.says("PodsRefused")
    eventually(lambda: len(release.registrations) == 3)
    holds_for(2, lambda: len(release.registrations) <= 3)

    for job in jobs:
        all_run([job])
        stage.github.finish_job(job)
    release.says("Serving")
    eventually(lambda: not release.leftovers)
    assert len(calls(stage, "generate_jit_config")) <= 3 * len(jobs)


@row
def test_the_surplus_of_cancelled_jobs_is_retired_while_one_job_runs_on(stage):
    release = stage.install(annotations=deadlines(scale_down_delay="1s"))
    survivor = start_job(release)
    with set_fate(stage, fates.Unschedulable()):
        cancelled = release.queue(9, duration_s=None)
        eventually(lambda: len(release.pods) == 10)
        for job in cancelled:
            stage.github.cancel_job(job)

    eventually(lambda: len(release.runners) == len(release.pods) == len(release.registrations) == 1)

    assert (survivor.state, names(release.pods), pods_created(stage)) == (
        "running",
        {survivor.runner_name},
        10,
    )


@row
def test_a_surplus_runner_that_takes_a_job_while_it_is_retired_keeps_it(stage):
    release = stage.install(min_runners=1)
    warm(release, 1)
    held = hold_removals(stage)
    release.edit({"minRunners": 0})
    eventually(lambda: held.hits)

    [job] = release.queue(duration_s=None)

    assert_survives(stage, release, job, held)


@row
def test_a_runner_that_exits_before_its_completed_message_is_not_replaced(stage):
    stage.github.settings.completed_message_delay_s = 5
    release = stage.install()
    survivor = start_job(release)

    release.serve(3, duration_s=1)
    eventually(lambda: stage.github.scale_set(release.name).statistics.assigned_jobs == 1)

    eventually(lambda: names(release.runners) == {survivor.runner_name})
    assert pods_created(stage) == 4


@row
def test_tracking_labels_stay_on_the_set_and_others_reach_its_children(stage):
    tracking = {
        "argocd.argoproj.io/instance": "ci",
        "kustomize.toolkit.fluxcd.io/name": "ci",
        "helm.toolkit.fluxcd.io/name": "ci",
    }
    release = stage.install(min_runners=1, labels={**tracking, "team": "compilers"})
    warm(release, 1)

    children = [*release.listeners, *release.runner_sets, *release.runners, *release.pods]

    assert [child["metadata"]["labels"]["team"] for child in children] == ["compilers"] * 4
    for child in (*children, *release.jit_secrets):
        assert not tracking.keys() & child["metadata"].get("labels", {}).keys()
