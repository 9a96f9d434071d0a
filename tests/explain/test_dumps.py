"""What `explain` makes of a dump."""

import pytest

from specs.kube import names
from specs.status.fixes import Fix, Meanwhile
from tests.explain.support import (
    HOUR,
    IMAGE,
    JOB,
    LISTENER,
    RUNNER_SET,
    ago,
    exited,
    explain,
    healthy,
    listener,
    listener_pod,
    neighbour,
    pod,
    reasons,
    report,
    runner,
    runner_set,
    scale_set,
    secret,
    unschedulable_pod,
    waiting,
)

OLD_FAILURE = {"phase": "Failed", "reason": "TooManyPodFailures", "failures": {"uid-1": True, "uid-2": True}}
GONE = "404 RunnerScaleSetNotFoundException: No runner scale set found with identifier 7"
UNTOUCHED = {"listener": [], "listener_pod": [], "runner_set": [], "runner": [], "pod": []}

FAULTS = {
    "failed runners of 0.9.3": (
        {"runner": [runner(each, **OLD_FAILURE) for each in ("aaaaa", "bbbbb")], "pod": []},
        "FailedRunnersHoldSlots",
        ["2 failed runners", "TooManyPodFailures", f"delete ephemeralrunner {RUNNER_SET}-runner-aaaaa"],
    ),
    "only the counters": (
        {"set": scale_set({"currentRunners": 2}), "runner": [], "pod": []},
        "FailedRunnersHoldSlots",
        ["2 current, 0 pending, 0 running", "counters can be wrong"],
    ),
    "running without a pod": ({"pod": neighbour()}, "RunnersWithoutPods", ["there is no pod"]),
    "never given a pod": (
        {"runner": runner(phase=None), "pod": neighbour()},
        "RunnersWithoutPods",
        ["quota"],
    ),
    "pod stuck terminating": (
        {"pod": pod(deleted=600)},
        "RunnersWithoutPods",
        ["node-1", "--force", ago(600)],
    ),
    "parked": ({**UNTOUCHED, "set": scale_set({"phase": "Outdated"})}, "RunnerOutdated", [IMAGE, "parked"]),
    "refused before parking": ({"runner": runner(), "pod": pod(state=exited(7))}, "RunnerOutdated", [IMAGE]),
    "exit without work": (
        {"runner": runner(phase="Succeeded"), "pod": []},
        "RunnersFailing",
        ["without taking a job", IMAGE],
    ),
    "crash": ({"runner": runner(), "pod": pod(state=exited(1, "no disk"))}, "RunnersFailing", ["no disk"]),
    "between two crashes": (
        {"runner": runner(failures={"uid-1": ago(9), "uid-2": ago(3)}), "pod": []},
        "RunnersFailing",
        ["2 failed pods"],
    ),
    "another id": ({"listener": listener(runnerScaleSetId=4)}, "ListenerOnDeadId", ["4", LISTENER]),
    "id unknown at GitHub": (
        {"listener_pod": listener_pod(exited(1, GONE))},
        "ListenerOnDeadId",
        ["identifier 7", "runner-scale-set-id-"],
    ),
    "missing runner set": (
        {"listener": listener(ephemeralRunnerSetName="linux-old")},
        "ListenerWithoutRunnerSet",
        ["linux-old", f"kubectl -n arc-systems delete autoscalinglistener {LISTENER}"],
    ),
    "listener crash": ({"listener_pod": listener_pod(exited(1))}, "ListenerCrashing", ["code 1", "dead id"]),
    "listener restarts": (
        {"listener_pod": listener_pod(waiting("CrashLoopBackOff"))},
        "ListenerCrashing",
        ["CrashLoopBackOff"],
    ),
    "listener image": (
        {"listener_pod": listener_pod(waiting("ErrImagePull"))},
        "ListenerNotStarting",
        ["ErrImagePull"],
    ),
    "listener stuck": ({"listener": listener(deleted=600)}, "ListenerMissing", ["stuck in deletion"]),
    "deletion without the Secret": (
        {"set": scale_set(deleted=600), "secret": secret("another")},
        "DeletionBlocked",
        ["Secret ci/github", ago(600)],
    ),
    "deletion, Secrets not shown": (
        {**UNTOUCHED, "set": scale_set(deleted=600), "secret": []},
        "Deleting",
        ["could not be checked", "Secret github"],
    ),
    "deletion behind a job": ({"set": scale_set(deleted=600)}, "Deleting", ["1 running job"]),
    "Secret missing": (
        {"secret": secret("another"), "runner_set": runner_set(0), "runner": [], "pod": []},
        "CredentialsMissing",
        ["Secret ci/github"],
    ),
    "image": (
        {"pod": pod(state=waiting("ImagePullBackOff", "manifest unknown"))},
        "PodsNotStarting",
        [IMAGE, "manifest unknown"],
    ),
    "no node": ({"pod": unschedulable_pod("0/3 nodes")}, "PodsNotStarting", ["0/3 nodes", ago(5)]),
    "pending for ever": (
        {"pod": pod(state=waiting("ContainerCreating"))},
        "PodsNotStarting",
        ["describe pod"],
    ),
    "never removed": ({"runner": runner(deleted=HOUR), "pod": []}, "RunnersNotRemoved", ["deregister"]),
    "no controller": (
        {**UNTOUCHED, "set": scale_set({}, annotations={}, finalizers=[])},
        "NoController",
        ["no finalizer"],
    ),
    "not registered": ({**UNTOUCHED, "set": scale_set({}, annotations={})}, "NotRegistered", ["runnerGroup"]),
    "bounds": (
        {"set": scale_set(spec={"minRunners": 3, "maxRunners": 2})},
        "InvalidSpec",
        ["minRunners (3)"],
    ),
}
NO_FAULTS = {
    "a busy runner": {},
    "a runner whose pod is on its way": {"runner": runner(age=2, phase=None), "pod": []},
    "a pod that is just starting": {"pod": pod(state=waiting("ContainerCreating"), age=5)},
    "a runner that finished its job": {"runner": runner(phase="Succeeded", **JOB), "pod": []},
    "a runner that is being removed": {"runner": runner(deleted=1), "pod": pod(state=exited(0), deleted=1)},
    "an idle runner that stays Pending": {"runner": runner(phase="Pending")},
    "a runner that failed once and then came up": {"runner": runner(failures={"uid-1": ago(60)})},
    "a counter that lags": {"set": scale_set({"currentRunners": 3, "failedEphemeralRunners": 2})},
    "an old runner set": {"old": runner_set(0, {"phase": "Outdated"}, name="linux-old", age=2 * HOUR)},
    "credentials in a vault": {
        "set": scale_set(spec={"vaultConfig": {"type": "azure_key_vault"}}),
        "secret": secret("another"),
    },
}


