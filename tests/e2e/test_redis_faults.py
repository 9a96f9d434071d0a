"""The controller on a Redis that fails over, steps its clock, comes late, or is not its own."""

import time
import urllib.error
import urllib.request
from contextlib import suppress

import pytest

from events.facts import Decision, EpochBegan
from events.log import connect, fitness
from events.log.connection import ACL_RULES
from sandbox import Sandbox
from sandbox.processes import LOOPBACK, Workspace, free_port
from sandbox.redis_server import RedisServer, faketime_library
from specs.kube.crds import crds
from tests.e2e.faults import QUICK, Burst, epochs, logged, outlast, says
from tests.e2e.harness import ROOT, Stage, all_run, all_succeed, eventually
from tests.runtime.proxies import OneAddress

pytestmark = pytest.mark.cluster
slow = pytest.mark.slow


@pytest.fixture
def workspace():
    workspace = Workspace()
    yield workspace
    workspace.close()


def probe(port, path):
    with suppress(OSError):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://{LOOPBACK}:{port}{path}"
            ) as answer:
                return answer.status
        except urllib.error.HTTPError as error:
            return error.code


def uids(objects):
    return {each["metadata"]["uid"] for each in objects}


def idle_runners(release, count):
    eventually(lambda: [each.get("status", {}).get("phase") for each in release.pods] == ["Running"] * count)
    release.says("Serving")
    return uids(release.pods)


@pytest.mark.parametrize(
    ("old_one", "flags"),
    [
        pytest.param("demoted", QUICK, id="quick"),
        *(pytest.param(each, (), marks=slow, id=each) for each in ("demoted", "silent", "still a primary")),
    ],
)
def test_a_burst_survives_a_failover_behind_one_address(workspace, stage, old_one, flags):
    with OneAddress(workspace) as address:
        stage.start_roles(*flags, REDIS_URL=address.url)
        burst = Burst(stage)
        burst.get_going()

        promoted = time.time()
        address.fail_over(old_one)
        eventually(lambda: len(epochs(address.new.url, burst.release.key)) > 1, within=30)

        burst.goes_on()
        burst.ends_well()
        assert [process.stop() for process in stage.processes] == [0, 0, 0]
    print(f"\nthe old primary is {old_one}: scaling resumed after {burst.resumed_after(promoted):.1f} s")


@slow
@pytest.mark.skipif(not faketime_library(), reason="libfaketime is not installed")
@pytest.mark.parametrize("step_s", [-180, 7200, 3 * 86400])
def test_a_stepped_clock_neither_holds_a_deadline_nor_brings_one_on(workspace, stage, step_s):
    server = RedisServer(workspace)
    server.start(own_clock=True)
    stage.start(REDIS_URL=server.url)
    release = stage.install(min_runners=2, annotations={"arcfold/max-idle-age": "1h"})
    idle = idle_runners(release, 2)

    for ahead_s in (step_s, 0):
        server.set_clock(ahead_s)
        outlast(3)
        assert uids(release.pods) == idle
    server.set_clock(step_s)
    began = time.monotonic()
    release.edit({"minRunners": 0})  # the surplus goes after a delay
    eventually(lambda: not release.leftovers, within=40)
    print(f"\nafter a step of {step_s} s, a delay of 5 s took {time.monotonic() - began:.1f} s")

    release.serve(3)
    assert release.ready["reason"] == "Serving"
    assert not [each for each in release.events if each["type"] == "Warning"]
    store = connect(server.url)
    assert abs(list(store.read(release.key))[-1].at - time.time()) < 30
    store.close()


def test_roles_wait_for_redis_and_serve_with_the_documented_rights(workspace, stage):
    assert ACL_RULES in (ROOT / "docs" / "redis.md").read_text()
    server, port = RedisServer(workspace), free_port()
    url = f"redis://arcfold:hunter2@{LOOPBACK}:{server.port}/1"
    controller = stage.start("run", f"--health-probe-bind-address={LOOPBACK}:{port}", REDIS_URL=url)
    impatient = stage.start("work", REDIS_URL=url)
    release = stage.install()

    eventually(lambda: controller.log.count("cannot reach Redis") == 3)
    says(impatient, "cannot reach Redis")
    assert (probe(port, "/healthz"), probe(port, "/readyz")) == (200, 503)
    assert impatient.stop() == 0
    assert stage.arcfold("export", release.key, REDIS_URL=url).returncode == 1

    server.start(args=["--user", "arcfold", "on", ">hunter2", *ACL_RULES.split()])
    release.serve(2)
    assert probe(port, "/readyz") == 200 and controller.stop() == 0
    assert "restarting" not in controller.log and "hunter2" not in controller.log
    assert [each["object"] for each in server.client().acl_log() if "client" not in each["object"]] == []


