"""Finds what no watch shows: the chart's objects that are terminating, and listeners in other namespaces."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from events.facts import LeftoversSeen
from events.failures import CallFailed, Cause
from events.objects import Kind, Ref
from specs.kube import chart, names
from workers.kube import Cluster, Object
from workers.kube.cluster import is_for_want_of_crd
from workers.watcher.routing import Deliveries, Router

SETTLE_S = 5.0
INTERVAL_S = 60.0
LONGEST_SILENCE_S = 900.0
_INTERVAL_S_A_SET = 0.06  # a sweep reads three objects of each
_PAGE_SIZE = 100


class Leftover(NamedTuple):
    key: str
    ref: Ref
    terminating: bool


def find_leftovers(cluster: Cluster, home: str, watched: str = "") -> list[Leftover]:
    """At most four lists. Secrets are not among them, since only a set's own release lets us list those."""
    found = [] if watched else list(find_listeners(cluster, f"metadata.namespace!={home}"))
    for kind in (each for each in chart.KINDS if each != "Secret"):
        for raw in _visible(cluster, kind, watched or None, chart.SELECTOR):
            about = raw["metadata"]
            if about.get("deletionTimestamp") and (name := chart.set_held_for(raw)):
                ref = Ref(kind, about["namespace"], about["name"])
                found.append(Leftover(f"{ref.namespace}/{name}", ref, True))
    return found


def find_listeners(cluster: Cluster, fields: str = "") -> Iterator[Leftover]:
    for raw in _visible(cluster, Kind.LISTENER, None, fields=fields):
        about, spec = raw["metadata"], raw.get("spec") or {}
        place = [spec.get(f"autoscalingRunnerSet{part}") or "" for part in ("Namespace", "Name")]
        terminating = bool(about.get("deletionTimestamp"))
        if all(place) and (not terminating or names.LISTENER_FINALIZER in about.get("finalizers", ())):
            ref = Ref(Kind.LISTENER.value, about["namespace"], about["name"], about["uid"])
            yield Leftover("/".join(place), ref, terminating)


def _visible(
    cluster: Cluster, kind: str, namespace: str | None, labels: str = "", fields: str = ""
) -> Iterator[Object]:
    try:
        for items, _ in cluster.pages(kind, namespace, labels=labels, fields=fields, size=_PAGE_SIZE):
            yield from items
    except CallFailed as error:
        if error.cause != Cause.FORBIDDEN and not is_for_want_of_crd(cluster, kind, error):
            raise


class _Report(NamedTuple):
    fact: LeftoversSeen
    at: float
    silence_s: float


class Reports:
    """Turns sweeps into facts. It does no I/O.

    An object counts once two sweeps in a row have found it, which leaves time to install a release again.
    A report is repeated ever less often, since the log of a set that is gone has no timers to retry by.
    """

    def __init__(self, router: Router) -> None:
        self.pause_s = SETTLE_S  # until the next sweep
        self._router = router
        self._seen: set[Leftover] = set()
        self._sent: dict[str, _Report] = {}

    def forget(self) -> None:
        """A log may have begun anew."""
        self._sent = {}

    def forget_one(self, key: str) -> bool:
        """False if that set had no report."""
        return self._sent.pop(key, None) is not None

    def of(self, found: Collection[Leftover], now: float) -> Deliveries:
        unused = self._unused(found)
        settled: defaultdict[str, list[Leftover]] = defaultdict(list)
        for each in unused:
            if each in self._seen:
                settled[each.key].append(each)
        interval_s = max(INTERVAL_S, _INTERVAL_S_A_SET * self._router.count)
        self.pause_s = interval_s if self._seen.issuperset(unused) else SETTLE_S
        self._seen = set(unused)
        ended = [key for key in self._sent if key not in settled]
        deliveries = {
            key: self._router.told(key, LeftoversSeen()) for key in ended if self._router.knows(key)
        }
        self._sent = {key: report for key, report in self._sent.items() if key in settled}
        for key, its in settled.items():
            refs = (tuple(each.ref for each in its if each.terminating is state) for state in (True, False))
            fact, last, silence_s = LeftoversSeen(*refs), self._sent.get(key), SETTLE_S
            if last and last.fact == fact:
                if now < last.at + last.silence_s:
                    continue
                silence_s = min(max(2 * last.silence_s, INTERVAL_S), LONGEST_SILENCE_S)
            self._sent[key] = _Report(fact, now, silence_s)
            deliveries[key] = self._router.told(key, fact)
        return deliveries

    def _unused(self, found: Collection[Leftover]) -> list[Leftover]:
        """Every set's annotations count, since one that was renamed has objects with the old label."""
        sets = self._router.scale_sets() if found else []
        named = {ref for owner, _ in sets for ref in chart.named_by(owner)}
        by_key = {f"{owner.namespace}/{owner.name}": (owner, bodies) for owner, bodies in sets}

        def is_used(each: Leftover) -> bool:
            its_set = by_key.get(each.key) if each.ref.kind != Kind.LISTENER else None
            return each.ref in named or (its_set is not None and chart.is_used(each.ref, *its_set))

        return [each for each in found if not is_used(each)]
