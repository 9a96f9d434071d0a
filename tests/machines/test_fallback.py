"""`arcfold/fallback`: other shapes for a pod that finds no room."""

import pytest

from events import commands as c
from events.failures import Cause
from specs.kube.patches import patched, read_patches
from tests.machines.support import created, events, labels, only, start_job, template
from tests.world import NAMESPACE, fates

SPOT = template(nodeSelector={"kind": "spot", "os": "linux"})
SHAPES = """
- nodeSelector: {kind: on-demand}
- nodeSelector: {kind: null}  # anywhere
  containers: [{name: runner, resources: {requests: {cpu: "1"}}}]
"""
POD = {"containers": [{"name": "runner", "image": "r", "env": [{"name": "A", "value": "1"}]}]}


def serve(world, fallback=SHAPES, **options):
    annotations = {"arcfold/fallback": fallback, "arcfold/fallback-after": "30s"}
    return world.serve(spec=SPOT, annotations=annotations, **options)


def no_nodes(world, *kinds):
    return world.kubelet.set_fate(fates.Unschedulable(selecting=kinds))


def shape_of(ci, job):
    return labels(ci.pod_of(job))["arcfold/shape"]


def test_a_job_runs_on_the_next_shape_and_later_ones_skip_the_wait(world):
    ci = serve(world, max_runners=2)
    no_nodes(world, "spot")
    first = ci.queue(duration_s=None)
    assert 30 < world.until_running(first) < 35
    assert ci.pod_of(first[0])["spec"]["nodeSelector"] == {"kind": "on-demand", "os": "linux"}
    assert shape_of(ci, first[0]) == "1"

    assert world.until_running(ci.queue()) < 3
    assert ci.ready.reason == "Serving"
    assert "shape 1 of arcfold/fallback" in ci.ready.message
    assert "Insufficient cpu" in only(events(world, "FallbackInUse")).message


def test_each_patch_applies_to_the_template_alone(world):
    ci = serve(world)
    no_nodes(world, "spot", "on-demand")
    jobs = ci.queue(duration_s=None)
    world.until_running(jobs, within=70)
    spec = ci.pod_of(jobs[0])["spec"]
    assert spec["nodeSelector"] == {"os": "linux"}
    assert only(spec["containers"])["resources"] == {"requests": {"cpu": "1"}}


def test_the_first_shape_is_tried_again_by_one_runner(world):
    ci = serve(world)
    rule = no_nodes(world, "spot")
    world.until_done(ci.queue())
    world.run(150)
    jobs = ci.queue(3, duration_s=None)
    world.run(5)
    assert sorted(labels(pod)["arcfold/shape"] for pod in ci.live_pods) == ["0", "1", "1"]
    world.until_running(jobs)

    rule.clear()
    world.run(150)
    assert [shape_of(ci, start_job(world, ci)) for _ in range(2)] == ["0", "0"]
    assert len(events(world, "FallbackEnded")) == 1


def test_when_every_shape_is_out_the_first_is_still_tried(world):
    ci = serve(world, "- nodeSelector: {kind: on-demand}", max_runners=1)
    rule = no_nodes(world, "spot", "on-demand")
    jobs = ci.queue(duration_s=None)
    world.run(100)
    assert len(created(world)) == 2

    no_nodes(world, "on-demand")
    rule.clear()
    world.until_running(jobs, within=100)
    assert shape_of(ci, jobs[0]) == "0"


def test_when_every_shape_is_out_those_between_are_tried_again(world):
    ci = serve(world, "- nodeSelector: {kind: on-demand}\n- nodeSelector: {kind: small}", max_runners=1)
    rule = no_nodes(world, "spot", "on-demand", "small")
    jobs = ci.queue(duration_s=None)
    world.run(100)

    no_nodes(world, "spot", "small")
    rule.clear()
    world.until_running(jobs, within=130)
    assert shape_of(ci, jobs[0]) == "1"


@pytest.mark.parametrize("jobs", [0, 1])
def test_an_edit_forgets_which_shapes_were_out(world, jobs):
    ci = serve(world)
    no_nodes(world, "spot")
    world.until_done(ci.queue())
    world.run(150)
    ci.queue(jobs)
    world.run(1)
    ci.edit(spec=template(nodeSelector={"kind": "other"}))
    assert shape_of(ci, start_job(world, ci)) == "0"


def test_a_quota_moves_on_at_once(world):
    ci = serve(world)
    world.fail(c.CreatePod, Cause.QUOTA_EXCEEDED, times=1, message="exceeded quota: spot")
    job = start_job(world, ci)
    assert shape_of(ci, job) == "1"
    assert job.started_at - job.assigned_at < 3

    world.run(30)
    assert shape_of(ci, start_job(world, ci)) == "0"


def test_a_quota_that_refuses_every_shape_is_waited_for(world):
    ci = serve(world)
    world.cluster.pod_quota[NAMESPACE] = 0
    jobs = ci.queue()
    ci.until_ready("PodsRefused")
    world.run(100)
    del world.cluster.pod_quota[NAMESPACE]
    world.until_done(jobs, within=20)


