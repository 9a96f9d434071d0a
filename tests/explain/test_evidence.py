"""What is too little evidence for a fault, and what is enough."""

from types import SimpleNamespace

import pytest

from arcfold.report.from_cluster import Reader
from tests.explain.support import (
    JOB,
    RUNNER_SET,
    ago,
    as_dump,
    as_log,
    exited,
    explain,
    healthy,
    listener,
    pod,
    reasons,
    report,
    runner,
    runner_set,
    scale_set,
    secret,
    waiting,
)


def in_two_requests(objects):
    """The pods come from a look of their own, at the controller's namespace."""
    pods = [each for each in objects if each["kind"] == "Pod"]
    return f"{as_dump([each for each in objects if each not in pods])}---\n{as_dump(pods)}"


def test_one_list_of_all_namespaces_shows_that_a_runner_has_no_pod():
    assert reasons(report(healthy(pod=[]))) == ["RunnersWithoutPods"]


def test_the_pods_of_another_namespace_say_nothing_of_runner_pods():
    found = report(in_two_requests(healthy(pod=[])))
    assert found["ok"]
    assert any(line.endswith("no runner Pods") for line in found["notChecked"])
    assert report(in_two_requests(healthy(pod=[], runner=runner(failures={"uid-1": ago(60)}, ready=True))))[
        "ok"
    ]


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ({"phase": "Failed"}, "FailedRunnersHoldSlots"),
        ({"phase": None, "runnerId": None}, "RunnersWithoutPods"),
        ({"failures": {"uid-1": ago(9)}, "ready": False}, "RunnersFailing"),
    ],
)
def test_a_runners_own_status_is_evidence_without_pods(status, reason):
    assert reasons(report(in_two_requests(healthy(pod=[], runner=runner(**status))))) == [reason]


def test_a_dump_with_no_runner_set_is_hedged():
    [problem] = report(healthy(runner_set=[], runner=[], pod=[]))["problems"]
    assert problem["reason"] == "ListenerWithoutRunnerSet"
    assert "unless the dump left runner sets out" in problem["message"]
    told = explain([scale_set(), listener()])
    assert (told.code, RUNNER_SET in told.text) == (0, True)


def test_a_pod_within_its_grace_is_a_fault_only_if_no_runner_is_up():
    leaving = [runner("bbbbb", **JOB), pod("bbbbb", deleted=-25, deletionGracePeriodSeconds=30)]
    assert reasons(report(healthy(more=leaving)), "notes") == ["PodsTerminating"]
    told = [explain(healthy(more=leaving)), explain(healthy(runner=[], pod=leaving))]
    assert [each.code for each in told] == [0, 1]
    assert not any("--force" in each.text or "stuck" in each.text for each in told)


def test_another_secret_proves_nothing_while_a_runner_is_up():
    told = explain(healthy(secret=secret("another")))
    assert (told.code, "is not in the dump" in told.text) == (0, True)


def test_a_pod_in_phase_unknown_cannot_serve():
    lost = pod()
    lost["status"]["phase"] = "Unknown"
    told = explain(healthy(runner=runner(), pod=lost))
    assert (told.code, "1 unreachable" in told.text, "Unknown on node node-1" in told.text) == (1, True, True)


@pytest.mark.parametrize(("failures", "alone", "ok"), [(1, False, True), (2, False, False), (1, True, False)])
def test_one_failed_pod_beside_a_runner_that_is_up_is_a_note(failures, alone, ok):
    retried = runner("bbbbb", failures={f"uid-{each}": ago(9) for each in range(failures)})
    more = [retried, pod("bbbbb", waiting("ContainerCreating"), age=5)]
    found = report(healthy(runner=[], pod=more) if alone else healthy(more=more))
    assert (reasons(found), "RunnerRetried" in reasons(found, "notes")) == (
        [] if ok else ["RunnersFailing"],
        ok,
    )


def test_without_runners_the_larger_failed_count_is_taken():
    objects = healthy(runner=[], pod=[], runner_set=runner_set(3, {"failedEphemeralRunners": 3}))
    assert "3 failed runners" in report(objects)["problems"][0]["message"]


def test_a_job_id_of_any_length_is_read():
    assert report(healthy(runner=runner(jobRequestId="9" * 5000, workflowRunId="9" * 5000)))["ok"]


def test_a_file_needs_no_valid_redis_url(monkeypatch):
    monkeypatch.setenv("REDIS_URL", "nonsense")
    assert explain(healthy()).code == 0


def test_a_name_may_have_its_kind_in_front(world):
    ci = world.serve("ci")
    world.until_running(ci.queue(1, None))
    log = as_log(ci.log, ci.key)
    in_log = next(
        name
        for name in (getattr(each.event, "object", None) for each in ci.log)
        if name and name.kind == "Pod"
    ).name
    for data, name in ((log, in_log), (as_dump(healthy()), f"{RUNNER_SET}-runner-aaaaa")):
        for kind in ("pod", "ephemeralrunner.actions.github.com"):
            told = explain(data, f"{kind}/{name}")
            assert (told.code, told.text) == (0, explain(data, name).text)


def test_a_single_watched_namespace_needs_no_cluster_wide_request():
    asked = set()

    def listed(kind, namespace, **_):
        asked.add(namespace)
        return [
            each for each in healthy() if (each["kind"], each["metadata"]["namespace"]) == (kind, namespace)
        ], "1"

    [scene] = Reader(SimpleNamespace(list=listed), "arc-systems", "ci").scenes(None)
    assert (scene.key, len(scene.listeners), asked) == ("ci/linux", 1, {"ci", "arc-systems"})


MOUNT = 'MountVolume.SetUp failed for volume "config" : configmap "absent" not found'


def event(reason, message="", version=1, kind="Warning"):
    about = {"kind": "Pod", "namespace": "ci", "name": pod()["metadata"]["name"]}
    metadata = {"namespace": "ci", "name": f"event-{version}", "resourceVersion": str(version)}
    fields = {"type": kind, "reason": reason, "message": message}
    return {"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": about, **fields}


def test_a_warning_event_says_why_a_pod_does_not_start_until_the_pod_gets_past_it():
    objects = [*healthy(pod=pod(state=waiting("ContainerCreating"), age=100)), event("FailedMount", MOUNT)]
    told = explain(objects)
    assert (told.code, MOUNT in told.text, "large image" in told.text) == (1, True, False)
    assert report([*objects, event("Pulling", version=2, kind="Normal")])["ok"]


def test_warning_events_are_quoted_beside_what_the_status_says():
    blocked = pod(state=waiting("ImagePullBackOff", "Back-off pulling image"))
    text = explain([*healthy(pod=blocked), event("Failed", "401 Unauthorized")]).text
    assert ("ImagePullBackOff" in text, "401 Unauthorized" in text) == (True, True)


def test_a_preempted_runner_is_no_fault_of_the_image():
    preempted = pod(state=exited(143))
    preempted["status"].setdefault("conditions", []).append(
        {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    )
    told = explain(healthy(pod=preempted, runner=runner()))
    assert (told.code, "1 stopped from outside" in told.text) == (0, True), told.text
