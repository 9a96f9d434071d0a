"""The one simulated node: it watches every pod, keeps count, and takes orders from tests."""

import contextlib
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Self

import msgspec
import urllib3

from sandbox.certificates import Certificate
from sandbox.cluster import Cluster, ClusterError, Object
from sandbox.errors import SandboxError
from sandbox.github.simulator import GitHub
from sandbox.kubelet.fates import Fate, Rule, Rules
from sandbox.kubelet.logs import LogServer
from sandbox.kubelet.pod import NODE_NAME, Pod
from sandbox.kubelet.status import FINAL_PHASES, NODE_LOST, PREEMPTED, Exit
from sandbox.kubelet.work import SyncPool
from sandbox.processes import LOOPBACK

_PODS = "/api/v1/pods"
_RELIST_PAUSE_S = 0.2


class Kubelet:
    """Running once constructed. `simulators` may grow later."""

    def __init__(self, cluster: Cluster, simulators: Sequence[GitHub], certificate: Certificate) -> None:
        self._cluster = cluster
        self._simulators = simulators
        self._rules = Rules()
        self._lock = threading.Lock()
        self._pods: dict[tuple[str, str], Pod] = {}
        self._live_uids: set[str] = set()
        self._live: Counter[str] = Counter()
        self._peak: Counter[str] = Counter()
        self._created: Counter[str] = Counter()
        self._closed = threading.Event()
        self._watch_response: urllib3.BaseHTTPResponse | None = None
        self._logs = LogServer(self._output, certificate)
        self._register_node()
        self._pool = SyncPool()
        self._watcher = threading.Thread(target=self._follow_pods, name="sandbox-pod-watch", daemon=True)
        self._watcher.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        if self._watch_response is not None:
            # This ends the read that the watcher is blocked in, unless it has ended already.
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                self._watch_response.shutdown()
        self._watcher.join(2)
        self._pool.close()
        self._logs.close()

    # Counts

    def live_pods(self, namespace: str) -> int:
        """Pods that are neither finished nor terminating."""
        return self._live[namespace]

    def peak_live_pods(self, namespace: str) -> int:
        return self._peak[namespace]

    def pods_created(self, namespace: str) -> int:
        return self._created[namespace]

    def reset_counts(self, namespace: str) -> None:
        with self._lock:
            self._peak[namespace], self._created[namespace] = self._live[namespace], 0

    # Fates

    def set_fate(
        self, fate: Fate, *, namespace: str | None = None, image: str | None = None, times: int | None = None
    ) -> Rule:
        """Give this fate to the pods that match, or to the first `times` of them, until it is cleared."""
        if not isinstance(fate, Fate):
            raise SandboxError(f"A fate is an instance, such as Crash(), not {fate!r}.")
        rule = Rule(fate, namespace, image, times, self._clear)
        self._rules.add(rule)
        return rule

    def clear_fates(self) -> None:
        self._clear(None)

    # Accidents. None of these is a violation, since the controller did not cause it.

    def oom_kill(self, namespace: str, name: str) -> None:
        self._pod(namespace, name).force_exit(Exit(137, "OOMKilled"))

    def kill_listener(self, namespace: str, name: str, reason: str | None = None) -> None:
        """The runner's own process dies, and `run.sh` exits 0. The reason may be "OOMKilled"."""
        self._pod(namespace, name).force_exit(Exit(0, reason))

    def evict(
        self,
        namespace: str,
        name: str,
        message: str = "The node was low on resource: memory.",
        exit_code: int = 137,
    ) -> None:
        self._pod(namespace, name).force_exit(Exit(exit_code, None, "Evicted", message))

    def preempt(self, namespace: str, name: str) -> None:
        self._pod(namespace, name).disrupt(*PREEMPTED)
        self._cluster.delete("Pod", namespace, name)

    def lose_node(self, namespace: str, name: str) -> None:
        """The machine is lost, and the taint manager deletes the pod."""
        self._pod(namespace, name).disrupt(*NODE_LOST)
        self.vanish(namespace, name)

    def vanish(self, namespace: str, name: str) -> None:
        """The pod is removed by force, with no last status."""
        pod = self._pod(namespace, name)
        pod.process.kill(pod_deleted=False)
        pod.gone = True
        self._cluster.delete("Pod", namespace, name, grace_s=0, uid=pod.uid)

    def _pod(self, namespace: str, name: str) -> Pod:
        if pod := self._pods.get((namespace, name)):
            return pod
        raise SandboxError(f"The simulated kubelet has no pod {namespace}/{name}.")

    def _output(self, namespace: str, name: str, container: str) -> str | None:
        pod = self._pods.get((namespace, name))
        return pod.output(container) if pod else None

    def _clear(self, rule: Rule | None) -> None:
        self._rules.remove(rule)
        with self._lock:
            pods = [pod for pod in self._pods.values() if rule is None or pod.uid in rule.pod_uids]
        for pod in pods:
            self._pool.schedule(pod)

    def _register_node(self) -> None:
        # Pods could be bound without it, but the API server looks here for the way to their logs.
        status = {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._logs.port}},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        self._cluster.create(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE_NAME}, "status": status}
        )

    def _follow_pods(self) -> None:
        while not self._closed.is_set():
            # A TLS socket that was shut down hands out what is left of its ciphertext.
            with contextlib.suppress(
                ClusterError, urllib3.exceptions.HTTPError, OSError, msgspec.DecodeError
            ):
                self._watch(self._list())
            self._closed.wait(_RELIST_PAUSE_S)

    def _list(self) -> str:
        listing = self._cluster.request("GET", _PODS)
        present = {obj["metadata"]["uid"]: obj for obj in listing["items"]}
        known = {pod.uid: pod for pod in self._pods.values()}
        # Departures first, or the peak would count pods that never lived at the same time.
        for uid, pod in known.items():
            if uid in present:
                self._observe(present.pop(uid))
            else:
                self._observe({"metadata": {"namespace": pod.namespace, "name": pod.name}}, gone=True)
        for obj in present.values():
            self._observe(obj)
        return str(listing["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> None:
        response = self._cluster.send("GET", f"{_PODS}?watch=1&resourceVersion={version}", stream=True)
        self._watch_response = response
        with contextlib.closing(response):
            rest = b""
            for chunk in response.stream(None):
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(msgspec.json.decode, lines):
                    if event["type"] == "ERROR" or self._closed.is_set():
                        return
                    self._observe(event["object"], gone=event["type"] == "DELETED")

    def _observe(self, obj: Object, *, gone: bool = False) -> None:
        key = obj["metadata"]["namespace"], obj["metadata"]["name"]
        pod = self._pods.get(key)
        is_new = pod is None
        if pod is None:
            pod = Pod(obj, self._cluster, self._simulators, self._rules, self._pool.schedule)
        pod.observe(obj, gone=gone)
        with self._lock:
            self._pods[key] = pod
            self._created[pod.namespace] += is_new
            self._count(pod, not pod.terminating and obj["status"].get("phase") not in FINAL_PHASES)
            if gone:
                del self._pods[key]
        if is_new:
            self._pool.schedule(pod)

    def _count(self, pod: Pod, live: bool) -> None:
        self._live[pod.namespace] += live - (pod.uid in self._live_uids)
        (self._live_uids.add if live else self._live_uids.discard)(pod.uid)
        self._peak[pod.namespace] = max(self._peak[pod.namespace], self._live[pod.namespace])
