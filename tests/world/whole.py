"""Puts the parts together on one clock."""

import itertools
from contextlib import contextmanager

from events.commands import RecordEvent
from events.failures import Cause, Failure
from events.settings import DEFAULT_SETTINGS
from sandbox.github.core import Core
from sandbox.github.model import DEFAULT_SCOPE
from sandbox.manifests import release
from tests.world.account import Account
from tests.world.cluster import MemoryCluster
from tests.world.faults import Fault, Faults, Hold
from tests.world.github import HOST
from tests.world.kubelet import Kubelet
from tests.world.listener import Listener
from tests.world.lookouts import Lookouts
from tests.world.replay import replay_difference
from tests.world.safety import REPLAY_DIFFERS, TOKEN_PREFIX, Safety
from tests.world.scale_set import ScaleSet
from tests.world.stream import Stream
from tests.world.watcher import Watcher
from tests.world.worker import Worker

START = 1_800_000_000.0
NAMESPACE = "runners"
URL = f"{HOST}/{DEFAULT_SCOPE}"

DELAYS_S = {
    **{"watch": 0.01, "list": 0.01, "fold": 0.002, "commit": 0.001, "call": 0.02, "answer": 0.005},
    **{"poll": 0.02, "collect": 0.1, "pod start": 1.0, "connect": 0.2, "pod status": 0.1, "pod stop": 0.5},
}


