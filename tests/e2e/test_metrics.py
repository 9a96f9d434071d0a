import os
import signal
import socket
from contextlib import suppress
from types import SimpleNamespace

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from sandbox.processes import LOOPBACK, free_port
from tests.e2e.faults import children, other_version
from tests.e2e.harness import HOME, all_run, all_succeed, eventually
from workers.metrics.catalog import KNOWN

pytestmark = pytest.mark.cluster


class Endpoint:
    def __init__(self):
        self.address = f"{LOOPBACK}:{free_port()}"
        self.flags = (f"--metrics-addr={self.address}", f"--health-probe-bind-address={self.address}")

    def get(self, path):
        with suppress(urllib3.exceptions.NewConnectionError):
            reply = urllib3.request("GET", f"http://{self.address}{path}", retries=False, timeout=30)
            return SimpleNamespace(status_code=reply.status, text=reply.data.decode())

    def answers(self, path, status):
        return eventually(lambda: (reply := self.get(path)) and reply.status_code == status and reply.text)

    def samples(self):
        reply = self.get("/metrics")
        families = text_string_to_metric_families(reply.text if reply else "")
        return [sample for family in families for sample in family.samples]


def find(endpoints, metric, **labels):
    samples = (sample for endpoint in endpoints for sample in endpoint.samples())
    return [each for each in samples if each.name == metric and labels.items() <= each.labels.items()]


def values(endpoints, metric, **labels):
    return [each.value for each in find(endpoints, metric, **labels)]


def test_one_endpoint_of_run_has_the_series_of_all_roles_and_they_go_with_their_set(stage):
    at = [Endpoint()]
    controller = stage.start("run", *at[0].flags)
    at[0].answers("/readyz", 200)
    release = stage.install(scope="example-org/app", min_runners=1, max_runners=4)
    stage.github.inject("generate_jit_config", status=500, times=1)
    all_succeed(release.queue(3, name='build "it"'))
    all_run(release.queue(duration_s=None))

    own = {"name": "linux", "namespace": stage.namespace}
    scope = {"enterprise": "", "organization": "example-org", "repository": "app"}
    expected = {
        "assigned_jobs": 1,
        "running_jobs": 1,
        "min_runners": 1,
        "max_runners": 4,
        "desired_runners": 2,
    }
    for name, value in (*expected.items(), ("controller_running_ephemeral_runners", 2)):
        eventually(lambda name=name, value=value: values(at, f"gha_{name}") == [value])
        assert find(at, f"gha_{name}")[0].labels == own | scope
    [listener] = find(at, "gha_controller_running_listeners", namespace=HOME)
    assert (listener.labels["name"], listener.value) == (release.listeners[0]["metadata"]["name"], 1)
    eventually(
        lambda: values(at, "arcfold_ready", **own) == values(at, "arcfold_ready", reason="Serving") == [1]
    )
    job = {"job_name": 'build "it"', "job_result": "succeeded"}
    eventually(lambda: values(at, "gha_completed_jobs_total", **job) == [3])
    assert values(at, "gha_job_execution_duration_seconds_bucket", le="3600", **job) == [3]
    assert sum(values(at, "gha_started_jobs_total")) == 4
    assert values(at, "arcfold_command_errors_total", command="RegisterRunner", cause="unavailable") == [1]
    assert values(at, "arcfold_command_duration_seconds_count", command="CreatePod")[0] >= 5
    assert max(values(at, "arcfold_transitions_total", to="Busy")) >= 1
    assert set(KNOWN) <= {each.name.removesuffix("_count") for each in at[0].samples()}

    stage.github.finish_job(stage.github.jobs[-1])
    release.uninstall()
    eventually(
        lambda: not any(each.name.startswith("gha_") or "name" in each.labels for each in at[0].samples())
    )
    assert find(at, "arcfold_transitions_total") and controller.stop() == 0


