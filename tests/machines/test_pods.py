"""What a pod's status says of its runner."""

import pytest

from events.objects import Exit, Kind, Obstacle, PodWarning
from specs.kube.output import MESSAGE_LIMIT, last_words
from specs.kube.parse import observe
from specs.kube.pods import warnings_among

RUNNING = {"running": {}}
TOKEN = "ghp_" + "a1B2" * 9
SPEC = {
    "initContainers": [{"name": "init", "image": "busybox"}, {"name": "dind", "restartPolicy": "Always"}],
    "containers": [{"name": "runner", "image": "runner:1"}, {"name": "logs"}],
}


def ended(code, **more):
    return {"terminated": {"exitCode": code, **more}}


def waiting(reason, **more):
    return {"waiting": {"reason": reason, **more}}


def pod(phase, status=None, last_state=None, **states):
    def statuses(group):
        found = (each["name"] for each in SPEC[group] if each["name"] in states)
        return [{"name": each, "state": states[each], "lastState": last_state} for each in found]

    containers = {
        "initContainerStatuses": statuses("initContainers"),
        "containerStatuses": statuses("containers"),
    }
    whole = {"phase": phase, **containers, **(status or {})}
    return observe(Kind.POD, {"metadata": {"name": "p"}, "spec": SPEC, "status": whole})[0]


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (pod("Succeeded", runner=ended(0)), Exit("runner", 0)),
        (pod("Succeeded"), Exit("runner", 0)),
        (pod("Running", runner=ended(7), logs=RUNNING), Exit("runner", 7)),
        (pod("Failed", runner=ended(0), logs=ended(1), dind=ended(137)), Exit("runner", 0)),
        (pod("Failed", runner=ended(137, reason="OOMKilled")), Exit("runner", 137, "OOMKilled")),
        (
            pod("Failed", {"reason": "Evicted"}, runner=ended(137, reason="Error")),
            Exit("runner", 137, "Evicted"),
        ),
        (pod("Failed", {"reason": "OutOfcpu", "message": "full"}), Exit(reason="OutOfcpu", message="full")),
        (
            pod("Failed", {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "Gc"}]}),
            Exit(reason="Disrupted", message="Gc"),
        ),
        (pod("Pending", init=ended(2, message="no space")), Exit("init", 2, "", "no space")),
        (pod("Running", last_state=ended(1), runner=waiting("CrashLoopBackOff")), Exit("runner", 1)),
    ],
)
def test_how_a_runner_ended(seen, expected):
    assert (seen.exit, seen.up, seen.obstacle) == (expected, False, None)


@pytest.mark.parametrize(
    "others", [{}, {"dind": ended(1)}, {"logs": ended(1)}, {"logs": waiting("ErrImagePull")}]
)
def test_a_running_runner_is_up_whatever_its_sidecars_do(others):
    seen = pod("Running", init=ended(0), runner=RUNNING, **others)
    assert (seen.up, seen.exit, seen.obstacle) == (True, None, None)


UNSCHEDULED = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "no node"}]}


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (pod("Pending"), None),
        (pod("Running", runner=waiting("ContainerCreating"), logs=RUNNING), None),
        (pod("Pending", init=RUNNING, runner=waiting("PodInitializing")), None),
        (pod("Pending", UNSCHEDULED), Obstacle("Unschedulable", "no node")),
        (
            pod("Pending", runner=waiting("ErrImagePull", message="404")),
            Obstacle("ErrImagePull", "404", "runner:1"),
        ),
        (pod("Pending", init=waiting("ErrImagePull")), Obstacle("ErrImagePull", "", "busybox")),
    ],
)
def test_what_keeps_a_runner_from_starting(seen, expected):
    assert (seen.obstacle, seen.up, seen.exit) == (expected, False, None)


def test_messages_are_scrubbed():
    crashed = pod("Failed", runner=ended(1, message=f"using {TOKEN}"))
    blocked = pod("Pending", runner=waiting("ErrImagePull", message=f"using {TOKEN}"))
    for message in (crashed.exit.message, blocked.obstacle.message):
        assert (message.startswith("using"), TOKEN in message) == (True, False)


