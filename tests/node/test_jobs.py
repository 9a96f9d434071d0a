"""Jobs in real containers, and what a real kubelet does to their pods."""

import pytest

from sandbox.node.configs import RUNNER_IMAGE
from sandbox.node.init import HOSTNAME
from tests.e2e.harness import HOME, all_run, all_succeed, eventually
from tests.node.rig import PATIENCE, RUNNERS, runner_container, soon, template

pytestmark = [pytest.mark.node, pytest.mark.timeout(900), pytest.mark.usefixtures("controller")]

READY_REASON = '.status.conditions[?(@.type=="Ready")].reason'
EXIT_CODE = ".status.containerStatuses[0].state.terminated.exitCode"


def idle_runners(scale_set):
    return {each.name for each in scale_set.registrations if each.online and not each.busy}


def pod_names(scale_set):
    return {each["metadata"]["name"] for each in scale_set.pods}


def start_job(scale_set):
    [job] = scale_set.queue(duration_s=None)
    all_run([job], PATIENCE)
    return job


def restarts(rig):
    pods = rig.cluster.list("Pod", HOME)
    return {each["metadata"]["uid"]: each["status"]["containerStatuses"][0]["restartCount"] for each in pods}


def test_a_burst_of_50_jobs_is_served_and_leaves_nothing(rig, add_set):
    before = restarts(rig)
    linux = add_set("burst", max_runners=25)
    jobs = linux.serve(50, duration_s=1, within=3 * PATIENCE)

    assert len({job.runner_name for job in jobs}) == 50
    soon(lambda: not linux.leftovers)
    linux.says("Serving", PATIENCE)
    assert restarts(rig) == before


def test_a_drain_evicts_idle_runners_and_waits_for_a_job(rig, add_set, request):
    linux = add_set("drained", min_runners=4)
    job = start_job(linux)
    idle = soon(lambda: len(found := idle_runners(linux)) == 4 and found)
    soon(lambda: rig.cluster.list("Pod", RUNNERS, "arcfold/busy=true"))
    request.addfinalizer(lambda: rig.kubectl("uncordon", HOSTNAME))

    with rig.watching("autoscalingrunnerset", linux.name, READY_REASON) as reasons:
        drain = ("drain", HOSTNAME, "--pod-selector=actions-ephemeral-runner=True")
        with rig.in_background(*drain) as (process, output):
            soon(lambda: not idle & pod_names(linux))
            soon(lambda: output().count("would violate the pod's disruption budget") >= 2)
            assert process.poll() is None
            assert "deletionTimestamp" not in rig.cluster.get("Pod", RUNNERS, job.runner_name)["metadata"]
            rig.github.finish_job(job)
            all_succeed([job], PATIENCE)
            assert process.wait(PATIENCE) == 0, output()

        rig.kubectl("uncordon", HOSTNAME)
        soon(lambda: "RunnersFailing" in reasons() or len(idle_runners(linux)) == 4)
        assert "RunnersFailing" not in reasons(), linux.ready
        linux.serve(within=PATIENCE)
        linux.says("Serving", PATIENCE)
        soon(lambda: not idle & {each.name for each in linux.registrations})
        # A watch that has failed would never say it either.
        soon(lambda: reasons()[-1] == "Serving")
        assert "RunnersFailing" not in reasons()


def test_a_cordon_alone_replaces_idle_runners_and_spares_a_job(rig, add_set, request):
    linux = add_set("cordoned", min_runners=2)
    job = start_job(linux)
    idle = soon(lambda: len(found := idle_runners(linux)) == 2 and found)
    request.addfinalizer(lambda: rig.kubectl("uncordon", HOSTNAME))

    rig.kubectl("cordon", HOSTNAME)
    soon(lambda: not idle & (pod_names(linux) | {each.name for each in linux.registrations}))
    soon(lambda: sum("nodeName" not in pod["spec"] for pod in linux.pods) == 2)
    rig.kubectl("uncordon", HOSTNAME)
    soon(lambda: len(idle_runners(linux)) == 2)
    rig.github.finish_job(job)
    all_succeed([job], PATIENCE)


def test_a_pod_that_fits_no_node_gives_way_to_a_smaller_one(rig, add_set):
    large = runner_container(resources={"requests": {"cpu": "500"}})
    smaller = "- containers: [{name: runner, resources: {requests: {cpu: 10m}}}]"
    annotations = {"arcfold/fallback": smaller, "arcfold/fallback-after": "5s"}
    linux = add_set("fallback", spec=template(containers=[large]), annotations=annotations)

    job = start_job(linux)
    assert rig.cluster.get("Pod", RUNNERS, job.runner_name)["metadata"]["labels"]["arcfold/shape"] == "1"
    soon(lambda: "Insufficient cpu" in linux.says("Serving"))
    rig.github.finish_job(job)
    all_succeed([job], PATIENCE)