def test_replicas_serve_each_series_once_as_listener_metrics_asks_and_show_who_is_missing(stage):
    roles = ("watch", "watch", "listen", "work", "work")
    at = [Endpoint() for _ in roles]
    processes = [stage.start(role, *each.flags) for role, each in zip(roles, at, strict=True)]
    for each in at:
        each.answers("/readyz", 200)
    wanted = {
        "gauges": {"gha_max_runners": {"labels": ["name"]}, "gha_invented": {"labels": []}},
        "histograms": {"gha_job_startup_duration_seconds": {"labels": ["name"], "buckets": [1000]}},
    }
    release = stage.install(max_runners=5, spec={"listenerMetrics": wanted})
    release.serve(4)

    eventually(lambda: values(at, "gha_job_startup_duration_seconds_bucket", name="linux") == [4, 4])
    assert [(each.labels, each.value) for each in find(at, "gha_max_runners")] == [({"name": "linux"}, 5)]
    assert not find(at, "gha_min_runners") and not find(at, "gha_started_jobs_total")
    assert "gha_invented" in processes[2].log

    with stage.github.inject("generate_jit_config", hang=True):
        jobs = release.queue(2)
        eventually(lambda: values(at, "arcfold_waiting_jobs") == [2])
        eventually(lambda: values(at, "arcfold_oldest_waiting_job_age_seconds") > [0.5])
    all_succeed(jobs)
    eventually(lambda: values(at, "arcfold_oldest_waiting_job_age_seconds") == [0])
    eventually(lambda: values(at, "arcfold_fold_lag_seconds") == [0])

    [active] = [number for number in (0, 1) if find([at[number]], "arcfold_ready")]
    for number in (3, 4, active):  # the next watcher lists everything, which nobody folds
        processes[number].stop()
    standby = [at[1 - active]]
    eventually(lambda: values(standby, "arcfold_fold_lag_seconds") > [1])
    eventually(lambda: values(standby, "arcfold_seconds_since_last_poll") > [2])
    eventually(lambda: release.queue() and [] < values(standby, "arcfold_seconds_since_last_poll") < [2])


_HANG_ON_A_LABEL = """
import time

from workers.process import health

health.PATIENCE_S = 3.0
_apply_fact = apply_fact


def apply_fact(state, event, touched):
    _apply_fact(state, event, touched)
    if state.set and "hang" in state.set.meta.labels:
        time.sleep(3600)
"""


def test_the_probes_notice_a_stuck_fold(stage, tmp_path):
    probes = Endpoint()
    stage.start("run", probes.flags[1], PYTHONPATH=other_version(tmp_path / "buggy", _HANG_ON_A_LABEL))
    release = stage.install()
    release.says("Serving")
    probes.answers("/healthz", 200)
    assert probes.get("/metrics").status_code == 404

    release.edit(labels={"hang": "yes"})

    for path in ("/healthz", "/readyz"):
        eventually(lambda path=path: "work: the loop folds is stuck" in probes.answers(path, 503))


@pytest.mark.slow
def test_an_outage_of_redis_fails_only_readiness_and_a_frozen_role_fails_liveness(stage):
    probes = Endpoint()
    controller = stage.start("run", *probes.flags)
    probes.answers("/readyz", 200)

    stage.box.redis.stop()
    try:
        eventually(lambda: "Redis does not answer" in probes.answers("/readyz", 503))
        assert probes.get("/healthz").status_code == probes.get("/metrics").status_code == 200
    finally:
        stage.box.redis.start()
    probes.answers("/readyz", 200)

    listener = children(controller.popen.pid)["arcfold listen"]
    os.kill(listener, signal.SIGSTOP)
    try:
        assert probes.answers("/healthz", 503) == "listen: it does not answer\n"
    finally:
        os.kill(listener, signal.SIGKILL)
    probes.answers("/readyz", 200)


@pytest.mark.parametrize("command", ["run", "work"])
def test_a_port_that_is_taken_is_named_in_one_line(stage, command):
    with socket.create_server((LOOPBACK, 0)) as taken:
        address = f"{LOOPBACK}:{taken.getsockname()[1]}"
        refused = stage.arcfold(command, f"--metrics-addr={address}")

    [line] = refused.stderr.splitlines()
    assert refused.returncode == 1 and f"cannot listen on {address}" in line
