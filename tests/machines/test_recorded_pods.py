"""What the controller concludes from each pod that was recorded on a real node."""

from functools import partial

import pytest

from tests.machines.support import events, failures, template
from tests.world.recorded import RECORDED, RecordedPod, spec_of

IDLE, COMPLETES, DIES = "no job", "its job completes", "its job does not"
NOTHING = "nothing", ""

# The conclusion is a failure that counts toward a back-off, an Event, or a reason of Ready; and words of it.
CASES = {
    "a job ends well": (COMPLETES, *NOTHING),
    "a job ends well, and the sidecar ignores SIGTERM": (COMPLETES, *NOTHING),
    "a step is OOM-killed, and the job completes": (COMPLETES, *NOTHING),
    "restartPolicy Always": (COMPLETES, *NOTHING),
    "mid-job, the listener dies of SIGSEGV under run.sh: the job is lost": (DIES, "JobLost", "code 0"),
    "mid-job, the listener is OOM-killed under run.sh: the job is lost": (DIES, "JobLost", "OOMKilled"),
    "mid-job, PID 1 is OOM-killed": (DIES, "JobLost", "code 137 (OOMKilled)"),
    "deleted; PID 1 ignores SIGTERM": (DIES, "JobLost", "PodDeleted"),
    "deleted; PID 1 exits 0 on SIGTERM": (DIES, "JobLost", "PodDeleted"),
    "evicted by the kubelet; PID 1 exits 0 on SIGTERM": (DIES, "JobLost", "code 0"),
    "activeDeadlineSeconds passes": (DIES, "JobLost", "DeadlineExceeded"),
    "preempted by the scheduler": (IDLE, "RunnerDisrupted", "it was preempted"),
    "evicted by a drain": (IDLE, "RunnerDisrupted", "as by a drain"),
    "evicted by the kubelet for its disk use": (IDLE, "RunnerDisrupted", "ephemeral local storage"),
    "removed by the taint manager": (IDLE, "RunnerDisrupted", "its node was lost or tainted"),
    "the runner exits 7": (IDLE, "RunnerOutdated", "v2.300.0 is deprecated"),
    "the runner exits 1 at once": (IDLE, "failure", "code 1 (Error): no disk"),
    "the runner exits 0 at once, with no job": (IDLE, "failure", "code 0"),
    "restartPolicy OnFailure": (IDLE, "failure", "code 1 (Error): crash"),
    "the command does not exist": (IDLE, "failure", "stat /absent: no such file"),
    "a postStart hook fails": (IDLE, "failure", "code 143"),
    "an init container exits 3": (IDLE, "failure", "container init exited with code 3"),
    "the kubelet rejects the pod": (IDLE, "failure", "on their node before they run: NodeAffinity"),
    "the image is absent, with pull policy Never": (IDLE, "PodsNotStarting", "Correct the image's name"),
    "envFrom names a missing ConfigMap": (IDLE, "PodsNotStarting", 'configmap "absent" not found'),
    "a volume names a missing claim": (IDLE, "PodsNotStarting", "Create the PersistentVolumeClaim"),
    "a native sidecar keeps crashing": (IDLE, "PodsNotStarting", "container dind exited with code 1"),
    # These three are reported once a job has waited for long.
    "a volume names a missing ConfigMap": (DIES, "PodsNotStarting", "is slow to start"),
    "no node is large enough": (DIES, "PodsNotStarting", "Add nodes"),
    "a scheduling gate holds the pod": (DIES, "PodsNotStarting", "kueue.x-k8s.io/admission"),
}
DISRUPTIONS = [case for case, (_, conclusion, _) in CASES.items() if conclusion == "RunnerDisrupted"]


def conclusions(world, case, job):
    world.settings.start_wakes_poll = True  # the recordings are too short for a start that comes late
    ci = world.serve(spec=template(**spec_of(case)), annotations={"arcfold/job-wait-limit": "1m"})
    world.kubelet.next_pod = partial(RecordedPod, case, job == COMPLETES)
    if job == IDLE:
        ci.edit(spec={"minRunners": 1})
    else:
        ci.queue(duration_s=None)
    world.run(30 if job == IDLE else 150)
    found = {each.reason: each.message for each in world.events if each.warning}
    if failed := failures(ci):
        found["failure"] = failed[0].message
    return found or {"nothing": ""}


def test_the_table_has_every_recorded_case():
    assert CASES.keys() == RECORDED.keys()


@pytest.mark.parametrize("case", CASES)
def test_what_is_concluded(world, case):
    job, conclusion, words = CASES[case]
    found = conclusions(world, case, job)
    assert list(found) == [conclusion]
    assert words in found[conclusion]
    if job == COMPLETES:
        assert world.calls("remove_runner", "get_runner", "find_runner") == []


@pytest.mark.parametrize("case", DISRUPTIONS)
def test_a_job_that_a_disruption_ends_is_lost_to_that_cause(world, case):
    assert list(conclusions(world, case, DIES)) == ["JobLost"]
    (lost,) = events(world, "JobLost")
    assert CASES[case][2] in lost.message