def test_last_words_are_the_end_of_the_output_and_hold_no_half_of_a_token():
    words = last_words(f"{'early ' * 500}{TOKEN} {'.' * (MESSAGE_LIMIT - 25)} end")
    assert (len(words) <= MESSAGE_LIMIT, words.endswith("end"), TOKEN[-8:] in words) == (True, True, False)


ERROR = "An error occurred: Runner version v2.320.0 is deprecated and cannot receive messages."
PREFIX = "[RUNNER 2026-12-01 10:00:00Z ERR  Listener]"


@pytest.mark.parametrize(
    ("error", "frame"),
    [
        (ERROR, PREFIX + "    at Example.Runner.Layer.RunAsync(Settings settings, CancellationToken token)"),
        ("System.IO.IOException: No space left on device", "   at System.IO.File.Open(String path)"),
        ("java.lang.IllegalStateException: no licence", "\tat org.example.Main.run(Main.java:12)"),
        ("Error: Cannot find module 'hooks'", "    at /home/runner/k8s/index.js:10:3"),
        ("panic: no bridge", "main.start(0x1)\n\t/src/main.go:5 +0x1d"),
    ],
)
@pytest.mark.parametrize("lines_after", [1, 100])
def test_last_words_hold_the_error_and_not_the_stack(error, frame, lines_after):
    output = ["Starting up"] * 100 + [error] + [frame] * 40 + ["Exiting runner..."] * lines_after
    words = last_words("\n".join(output))
    assert (error in words, frame.split()[-1] in words) == (True, False)
    assert words.endswith("Exiting runner...") and len(words) <= MESSAGE_LIMIT


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ({"reason": "Terminated", "message": "imminent node shutdown"}, "Terminated"),
        (
            {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]},
            "DeletionByPodGC",
        ),
        (
            {"conditions": [{"type": "TerminationTarget", "status": "True", "reason": "StoppedByKueue"}]},
            "Disrupted",
        ),
        ({"conditions": [{"type": "DisruptionTarget", "status": "False"}]}, None),
        ({"reason": "DeadlineExceeded"}, None),
    ],
)
def test_which_endings_are_disruptions(status, reason):
    seen = pod("Failed", status, runner=ended(143, reason="Error"))
    assert (seen.disruption and seen.disruption.reason) == reason


@pytest.mark.parametrize(
    ("states", "crashed"),
    [
        ({"dind": ended(1)}, "dind"),
        ({"dind": waiting("CrashLoopBackOff"), "last_state": ended(1)}, "dind"),
        ({"dind": RUNNING, "logs": ended(1)}, "logs"),
        ({"dind": RUNNING, "logs": ended(0)}, None),
    ],
)
def test_a_sidecar_that_crashed_beside_a_running_runner(states, crashed):
    seen = pod("Running", runner=RUNNING, **states)
    assert seen.sidecar_crash == (crashed and Exit(crashed, 1))


def test_a_warning_is_overcome_by_later_progress_and_only_the_newest_of_a_reason_is_kept():
    story = [("Warning", "FailedMount", "a"), ("Normal", "Pulling", ""), ("Warning", "Failed", "b")]
    events = [
        {"metadata": {"resourceVersion": str(version)}, "type": kind, "reason": reason, "message": message}
        for version, (kind, reason, message) in enumerate([*story, ("Warning", "Failed", TOKEN)], 8)
    ]
    assert warnings_among(events) == (
        PodWarning("Failed", "***"),
        PodWarning("FailedMount", "a", overcome=True),
    )


def test_events_without_versions_are_ordered_by_time():
    mount = {"type": "Warning", "reason": "FailedMount", "lastTimestamp": "2026-01-01T00:00:00Z"}
    pulling = {"type": "Normal", "reason": "Pulling", "lastTimestamp": "2026-01-01T00:05:00Z"}
    assert warnings_among([mount, pulling])[0].overcome
    assert warnings_among([pulling, mount])[0].overcome


def test_a_sentence_that_begins_with_at_is_no_stack_frame():
    assert last_words("at least 2 GiB (memory) is required") == "at least 2 GiB (memory) is required"
