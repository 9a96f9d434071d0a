"""Sorts a heap of objects into one scene for each scale set."""

from collections.abc import Iterable

from arcfold.report.objects import Item, read_ready
from arcfold.report.scene import Part, Runner, Scene, Source
from events.objects import Kind

_Place = tuple[str, str]  # a namespace and a name


def group(items: Iterable[Item], source: Source, now: float, shown: frozenset[Part]) -> list[Scene]:
    """Links go by owner, then by label, then by name. Of two copies of an object, the later one counts."""
    by_kind: dict[Kind, dict[_Place, Item]] = {kind: {} for kind in Kind}
    for item in items:
        found = item.seen.object
        by_kind[found.kind][found.namespace, found.name] = item
    scenes: dict[_Place, Scene] = {}
    homes: dict[tuple[Kind, str, str], Scene] = {}

    def scene_at(namespace: str, name: str) -> Scene:
        if (namespace, name) not in scenes:
            scenes[namespace, name] = Scene(namespace, name, source, now, shown)
        return scenes[namespace, name]

    def home_of(item: Item, parent: Kind, parent_name: str) -> Scene:
        namespace, name = item.seen.object.namespace, item.seen.object.name
        home = homes.get((parent, namespace, parent_name))
        home = home or scene_at(namespace, item.set_label or _guess(scenes, namespace, name))
        homes[item.seen.object.kind, namespace, name] = home
        return home

    for place, item in by_kind[Kind.SET].items():
        scene = scene_at(*place)
        scene.set, scene.ready = item.seen, read_ready(item.seen.object.status)
    for (namespace, name), item in by_kind[Kind.LISTENER].items():
        listener = item.seen.object
        scene = scene_at(listener.spec.access.namespace or namespace, listener.set_name or name)
        scene.listeners.append(item.seen)
        if pod := by_kind[Kind.POD].pop((namespace, name), None):
            scene.listener_pods[name] = pod.seen
    for (namespace, _), item in by_kind[Kind.RUNNER_SET].items():
        if owner := item.owners.get(Kind.SET, ""):
            homes[Kind.SET, namespace, owner] = scene_at(namespace, owner)
        home_of(item, Kind.SET, owner).runner_sets.append(item.seen)
    for (_, name), item in by_kind[Kind.RUNNER].items():
        home = home_of(item, Kind.RUNNER_SET, item.owners.get(Kind.RUNNER_SET, ""))
        home.runners[name] = Runner(name, item.seen)
    for place, item in by_kind[Kind.POD].items():
        if item.is_runner_pod or Kind.RUNNER in item.owners or place in by_kind[Kind.RUNNER]:
            name = place[1]
            home_of(item, Kind.RUNNER, name).runners.setdefault(name, Runner(name)).pod = item.seen
    return [scenes[place] for place in sorted(scenes)]


def _guess(scenes: Iterable[_Place], namespace: str, child: str) -> str:
    """A child's name begins with that of its set."""
    neighbours = [name for its_namespace, name in scenes if its_namespace == namespace]
    fitting = [name for name in neighbours if f"{child}-".startswith(f"{name}-")]
    if fitting or len(neighbours) == 1:
        return max(fitting or neighbours, key=len)
    return child.rpartition("-runner-")[0] or child
