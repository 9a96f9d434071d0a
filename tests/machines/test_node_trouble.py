"""What nodes and admission do to pods: lost jobs, disruptions, and causes that no status shows."""

import pytest

from events import commands as c
from events.failures import Cause
from sandbox.kubelet import status
from tests.machines.support import (
    events,
    failures,
    name,
    only,
    patch,
    reasons_within,
    start_job,
    template,
    until_online,
)
from tests.world import fates

INIT = {"initContainers": [{"name": "init", "image": "busybox"}]}
SIDECAR = {"initContainers": [{"name": "dind", "image": "docker", "restartPolicy": "Always"}]}
GATE = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
ERROR = "An error occurred: Runner version v2.320.0 is deprecated and cannot receive messages."


@pytest.fixture
def world(make_world):
    return make_world(further_rights=True)


# Lost jobs


@pytest.mark.parametrize("start_delay_s", [0, 20, 50])
@pytest.mark.parametrize("fails_after_s", [60, 570])
def test_a_job_whose_runner_exits_0_under_it_is_lost(world, start_delay_s, fails_after_s):
    world.settings.started_message_delay_s = start_delay_s
    world.settings.lost_job_fails_after_s = fails_after_s
    ci = world.serve()
    job = start_job(world, ci)
    world.kubelet.kill_listener(ci.pod_of(job), "OOMKilled")
    world.until(lambda: events(world, "JobLost"), 150)
    world.run(1)
    assert [each["status"]["phase"] for each in ci.runners if name(each) == job.runner_name] != ["Succeeded"]
    world.run(900)
    lost = only(events(world, "JobLost"))
    assert (lost.job.id, "OOMKilled" in lost.message, failures(ci)) == (job.id, True, [])


def test_a_lost_job_is_reported_although_the_log_was_lost_during_it(world):
    ci = world.serve()
    job = start_job(world, ci)
    world.lose_log()
    world.run(10)
    world.kubelet.kill_listener(ci.pod_of(job))
    world.until(lambda: events(world, "JobLost"), 150)


@pytest.mark.parametrize("result", ["succeeded", "failed", "canceled"])
def test_a_job_that_ended_is_not_lost_when_github_is_slow_to_say_so(world, result):
    world.settings.completed_message_delay_s = 200
    world.fail("remove_runner", Cause.JOB_STILL_RUNNING, times=2)
    ci = world.serve()
    world.until_done(ci.queue(result=result))
    world.run(300)
    assert events(world, "JobLost") == []


@pytest.mark.parametrize(("result", "lost"), [("canceled", 1), ("succeeded", 0)])
def test_a_job_that_its_runner_gives_up_in_a_drain_is_lost(world, result, lost):
    ci = world.serve()
    job = start_job(world, ci)
    with world.kubelet.set_fate(fates.StuckTerminating()):
        world.kubelet.drain(ci.pod_of(job))
        world.run(1)
        world.github.scope().jobs.complete(job, result)
        world.run(1)
    world.run(30)
    assert len(events(world, "JobLost")) == lost


def test_a_failed_job_is_not_lost_when_github_takes_ten_seconds_to_free_its_runner(world):
    world.settings.completed_message_delay_s = 20
    world.fail("remove_runner", Cause.JOB_STILL_RUNNING, times=5)
    world.until_done(world.serve().queue(result="failed"))
    world.run(200)
    assert events(world, "JobLost") == []


def test_a_failed_job_is_not_lost_when_its_pod_is_drained_afterwards(world):
    world.settings.completed_message_delay_s = 5
    ci = world.serve()
    job = start_job(world, ci)
    pod = ci.pod_of(job)
    with world.hold(c.RemovePod):
        world.github.scope().jobs.complete(job, "failed")
        world.run(1)
        world.kubelet.drain(pod)
        world.run(1)
    world.run(30)
    assert events(world, "JobLost") == []


def test_a_lost_job_is_reported_however_late_its_start_is_heard_of(world):
    world.settings.started_message_delay_s = 200
    ci = world.serve()
    world.kubelet.kill_listener(ci.pod_of(start_job(world, ci)), "OOMKilled")
    world.until(lambda: events(world, "JobLost"), 210)


def test_a_lost_job_is_not_reported_again_in_a_new_epoch(world):
    ci = world.serve()
    world.kubelet.oom_kill(ci.pod_of(start_job(world, ci)))
    world.run(30)
    world.lose_log()
    world.run(700)
    assert "OOMKilled" in only(events(world, "JobLost")).message


# Disruptions


