"""The watcher's search for leftovers, with the production `Reports`."""

from workers.watcher.leftovers import SETTLE_S, Reports, find_leftovers


def start_sweeps(world):
    if not hasattr(world, "sweeps"):
        world.sweeps = Sweeps(world)


class Sweeps:
    def __init__(self, world):
        self._world, self._router = world, None
        world.after(SETTLE_S, self._sweep)

    def _sweep(self):
        world, watcher = self._world, self._world.watcher
        if watcher._listing is not None:
            world.after(SETTLE_S, self._sweep)
            return
        if self._router is not watcher._router:
            self._router, self._reports = watcher._router, Reports(watcher._router)
        found = find_leftovers(world.cluster, world.controller_settings.namespace)
        watcher._deliver(self._reports.of(found, world.now), {})
        world.after(self._reports.pause_s, self._sweep)
