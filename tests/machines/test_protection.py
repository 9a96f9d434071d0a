"""A busy pod shows its job and is kept from node drains, given the rights; jobs run without them."""

import pytest
import structlog

from events import commands as c
from sandbox.manifests import further_rights
from specs.kube.job_labels import valid_label
from tests.machines.support import (
    HOOKS,
    annotations,
    assert_survives,
    current,
    delete,
    events,
    labels,
    land_job_as_runner_is_retired,
    names,
    only,
    patch,
    start_job,
    template,
    until_online,
)
from tests.world import NAMESPACE
from tests.world.documents import selects

PROTECTION = "arcfold/drain-protection"
NODE_HOLDS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}


@pytest.fixture
def world(make_world):
    return make_world(further_rights=True)


def budgets(world):
    return world.cluster.scan("PodDisruptionBudget", NAMESPACE)


def pod_patches(world):
    return [write for write in world.writes if (write.verb, write.kind) == ("patch", "Pod")]


def test_one_write_marks_the_pod_with_its_job_and_holds_its_node(world):
    ci = world.serve(min_runners=1)
    job = start_job(world, ci, name="Build & test (3.11)", repository="example-org/app")
    world.lose_log()
    world.run(30)
    pod = ci.pod_of(job)
    assert only(pod_patches(world)).name == job.runner_name
    exact = {"arcfold/repository": "example-org/app", "arcfold/job": job.name, "arcfold/job-id": job.id}
    assert annotations(pod).items() >= {**exact, **NODE_HOLDS}.items()
    valid = {
        "arcfold/repository": "example-org_app",
        "arcfold/job": "Build_test_3.11",
        "arcfold/busy": "true",
    }
    assert labels(pod).items() >= valid.items()
    assert f"/{labels(pod)['arcfold/workflow']}@" in annotations(pod)["arcfold/workflow"]
    assert labels(pod)["arcfold/run-id"].isdigit()


@pytest.mark.parametrize(
    ("text", "label"), [("a/b c", "a_b_c"), ("-é-", ""), ("x" * 62 + "-yz", "x" * 62), ("x" * 70, "x" * 63)]
)
def test_any_text_makes_a_valid_label(text, label):
    assert valid_label(text) == label


def test_the_budget_covers_the_busy_pods_of_its_set_alone_and_goes_with_it(world):
    ci, other = world.serve(min_runners=1), world.serve("other")
    job, _ = start_job(world, ci), start_job(world, other)
    budget = world.cluster.peek("PodDisruptionBudget", NAMESPACE, "ci-busy-runners")
    selector = ",".join(f"{key}={value}" for key, value in budget["spec"]["selector"]["matchLabels"].items())
    assert [pod for pod in world.cluster.scan("Pod") if selects(pod, selector)] == [ci.pod_of(job)]
    world.finish(job)
    ci.delete()
    world.until(lambda: not current(world, budget), 10)


def test_an_idle_pod_that_is_evicted_is_deregistered_and_replaced(world):
    ci = world.serve(min_runners=1)
    old = only(ci.registrations)
    delete(world, only(ci.pods))
    until_online(world, ci, 1, within=3)
    assert not old.registered


def test_without_protection_a_pod_still_shows_its_job(world):
    ci = world.serve(annotations={PROTECTION: "false"})
    job = start_job(world, ci)
    pod = ci.pod_of(job)
    assert (labels(pod)["arcfold/job-id"], set(NODE_HOLDS) & set(annotations(pod))) == (job.id, set())
    assert budgets(world) == []


def test_the_budget_follows_the_switch(world):
    ci = world.serve()
    for value, count in (("off", 0), (None, 1)):
        ci.edit(annotations={PROTECTION: value})
        world.run(1)
        assert len(budgets(world)) == count


def test_a_budget_that_somebody_else_made_is_left_alone(world):
    about = {"namespace": NAMESPACE, "name": "ci-busy-runners"}
    world.cluster.apply([{"kind": "PodDisruptionBudget", "metadata": about, "spec": {"minAvailable": 1}}])
    world.serve().edit(annotations={PROTECTION: "false"})
    world.run(5)
    assert only(budgets(world))["spec"] == {"minAvailable": 1}


def test_a_deleted_budget_comes_back_while_jobs_run(world):
    ci = world.serve()
    start_job(world, ci)
    delete(world, only(budgets(world)))
    world.until(lambda: budgets(world), 65)


def test_failed_writes_are_tried_again(world):
    world.fail("create PodDisruptionBudget", times=2)
    world.fail("patch Pod", times=2)
    ci = world.serve()
    job = start_job(world, ci)
    assert (labels(ci.pod_of(job))["arcfold/job-id"], len(budgets(world))) == (job.id, 1)