@pytest.mark.parametrize("how", [status.Exit(255, "Unknown"), status.Exit(137, "ContainerStatusUnknown")])
def test_a_node_that_restarts_counts_against_nobody(world, how):
    ci = world.serve(min_runners=6)
    world.run(10)
    for pod in ci.live_pods:
        world.kubelet.pod_of(pod).end(how)
    assert (reasons_within(world, ci, 10), failures(ci), len(ci.live_pods)) == ({"Serving"}, [], 6)
    assert "its node restarted" in events(world, "RunnerDisrupted")[0].message


def disrupt_every_pod(world, ci, how, seconds, phase=None):
    for _ in range(seconds * 2):
        for pod in ci.live_pods:
            if phase in (None, pod["status"].get("phase")):
                getattr(world.kubelet, how)(pod)
        world.run(0.5)


@pytest.mark.parametrize(("how", "named"), [("evict", "evicted by the kubelet"), ("preempt", "preempted")])
def test_a_job_whose_every_pod_is_disrupted_is_reported_until_it_starts(world, how, named):
    with world.kubelet.set_fate(fates.SlowStart(600)):
        ci = world.serve()
        jobs = ci.queue()
        disrupt_every_pod(world, ci, how, 75)
        assert (ci.ready.reason, named in ci.ready.message, failures(ci)) == ("PodsNotStarting", True, [])
    disrupt_every_pod(world, ci, how, 6, "Pending")
    world.until_done(jobs)
    assert ci.ready.message == "The scale set is listening for jobs."


def test_disruptions_that_are_far_apart_are_not_reported(world):
    ci = world.serve()
    for _ in range(3):
        ci.edit(spec={"minRunners": 1})
        until_online(world, ci, 1, within=10)
        world.kubelet.evict(only(ci.live_pods))
        ci.edit(spec={"minRunners": 0})
        world.run(310)
        assert ci.ready.message == "The scale set is listening for jobs."


def test_warm_runners_that_are_evicted_as_they_come_up_are_paced_and_named_until_that_stops(world):
    ci = world.serve(min_runners=1)
    disrupt_every_pod(world, ci, "evict", 75, "Running")
    assert len(world.calls("generate_jit_config")) <= 17
    assert (ci.ready.reason, "evicted by the kubelet" in ci.ready.message) == ("Serving", True)
    world.run(310)
    assert ci.ready.message == "The scale set is listening for jobs."


@pytest.mark.parametrize("how", [("preempt",), ("drain",), ("lose_node",), ("evict",), ("evict", 0)])
def test_idle_runners_that_the_cluster_stops_are_replaced_and_count_against_nobody(world, how):
    ci = world.serve(min_runners=4)
    for _ in range(4):
        for pod in ci.live_pods:
            getattr(world.kubelet, how[0])(pod, *how[1:])
        world.run(1)
        until_online(world, ci, 4, within=5)
    assert reasons_within(world, ci, 60) == {"Serving"}
    assert (failures(ci), len(events(world, "RunnerDisrupted"))) == ([], 16)


def test_an_eviction_that_leaves_no_trace_does_not_count_against_runners_that_were_up_for_long(make_world):
    world = make_world()
    ci = world.serve(min_runners=4)
    world.run(60)
    for pod in ci.pods:
        world.kubelet.evict(pod, exit_code=0)
    assert (reasons_within(world, ci, 30), failures(ci), len(ci.live_pods)) == ({"Serving"}, [], 4)


def test_a_node_that_evicts_every_new_pod_does_not_use_up_registrations(world):
    world.kubelet.set_fate(fates.SlowStart(600))
    ci = world.serve(min_runners=1)
    for _ in range(300):
        for pod in ci.live_pods:
            world.kubelet.evict(pod)
        world.run(0.2)
    assert (10 <= len(world.calls("generate_jit_config")) <= 14, failures(ci)) == (True, [])


@pytest.mark.parametrize("exit_code", [0, 137])
def test_a_job_that_is_heard_of_only_after_its_eviction_is_lost(world, exit_code):
    world.settings.started_message_delay_s = 20
    ci = world.serve()
    world.kubelet.evict(ci.pod_of(start_job(world, ci)), exit_code)
    world.until(lambda: events(world, "JobLost"), 150)
    assert "it was evicted by the kubelet" in only(events(world, "JobLost")).message


# Pods that do not start


def test_a_crashing_sidecar_is_named_with_its_code_and_output_and_the_set_recovers(world):
    with world.kubelet.set_fate(fates.SidecarCrashes(3, "no bridge")):
        ci = world.install(min_runners=1, spec=template(**SIDECAR))
        ci.until_ready("PodsNotStarting", within=30)
        assert "container dind exited with code 3 (Error): no bridge" in ci.ready.message
    ci.until_ready(within=5)


