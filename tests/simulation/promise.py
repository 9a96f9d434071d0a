"""Rules that hold all along: Serving is earned, an outage is named, and writes end."""

from collections import Counter, defaultdict, deque
from itertools import takewhile

from events.objects import Kind
from events.settings import parse_duration
from specs.kube import names

SERVING_IN_VAIN = "Ready while a job waits"
OUTAGE_UNSAID = "outage not reported"
ENDLESS_WRITES = "writes without end"
ENDLESS_CALLS = "calls without a pause"

LOOK_S = 5
# For the controller to notice and to say so, once nothing delays or fails its requests.
SLACK_S = 70
OUTAGE_SAID_S = 60
WINDOW_S = 120
MOST_WRITES = 30
MOST_SAME_CALLS = 40  # between two looks


class Promise:
    def __init__(self, world):
        self._world = world
        self._first_assigned, self._wrong_since = {}, {}
        self._last_whole_at = world.now
        self._writes, self._last_status = defaultdict(deque), {}
        world.account.on_write = self._count
        world.after(LOOK_S, self._look)

    def _look(self):
        world = self._world
        world.after(LOOK_S, self._look)
        self._look_for_an_outage()
        self._look_for_a_loop()
        for key, scale_set in world.sets.items():
            job = None if world.stormy else self._overdue_job(scale_set)
            if not job or scale_set.ready.status != "True":
                self._wrong_since.pop(key, None)
            elif world.now - self._wrong_since.setdefault(key, world.now) > SLACK_S:
                world.safety.broken(
                    SERVING_IN_VAIN, f"{key} says {scale_set.ready.reason}, but {job.name} waits"
                )

    def _look_for_an_outage(self):
        world = self._world
        dead = [role for role in ("watcher", "worker") if not getattr(world, role).running]
        if world.stormy or not dead:
            self._last_whole_at = world.now
        elif world.now - self._last_whole_at > OUTAGE_SAID_S:
            part = "Redis" if world.redis_is_down else dead[0]
            for key, each in world.sets.items():
                if each.exists and (
                    each.ready.reason != "ControllerUnavailable" or part not in each.ready.message
                ):
                    world.safety.broken(OUTAGE_UNSAID, f"{key} says {each.ready.reason} without its {part}")

    def _look_for_a_loop(self):
        """Reads and failed writes too."""
        world = self._world
        recent = takewhile(lambda each: each.at > world.now - LOOK_S, reversed(world.worker.commands))
        for (key, call), count in Counter((each.key, repr(each.command)) for each in recent).most_common(1):
            if count > MOST_SAME_CALLS:
                world.safety.broken(ENDLESS_CALLS, f"{key} repeats {call}")

    def _overdue_job(self, scale_set):
        world = self._world
        found = scale_set.exists and world.safety.recorded_scale_set(scale_set.object)
        if not found or not found.waiting:
            return None
        if len(found.running) >= scale_set.spec.get("maxRunners", names.UNBOUNDED):
            return None
        limit = scale_set.annotations.get(names.OURS + "job-wait-limit")
        limit_s = parse_duration(limit) if limit else world.controller_settings.deadlines.job_wait_limit
        waited = (
            (job, self._first_assigned.setdefault(job, job.assigned_at)) for job in found.waiting.values()
        )
        return next((job for job, since in waited if world.now - since > limit_s), None)

    def _count(self, write):
        """A status or a count may change often, so only the same one again counts."""
        if write.cause or write.kind not in (Kind.SET, Kind.RUNNER_SET, Kind.LISTENER):
            return
        is_output = isinstance(write.body, list)
        what = write.verb, write.kind, write.namespace, write.name, write.subresource, is_output
        times = self._writes[what]
        if is_output and self._last_status.get(what) != write.body:
            times.clear()
        self._last_status[what] = write.body
        times.append(write.at)
        while times[0] < write.at - WINDOW_S:
            times.popleft()
        if len(times) > MOST_WRITES:
            self._world.safety.broken(ENDLESS_WRITES, f"{write.verb} {write.kind} {write.name}")
