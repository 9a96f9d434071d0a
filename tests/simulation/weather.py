"""A world in which, while the storm lasts, any hop may be slow and any request may fail."""

from contextlib import contextmanager, suppress
from random import Random

from msgspec.structs import replace

from events.failures import CallFailed, Cause, Failure
from events.settings import DEFAULT_SETTINGS, Deadlines
from tests.world.faults import Faults, fail
from tests.world.whole import World
from tests.world.worker import WorkerDied

POOL, POOL_SHARE = "shared", 0.15
COLD_FOLD_SHARE = 0.05
SLOWEST_HOP_S = 15
# So that deadlines pass while the storm lasts.
SHORT_DEADLINES = Deadlines(
    start_timeout=20,
    job_wait_limit=10,
    exit_grace=10,
    report_timeout=20,
    idle_check_delay=10,
    spare_delay=10,
    deregister_timeout=20,
    conflict_timeout=10,
    teardown_grace=3,
    credentials_patience=5,
    outdated_probe_delay=15,
    outdated_probe_interval=60,
    probe_uptime=10,
    fallback_after=4,
)
_OUTAGE = Failure(Cause.UNAVAILABLE, "HTTP 503", 503)
_THROTTLED = Failure(Cause.RATE_LIMITED, "HTTP 429", 429, retry_after_s=5.0)


class StormyWorld(World):
    def __init__(self, seed):
        self.random = random = Random(seed)
        generation, further_rights = random.choice(("broker", "pipelines")), random.random() < 0.3
        deadlines = random.choice((Deadlines(), SHORT_DEADLINES, SHORT_DEADLINES))
        pools = {POOL: random.choice((1, 2, 3))} if random.random() < POOL_SHARE else {}
        settings = replace(DEFAULT_SETTINGS, deadlines=deadlines, pod_create_timeout=10.0, pools=pools)
        settings = replace(settings, delete_on_version_mismatch=random.random() < 0.1)
        super().__init__(settings, generation=generation, further_rights=further_rights, seed=seed)
        self.stormy = False
        self._to_undo, self._prolonged_until = [], 0.0
        self.faults = ChanceFaults(self)
        # Each seed has a climate of its own, since faults of every kind at once would mask each other.
        self._slow_share = {hop: random.choice((0, 0, 0.05, 0.4)) for hop in self.delays_s}
        # A fold that is slower to wake takes in more at once, which also makes the seed cheaper.
        self.delays_s["fold"] = random.choice((0.002, 0.1, 0.1, 0.3, 0.3))
        self._doubt_share = random.choice((0, 0, 0, 0.03))
        self.settings.max_reassignments = 10**6
        self.settings.lost_job_fails_after_s = random.choice((20, 20, 570))
        self.settings.admin_token_ttl_s = random.choice((30, 900))
        self.settings.started_message_delay_s = random.choice((0, 0, 0.5, 8))
        self.settings.completed_message_delay_s = random.choice((0, 0, 0.5, 8))
        self.settings.completion_wakes_poll = random.random() < 0.5
        self.settings.registration_cap_status = random.choice((429, 400))
        self.settings.patch_changes_labels = random.random() < 0.5

    def soon(self, what, action):
        random, delay_s = self.random, self.delays_s[what]
        if self.stormy and random.random() < self._slow_share[what]:
            delay_s += random.choice((0.2, 0.2, 2, 2, SLOWEST_HOP_S)) * random.random()
        self.after(delay_s, action)

    def confirms_claim(self):
        return not self.stormy or self.random.random() >= self._doubt_share

    def compares_cold_fold(self):
        return self.random.random() < COLD_FOLD_SHARE

    def kill_worker(self):
        if self.worker.running:
            self.worker.stop()
            self.undo_after(self.random.choice((0.1, 3, 12)), self.worker.start)

    def undo_after(self, seconds, undo):
        """A passing fault ends then, or with the storm."""

        def once():
            if once in self._to_undo:
                self._to_undo.remove(once)
                undo()

        def unless_prolonged():
            if self.now < self._prolonged_until:
                self.after(self._prolonged_until - self.now, once)
            else:
                once()

        self._to_undo.append(once)
        self.after(seconds, unless_prolonged)

    def prolong_faults(self, seconds):
        self._prolonged_until = self.now + seconds
        self.run(seconds)

    def lull(self, seconds):
        """For a while no request is slow or fails by chance, so the controller has no excuse."""
        self.stormy = False
        self.run(seconds)
        self.stormy = True

    @contextmanager
    def without(self, part):
        """Passing faults end first, since one of them might start the part again."""
        self.calm_down()
        self.lookouts.start()
        role = getattr(self, part, None)
        role.stop() if role else self.stop_redis()
        yield
        role.start() if role else self.start_redis(keep_data=self.random.random() < 0.5)
        self.run(10)
        self.lookouts.stop()

    def calm_down(self):
        self.stormy = False
        while self._to_undo:
            self._to_undo[0]()
        self.run(SLOWEST_HOP_S)


class ChanceFaults(Faults):
    def __init__(self, world):
        super().__init__()
        self._world, self._random = world, world.random
        self._failure_share = world.random.choice((0, 0.03, 0.15, 0.4))
        self._stall_share = world.random.choice((0, 0, 0.03))
        self._death_share = world.random.choice((0, 0, 0.02))
        self._stalled = False

    def attempt(self, system, operation, request):
        world, random = self._world, self._random
        if not world.stormy:
            return super().attempt(system, operation, request)
        if world.worker.executing:
            if random.random() < self._stall_share and not self._stalled:
                self._stall()
            if random.random() < self._death_share and world.worker.executing:
                self._land_unheard(operation, request)
                world.kill_worker()
                raise WorkerDied
        if random.random() >= self._failure_share:
            return super().attempt(system, operation, request)
        if random.random() < 0.1:
            return fail(request, _THROTTLED, after_effect=False)
        self._land_unheard(operation, request)
        return fail(request, _OUTAGE, after_effect=False)

    def _stall(self):
        """The rest of the world goes on between a command's fence and its request."""
        self._stalled = True
        try:
            with self._world.worker.suspended():
                self._world.run(self._random.choice((0.3, 3, 20)))
        finally:
            self._stalled = False

    def _land_unheard(self, operation, request):
        def land():
            with suppress(CallFailed):
                request()

        if operation == "create Pod" and self._random.random() < 0.5:
            # The request itself refuses to land after its timeout.
            self._world.after(
                self._random.uniform(0, self._world.controller_settings.pod_create_timeout), land
            )
        elif self._random.random() < 0.6:
            land()
