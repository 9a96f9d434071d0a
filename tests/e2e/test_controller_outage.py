"""The controller reports its own outage, on the real stack and with no more than ARC's rights."""

import json
import signal
import time
from collections import Counter
from contextlib import contextmanager
from datetime import datetime

import pytest

from sandbox.manifests import CONTROLLER_ACCOUNT
from sandbox.processes import Workspace
from sandbox.redis_server import RedisServer
from tests.e2e.faults import other_version
from tests.e2e.harness import HOME, all_run, all_succeed, eventually
from tests.e2e.rig import holds_for
from tests.e2e.test_metrics import Endpoint, find

pytestmark = pytest.mark.cluster

UNAVAILABLE = "ControllerUnavailable"
BRIEF = ("--outage-delay=3s", "--lease=2s")
WORDS = {"redis": "Redis", "watch": "`arcfold watch`", "work": "`arcfold work`"}
_HANG_WHILE_A_FILE_EXISTS = """

import pathlib
import time

from workers.watcher.routing import Router


def _hanging(function, role):
    def hang_first(*arguments):
        while pathlib.Path({folder!r}, role).exists():
            time.sleep(0.1)
        return function(*arguments)

    return hang_first


Fold.decide, Router.watched = _hanging(Fold.decide, "work"), _hanging(Router.watched, "watch")
"""


@contextmanager
def without(stage, roles, part):
    stage.box.redis.stop(save=False) if part == "redis" else roles[part].signal(signal.SIGSTOP)
    try:
        yield
    finally:
        stage.box.redis.start() if part == "redis" else roles[part].signal(signal.SIGCONT)


def names_only(message, part):
    return [each for each, words in WORDS.items() if words in message] == [part]


def explained(stage, release, **env):
    result = stage.arcfold("explain", release.key, **env)
    return result.returncode, " ".join(result.stdout.split())


def heartbeats(stage):
    return stage.cluster.list("ServiceAccount", HOME, "arcfold/heartbeat")


def writes_since(stage, moment):
    return [
        each
        for each in stage.box.plane.audit_events()
        if each["verb"] in ("create", "patch", "update", "delete")
        and each["user"]["username"].endswith(CONTROLLER_ACCOUNT)
        and datetime.fromisoformat(each["requestReceivedTimestamp"]).timestamp() > moment
    ]


def test_each_part_that_is_out_is_named_everywhere_and_the_set_recovers(stage):
    at = {role: Endpoint() for role in ("watch", "listen", "work")}
    roles = {role: stage.start(role, *BRIEF, *endpoint.flags) for role, endpoint in at.items()}
    release = stage.install()
    release.says("Serving")
    running = release.queue(duration_s=None)
    all_run(running)

    for part, label in (("work", "worker"), ("watch", "watcher"), ("redis", "Redis")):
        with without(stage, roles, part):
            eventually(lambda part=part: names_only(release.says(UNAVAILABLE), part))
            waiting = release.queue()
            code, said = explained(stage, release)
            assert (code, UNAVAILABLE in said, WORDS[part] in said) == (1, True, True), said
            alive = [endpoint for role, endpoint in at.items() if role != part]
            [gauge] = find(alive, "arcfold_controller_unavailable")
            assert (gauge.labels, release.ready["status"]) == ({"part": label}, "False")
        release.says("Serving")
        all_succeed(waiting)

    eventually(lambda: not find(at.values(), "arcfold_controller_unavailable"))
    stage.github.finish_job(running[0])
    all_succeed(running)


@pytest.mark.slow
def test_a_stuck_loop_is_named_though_its_lease_lives(stage, tmp_path):
    hangs = _HANG_WHILE_A_FILE_EXISTS.format(folder=str(tmp_path))
    stage.start("run", *BRIEF, PYTHONPATH=other_version(tmp_path / "buggy", hangs))
    release = stage.install()
    release.says("Serving")

    for part in ("work", "watch"):
        (tmp_path / part).touch()
        release.edit(labels={"wake": part})
        eventually(lambda part=part: names_only(release.says(UNAVAILABLE), part))
        (tmp_path / part).unlink()
        release.says("Serving")
    release.serve()