def test_a_sidecar_that_crashes_beside_a_runner_that_is_up_is_named_while_the_set_serves(world):
    ci = world.serve(min_runners=1, spec=template(**SIDECAR))
    pod = only(ci.pods)
    crashed = [{"name": "dind", "state": {"terminated": {"exitCode": 2}}}]
    world.cluster.report_pod(pod, {**pod["status"], "initContainerStatuses": crashed})
    world.until(lambda: "container dind exited with code 2" in ci.ready.message, 5)
    assert ci.ready[:2] == ("True", "Serving")


def test_a_cause_that_only_an_event_names_is_quoted_at_a_bounded_cost(world):
    with world.kubelet.set_fate(fates.SetUpFails()):
        ci = world.install(min_runners=20)
        ci.until_ready("PodsNotStarting", within=30)
        assert "FailedMount: MountVolume.SetUp failed" in ci.ready.message
        assert reasons_within(world, ci, 120) == {"PodsNotStarting"}
        assert len(world.commands(c.ReadWarnings)) <= 10
    ci.until_ready(within=5)


def test_a_warning_that_the_pod_got_past_no_longer_counts(world):
    world.kubelet.set_fate(fates.SetUpFails())
    ci = world.install(min_runners=1)
    ci.until_ready("PodsNotStarting", within=30)
    warning = only(each for each in world.cluster.scan("Event") if each["reason"] == "FailedMount")
    pulling = {"metadata": {"name": "pulling"}, "type": "Normal", "reason": "Pulling"}
    world.cluster.create("Event", ci.namespace, {**warning, **pulling})
    ci.until_ready(within=20)


def add_event(world, pod, reason, kind="Warning"):
    world.cluster.apply([{**status.warning(pod, reason, "said"), "type": kind}])


@pytest.mark.parametrize("reason", ["PolicyViolation", "Unhealthy", "FailedToRetrieveImagePullSecret"])
def test_a_warning_that_stops_no_pod_is_only_quoted_once_a_job_is_overdue(world, reason):
    world.settings.reassign_after_s = 7200
    world.kubelet.set_fate(fates.SlowStart(500))
    ci = world.serve(min_runners=1)
    add_event(world, only(ci.pods), reason)
    ci.queue()
    assert reasons_within(world, ci, 60) == {"Serving"}
    ci.until_ready("PodsNotStarting", within=400)
    assert f"{reason}: said" in ci.ready.message


def test_a_cause_that_has_gone_is_not_reported_until_every_pod_was_read_again(world):
    world.kubelet.set_fate(fates.SlowStart(600))
    ci = world.serve(min_runners=12)
    for pod in ci.pods:
        add_event(world, pod, "FailedCreatePodSandBox")
    world.run(120)
    assert ci.ready.reason == "PodsNotStarting"
    for pod in ci.pods:
        add_event(world, pod, "Pulling", "Normal")
    ci.until_ready(within=20)


def test_a_sidecar_that_has_come_back_is_no_longer_named(world):
    ci = world.serve(min_runners=1, spec=template(**SIDECAR))
    pod = only(ci.pods)
    back = {"name": "dind", "started": True, "ready": True, "restartCount": 2, "state": {"running": {}}}
    back["lastState"] = {"terminated": {"exitCode": 1}}
    world.cluster.report_pod(pod, {**pod["status"], "initContainerStatuses": [back]})
    world.run(5)
    assert "sidecar" not in ci.ready.message


def test_a_pod_is_not_called_slow_for_the_time_that_its_gate_took(world):
    world.settings.reassign_after_s = 7200
    ci = world.serve(spec=template(**GATE))
    ci.queue()
    world.run(400)
    world.kubelet.set_fate(fates.SlowStart(440))
    patch(world, only(ci.pods), spec={"schedulingGates": None})
    world.run(3)
    assert ci.ready.reason == "Serving"


def test_without_the_right_to_list_events_they_are_seldom_asked_for(make_world):
    world = make_world()
    world.kubelet.set_fate(fates.SetUpFails())
    ci = world.serve(min_runners=1)
    assert (reasons_within(world, ci, 600), len(world.commands(c.ReadWarnings))) == ({"Serving"}, 2)


@pytest.mark.parametrize("policy", [None, "File"])
def test_the_output_of_a_failed_init_container_is_quoted(make_world, policy):
    world = make_world(further_rights=policy is not None)
    init = {**INIT["initContainers"][0], **({"terminationMessagePolicy": policy} if policy else {})}
    world.kubelet.set_fate(fates.InitFails(3, "cp: No space left on device"))
    ci = world.install(min_runners=1, spec=template(initContainers=[init]))
    ci.until_ready("RunnersFailing", within=30)
    assert "container init exited with code 3 (Error): cp: No space left on device" in ci.ready.message