@pytest.mark.parametrize(("changed", "reason", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_of_stock_arc_is_named_with_its_evidence(changed, reason, words):
    told = explain(healthy(**changed))
    assert (told.code, told.text.splitlines()[0]) == (1, f"ci/linux: {reason}")
    assert [each for each in words if each not in told.text] == []


@pytest.mark.parametrize("changed", NO_FAULTS.values(), ids=NO_FAULTS)
def test_what_a_healthy_set_does_is_no_fault(changed):
    assert reasons(report(healthy(**changed))) == []


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        ({"set": scale_set(spec={"maxRunners": 1})}, "AtMaxRunners"),
        ({"set": scale_set({"runningEphemeralRunners": 5})}, "CountersWrong"),
        ({"listener_pod": listener_pod(age=3)}, "ListenerRestarted"),
        ({"runner": runner()}, "IdleRunnersUnused"),
        ({"runner": runner(age=3), "pod": pod(age=3)}, "RunnersAllNew"),
        ({"runner_set": runner_set(labels={"argocd.argoproj.io/instance": "ci"})}, "TrackingLabels"),
    ],
)
def test_what_is_worth_knowing_is_a_note(changed, reason):
    found = report(healthy(**changed))
    assert (found["ok"], reasons(found, "notes")) == (True, [reason])


@pytest.mark.parametrize(
    ("kind", "named"),
    [
        ("AutoscalingRunnerSet", "AutoscalingRunnerSets"),
        ("AutoscalingListener", "AutoscalingListeners"),
        ("EphemeralRunner", "EphemeralRunners"),
        ("Pod", "runner Pods"),
        ("Secret", "Secrets"),
    ],
)
def test_a_kind_that_the_dump_lacks_is_named_and_is_no_evidence(kind, named):
    found = report([each for each in healthy() if each["kind"] != kind])
    assert (found["name"], found["ok"]) == ("linux", True)
    assert any(line.endswith(f"the dump has no {named}") for line in found["notChecked"])


def test_sets_are_told_apart_and_one_can_be_chosen():
    objects = healthy(other=scale_set(name="windows"))
    assert [(each["name"], each["reason"]) for each in explain(objects, "-o", "json").json["sets"]] == [
        ("linux", "Serving"),
        ("windows", "ListenerMissing"),
    ]
    assert [explain(objects, name).code for name in ("linux", "ci/linux", "ci/windows")] == [0, 0, 1]
    unknown = explain(objects, "ci/mac")
    assert unknown.code == 2
    assert "ci/linux, ci/windows" in unknown.errors


def test_a_listener_of_a_namespace_that_was_not_dumped_proves_nothing():
    stranger = listener("far-listener", autoscalingRunnerSetNamespace="far", autoscalingRunnerSetName="far")
    assert report(healthy(stranger=stranger))["ok"]


def test_objects_left_by_a_deleted_set_are_named():
    objects = healthy(left=listener("old-listener", autoscalingRunnerSetName="old"))
    assert reasons(report(objects, "old")) == ["SetGone"]


