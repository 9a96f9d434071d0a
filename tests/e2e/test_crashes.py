"""Each fault strikes in the middle of a burst. With `-m slow -s`, they print the recovery times."""

import os
import signal
import time
from contextlib import closing
from functools import partial

import pytest

from events.failures import CallFailed
from tests.e2e.faults import QUICK, Burst, children, epochs, other_version, outlast, says
from workers.kube import Cluster

pytestmark = pytest.mark.cluster

ROLES = ("watch", "listen", "work")


class Scene:
    def __init__(self, stage, flags):
        self.stage, self.flags, self.redis = stage, flags, stage.box.redis
        self.roles = stage.start_roles(*flags)
        self.burst = Burst(stage)

    def start(self, role):
        return self.stage.start(role, *self.flags)

    def stand_by(self, role):
        """A second process, which is up when this returns."""
        says(self.stage.start(role, *self.flags, "--log-level=debug"), "started")


# A fault returns the time from which recovery counts: that of the death, or of the server's return.


def kill(roles, scene):
    scene.burst.get_going()
    for role in roles:
        scene.roles[role].kill()
    died = time.time()
    for role in roles:
        scene.start(role)
    return died


def freeze(role, scene):
    scene.stand_by(role)
    scene.burst.get_going()
    scene.roles[role].signal(signal.SIGSTOP)
    frozen = time.time()
    scene.burst.goes_on()
    scene.burst.get_going()
    scene.roles[role].signal(signal.SIGCONT)
    return frozen


def restart_redis(scene, *, save, keep_data):
    scene.burst.get_going()
    if keep_data and not save:
        scene.redis.snapshot()
        scene.burst.get_going()
    scene.redis.stop(save=save)
    try:
        for process in scene.roles.values():
            says(process, "cannot use Redis")
    finally:
        scene.redis.start(keep_data=keep_data)
    return time.time()


def flush_redis(scene):
    scene.burst.get_going()
    scene.redis.flush()
    return time.time()


def fill_redis(scene):
    """With data that is not ours, so that giving up history does not help."""
    with scene.redis.client() as client:
        client.setrange("ballast", 32 << 20, b".")
        scene.burst.get_going()
        client.config_set("maxmemory", 32 << 20)
        try:
            says(scene.roles["work"], "maxmemory")
            outlast(5)
        finally:
            client.delete("ballast")
            freed = time.time()
            client.config_set("maxmemory", 0)
    return freed


def restart_api_server(scene):
    """Its cache starts at the present, so it answers 410 to the watches that resume."""
    scene.burst.get_going()
    scene.stage.box.plane.restart_api_server()
    returned = time.time()
    says(scene.roles["watch"], "a watch has expired")
    return returned


def cut_off_github(seconds, status, scene):
    scene.burst.get_going()
    with scene.stage.github.outage(status):
        scene.burst.release.says("ServiceUnavailable")
        outlast(seconds)
    return time.time()


FAULTS = {
    "watcher killed": partial(kill, ["watch"]),
    "listener killed": partial(kill, ["listen"]),
    "worker killed": partial(kill, ["work"]),
    "all killed": partial(kill, ROLES),
    "watcher frozen": partial(freeze, "watch"),
    "listener frozen": partial(freeze, "listen"),
    "worker frozen": partial(freeze, "work"),
    "redis restarted": partial(restart_redis, save=True, keep_data=True),
    "redis lost its tail": partial(restart_redis, save=False, keep_data=True),
    "redis restarted empty": partial(restart_redis, save=False, keep_data=False),
    "redis flushed": flush_redis,
    "redis full": fill_redis,
    "api server restarted": restart_api_server,
    "github unreachable": partial(cut_off_github, 0, None),
    "github down for minutes": partial(cut_off_github, 180, 503),
}


def survive(stage, fault, flags):
    scene = Scene(stage, flags)
    moment = FAULTS[fault](scene)
    scene.burst.goes_on()
    scene.burst.ends_well()
    # Processes outlast whatever is not aimed at them.
    assert {process.popen.poll() for process in stage.processes} <= {None, -signal.SIGKILL}
    return scene.burst.resumed_after(moment)