class World:
    def __init__(self, settings=None, *, generation="broker", further_rights=False, seed=0):
        self.now = START
        self.controller_settings = settings or DEFAULT_SETTINGS
        self.delays_s = dict(DELAYS_S)
        self.github = Core(lambda: self.now, generation, seed=seed)
        self.settings = self.github.world.settings
        self.after = self.github.timers.after
        self.valid_tokens, self.vault = set(), {}
        self.service_calls, self.queue_calls = [], []
        self.streams, self.all_streams, self.sets = {}, [], {}
        self.faults = Faults()
        self.cluster = MemoryCluster(lambda: self.now, lambda collect: self.soon("collect", collect))
        # Before the kubelet, which kills the runner of a deleted pod.
        self.safety = Safety(self)
        self.kubelet = Kubelet(self)
        self.account = Account(self, further_rights)
        self.watcher, self.worker, self.listener = Watcher(self), Worker(self), Listener(self)
        self.lookouts, self.redis_is_down = Lookouts(self), False
        self._serials = itertools.count(1)
        self._seed = seed

    # Time

    @property
    def elapsed(self):
        return self.now - START

    def soon(self, what, action):
        self.after(self.delays_s[what], action)

    def run(self, seconds, or_until=lambda: False):
        self._advance(self.now + seconds, or_until)

    def until(self, condition, within=60):
        """Returns the seconds that it took."""
        began = self.now
        if not self._advance(began + within, condition):
            states = "".join(
                f"\n{each.key}: {each.ready}, {len(each.pods)} pods" for each in self.sets.values()
            )
            raise AssertionError(f"the condition did not come true within {within} s{states}")
        return self.now - began

    def until_done(self, jobs, within=120):
        return self.until(lambda: all(job.result == job.planned_result for job in jobs), within)

    def until_running(self, jobs, within=60):
        return self.until(lambda: all(job.started_at for job in jobs), within)

    # Users

    def issue_token(self):
        token = f"{TOKEN_PREFIX}{next(self._serials):027d}"
        self.valid_tokens.add(token)
        return token

    def install(self, name="ci", namespace=NAMESPACE, *, url=URL, credentials=None, **options):
        token = None if credentials is not None else self.issue_token()
        objects = release(name, namespace, url, {"github_token": token} if token else credentials, **options)
        about = {"namespace": namespace, "name": "default"}
        self.cluster.apply([{"kind": "ServiceAccount", "metadata": about}, *objects])
        installed = self.sets[f"{namespace}/{name}"] = ScaleSet(self, objects, token)
        return installed

    def serve(self, name="ci", namespace=NAMESPACE, **options):
        """Installs a set, and lets it settle with its warm runners online."""
        installed = self.install(name, namespace, **options)
        installed.until_ready()
        self.run(5)
        return installed

    def finish(self, *jobs):
        for job in jobs:
            self.github.finish_job(job)

    def cancel(self, *jobs):
        for job in jobs:
            self.github.cancel_job(job)

    # Faults

    def fail(self, target, cause=Cause.UNAVAILABLE, *, times=None, after_effect=False, of=None, **failure):
        words = Failure(cause, **{"message": f"injected failure ({cause.value})", **failure})
        fault = Fault(_as_tuple(target), times, after_effect, of and of.key, failure=words)
        self.faults.failures.append(fault)
        # Polls that are open are hit too.
        self.listener.nudge_all()
        return fault

    def hold(self, command_type, *, times=None, after_effect=False, of=None):
        hold = Hold(_as_tuple(command_type), times, after_effect, of and of.key)
        self.faults.holds.append(hold)
        return hold

    def revoke(self, token):
        self.valid_tokens.discard(token)

    def forget_tokens(self):
        self.worker.forget_tokens()
        self.listener.forget_tokens()

    def lose_log(self):
        for key in list(self.streams):
            self._begin_epoch(key, "there was no log")
        self.watcher.restart()
        self.listener.nudge_all()

    def begin_epoch(self, scale_set):
        """Of one set, as after a crash of its fold."""
        self._begin_epoch(scale_set.key, "the fold crashed")
        self.watcher.list_alone(scale_set.key)
        self.listener.nudge(scale_set.key)

    def stop_redis(self):
        """No role can work, though their processes live, and sessions stay open."""
        self.redis_is_down = True
        self.watcher.stop()
        self.worker.stop()
        self.listener.running = False

    def start_redis(self, keep_data=False):
        self.redis_is_down = False
        if not keep_data:
            self.lose_log()
        self.watcher.start()
        self.worker.start()
        self.listener.start()

    def crash_worker(self):
        self.worker.stop()
        self.worker.start()

    def crash_listener(self):
        self.listener.stop()
        self.listener.start()

    # What the controller did

    @property
    def writes(self):
        return self.account.writes

    @property
    def events(self):
        return self.commands(RecordEvent)

    def commands(self, kind=object):
        return [issued.command for issued in self.worker.commands if isinstance(issued.command, kind)]

    def calls(self, *operations):
        return [call for call in self.service_calls if call.operation in operations]

    def clear_records(self):
        for record in (self.writes, self.service_calls, self.queue_calls, self.worker.commands):
            record.clear()

    def verify(self):
        for stream in self.all_streams:
            if difference := replay_difference(stream):
                self.safety.broken(REPLAY_DIFFERS, difference)
        self._raise_violation()

    # For the parts

    def open_stream(self, key):
        return self.streams.get(key) or self._begin_epoch(key, "there was no log")

    @contextmanager
    def on_behalf_of(self, key):
        before, self.faults.key = self.faults.key, key
        try:
            yield
        finally:
            self.faults.key = before

    def confirms_claim(self):
        return True

    def compares_cold_fold(self):
        return True

    def _begin_epoch(self, key, why):
        stream = self.streams[key] = Stream(self, key, f"{self._seed:x}e{next(self._serials):x}", why)
        self.all_streams.append(stream)
        return stream

    def _advance(self, end, condition):
        timers = self.github.timers
        while not condition():
            due = timers.next_deadline
            if due is None or due > end:
                self.now = max(self.now, end)
                return condition()
            self.now = max(self.now, due)
            timers.run_due()
            self._raise_violation()
        return True

    def _raise_violation(self):
        if self.safety.violations:
            raise self.safety.violations.pop(0)


def _as_tuple(target):
    return target if isinstance(target, tuple) else (target,)