def test_a_shape_that_the_api_server_refuses_is_named_and_passed_over(world):
    ci = serve(world)
    no_nodes(world, "spot")
    jobs = ci.queue(duration_s=None)
    world.run(5)
    world.fail(c.CreatePod, Cause.INVALID, times=1, message="spec.nodeSelector: Invalid value")
    world.until_running(jobs)
    world.run(2)
    assert shape_of(ci, jobs[0]) == "2"
    assert ci.ready.reason == "InvalidSpec"
    assert "entry 1 gives a pod that is refused: spec.nodeSelector" in ci.ready.message

    ci.edit(annotations={"arcfold/fallback": "- nodeSelector: {kind: reserved}"})
    ci.until_ready()


def test_if_the_only_fallback_is_refused_the_template_waits_for_its_node(world):
    ci = serve(world, "- nodeSelector: {kind: on-demand}")
    rule = no_nodes(world, "spot")
    jobs = ci.queue()
    world.run(5)
    world.fail(c.CreatePod, Cause.INVALID, times=1)
    world.run(100)
    assert labels(only(ci.live_pods))["arcfold/shape"] == "0"
    rule.clear()
    world.until_done(jobs)
    ci.edit(annotations={"arcfold/fallback": None})
    ci.until_ready()


@pytest.mark.parametrize("short_of", ["nodes", "quota"])
def test_the_canary_of_a_rollout_falls_back_too(world, short_of):
    ci = serve(world)
    ci.edit(annotations={"arcfold/rollout": "canary"})
    if short_of == "nodes":
        no_nodes(world, "spot")
    else:
        world.fail(c.CreatePod, Cause.QUOTA_EXCEEDED, times=1)
    ci.set_image()
    world.until(lambda: [labels(pod)["arcfold/shape"] for pod in ci.live_pods] == ["1"])
    assert ci.ready.reason == "Reconciling"
    ci.until_ready(within=15)


def test_a_canary_without_room_rules_out_no_shape_of_the_good_template(world):
    ci = serve(world, "- nodeSelector: {kind: on-demand}")
    ci.edit(annotations={"arcfold/rollout": "canary", "arcfold/job-wait-limit": "20s"})
    world.kubelet.set_fate(fates.Unschedulable(), image="huge")
    ci.set_image("huge")
    ci.until_ready("RolloutFailing", within=90)
    assert shape_of(ci, start_job(world, ci)) == "0"


def test_a_bad_patch_is_named_and_the_template_serves(world):
    ci = serve(world)
    ci.edit(annotations={"arcfold/fallback": "- nodeSelector: {a: b}\n- nodeselector: {a: c}"})
    ci.until_ready("InvalidSpec")
    assert "entry 2 names 'nodeselector'" in ci.ready.message
    assert "the nearest is nodeSelector" in ci.ready.message
    world.until_done(ci.queue())


def test_a_runner_keeps_its_shape_across_a_loss_of_the_log(world):
    ci = serve(world)
    no_nodes(world, "spot", "on-demand")
    jobs = ci.queue(duration_s=None)
    world.run(40)
    world.lose_log()
    world.until_running(jobs, within=30)
    assert shape_of(ci, jobs[0]) == "2"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("nodeSelector: {a: b}", "it is no list"),
        ("- a: [", "not valid YAML in line 1"),
        ("- hostname: !Secret123 x", "for the tag$"),
        ("- spot", "entry 1 is no patch"),
        ("- spec: {nodeSelector: {a: b}}", "entry 1 begins with `spec`"),
        ("- nodeSelector: {spot: false}", "entry 1 has a nodeSelector of the wrong type"),
        ("- containers: null", "entry 1 leaves no container named 'runner'"),
        ("- containers: [{name: runer, resources: {}}]", "container 'runer' without an image"),
        ("- hostPID: true\n" * 9, "the limit is 8"),
        ("- &a {hostPID: true}\n- *a", "alias"),
        ("- " + "[" * 2000, "deeper than the limit"),
        ("- affinity: {? [a] : b}", "not valid YAML"),
        ("- hostname: \x00", "character"),
        ("#" * 40_000, "32 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_wrong_with_a_patch(text, words):
    with pytest.raises(ValueError, match=words):
        read_patches(text, POD)


@pytest.mark.parametrize("text", ['[{"hostPID": true}]', "\ufeff---\r\n# why\r\n-   hostPID: true\r\n\r\n"])
def test_patches_as_people_write_them(text):
    assert read_patches(text, POD) == [{"hostPID": True}]


def test_variables_are_merged_by_name_and_other_lists_replaced():
    source = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    patch = {
        "containers": [{"name": "runner", "env": [source, {"name": "B"}]}],
        "tolerations": [{"key": "b"}],
    }
    assert patched({**POD, "tolerations": [{"key": "a"}]}, patch) == {
        "containers": [{"name": "runner", "image": "r", "env": [source, {"name": "B"}]}],
        "tolerations": [{"key": "b"}],
    }