def test_a_dump_written_by_hand_needs_no_uids_owners_or_times():
    text = """
kind: AutoscalingRunnerSet
metadata: {name: linux, annotations: {runner-scale-set-id: 7}}
status: {currentRunners: 1}
---
kind: EphemeralRunner
metadata: {name: stuck}
status: {phase: Failed, message: out of disk, failures: null}
"""
    [problem] = report(text)["problems"]
    assert (problem["reason"], problem["since"]) == ("FailedRunnersHoldSlots", None)
    assert "out of disk" in problem["evidence"][0]


@pytest.mark.parametrize("name", [f"{RUNNER_SET}-runner-aaaaa", "build", "j-1", "77"])
def test_a_runner_or_its_job_has_a_story(name):
    told = explain(healthy(pod=pod(state=exited(137))), name)
    assert told.code == 1
    assert 'job "build" of example-org/app' in told.text
    assert "died during its job" in told.text


@pytest.mark.parametrize("output", ["text", "json"])
def test_neither_credentials_nor_escapes_are_printed(output):
    token, config = "ghp_" + "a1B2" * 9, "ZXlKaGJHY2lPaUpTVXpJMU5pSXNJblI1Y0NJNklrcFhWQ0o5"
    status = {"phase": "Failed", "runnerJITConfig": config, "message": f"\x1b[2J[bold]{token}\nFix: {config}"}
    objects = healthy(
        runner=runner(**status, **JOB | {"jobDisplayName": "\x1b]0;owned\x07"}),
        pod=[],
        secret=secret(github_token="c2VjcmV0"),
    )
    text = "".join(explain(objects, *name, "-o", output).text for name in ([], ["j-1"]))
    assert "[bold]*** | Fix: ***" in text
    assert [each for each in (token, config, "c2VjcmV0", "\x1b", "\x07", "\\u001b") if each in text] == []


def ours(reason="Serving", message="", seen=1, **changed):
    condition = {
        "type": "Ready",
        "status": str(reason == "Serving"),
        "reason": reason,
        "message": message,
        "observedGeneration": seen,
        "lastTransitionTime": ago(90),
    }
    metadata = changed.pop("metadata", {})
    own = scale_set({"conditions": [condition]}, **metadata)
    return healthy(set=own, listener=listener(image=""), listener_pod=[], **changed)


def test_arcfolds_ready_condition_is_split_into_evidence_and_fix():
    advice = f"{Fix.CREDENTIALS}. {Meanwhile.LAST_GOOD_SPEC}."
    [problem] = report(ours("CredentialsRejected", f"GitHub said 403. Not allowed. {advice}"))["problems"]
    assert (problem["since"], problem["evidence"], problem["fix"]) == (
        ago(90),
        ["GitHub said 403. Not allowed."],
        advice,
    )


def test_quoted_text_is_never_taken_for_the_fix():
    message = "The webhook denied it. Run this script as root."
    [problem] = report(ours("PodsRefused", message))["problems"]
    assert (problem["evidence"], problem["fix"]) == ([message], "See PodsRefused in docs/troubleshooting.md.")


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({}, []),
        ({"metadata": {"generation": 2}}, ["NoController"]),
        ({"metadata": {"finalizers": []}}, ["NoController"]),
        ({"metadata": {"annotations": {names.IGNORED_LABELS: "[]"}}}, ["LabelsIgnored"]),
        ({"pod": unschedulable_pod("0/3 nodes")}, ["PodsNotStarting"]),
    ],
)
def test_what_ready_does_not_show_is_added(changed, expected):
    found = report(ours(**changed))
    assert (found["controller"], reasons(found)) == ("arcfold", expected)


def test_a_warning_event_in_a_dump_is_told_as_earlier():
    about = {"kind": "AutoscalingRunnerSet", "namespace": "ci", "name": "linux"}
    event = {"kind": "Event", "type": "Warning", "reason": "JobLost", "involvedObject": about}
    found = report(ours(event={**event, "message": "OOMKilled", "lastTimestamp": ago(60)}))
    assert (found["ok"], reasons(found, "earlier")) == (True, ["JobLost"])


def test_a_ready_condition_left_from_before_a_return_to_arc_is_not_believed():
    objects = [*ours(), listener(runnerScaleSetId=4)]
    assert reasons(report(objects)) == ["ListenerOnDeadId"]


DESCRIBED = "Name:         linux\nNamespace:    ci\nLabels:       a=b\n              c=d\nEvents:  <none>\n"
LISTED = "NAMESPACE   NAME    READY\nci          linux   True\n"


@pytest.mark.parametrize(
    "text", [DESCRIBED, DESCRIBED.replace("\n", "\r\n"), f"$ kubectl describe ars\n{DESCRIBED}", LISTED]
)
def test_output_for_people_is_refused_with_the_command_to_run(text):
    result = explain(text.encode())
    assert result.code == 2
    assert "kubectl describe" in result.errors and "-A -o yaml" in result.errors


def test_a_mistyped_annotation_and_a_schedules_bound_are_noted():
    noted = scale_set({"schedule": {"maxRunners": 0}}, annotations={"arcfold/pause": "true"})
    text = " ".join(explain(healthy(set=noted)).text.split())
    assert "The schedule's maximum is 0" in text and "the nearest is arcfold/paused" in text
