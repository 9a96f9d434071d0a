"""The CRDs are deleted under a set that has a running job. ARC's rights only."""

import pytest

from sandbox import Sandbox
from sandbox.cluster import ClusterError
from specs.kube.crds import crds
from tests.e2e.harness import KINDS, all_succeed
from tests.e2e.leftovers import place, terminating
from tests.e2e.rig import holds_for, names, start_job, warm
from tests.waiting import eventually

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

SET, LISTENER, RUNNER_SET, RUNNER = KINDS


@pytest.fixture
def box():
    """One for each test, since the garbage collector is slow to follow kinds that come back."""
    with Sandbox(crds=crds()) as sandbox:
        yield sandbox


@pytest.fixture
def stage(stage):
    yield stage
    for kind in KINDS:  # the stage tidies up by listing them
        if not exists(stage, kind):
            install(stage, kind)


def crd(kind):
    return "CustomResourceDefinition", None, f"{kind.lower()}s.actions.github.com"


def exists(stage, kind):
    return stage.cluster.get(*crd(kind)) is not None


def install(stage, kind):
    stage.cluster.apply(each for each in crds() if each["spec"]["names"]["kind"] == kind)
    eventually(lambda: is_served(stage, kind))


def is_served(stage, kind):
    try:
        stage.cluster.list(kind)
    except ClusterError:
        return False
    return True


def pods(stage):
    return [
        each
        for each in stage.cluster.list("Pod", stage.namespace)
        if "deletionTimestamp" not in each["metadata"]
    ]


@pytest.mark.parametrize(
    ("order", "pause_s", "restart"),
    [
        (KINDS, 0, False),
        (KINDS, 0, True),
        ((LISTENER, RUNNER, RUNNER_SET, SET), 2, True),
        ((RUNNER_SET, LISTENER, SET, RUNNER), 2, False),
    ],
)
def test_the_job_survives_and_nothing_stays(stage, order, pause_s, restart):
    controller = stage.start()
    linux = stage.install(min_runners=1)
    job = start_job(linux)
    warm(linux, 2)
    for kind in order:
        stage.cluster.delete(*crd(kind))
        holds_for(pause_s, lambda: job.runner_name in names(pods(stage)))
    eventually(lambda: not exists(stage, LISTENER) and len(pods(stage)) == 1)
    if restart:
        assert controller.stop() == 0
        stage.start()
    holds_for(8, lambda: job.runner_name in names(pods(stage)))

    stage.github.finish_job(job)
    all_succeed([job])
    eventually(lambda: not any(exists(stage, kind) for kind in KINDS), 120)
    for each in linux.objects[:-1]:
        stage.cluster.delete(*place(each))
    assert (terminating(stage), stage.github.scale_sets(), stage.github.runners()) == ([], [], [])
    eventually(lambda: not pods(stage))


@pytest.mark.parametrize("order", [(RUNNER, RUNNER_SET, LISTENER, SET), (LISTENER, RUNNER_SET, RUNNER, SET)])
def test_each_is_gone_before_the_next_is_deleted(stage, order):
    """As with `kubectl delete`, which waits. The controller is restarted before the last."""
    controller = stage.start()
    linux = stage.install(min_runners=1)
    warm(linux, 1)
    for kind in order:
        if kind == SET:
            eventually(lambda: "is not installed" in linux.ready["message"])
            assert controller.stop() == 0
            stage.start()
        stage.cluster.delete(*crd(kind))
        eventually(lambda kind=kind: not exists(stage, kind))
    assert (stage.github.scale_sets(), stage.github.runners()) == ([], [])
    refused = stage.arcfold("run")
    assert refused.returncode == 1 and "lacks arcfold's CRDs" in refused.stderr


@pytest.mark.parametrize("kind", [LISTENER, RUNNER_SET, RUNNER])
def test_a_set_serves_again_once_the_crd_is_back(stage, kind):
    stage.start()
    linux = stage.install(min_runners=1)
    warm(linux, 1)
    stage.cluster.delete(*crd(kind))
    eventually(lambda: not exists(stage, kind) and "is not installed" in linux.ready["message"])
    install(stage, kind)
    linux.serve(within=120)
    linux.says("Serving")


def test_cleanup_finishes_a_release_without_any_crd(stage):
    linux = stage.install()
    linux.uninstall()
    for kind in KINDS:
        stage.cluster.delete(*crd(kind))
    eventually(lambda: not any(exists(stage, kind) for kind in KINDS))

    eventually(lambda: stage.arcfold("cleanup", linux.key, "--yes").returncode == 0)
    assert not terminating(stage)
    again = stage.arcfold("cleanup", linux.key, "--yes")
    assert again.returncode == 1 and "is not installed" in again.stderr
