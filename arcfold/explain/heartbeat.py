"""With every role dead, nobody is left to correct Ready. Only the heartbeat shows that, by growing old."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from arcfold.report.from_cluster import Reader, reading
from arcfold.report.objects import Raw
from arcfold.report.scene import Ready, Scene
from arcfold.report.words import timestamp
from arcfold.settings import controller_namespace
from events.failures import CallFailed
from specs.kube import parse
from specs.status.diagnosis import Reason
from specs.status.outage import HEARTBEAT_KIND, HEARTBEAT_LABEL, all_dead, beat_of
from workers.kube import Cluster
from workers.kube.config import find_kubeconfig
from workers.kube.transport import Transport

_CLOCK_TIMEOUT_S = 10.0


class Heartbeat(NamedTuple):
    where: str
    watched: str  # empty for all namespaces
    at: float
    lasts_s: float

    @property
    def ends_at(self) -> float:
        return self.at + self.lasts_s


class HeartbeatReader(Reader):
    """Its scenes say ControllerUnavailable in place of a Ready that nobody keeps true."""

    def __init__(self, cluster: Cluster, values: Mapping[str, Any]) -> None:
        super().__init__(cluster, controller_namespace(values), values["watch_single_namespace"] or "")
        self._kubeconfig = values["kubeconfig"]

    def scenes(self, namespace: str | None) -> list[Scene]:
        scenes = super().scenes(namespace)
        judged = [scene for scene in scenes if scene.set and scene.run_by_arcfold]
        homes = {home for scene in judged for home in self._homes(scene)}
        found = {home: self._heartbeats(home) for home in homes}
        last_write_at, now = max(map(_last_write, judged), default=0.0), 0.0
        for scene in judged:
            beats = (each for home in self._homes(scene) for each in found[home])
            covering = (each for each in beats if each.watched in ("", scene.namespace))
            last = max(covering, key=lambda each: each.ends_at, default=None)
            if last and last.ends_at > scene.now:
                continue
            if any(each.object.spec.image for each in scene.listeners):
                _forget_our_outage(scene)
            # Whoever wrote long after it is a version that has no heartbeat.
            elif last and last_write_at < last.at + last.lasts_s / 2:
                now = now or self._cluster_time() or scene.now
                if last.ends_at < now:
                    _declare_dead(scene, last)
        return scenes

    def _homes(self, scene: Scene) -> set[str]:
        return {each.object.namespace for each in scene.listeners} or {self._home}

    def _heartbeats(self, home: str) -> list[Heartbeat]:
        accounts = None
        with suppress(CallFailed):
            accounts = self.listed(HEARTBEAT_KIND, home, HEARTBEAT_LABEL)
        return [found for each in accounts or () if (found := _heartbeat(each)).lasts_s]

    def _cluster_time(self) -> float:
        """This machine's clock may be ahead. 0 if the API server does not tell."""
        with (
            suppress(CallFailed, ValueError),
            closing(Transport(find_kubeconfig(self._kubeconfig), 1, 0.0, _CLOCK_TIMEOUT_S)) as transport,
        ):
            return parsedate_to_datetime(
                transport.send("GET", "/version").headers.get("Date", "")
            ).timestamp()
        return 0.0


@contextmanager
def reading_heartbeats(values: Mapping[str, Any]) -> Iterator[Reader]:
    with reading(values) as plain:
        yield HeartbeatReader(plain.cluster, values)


def _heartbeat(account: Raw) -> Heartbeat:
    """The API server's own record of the write is believed over the writer's clock."""
    about, beat = account["metadata"], beat_of(account)
    writes = [parse.timestamp(each.get("time")) for each in about.get("managedFields") or ()]
    at = max(writes, default=0.0) or parse.timestamp(beat.at)
    where = f"{about['namespace']}/{about['name']}"
    return Heartbeat(where, about["labels"][HEARTBEAT_LABEL], at, beat.lasts_seconds)


def _last_write(scene: Scene) -> float:
    """Of those that only a fold makes."""
    ready = scene.ready
    judged_at = ready.since if ready and ready.reason != Reason.CONTROLLER_UNAVAILABLE else 0.0
    changes = [each.changed_at for each in scene.listeners] + [each.changed_at for each in scene.runner_sets]
    return max([judged_at, *changes])


def _forget_our_outage(scene: Scene) -> None:
    """ARC has the set again, and leaves the condition that arcfold's last role wrote."""
    if scene.ready and scene.ready.reason == Reason.CONTROLLER_UNAVAILABLE:
        scene.ready = None


def _declare_dead(scene: Scene, last: Heartbeat) -> None:
    found = all_dead(last.where, timestamp(last.at), scene.ready.reason if scene.ready else "")
    scene.ready = Ready(False, found.reason, found.message, last.at)