@pytest.mark.slow
def test_with_every_role_dead_the_heartbeat_tells_those_who_may_read_it(stage):
    flags = (*BRIEF, f"--watch-single-namespace={stage.namespace}")
    roles = stage.start_roles(*flags)
    release = stage.install()
    release.says("Serving")
    [heartbeat] = eventually(lambda: heartbeats(stage))
    assert [each["name"] for each in heartbeat["metadata"]["ownerReferences"]] == [CONTROLLER_ACCOUNT]
    assert explained(stage, release)[0] == 0

    for process in roles.values():
        process.kill()
    eventually(lambda: explained(stage, release, REDIS_URL=None)[0] == 1)

    assert "Every role of arcfold is dead" in explained(stage, release)[1]
    [shown] = json.loads(stage.arcfold("status", "-o", "json", REDIS_URL=None).stdout)
    assert (shown["ready"], shown["reason"], release.ready["reason"]) == (False, UNAVAILABLE, "Serving")
    assert explained(stage, release, KUBECONFIG=tenant(stage), REDIS_URL=None)[0] == 0

    # As a version without a heartbeat does, after a rollback.
    listener = release.listeners[0]["metadata"]["name"]
    path = f"/apis/actions.github.com/v1alpha1/namespaces/{HOME}/autoscalinglisteners/{listener}"
    changed = stage.cluster.request("GET", path) | {"status": {"sessionId": "another"}}
    stage.cluster.request("PUT", f"{path}/status", changed)
    assert explained(stage, release, REDIS_URL=None)[0] == 0


def tenant(stage):
    """A kubeconfig that may read everything in the sets' namespace, and nothing elsewhere."""
    about = {"name": "tenant", "namespace": stage.namespace}
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "tenant"},
        "subjects": [{"kind": "ServiceAccount", **about}],
    }
    for kind, rest in (("ServiceAccount", {}), ("Role", {"rules": rules}), ("RoleBinding", binding)):
        stage.cluster.create({"kind": kind, "metadata": about, **rest})
    return stage.box.plane.write_kubeconfig("tenant", stage.cluster.token(stage.namespace, "tenant"))


@pytest.mark.slow
def test_with_default_settings_a_restart_and_a_process_that_is_cut_off_cost_only_heartbeats(stage):
    roles, workspace = stage.start_roles(), Workspace()
    release = stage.install()
    release.says("Serving")
    try:
        its_own = RedisServer(workspace)
        its_own.start()
        stray = stage.start("listen", REDIS_URL=its_own.url)
        eventually(lambda: "has started" in stray.log)
    finally:
        workspace.close()
    began = time.time()
    for role in ("work", "watch"):
        roles[role].kill()
        holds_for(5, lambda: release.ready["reason"] == "Serving")
        stage.start(role)
    holds_for(80, lambda: release.ready["reason"] == "Serving")

    written = Counter(each["objectRef"]["resource"] for each in writes_since(stage, began))
    print(written)
    assert "autoscalingrunnersets" not in written and written["serviceaccounts"] <= 8


@pytest.mark.slow
@pytest.mark.parametrize("part", WORDS)
def test_with_default_settings_an_outage_is_reported_and_cleared(stage, part):
    roles = stage.start_roles()
    release = stage.install()
    release.says("Serving")
    with without(stage, roles, part):
        began = time.time()
        assert names_only(release.says(UNAVAILABLE, within=120), part)
        ended = time.time()
    release.says("Serving")
    print(f"{part}: reported after {ended - began:.0f} s, cleared after {time.time() - ended:.0f} s")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_with_default_settings_a_thousand_sets_get_one_write_each(stage):
    template = stage.install("first").object
    roles = [stage.start(role) for role in ("watch", "watch", "listen", "listen", "work")]
    eventually(lambda: heartbeats(stage))
    roles[-1].kill()
    began = time.time()
    for number in range(999):
        about = {"name": f"set-{number}", "namespace": stage.namespace}
        stage.cluster.create(
            {key: template[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": about}
        )

    def all_are_told():
        sets = stage.cluster.list(template["kind"], stage.namespace)
        return sum(UNAVAILABLE in str(each.get("status")) for each in sets) == 1000

    eventually(all_are_told, 240, every=3)
    holds_for(20, lambda: roles[0].popen.poll() is None)

    told = [
        each for each in writes_since(stage, began + 5) if each["objectRef"].get("subresource") == "status"
    ]
    times = sorted(datetime.fromisoformat(each["requestReceivedTimestamp"]).timestamp() for each in told)
    print(f"{len(told)} writes, from {times[0] - began:.0f} s to {times[-1] - began:.0f} s")
    assert len(told) == len({each["objectRef"]["name"] for each in told}) == 1000
