"""Reads scenes from a cluster. It only lists and gets, and does without whatever it may not read."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

from arcfold.errors import BadInput, warn
from arcfold.report.grouping import group
from arcfold.report.objects import Item, MalformedObject, Raw, read_item, read_warning
from arcfold.report.scene import PARTS, Part, RunnerState, Scene, Source
from arcfold.report.sharing import pools_of, share_in, users_of_quota
from arcfold.settings import controller_namespace
from events.failures import CallFailed, Cause
from events.objects import Kind
from specs.kube import names
from specs.kube.output import last_words
from specs.kube.pods import warnings_among
from specs.status.diagnosis import stored
from specs.status.fixes import Fix
from workers.kube import Cluster, ClusterError
from workers.process import logs

MOST_SECRETS_CHECKED = 100
MOST_PODS_OF_A_SET, MOST_PODS = 5, 50  # whose Events are read

_LOG_LINES, _LOG_BYTES = 3, 8000


class Reader:
    """Methods raise `CallFailed`."""

    def __init__(self, cluster: Cluster, home: str, watched: str = "") -> None:
        self.cluster = cluster
        self._home, self.watched = home, watched

    def scenes(self, namespace: str | None) -> list[Scene]:
        """Of one namespace, or else of the watched one, or else of all that this account may see."""
        namespace = namespace or self.watched or None
        sets = self.listed(Kind.SET, namespace)
        if sets is None and namespace:
            raise CallFailed(
                Cause.FORBIDDEN,
                f"this account may not list AutoscalingRunnerSets in namespace {namespace}: "
                "use one that may, or explain a dump with -f",
            )
        if sets is None:
            return [scene for each in self._readable_namespaces() for scene in self.scenes(each)]
        found, shown = {Kind.SET: sets}, {Part.SETS}
        for kind in (Kind.RUNNER_SET, Kind.RUNNER, Kind.POD):
            listed = self.listed(kind, namespace, names.RUNNER_POD_SELECTOR if kind is Kind.POD else "")
            found[kind] = listed or []
            shown |= set() if listed is None else {PARTS[kind]}
        if listeners := self.listeners(namespace):
            found[Kind.LISTENER] = listeners[1]
            shown.add(Part.LISTENERS)
            # Only ARC's listeners have an image, and a pod.
            homes = {
                each["metadata"]["namespace"] for each in listeners[1] if each.get("spec", {}).get("image")
            }
            pods = [self.listed(Kind.POD, home) for home in sorted(homes)]
            found[Kind.POD] += [pod for listed in pods for pod in listed or ()]
            shown |= set() if None in pods else {Part.LISTENER_PODS}
        scenes = group(_items(found), Source.CLUSTER, time.time(), frozenset(shown))
        return [scene for scene in scenes if namespace in (None, scene.namespace)]

    def listed(
        self, kind: str, namespace: str | None, labels: str = "", fields: str = ""
    ) -> list[Raw] | None:
        """None if that is not allowed."""
        try:
            return self.cluster.list(kind, namespace, labels=labels, fields=fields)[0]
        except CallFailed as failed:
            if failed.cause is Cause.FORBIDDEN:
                return None
            raise

    def listeners(self, namespace: str | None) -> tuple[str | None, list[Raw]] | None:
        """Where the listeners can be listed (None is everywhere), and those that are there."""
        if not self.watched and (everywhere := self.listed(Kind.LISTENER, None)) is not None:
            return None, everywhere
        named = self._controller_namespaces(namespace) if namespace else []
        for home in dict.fromkeys([*named, self._home, namespace or self._home]):
            listed = self.listed(Kind.LISTENER, home)
            # An empty namespace that is only a guess would make every set seem to lack its listener.
            if listed or (listed is not None and home in named):
                return home, listed
        return None

    def check_secrets(self, scenes: list[Scene]) -> None:
        """Only whether each exists. arcfold's own sets say so themselves."""
        wanted = [scene for scene in scenes if scene.secret_name and not scene.run_by_arcfold]
        for scene in sorted(wanted, key=lambda each: not each.deleting)[:MOST_SECRETS_CHECKED]:
            with suppress(CallFailed):
                exists = self.cluster.find("Secret", scene.namespace, scene.secret_name) is not None
                scene.secrets = frozenset([scene.secret_name] if exists else [])
                scene.shown |= {Part.SECRETS}

    def add_events(self, scene: Scene) -> None:
        about = f"involvedObject.kind={Kind.SET},involvedObject.name={scene.name}"
        with suppress(CallFailed):
            for namespace in dict.fromkeys([scene.namespace, self._home]):
                warnings = map(read_warning, self.listed("Event", namespace, fields=about) or ())
                scene.events += [found[1] for found in warnings if found and found[0] == scene.key]

    def add_holders(self, scene: Scene) -> None:
        """Who else uses its pool, and its quota if that is full."""
        with suppress(CallFailed):
            if share := share_in(scene.status):
                sets = (
                    self.listed(Kind.SET, self.watched or None)
                    or self.listed(Kind.SET, scene.namespace)
                    or ()
                )
                keyed = (
                    ("{namespace}/{name}".format(**each["metadata"]), each.get("status", {})) for each in sets
                )
                scene.pool = next((pool for pool in pools_of(keyed) if pool.name == share.name), None)
            if scene.ready and stored(scene.ready.reason, scene.ready.message).fix == Fix.QUOTA:
                scene.quota_users = users_of_quota(self.listed(Kind.POD, scene.namespace) or ())

    def add_pod_warnings(self, scenes: list[Scene]) -> None:
        """Of the pods that have been starting longest."""
        chosen = []
        for scene in scenes:
            late = (
                each for each in scene.runners_that_are(RunnerState.STARTING, RunnerState.BLOCKED) if each.pod
            )
            oldest = sorted(late, key=lambda each: each.created_at)[:MOST_PODS_OF_A_SET]
            chosen += [(scene.namespace, each) for each in oldest]
        for namespace, runner in chosen[:MOST_PODS]:
            about = f"involvedObject.kind={Kind.POD},involvedObject.name={runner.name}"
            with suppress(CallFailed):
                runner.warnings = warnings_among(self.listed("Event", namespace, fields=about) or ())

    def listener_log(self, namespace: str, name: str) -> str:
        try:
            return last_words(self.cluster.pod_log(namespace, name, "listener", _LOG_LINES, _LOG_BYTES))
        except CallFailed:
            return ""

    def _controller_namespaces(self, namespace: str) -> list[str]:
        """The chart's manager RoleBinding names the controller's account."""
        bindings = self.listed("RoleBinding", namespace) or []
        managers = (each for each in bindings if each["metadata"]["name"].endswith("-gha-rs-manager"))
        return [
            who["namespace"] for each in managers for who in each.get("subjects", ()) if "namespace" in who
        ]

    def _readable_namespaces(self) -> list[str]:
        listeners = self.listed(Kind.LISTENER, self._home) or []
        served = (each.get("spec", {}).get("autoscalingRunnerSetNamespace") for each in listeners)
        guesses = sorted(set(filter(None, (self._home, *served))))
        if readable := [each for each in guesses if self.listed(Kind.SET, each)]:
            return readable
        raise CallFailed(
            Cause.FORBIDDEN,
            "this account may not list AutoscalingRunnerSets in all namespaces: name a set as NS/NAME, "
            "or a namespace as NS/",
        )


@contextmanager
def reading(values: Mapping[str, Any]) -> Iterator[Reader]:
    """From the values of `CLUSTER_SETTINGS`. Failures exit 2, since 1 is an answer of `explain`."""
    logs.configure(logs.LogStyle("warn"), "read")  # a watch reports outages there
    try:
        with closing(Cluster.connect(kubeconfig=values["kubeconfig"])) as cluster:
            yield Reader(cluster, controller_namespace(values), values["watch_single_namespace"] or "")
    except (ClusterError, CallFailed) as problem:
        raise BadInput(str(problem)) from None


def _items(found: dict[Kind, list[Raw]]) -> Iterator[Item]:
    for kind, objects in found.items():
        for raw in objects:
            try:
                yield read_item(kind, raw)
            except MalformedObject as error:
                warn(f"{kind} {raw['metadata']['name']} is left out: {error}")
