"""The scale sets as the cluster shows them."""

import threading
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from cachetools import TTLCache
from msgspec.structs import replace

from arcfold.console.masks import EnvValues
from arcfold.console.sources.recent import PATIENCE_S, Away, Recent
from arcfold.errors import BadInput
from arcfold.explain.diagnose import report_on
from arcfold.explain.from_cluster import answer_from_cluster, look_closer
from arcfold.explain.heartbeat import HeartbeatReader
from arcfold.explain.logs import Logs
from arcfold.explain.target import Target
from arcfold.report.findings import SetReport
from arcfold.report.objects import Raw
from arcfold.report.scene import Scene
from arcfold.status.views import Status, fields
from events.failures import CallFailed
from events.objects import Kind
from specs.kube import names
from specs.kube.patches import read_patches
from workers.kube import Cluster, ClusterError

# A page waits for these few small reads.
_CLOSER_TIMEOUT_S = 2.0
_EXPLAINED_HOLDS_S, _EXPLAINED_KEPT_S = 45.0, 120.0
_MOST_EXPLAINED = 100


class Look(NamedTuple):
    """By the set's key. The scenes are shared between threads, so nothing may change them."""

    scenes: dict[str, Scene]
    rows: dict[str, dict[str, Any]]


class _Reader(HeartbeatReader):
    def __init__(self, values: Mapping[str, Any], env: EnvValues, **options: Any) -> None:
        super().__init__(Cluster.connect(kubeconfig=values["kubeconfig"], **options), values)
        self._env = env

    def listed(
        self, kind: str, namespace: str | None, labels: str = "", fields: str = ""
    ) -> list[Raw] | None:
        """Only here are the templates still whole. An older runner set may have an older one."""
        found = super().listed(kind, namespace, labels, fields)
        for each in (found or ()) if kind in (Kind.SET, Kind.RUNNER_SET) else ():
            about = each["metadata"]
            owners = (one["name"] for one in about.get("ownerReferences") or () if one["kind"] == Kind.SET)
            label = (about.get("labels") or {}).get(names.SET_NAME_LABEL, "")
            name = about["name"] if kind == Kind.SET else next(owners, label)
            self._env.learn(f"{about['namespace']}/{name}", [each.get("spec"), _fallback(each)])
        return found


def _fallback(holder: Raw) -> list[Raw]:
    """Its patches can set variables too. No pod is made from one that is refused."""
    text = (holder["metadata"].get("annotations") or {}).get(names.FALLBACK)
    template = (holder.get("spec") or {}).get("template") or {}
    try:
        return read_patches(text, template.get("spec") or {}) if text else []
    except ValueError:
        return []


class ClusterSource:
    def __init__(self, values: Mapping[str, Any], env: EnvValues) -> None:
        self.look = Recent("the cluster", self._look)
        self._values, self._env = values, env
        self._readers: tuple[_Reader, _Reader] | None = None
        self._explained: TTLCache[str, Recent[SetReport | None]] = TTLCache(
            _MOST_EXPLAINED, _EXPLAINED_KEPT_S
        )
        self._lock = threading.Lock()

    def connect(self) -> tuple[_Reader, _Reader]:
        """A patient reader and a hasty one. It makes no request. Raises `Away`."""
        try:
            self._readers = self._readers or (
                _Reader(self._values, self._env),
                _Reader(self._values, self._env, timeout_s=_CLOSER_TIMEOUT_S),
            )
        except ClusterError as error:
            raise Away(str(error)) from None
        return self._readers

    def closer(self, scene: Scene) -> Scene:
        """A copy, with what its Events and its listener's log add."""
        runners = {name: replace(each) for name, each in scene.runners.items()}
        scene = replace(scene, runners=runners, events=[], listener_logs={})
        look_closer(self.connect()[1], scene)
        return scene

    def explained(self, scene: Scene) -> SetReport | None:
        """By `explain`, which watches stock ARC for seconds to see a crash loop. None until it has."""
        with self._lock:
            recent = self._explained.get(scene.key) or Recent(
                scene.key, partial(self._explain, Target(scene.namespace, scene.name)), PATIENCE_S
            )
            self._explained[scene.key] = recent
        known = recent.get()
        return None if known.problem or time.time() - known.at > _EXPLAINED_HOLDS_S else known.value

    def _explain(self, target: Target) -> SetReport | None:
        try:
            return next(iter(answer_from_cluster(self.connect()[0], Logs(None), target).sets), None)
        except (CallFailed, BadInput) as problem:
            raise Away(str(problem)) from None

    def _look(self) -> Look:
        reader = self.connect()[0]
        try:
            scenes = reader.scenes(None)
            reader.check_secrets(scenes)
        except CallFailed as failed:
            raise Away(str(failed)) from None
        rows = {
            each.key: self._env.hide(each.key, fields(Status(each, report_on(each)), with_runners=False))
            for each in scenes
        }
        return Look({each.key: each for each in scenes}, rows)