def test_a_runner_that_github_calls_busy_is_protected_before_its_job_is_known(world):
    ci = world.serve(min_runners=1)
    job = land_job_as_runner_is_retired(world, ci, ci.set_image)
    world.run(1)
    assert annotations(ci.pod_of(job)).items() >= NODE_HOLDS.items()
    world.run(10)
    assert labels(ci.pod_of(job))["arcfold/job-id"] == job.id


def test_without_the_rights_jobs_run_and_each_missing_one_costs_one_warning(make_world):
    world = make_world()
    with structlog.testing.capture_logs() as logged:
        ci = world.serve()
        world.until_done(ci.queue(3))
        assert_survives(world, ci, start_job(world, ci), 300)
    missing = sorted(line["right"] for line in logged if "right" in line)
    assert missing == ["create events", "manage poddisruptionbudgets", "patch pods"]
    assert (len(world.commands(c.MarkPod)), events(world, "WriteRefused")) == (4 + 300 // 30, [])


def test_pods_that_were_busy_before_the_right_was_granted_are_marked_at_the_cost_of_one(make_world):
    world = make_world()
    ci = world.serve()
    jobs = ci.queue(20, duration_s=None)
    world.until_running(jobs)
    world.run(5)
    world.clear_records()
    world.run(120)
    assert len(world.commands(c.MarkPod)) == 4

    world.cluster.apply(further_rights(NAMESPACE))

    world.until(lambda: all(labels(ci.pod_of(job)).get("arcfold/job-id") == job.id for job in jobs), 31)
    world.until(lambda: budgets(world), 61)


def covered_runners(world):
    budget = world.cluster.peek("PodDisruptionBudget", NAMESPACE, "ci-job-pods")
    (term,) = budget["spec"]["selector"]["matchExpressions"]
    assert (term["key"], term["operator"]) == ("runner-pod", "In")
    return set(term["values"])


def test_with_container_hooks_a_second_budget_covers_the_pods_of_each_job_in_few_writes(world):
    ci = world.serve(min_runners=1, spec=template(HOOKS))
    assert covered_runners(world) == names(ci.runners)
    world.clear_records()
    jobs = ci.queue(30, duration_s=None)
    world.until_running(jobs)
    assert covered_runners(world) >= {job.runner_name for job in jobs}
    assert len([each for each in world.writes if each.kind == "PodDisruptionBudget"]) <= 3
    ci.edit(annotations={PROTECTION: "false"})
    world.until(lambda: not budgets(world), 2)


def test_a_budget_that_can_never_be_met_is_corrected(world):
    world.serve()
    patch(world, only(budgets(world)), spec={"minAvailable": 2**31 - 1})
    world.lose_log()
    world.until(lambda: only(budgets(world))["spec"]["minAvailable"] == "100%", 5)


def owners(obj):
    return [each["kind"] for each in obj["metadata"]["ownerReferences"]]


def test_a_runner_set_gets_a_second_owner_after_failures_and_once_the_namespace_has_it(world):
    world.fail(c.AddAnchor, times=2)
    ci = world.serve()
    assert owners(only(ci.runner_sets)) == ["AutoscalingRunnerSet", "ServiceAccount"]
    world.cluster.delete("ServiceAccount", NAMESPACE, "default")
    world.run(200)
    assert (owners(only(ci.runner_sets)), ci.ready.reason) == (["AutoscalingRunnerSet"], "Serving")
    assert len(world.commands(c.AddAnchor)) < 10
    world.cluster.apply([{"kind": "ServiceAccount", "metadata": {"namespace": NAMESPACE, "name": "default"}}])
    world.until(lambda: len(owners(only(ci.runner_sets))) == 2, 61)


@pytest.mark.parametrize("lose_log", [False, True])
def test_a_set_waits_for_the_job_of_a_runner_set_that_the_garbage_collector_took_from_it(world, lose_log):
    ci = world.serve(min_runners=1)
    job, runner_set = start_job(world, ci), only(ci.runner_sets)
    world.worker.stop()
    ci.delete()
    patch(world, runner_set, metadata={"ownerReferences": runner_set["metadata"]["ownerReferences"][1:]})
    if lose_log:
        world.lose_log()
    world.worker.start()
    world.run(60)
    assert (ci.ready.reason, len(ci.live_pods)) == ("Deleting", 1)
    assert_survives(world, ci, job)
    ci.until_gone(10)
    assert (ci.runner_sets, ci.runners, ci.at_github) == ([], [], None)