@pytest.mark.parametrize("fault", ["all killed", "redis lost its tail"])
def test_a_burst_survives(stage, fault):
    survive(stage, fault, QUICK)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_burst_survives_with_the_default_settings(stage, fault):
    print(f"\n{fault}: scaling resumed after {survive(stage, fault, ()):.1f} s")


@pytest.mark.slow
def test_run_restarts_its_roles_and_its_private_redis(stage):
    controller = stage.start("run", *QUICK, REDIS_URL=None)
    burst = Burst(stage)
    burst.get_going()
    before = children(controller.popen.pid)
    [redis] = children(before["arcfold redis"]).values()

    for pid in (redis, *(before[f"arcfold {role}"] for role in ROLES)):
        os.kill(pid, signal.SIGKILL)

    burst.goes_on()
    burst.ends_well()
    after = children(controller.popen.pid)
    assert after.keys() == before.keys() and set(after.values()).isdisjoint(before.values())


@pytest.mark.slow
def test_ready_says_when_no_listener_process_is_left(stage):
    roles = stage.start_roles("--lease=1s", "--session-grace=100ms")
    release = stage.install()
    release.says("Serving")
    [session] = stage.github.sessions()

    # One that was only frozen knows of no failure, and must still take back what was said of it.
    roles["listen"].signal(signal.SIGSTOP)
    assert "`arcfold listen`" in release.says("ServiceUnavailable")
    said = stage.arcfold("explain", release.key).stdout
    assert "The controller is not at work" in said and "GitHub" not in said
    roles["listen"].signal(signal.SIGCONT)
    release.says("Serving")

    roles["listen"].kill()
    assert "`arcfold listen`" in release.says("ServiceUnavailable")
    stage.start("listen")
    release.serve()
    release.says("Serving")
    assert [each.id for each in stage.github.sessions()] == [session.id]


@pytest.mark.slow
def test_a_session_is_resumed_after_redis_is_lost_while_no_listener_process_runs(stage):
    roles = stage.start_roles("--lease=1s", "--session-grace=100ms")
    burst = Burst(stage)
    [session] = stage.github.sessions()

    roles["listen"].kill()
    stage.box.redis.flush()
    burst.release.says("ServiceUnavailable")
    stage.start("listen")

    burst.goes_on()
    burst.ends_well()
    assert [each.id for each in stage.github.sessions()] == [session.id]


_CRASH_ON_A_LABEL = """
_apply_fact = apply_fact


def apply_fact(state, event, touched):
    _apply_fact(state, event, touched)
    if state.set and "poison" in state.set.meta.labels:
        raise ZeroDivisionError("a planted bug")
"""


def test_an_event_that_crashes_the_fold_isolates_its_set_alone(stage, tmp_path):
    stage.expects_tracebacks = True
    stage.start("run", *QUICK, PYTHONPATH=other_version(tmp_path / "buggy", _CRASH_ON_A_LABEL))
    healthy, burst = stage.install("healthy"), Burst(stage)
    burst.get_going()

    burst.release.edit(labels={"poison": "yes"})
    assert "a planted bug" in burst.release.says("InternalError")
    healthy.serve()
    burst.release.edit(labels={"poison": None})

    burst.goes_on()
    burst.ends_well()
    assert "crashed" in epochs(stage.box.redis_url, burst.release.key)[-1].why
    assert len(epochs(stage.box.redis_url, healthy.key)) == 1


def test_a_pod_whose_body_is_sent_after_the_timeout_is_never_created(stage):
    def pod(name):
        return {"metadata": {"name": name}, "spec": {"containers": [{"name": "idle", "image": "idle"}]}}

    with closing(Cluster.connect(kubeconfig=stage.box.admin_kubeconfig)) as cluster:
        # The server has answered the stalled request long before its body follows.
        with pytest.raises(CallFailed):
            cluster.create_fenced("Pod", stage.namespace, pod("late"), partial(outlast, 3), 0.5)
        cluster.create_fenced("Pod", stage.namespace, pod("slow"), partial(outlast, 1), 15)

    assert [each["metadata"]["name"] for each in stage.cluster.list("Pod", stage.namespace)] == ["slow"]
