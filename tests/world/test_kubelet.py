"""The simulated kubelets write what the real one wrote."""

from itertools import groupby

import pytest

from tests.world import NAMESPACE, fates
from tests.world.recorded import RECORDED, spec_of

# A fate, or an accident that befalls the running pod.
CAUSES = {
    "the runner exits 1 at once": fates.Crash(after_s=0),
    "the runner exits 0 at once, with no job": fates.ExitsWithoutWorking(after_s=0),
    "the runner exits 7": fates.Crash(exit_code=7),
    "an init container exits 3": fates.InitFails(exit_code=3),
    "a native sidecar keeps crashing": fates.SidecarCrashes(),
    "a volume names a missing ConfigMap": fates.SetUpFails(),
    "no node is large enough": fates.Unschedulable(),
    "a scheduling gate holds the pod": None,
    "mid-job, PID 1 is OOM-killed": ("oom_kill",),
    "mid-job, the listener dies of SIGSEGV under run.sh: the job is lost": ("kill_listener",),
    "mid-job, the listener is OOM-killed under run.sh: the job is lost": ("kill_listener", "OOMKilled"),
    "evicted by the kubelet for its disk use": ("evict",),
    "evicted by the kubelet; PID 1 exits 0 on SIGTERM": ("evict", 0),
    "preempted by the scheduler": ("preempt",),
    "evicted by a drain": ("drain",),
}


def shape(status):
    def of_container(each):
        ((name, state),) = each["state"].items()
        return each["name"], name, state.get("reason"), state.get("exitCode")

    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    telling = ("DisruptionTarget", "PodScheduled")
    conditions = [each.get("reason") for each in status.get("conditions", ()) if each["type"] in telling]
    return (
        status["phase"],
        status.get("reason"),
        [*filter(None, conditions)],
        [*map(of_container, containers)],
    )


def shapes(statuses):
    return [each for each, _ in groupby(map(shape, statuses))]


@pytest.mark.parametrize("case", CAUSES)
def test_a_fate_gives_the_recorded_statuses(world, case):
    cause, written = CAUSES[case], []
    world.cluster.observers.append(
        lambda change: change.kind == "Pod" and written.append(change.new["status"])
    )
    if isinstance(cause, fates.Fate):
        world.kubelet.set_fate(cause)
    spec = {"containers": [{"name": "runner", "image": "runner:1"}], **spec_of(case)}
    pod = world.cluster.create("Pod", NAMESPACE, {"metadata": {"name": "p"}, "spec": spec})
    world.run(5)
    if isinstance(cause, tuple):
        getattr(world.kubelet, cause[0])(pod, *cause[1:])
        world.run(5)
    if world.cluster.peek("Pod", NAMESPACE, "p"):
        world.cluster.delete("Pod", NAMESPACE, "p")
        world.run(5)

    real, simulated = shapes(each["status"] for each in RECORDED[case]), shapes(written)
    remaining = iter(real)
    assert all(each in remaining for each in simulated), (simulated, real)
    assert simulated[-2:] == real[-2:]