@pytest.mark.parametrize(
    ("code", "reason"), [(0, "RunnersFailing"), (1, "RunnersFailing"), (7, "RunnerOutdated")]
)
def test_an_error_is_quoted_from_behind_a_stack_longer_than_the_kubelet_keeps(world, code, reason):
    stack = "\n   at Example.Runner.Listener.RunAsync(Settings settings, CancellationToken token)" * 100
    world.kubelet.set_fate(fates.Crash(code, f"{ERROR}{stack}\nExiting runner..."))
    ci = world.install(min_runners=1)
    ci.until_ready(reason)
    assert (ERROR in ci.ready.message, "RunAsync" in ci.ready.message) == (True, False)


def test_a_gated_pod_keeps_its_place_is_named_and_gets_its_whole_start_timeout(world):
    world.settings.reassign_after_s = 7200
    ci = world.serve(spec=template(**GATE))
    jobs = ci.queue()
    world.run(10)
    pod = only(ci.pods)
    assert (ci.ready.reason, "kueue.x-k8s.io/admission" in ci.ready.message) == ("Serving", True)
    world.run(3600)
    assert (ci.ready.reason, "kueue.x-k8s.io/admission" in ci.ready.message) == ("PodsNotStarting", True)
    assert "Add nodes" not in ci.ready.message
    with world.kubelet.set_fate(fates.Unschedulable()):
        patch(world, pod, spec={"schedulingGates": None})
        world.run(600)
    world.until_done(jobs)
    assert jobs[0].runner_name == name(pod)


def test_a_gated_pod_that_is_no_longer_needed_goes(world):
    ci = world.serve(min_runners=1, spec=template(**GATE))
    ci.edit(spec={"minRunners": 0})
    world.until(lambda: not (ci.pods or ci.registrations), 5)


@pytest.mark.parametrize(
    ("given", "reported"),
    [
        (template(restartPolicy="Always"), 1),
        (template(restartPolicy="OnFailure"), 1),
        (template({"restartPolicy": "Never", "restartPolicyRules": [{"action": "Restart"}]}), 1),
        (template(restartPolicy="Never"), 0),
        (template(), 0),
    ],
)
def test_a_runner_is_never_restarted_and_one_event_says_when_that_overrides_the_template(
    world, given, reported
):
    ci = world.serve(min_runners=2, spec=given)
    ci.edit(spec={"minRunners": 3})
    ci.set_image()
    world.run(10)
    assert {pod["spec"]["restartPolicy"] for pod in ci.pods} == {"Never"}
    assert not any("restartPolicyRules" in pod["spec"]["containers"][0] for pod in ci.pods)
    assert len(events(world, "RestartPolicyIgnored")) == reported


# Admission


def test_a_pod_that_loses_a_race_for_the_quota_is_asked_for_again(world):
    world.fail("create Pod", Cause.CONFLICT, times=6)
    ci = world.serve(min_runners=2)
    until_online(world, ci, 2)
    assert (len(world.calls("generate_jit_config")), failures(ci)) == (2, [])


def test_a_runner_that_is_no_longer_wanted_stops_asking_for_its_pod(world):
    world.fail("create Pod", Cause.CONFLICT)
    ci = world.serve(min_runners=1)
    ci.edit(spec={"minRunners": 0})
    world.until(lambda: not (ci.runners or ci.registrations), 3)


def test_a_conflict_that_lasts_is_reported_until_it_ends(world):
    with world.fail("create Pod", Cause.CONFLICT, message="resourcequotas is contended"):
        ci = world.install(min_runners=3)
        ci.until_ready("PodsRefused", within=30)
        assert "resourcequotas is contended" in ci.ready.message
    until_online(world, ci, 3)


def test_one_create_that_times_out_is_enough_to_name_admission_webhooks(world):
    ci = world.serve()
    with world.fail("create Pod", status=504, message="Timeout: request did not complete in time"):
        jobs = ci.queue()
        ci.until_ready("PodsRefused", within=2)
        assert "admission webhooks" in ci.ready.message
    world.until_done(jobs)
    ci.until_ready(within=5)


def test_a_single_disruption_is_forgotten(world):
    ci = world.serve(min_runners=1)
    world.kubelet.preempt(ci.pods[0])
    world.until(lambda: ci.fold.state.disruptions)
    world.run(301)
    assert not ci.fold.state.disruptions
