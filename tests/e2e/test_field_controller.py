"""The cases that need a controller to themselves: fewer rights, a loss of Redis, a crowd."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox.kubelet import fates
from tests.e2e.harness import all_succeed, eventually
from tests.e2e.test_conditions import BAD_SPECS, bad_spec

pytestmark = pytest.mark.cluster

CROWD = 500


def test_each_missing_optional_right_costs_one_warning(stage):
    controller = stage.start()
    namespaces = [stage.namespace, stage.new_namespace()]
    for namespace in namespaces:
        stage.kubelet.set_fate(fates.ExitsWithoutWorking(), namespace=namespace)
    releases = [
        stage.install(scope=f"{namespace}-org", namespace=namespace, min_runners=3)
        for namespace in namespaces
    ]

    for release in releases:
        message = release.says("RunnersFailing")
        assert "exited with code 0" in message and "Last output" not in message
        assert release.events == []

    warnings = [line for line in controller.log.splitlines() if "an optional right is missing" in line]
    assert [sum(right in line for line in warnings) for right in ("pods/log", "create events")] == [1, 1]


def test_the_last_good_spec_outlives_a_loss_of_redis(stage):
    stage.start()
    releases = {}
    for number, case in enumerate(BAD_SPECS):
        stage.namespace = stage.new_namespace()
        releases[case] = stage.install(scope=f"org-{number}", max_runners=3), *bad_spec(stage, case)
    for release, patch, reason, _ in releases.values():
        release.says("Serving")
        release.edit(patch)
        release.says(reason)

    stage.box.redis.flush()

    all_succeed([job for release, *_ in releases.values() for job in release.queue()])
    for release, _, reason, _ in releases.values():
        assert "last good spec" in release.says(reason)
        release.uninstall()
    for release, *_ in releases.values():
        eventually(lambda release=release: not (release.remaining or release.leftovers))
        assert stage.github.scale_sets(release.scope) == []


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_healthy_set_serves_while_500_without_their_secret_are_deleted(stage, record_property):
    stage.start()
    crowded = stage.new_namespace()
    about = {"name": "shared", "namespace": crowded}
    stage.cluster.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": about, "stringData": stage.github.issue_pat()}
    )

    def install(number):
        return stage.install(f"set-{number}", credentials="shared", scope="crowded-org", namespace=crowded)

    def remaining():
        return len(stage.cluster.list("AutoscalingRunnerSet", crowded))

    healthy = stage.install()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(install, range(CROWD)))
    eventually(lambda: len(stage.github.sessions("crowded-org")) == CROWD, within=500)
    healthy.serve()
    stage.cluster.delete("Secret", crowded, "shared")
    stage.github.expire_tokens("admin", scope="crowded-org")

    everything = f"/apis/actions.github.com/v1alpha1/namespaces/{crowded}/autoscalingrunnersets"
    jobs = []
    with ThreadPoolExecutor(1) as pool:
        deletion = pool.submit(stage.cluster.send, "DELETE", everything)
        while remaining():
            jobs += healthy.serve(duration_s=1)
    deletion.result()

    record_property("waits_s", sorted(round(job.started_at - job.queued_at, 2) for job in jobs))
    assert len(jobs) > 1, "no job ran before the last of the deletions"
    assert len(stage.github.scale_sets("crowded-org")) == CROWD