@pytest.mark.parametrize(
    ("program", "exit_code", "within"),
    [("listener.sh", "137", 30), ("run.sh", "0", 150)],
    ids=["as the first process", "under its wrapper"],
)
def test_a_listener_killed_for_its_memory_is_a_lost_job(
    rig, runner_service, add_set, program, exit_code, within
):
    small = runner_container(command=[f"/home/runner/{program}"], resources={"limits": {"memory": "32Mi"}})
    linux = add_set(f"oom-{exit_code}", spec=template(containers=[small]))
    job = start_job(linux)
    soon(lambda: rig.cluster.list("Pod", RUNNERS, "arcfold/busy=true"))

    with rig.watching("pod", job.runner_name, EXIT_CODE) as codes:
        runner_service.exhaust_memory(job.runner_name)
        assert set(soon(codes)) == {exit_code}

    [lost] = eventually(lambda: [each for each in linux.events if each["reason"] == "JobLost"], within, 1)
    assert (lost["type"], lost["involvedObject"]["kind"]) == ("Warning", "AutoscalingRunnerSet")
    assert job.name in lost["message"]
    linux.serve(2, within=PATIENCE)
    linux.says("Serving", PATIENCE)


def test_a_crashing_sidecar_is_named_until_the_template_is_corrected(add_set):
    def with_sidecar(script):
        # As with dind, the runner waits for the sidecar's probe.
        probe = {"exec": {"command": ["test", "-e", "/dev/shm/up"]}, "periodSeconds": 1}
        sidecar = {
            "name": "cache-proxy",
            "image": RUNNER_IMAGE,
            "restartPolicy": "Always",
            "command": ["bash", "-c", script],
            "startupProbe": probe | {"failureThreshold": PATIENCE},
        }
        return template(initContainers=[sidecar])

    linux = add_set("sidecar", spec=with_sidecar("echo no such upstream; exit 3"))
    jobs = linux.queue()
    soon(
        lambda: any(
            s["restartCount"] for p in linux.pods for s in p["status"].get("initContainerStatuses", [])
        )
    )

    message = linux.says("PodsNotStarting", within=30)
    assert linux.ready["status"] == "False"
    assert "cache-proxy" in message
    assert "code 3" in message

    linux.edit(with_sidecar("trap exit TERM; touch /dev/shm/up; sleep infinity & wait"))
    all_succeed(jobs, PATIENCE)
    linux.says("Serving", PATIENCE)


def test_explain_quotes_the_kubelet_on_a_volume_that_cannot_be_mounted(rig, add_set):
    runner = runner_container(volumeMounts=[{"name": "settings", "mountPath": "/settings"}])
    volume = {"name": "settings", "configMap": {"name": "absent"}}
    linux = add_set("unmounted", min_runners=1, spec=template(containers=[runner], volumes=[volume]))
    event = soon(
        lambda: next((e for e in rig.cluster.list("Event", RUNNERS) if e["reason"] == "FailedMount"), None)
    )
    assert 'configmap "absent" not found' in event["message"]

    def explanation():
        return " ".join(rig.arcfold("explain", linux.key).stdout.split())

    eventually(lambda: event["message"] in explanation(), PATIENCE, every=5)


def test_a_template_that_would_restart_the_runner_gives_pods_that_do_not(rig, add_set):
    linux = add_set("restarting", spec=template(restartPolicy="Always"))
    job = start_job(linux)
    assert [each["spec"]["restartPolicy"] for each in linux.pods] == ["Never"]

    rig.github.finish_job(job)
    all_succeed([job], PATIENCE)
    soon(lambda: not linux.leftovers)


def test_a_deletion_in_the_foreground_lets_the_job_finish(rig, add_set):
    linux = add_set("cascaded", min_runners=1)
    job = start_job(linux)
    idle = soon(lambda: idle_runners(linux))

    rig.kubectl(
        "delete", "autoscalingrunnerset", linux.name, "-n", RUNNERS, "--cascade=foreground", "--wait=false"
    )
    # The garbage collector takes its finalizer off once it has done all that it will.
    soon(lambda: "foregroundDeletion" not in linux.object["metadata"]["finalizers"])
    soon(lambda: not idle & pod_names(linux))
    assert job.runner.online
    assert "deletionTimestamp" not in rig.cluster.get("Pod", RUNNERS, job.runner_name)["metadata"]

    rig.github.finish_job(job)
    all_succeed([job], PATIENCE)
    soon(lambda: linux.object is None and not linux.leftovers)


def test_a_deprecated_runner_is_reported(runner_service, add_set):
    runner_service.deprecated.add("deprecated")
    add_set("deprecated", min_runners=1).says("RunnerOutdated", PATIENCE)


def test_an_idle_runner_that_is_terminated_exits_with_143_and_is_replaced(rig, add_set):
    linux = add_set("terminated", min_runners=1)
    [name] = soon(lambda: idle_runners(linux))

    with rig.watching("pod", name, EXIT_CODE) as codes:
        # Were the pod deleted, the controller could deregister the runner before the signal came.
        rig.attempt("exec", "-n", RUNNERS, name, "--", "bash", "-c", "kill 1")
        assert set(soon(codes)) == {"143"}
    soon(lambda: idle_runners(linux) - {name})