@slow
def test_the_rights_that_are_checked_at_the_start_are_enough(workspace, stage):
    server = RedisServer(workspace)
    commands = [f"+{each}" for each in fitness.COMMANDS]
    server.start(args=["--user", "least", "on", ">word", "~arcfold:*", "~rq:*", "&arcfold:*", *commands])
    roles = stage.start_roles(*QUICK, REDIS_URL=f"redis://least:word@{LOOPBACK}:{server.port}")
    burst = Burst(stage)
    burst.get_going()
    roles["work"].kill()
    stage.start("work", *QUICK, REDIS_URL=f"redis://least:word@{LOOPBACK}:{server.port}")
    burst.goes_on()
    burst.ends_well()
    refused = {each["object"].partition("|")[0] for each in server.client().acl_log(128)}
    assert refused <= {"client", "info"}


@pytest.mark.slow
def test_a_narrowed_watch_leaves_other_namespaces_alone_and_a_second_installation_is_refused(stage):
    wide = stage.start()
    own, other = stage.install(), stage.install("other", namespace=stage.new_namespace(), min_runners=2)
    idle = idle_runners(other, 2)

    second = stage.arcfold("run", ARCFOLD_NAMESPACE=stage.new_namespace())
    [line] = second.stderr.splitlines()
    assert second.returncode == 1 and "in namespace arc-systems" in line and "its own Redis" in line

    assert wide.stop() == 0
    decisions = len(logged(stage.box.redis_url, other.key, Decision))
    narrow = stage.start("run", f"--watch-single-namespace={own.namespace}")
    own.serve(2)
    assert uids(other.pods) == idle and len(other.registrations) == 2
    assert len(logged(stage.box.redis_url, other.key, Decision)) == decisions
    assert other.key not in narrow.log and len(stage.github.sessions(own.scope)) == 1

    assert narrow.stop() == 0
    stage.start()
    other.serve()
    assert logged(stage.box.redis_url, other.key, EpochBegan)[-1].why == "its namespace is watched again"


@slow
def test_the_controller_moves_to_another_namespace(stage):
    first = stage.start()
    release = stage.install()
    [job] = release.queue(1, duration_s=None)
    all_run([job])
    assert first.stop() == 0

    began, home = time.monotonic(), stage.new_namespace()
    moved = stage.start(ARCFOLD_NAMESPACE=home)
    release.serve()
    print(f"\nthe moved controller served after {time.monotonic() - began:.1f} s")
    stage.github.finish_job(job)
    all_succeed([job])
    assert "restarting" not in moved.log


@slow
@pytest.mark.timeout(400)
def test_another_cluster_has_the_database_only_while_the_first_is_silent(stage, tmp_path):
    url = stage.box.redis_url
    stage.start_roles()
    release = stage.install(min_runners=1)
    idle = idle_runners(release, 1)
    (tmp_path / "second").mkdir()
    with Sandbox(crds=crds()) as box:
        there = Stage(box, tmp_path / "second")
        try:
            refused = there.arcfold("run", REDIS_URL=url)
            assert refused.returncode == 1 and "of another cluster" in refused.stderr

            assert [process.stop() for process in stage.processes] == [0, 0, 0]
            rebuilt = there.start_roles(REDIS_URL=url)
            box.cluster.create_namespace(release.namespace)
            there.install(namespace=release.namespace).serve()

            stage.start()
            assert [process.popen.wait(60) for process in rebuilt.values()] == [1, 1, 1]
            assert all("of another cluster" in process.log for process in rebuilt.values())
        finally:
            there.close()
    assert uids(release.pods) == idle
    release.serve()
