"""The production fold, router, executor and codec, on a virtual clock, with everything else in memory.

    from tests.world import make_world, world  # the fixtures, in a conftest.py

    def test_jobs_run(world):
        ci = world.serve("ci", min_runners=1, max_runners=5)
        world.until_done(ci.queue(3))
        assert ci.ready.reason == "Serving"

`safety.py` checks its invariants at every step, and raises `Violation` from `run` and `until`. On leaving a
test, the fixture replays every log, except in tests/machines, which leaves that to the simulation.
`make_world(settings, generation=, further_rights=)` is the same fixture
with arguments. `world.safety.allowed.add(rule)` is for a test whose user breaks a rule on purpose.

World
    install(name, namespace, url=, credentials=, **options)   options as `sandbox.manifests.release`
    serve(...)                                                installs, then waits for Serving and 5 s more
    run(seconds), until(condition, within=60)                 `until` returns the seconds that it took
    until_done(jobs), until_running(jobs), finish(*jobs), cancel(*jobs), now, elapsed
    writes, service_calls, calls(*operations), commands(type), events, clear_records()
    fail(target, cause, times=, after_effect=, of=, message=, retry_after_s=)
        `target` is a command type; an operation of the sandbox's GitHub ("generate_jit_config", "poll",
        "admin_token"); a request ("create Pod", "patch EphemeralRunner/status", "get Secret"); "github" or
        "kubernetes"; or a tuple of these. `of` limits it to one set. Gives `hits` and `clear()`.
    hold(command_type, times=, after_effect=, of=)            gives `commands` and `release()`
    issue_token(), revoke(token), forget_tokens(), vault      `vault` maps an entry's name to its JSON
    lose_log(), crash_worker(), crash_listener()              `worker` and `listener` also stop() and start()
    watcher.stop(), start(), stop_redis(), start_redis(keep_data=)
    lookouts.start(), stop(), cut_off, reporting              without them, no outage is reported
    watcher.pause(*kinds), resume(), drop(), repeat(kind), relist(), restart()
    kubelet.set_fate(fate, namespace, image, times), clear_fates()
    kubelet.oom_kill(pod), kill_listener(pod), evict(pod), preempt(pod), drain(pod), lose_node(pod)
    kubelet.vanish(pod)
    cluster        an administrator's `Cluster`, plus apply(), peek(), scan(), delete_namespace(), pod_quota
    github         the sandbox's `Core`; `settings` are the service's, `controller_settings` the fold's
    delays_s       how long each hop takes

ScaleSet, from `install` and `serve`
    ready (status, reason, message), status, spec, annotations, object, exists
    listeners, runner_sets, runners, pods, live_pods, jit_secrets, pod_of(job)
    scope, at_github, session, registrations                  the service's own objects
    log, steps, fold                                          of the current epoch, in fold order
    queue(count, duration_s=5), edit(spec=, annotations=, labels=), set_image(image)
    delete(), uninstall(), remove_secret(), write_secret(token, name), delete_at_github()
    until_ready(reason="Serving", within=60), until_gone(within=60)

Faults, holds and fates are context managers too. Credentials are personal tokens; Apps are not modelled.
"""

import pytest

from sandbox.kubelet import fates
from tests.world.github import HOST
from tests.world.safety import Violation
from tests.world.scale_set import Ready, ScaleSet
from tests.world.whole import NAMESPACE, URL, World

__all__ = [
    "HOST",
    "NAMESPACE",
    "URL",
    "Ready",
    "ScaleSet",
    "Violation",
    "World",
    "fates",
    "make_world",
    "world",
]


@pytest.fixture
def make_world():
    yield from _verified_worlds()


@pytest.fixture
def world():
    for make in _verified_worlds():
        yield make()


def _verified_worlds():
    made = []

    def make(*arguments, **options):
        made.append(World(*arguments, **options))
        return made[-1]

    yield make
    for each in made:
        each.verify()
