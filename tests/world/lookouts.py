"""The production `Lookout` of each process. They run only when asked to, since they turn every second."""

from specs.status.outage import Part
from workers.process.config import Config
from workers.process.lookout import Lookout, Surroundings

ROLES = ("watcher", "listener", "worker")


class Lookouts:
    def __init__(self, world):
        self.cut_off = set()  # the roles that cannot reach Redis, though the others can
        self._world = world
        self._running = {}

    @property
    def reporting(self):
        return [role for role, lookout in self._running.items() if lookout.reported]

    def of(self, role):
        return self._running[role]

    def start(self):
        for place, role in enumerate(ROLES):
            self._running[role] = lookout = self._new(role)
            self._world.after(place / 10, lambda role=role, lookout=lookout: self._turn(role, lookout))

    def stop(self):
        self._running.clear()

    def _new(self, role):
        world = self._world
        around = Surroundings(
            world.account, lambda: self._missing(role), lambda: world.now, lambda: world.now
        )
        return Lookout(f"{role} since {world.now}", Config("", world.controller_settings), around)

    def _turn(self, role, lookout):
        if self._running.get(role) is not lookout:
            return
        if self._world.redis_is_down or getattr(self._world, role).running:
            with self._world.worker.suspended():
                lookout.turn()
        else:  # it dies with its process
            self._running[role] = lookout = self._new(role)
        self._world.after(lookout.state.pace.turn, lambda: self._turn(role, lookout))

    def _missing(self, role):
        world = self._world
        if world.redis_is_down or role in self.cut_off:
            return (Part.REDIS,)
        return tuple(part for part in (Part.WATCHER, Part.WORKER) if not getattr(world, part).running)
