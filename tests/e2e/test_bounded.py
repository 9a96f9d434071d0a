"""What the controller keeps, for how long, and what it never lets in."""

import base64

import pytest

from events.facts import Checkpoint, EpochBegan
from tests.e2e.faults import QUICK, Burst, epochs, logged, says
from tests.e2e.harness import all_run, all_succeed, eventually

pytestmark = pytest.mark.cluster

JOB_HISTORY = (b"arcfold:history", b"arcfold:hours", b"arcfold:recorded")  # it has a retention of its own
_READ_WHOLE = {
    b"string": lambda client, key: client.get(key),
    b"hash": lambda client, key: client.hgetall(key),
    b"list": lambda client, key: client.lrange(key, 0, -1),
    b"set": lambda client, key: client.smembers(key),
    b"zset": lambda client, key: client.zrange(key, 0, -1),
    b"stream": lambda client, key: client.xrange(key),
    b"none": lambda client, key: None,  # it has just expired
}


def all_of_redis(stage, but=()):
    with stage.box.redis.client() as client:
        keys = (key for key in client.scan_iter() if not key.startswith(but))
        return repr({key: _READ_WHOLE[client.type(key)](client, key) for key in keys})


def forms(credential):
    """As it is, as a Secret holds it, and line by line, since JSON escapes the line breaks of a key."""
    lines = [line for line in credential.splitlines() if len(line) > 30 and not line.startswith("-----")]
    return {credential, base64.b64encode(credential.encode()).decode(), *lines}


def test_no_credential_reaches_redis_a_log_line_or_an_export(stage):
    stage.grant_further_rights()
    github = stage.github
    controller = stage.start("run", "--log-level=debug")
    literal = {"name": "runner", "image": "runner", "env": [{"name": "MOTTO", "value": "a-literal-value"}]}
    releases = [
        stage.install("pat", spec={"template": {"spec": {"containers": [literal]}}}),
        stage.install("app", credentials=github.issue_app()),
    ]
    all_succeed([job for release in releases for job in release.queue(2)])
    # Failures are where credentials tend to be quoted.
    github.expire_tokens("admin", "queue")
    github.inject("generate_jit_config", status=500, after_effect=True, times=1)
    all_succeed([job for release in releases for job in release.queue(2)])
    revoked = github.issue_pat()
    github.revoke(revoked)
    releases.append(stage.install("revoked", credentials=revoked))
    releases[-1].says("CredentialsRejected")
    all_run(releases[0].queue(duration_s=None))

    exports = "".join(stage.arcfold("export", release.key).stdout for release in releases)
    places = {"Redis": all_of_redis(stage), "the log": controller.log, "the exports": exports}

    assert "a-literal-value" in places["Redis"]
    assert all(release.key.partition("/")[2] in text for release in releases for text in places.values())
    assert len(github.issued_credentials) > 15
    sought = {form for credential in github.issued_credentials for form in forms(credential)}
    assert [(place, form[:20]) for place, text in places.items() for form in sought if form in text] == []


@pytest.mark.slow
def test_a_log_is_trimmed_by_size_and_by_age_and_a_deleted_set_leaves_no_key(stage):
    url = stage.box.redis_url
    roles = stage.start_roles(*QUICK, "--retention-size=64Ki")
    release = stage.install(max_runners=10)

    release.serve(60)
    eventually(lambda: not release.leftovers)

    kept = logged(url, release.key)
    assert not any(isinstance(each, EpochBegan) for each in kept)
    assert any(isinstance(each, Checkpoint) for each in kept)
    with stage.box.redis.client() as client:
        written = int(client.hget(f"arcfold:meta:{release.key}", "bytes"))
        assert client.memory_usage(f"arcfold:log:{release.key}", samples=0) < written * 0.6

    roles["work"].stop()
    stage.start("work", *QUICK, "--retention=1s")
    [job] = release.serve()
    eventually(lambda: release.serve() and job.id not in all_of_redis(stage, but=JOB_HISTORY))

    release.uninstall()
    eventually(lambda: release.key not in all_of_redis(stage, but=JOB_HISTORY))


@pytest.mark.slow
def test_a_redis_that_our_own_history_fills_gives_it_up_and_goes_on(stage):
    roles = stage.start_roles(*QUICK)
    burst = Burst(stage)
    all_succeed(burst.queue(80), within=100)
    with stage.box.redis.client() as client:
        client.config_set("maxmemory", client.info("memory")["used_memory"] + 200_000)
        try:
            all_succeed(burst.queue(50), within=100)
            burst.ends_well()
        finally:
            client.config_set("maxmemory", 0)
    says(roles["work"], "Redis is full")
    assert epochs(stage.box.redis_url, burst.release.key) == []


def test_a_pod_that_merely_wears_our_labels_changes_nothing(stage):
    stage.start()
    release = stage.install(max_runners=2)
    [job] = release.queue(duration_s=None)
    all_run([job])
    [real] = release.pods
    worn = {key: real["metadata"].get(key, {}) for key in ("labels", "annotations")}

    def impostor(namespace, name):
        spec = {"containers": [{"name": "idle", "image": "idle"}]}
        about = {**worn, "namespace": namespace, "name": name}
        return stage.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": spec})

    neighbour = impostor(stage.namespace, "linux-runner-fake")["metadata"]
    namesake = impostor(stage.new_namespace(), job.runner_name)["metadata"]
    release.serve(2)
    stage.cluster.delete("Pod", namesake["namespace"], namesake["name"], grace_s=0)
    release.serve(2)

    eventually(lambda: release.status["currentRunners"] == len(release.runners) == 1)
    stored = all_of_redis(stage)
    assert real["metadata"]["uid"] in stored and job.state == "running"
    assert neighbour["uid"] not in stored and namesake["uid"] not in stored
    stage.github.finish_job(job)
    release.uninstall()
    eventually(lambda: not release.remaining)
    assert "deletionTimestamp" not in stage.cluster.get("Pod", stage.namespace, neighbour["name"])["metadata"]
