"""Turns lists and watch events into each scale set's events. It does no I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeAlias

import msgspec
from cachetools import FIFOCache

from events.facts import Event, Listed, NodeCordoned, Observed, TemplateSeen, Vanished
from events.log.watching import Delivery
from events.objects import (
    AnyObject,
    Kind,
    ListenerObject,
    PodObject,
    Ref,
    RunnerObject,
    RunnerSetObject,
    SetObject,
)
from events.pools import PoolListed, is_pool
from specs.kube.names import POOL, RUNNER_FINALIZERS, SET_NAME_LABEL
from specs.kube.parse import observe

# A parent is made before its child, so a parent that a later list lacks is really gone.
CHILDREN_FIRST = (Kind.POD, Kind.RUNNER, Kind.RUNNER_SET, Kind.LISTENER, Kind.SET)

_DEPARTED_ROUTES = 20_000

_Id: TypeAlias = tuple[Kind, str, str]  # with the namespace and the UID
Deliveries: TypeAlias = dict[str, Delivery]


class Sighting(msgspec.Struct, frozen=True):
    object: AnyObject
    templates: dict[str, dict[str, Any]]
    set_label: str = ""

    @property
    def id(self) -> _Id:
        return self.object.kind, self.object.namespace, self.object.uid


class Listing(msgspec.Struct, frozen=True):
    version: int
    sightings: list[Sighting]


def sight(kind: Kind, raw: dict[str, Any]) -> Sighting:
    return Sighting(*observe(kind, raw), (raw["metadata"].get("labels") or {}).get(SET_NAME_LABEL, ""))


def version_number(resource_version: str) -> int:
    return int(resource_version) if resource_version.isdecimal() else 0


class Router:
    """One per term as the active watcher. With a `namespace`, listeners of other namespaces are ignored."""

    def __init__(self, namespace: str = "") -> None:
        self.sets_gone = 0  # grows with each deletion that a watch shows
        self._namespace = namespace
        self._sets: dict[str, dict[_Id, Sighting]] = {}
        self._routes: dict[_Id, str] = {}
        self._departed = FIFOCache[_Id, str](_DEPARTED_ROUTES)  # for children whose watch lags behind
        self._waiting: dict[_Id, dict[_Id, Sighting]] = {}  # by the parent that they wait for
        self._awaited_parent: dict[_Id, _Id] = {}
        # Those that went while they waited. A fold may know them from the answer to their creation.
        self._went_unrouted = FIFOCache[_Id, list[Ref]](_DEPARTED_ROUTES)
        self._versions = dict.fromkeys(Kind, 0)
        self._has_listed = False

    def listed(
        self, listings: Mapping[Kind, Listing], unlisted: Collection[str] = (), logged: Collection[str] = ()
    ) -> Deliveries:
        """Takes a list of every kind. `unlisted` sets get all of their objects; `logged` ones have a log."""
        previous, self._sets = self._sets, {}
        self._waiting, self._awaited_parent = {}, {}
        for kind in reversed(CHILDREN_FIRST):
            self._versions[kind] = listings[kind].version
            for sighting in listings[kind].sightings:
                if key := self._route_or_queue(sighting) or self._route_orphan(sighting):
                    self._sets.setdefault(key, {})[sighting.id] = sighting
        for gone in [id for id, key in self._routes.items() if id not in self._sets.get(key, ())]:
            self._depart(gone)
        deliveries = {}
        for key in sorted({*self._sets, *previous, *unlisted, *logged}):
            whole = not self._has_listed or key in unlisted or key not in previous
            known = {} if whole else previous[key]
            events = [
                event
                for id, sighting in self._sets.get(key, {}).items()
                for event in _changes(known.get(id), sighting)
            ]
            if is_pool(key):
                events.append(PoolListed(self._members(key.partition("/")[2])))
            deliveries[key] = Delivery(events + self._inventory(key), whole)
        self._has_listed = True
        return deliveries

    def listed_alone(self, key: str, newest: Iterable[Sighting]) -> Deliveries:
        """All that is known of one set, brought up to date by a list of what bears its name.

        The list shows what an earlier epoch has created and the watches have yet to bring. Its versions are
        not taken over, since it may have missed an object whose labels were changed.
        """
        deliveries: Deliveries = defaultdict(Delivery)
        for sighting in newest:
            self._update(sighting, deliveries)
        events = [event for each in self._sets.get(key, {}).values() for event in _changes(None, each)]
        deliveries[key] = Delivery(events + self._inventory(key), whole=True)
        return {key: delivery for key, delivery in deliveries.items() if delivery.events}

    def watched(self, kind: Kind, batch: Iterable[tuple[str, dict[str, Any]]]) -> Deliveries:
        deliveries: defaultdict[str, Delivery] = defaultdict(Delivery)
        for change, raw in batch:
            version = version_number(raw.get("metadata", {}).get("resourceVersion", ""))
            self._versions[kind] = max(self._versions[kind], version)
            if change == "BOOKMARK":
                continue
            sighting = sight(kind, raw)
            is_new_set = kind is Kind.SET and change == "ADDED" and self._key(sighting) not in self._sets
            key = self._update(sighting, deliveries)
            if change == "DELETED":
                self._remove(sighting, key, deliveries)
                self.sets_gone += kind is Kind.SET
            elif key and is_new_set:
                deliveries[key].events += self._inventory(key)
                deliveries[key].whole = True
        return {key: delivery for key, delivery in deliveries.items() if delivery.events}

    def scale_sets(self) -> list[tuple[SetObject, dict[str, dict[str, Any]]]]:
        """Each with its templates."""
        everything = (each for objects in self._sets.values() for each in objects.values())
        return [(each.object, each.templates) for each in everything if isinstance(each.object, SetObject)]

    @property
    def count(self) -> int:
        return len(self._sets)

    def knows(self, key: str) -> bool:
        return key in self._sets

    def told(self, key: str, event: Event) -> Delivery:
        """A set of which nothing is left may have no log, and then this begins a whole one."""
        return Delivery([event]) if self.knows(key) else Delivery([event, *self._inventory(key)], whole=True)

    def cordoned(self, nodes: Collection[str]) -> Deliveries:
        """Only the pods that are there now, or one that tolerates a cordon would be replaced for ever."""
        deliveries: defaultdict[str, Delivery] = defaultdict(Delivery)
        for key, objects in self._sets.items() if nodes else ():
            pods = [each.object for each in objects.values() if isinstance(each.object, PodObject)]
            for node in sorted({pod.node for pod in pods if pod.node in nodes}):
                deliveries[key].events.append(
                    NodeCordoned(node, tuple(pod.name for pod in pods if pod.node == node))
                )
        return deliveries

    def _members(self, pool: str) -> tuple[str, ...]:
        named = (each for each, _ in self.scale_sets() if each.meta.annotations.get(POOL, "").strip() == pool)
        return tuple(sorted(f"{each.namespace}/{each.name}" for each in named))

    def _update(self, sighting: Sighting, deliveries: Deliveries) -> str | None:
        key = self._route_or_queue(sighting)
        if key is None:
            return None
        objects = self._sets.setdefault(key, {})
        known = objects.get(sighting.id)
        if known is None or known.object.version <= sighting.object.version:
            objects[sighting.id] = sighting
            deliveries[key].events += _changes(known, sighting)
        for child in list(self._waiting.get(sighting.id, {}).values()):
            self._update(child, deliveries)
        deliveries[key].events += map(Vanished, self._went_unrouted.pop(sighting.id, ()))
        return key

    def _remove(self, sighting: Sighting, key: str | None, deliveries: Deliveries) -> None:
        if key is None:
            if parent := self._awaited_parent.get(sighting.id):
                its_own = self._went_unrouted.pop(sighting.id, ())
                self._went_unrouted.setdefault(parent, []).extend((sighting.object.ref, *its_own))
            self._dequeue(sighting.id)
            return
        deliveries[key].events.append(Vanished(sighting.object.ref))
        del self._sets[key][sighting.id]
        if not self._sets[key]:
            del self._sets[key]
        self._depart(sighting.id)

    def _route_or_queue(self, sighting: Sighting) -> str | None:
        self._dequeue(sighting.id)
        key = self._known_route(sighting.id) or self._key(sighting)
        if key:
            self._routes[sighting.id] = key
        elif parent := _parent(sighting.object):
            self._waiting.setdefault(parent, {})[sighting.id] = sighting
            self._awaited_parent[sighting.id] = parent
        return key

    def _route_orphan(self, sighting: Sighting) -> str | None:
        """A runner whose runner set was removed by force still has our finalizers, and maybe a job."""
        found = sighting.object
        if not (isinstance(found, RunnerObject) and found.owner_uid and sighting.set_label):
            return None
        self._dequeue(sighting.id)
        key = self._routes[sighting.id] = f"{found.namespace}/{sighting.set_label}"
        return key

    def _key(self, sighting: Sighting) -> str | None:
        match found := sighting.object:
            case SetObject():
                return f"{found.namespace}/{found.name}"
            case RunnerSetObject():
                return f"{found.namespace}/{found.owner_name or found.name}"
            case ListenerObject():
                namespace = found.spec.access.namespace
                is_ours = namespace and found.set_name and self._namespace in ("", namespace)
                return f"{namespace}/{found.set_name}" if is_ours else None
            case _:
                parent = _parent(found)
                return (self._known_route(parent) if parent else None) or _key_of_stray(sighting)

    def _known_route(self, id: _Id) -> str | None:
        return self._routes.get(id) or self._departed.get(id)

    def _dequeue(self, id: _Id) -> None:
        if parent := self._awaited_parent.pop(id, None):
            del self._waiting[parent][id]
            if not self._waiting[parent]:
                del self._waiting[parent]

    def _depart(self, id: _Id) -> None:
        self._departed[id] = self._routes.pop(id)

    def _inventory(self, key: str) -> list[Event]:
        ids = self._sets.get(key, {})
        return [
            Listed(kind, self._versions[kind], tuple(uid for its_kind, _, uid in ids if its_kind is kind))
            for kind in CHILDREN_FIRST
        ]


def _key_of_stray(sighting: Sighting) -> str | None:
    """A restored runner has no owner, or one that does not exist, for which the garbage collector deletes it.

    Our finalizers would hold it for ever. Its label can be trusted this far, since it is only ever drained.
    """
    found = sighting.object
    if not isinstance(found, RunnerObject) or (found.owner_uid and not found.deleting):
        return None
    # One without any finalizer may be ours too: we take them off before we delete it.
    is_ours = sighting.set_label and (not found.finalizers or set(RUNNER_FINALIZERS) & set(found.finalizers))
    return f"{found.namespace}/{sighting.set_label}" if is_ours else None


def _parent(child: AnyObject) -> _Id | None:
    if isinstance(child, PodObject | RunnerObject) and child.owner_uid:
        return (
            Kind.RUNNER if isinstance(child, PodObject) else Kind.RUNNER_SET,
            child.namespace,
            child.owner_uid,
        )
    return None


def _changes(known: Sighting | None, sighting: Sighting) -> list[Event]:
    if known and msgspec.structs.replace(known.object, version=sighting.object.version) == sighting.object:
        return []
    if known and known.templates.keys() == sighting.templates.keys():
        return [Observed(sighting.object)]
    templates = [TemplateSeen(digest, body) for digest, body in sighting.templates.items()]
    return [*templates, Observed(sighting.object)]
