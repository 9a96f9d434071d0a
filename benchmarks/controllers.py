"""The two controllers of the race, each started on a sandbox and able to name its processes."""

import base64
import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from sandbox import Sandbox
from sandbox.cluster import ClusterError
from specs.kube.crds import crds

HOME = "arc-systems"
# ARC's listener reads its account only from the path that it has in a pod.
_IN_A_POD = (
    "account=/run/secrets/kubernetes.io/serviceaccount; mount -t tmpfs none /run && mkdir -p $account"
    ' && cp "$1/token" "$1/ca.crt" $account && exec "$2"'
)
# Builds after 0.14.2 also change their pods.
_POD_RIGHTS: list[dict[str, Any]] = [
    {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "change-pods"},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["patch", "update"]}],
    },
    {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "change-pods"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "change-pods"},
        "subjects": [{"kind": "ServiceAccount", "namespace": HOME, "name": "arc-gha-rs-controller"}],
    },
]
POOL, POOL_SIZE = "gpu", 8  # it costs nothing until a set joins


class Controller:
    name: str

    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []

    def crds(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def start(self, box: Sandbox) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
        self._processes.clear()

    def pids(self) -> list[int]:
        """With all descendants."""
        found = [process.pid for process in self._processes if process.poll() is None]
        for pid in found:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    found.extend(map(int, children.read_text().split()))
        return found

    def _spawn(self, box: Sandbox, argv: Sequence[str | Path], **env: str) -> subprocess.Popen[bytes]:
        with (box.directory / f"{self.name}.log").open("ab") as log:
            environment = {
                key: os.environ[key] for key in ("PATH", "HOME", "XDG_CACHE_HOME") if key in os.environ
            }
            process = subprocess.Popen(argv, env={**environment, **env}, stdout=log, stderr=log)
        self._processes.append(process)
        return process


class Arcfold(Controller):
    """Plain `arcfold run`, with its default settings and its private Redis."""

    name = "arcfold"

    def crds(self) -> list[dict[str, Any]]:
        return crds()

    def start(self, box: Sandbox) -> None:
        argv = [sys.executable, "-m", "arcfold", "run"]
        self._spawn(
            box,
            argv,
            KUBECONFIG=str(box.controller_kubeconfig),
            ARCFOLD_NAMESPACE=HOME,
            ARCFOLD_SHARED_POOL=f"{POOL}={POOL_SIZE}",
        )


class Arc(Controller):
    """ARC's `manager`, and one `ghalistener` for each listener pod that it creates."""

    name = "ARC"

    def __init__(self, folder: Path, flags: str) -> None:
        super().__init__()
        missing = [part for part in ("manager", "ghalistener", "crds") if not (folder / part).exists()]
        if missing:
            raise SystemExit(f"{folder} lacks {' and '.join(missing)}: see docs/performance.md")
        self._folder, self._flags = folder, shlex.split(flags)
        self._stopping = threading.Event()

    def crds(self) -> list[dict[str, Any]]:
        files = sorted((self._folder / "crds").glob("*.yaml"))
        return [each for file in files for each in yaml.load_all(file.read_text(), yaml.CSafeLoader) if each]

    def start(self, box: Sandbox) -> None:
        box.cluster.apply(_POD_RIGHTS)
        quiet = (
            "--metrics-addr=0",
            "--listener-metrics-addr=0",
            "--listener-metrics-endpoint=",
            "--log-level=info",
        )
        self._spawn(
            box,
            [self._folder / "manager", "--auto-scaling-runner-set-only", *quiet, *self._flags],
            KUBECONFIG=str(box.controller_kubeconfig),
            CONTROLLER_MANAGER_POD_NAMESPACE=HOME,
            CONTROLLER_MANAGER_CONTAINER_IMAGE="example.invalid/arc:latest",
        )
        self._stopping.clear()
        self._player = threading.Thread(target=self._play_listener_pods, args=(box,), daemon=True)
        self._player.start()

    def stop(self) -> None:
        self._stopping.set()
        self._player.join()
        super().stop()

    def _play_listener_pods(self, box: Sandbox) -> None:
        running: dict[str, subprocess.Popen[bytes]] = {}
        while not self._stopping.wait(0.5):
            listed = box.cluster.list("Pod", HOME)
            pods = {
                pod["metadata"]["uid"]: pod for pod in listed if "deletionTimestamp" not in pod["metadata"]
            }
            for uid in running.keys() - pods.keys():
                running.pop(uid).terminate()
            for uid, pod in pods.items():
                with suppress(ClusterError):
                    if uid not in running and (listener := self._start_listener(box, pod)):
                        running[uid] = listener
                    elif uid in running and running[uid].poll() is not None:
                        # As users do when an install races and leaves the listener on a deleted runner set.
                        box.cluster.delete("AutoscalingListener", HOME, pod["metadata"]["name"])

    def _start_listener(self, box: Sandbox, pod: dict[str, Any]) -> subprocess.Popen[bytes] | None:
        secret = box.cluster.get("Secret", HOME, f"{pod['metadata']['name']}-config")
        if not secret:
            return None
        folder = box.directory / pod["metadata"]["uid"]
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_bytes(base64.b64decode(secret["data"]["config.json"]))
        (folder / "token").write_text(box.cluster.token(HOME, pod["spec"]["serviceAccountName"]))
        (folder / "ca.crt").write_bytes(box.plane.certificate.path.read_bytes())
        return self._spawn(
            box,
            [
                "unshare",
                "--map-root-user",
                "--mount",
                "sh",
                "-c",
                _IN_A_POD,
                "sh",
                folder,
                self._folder / "ghalistener",
            ],
            LISTENER_CONFIG_PATH=str(folder / "config.json"),
            KUBERNETES_SERVICE_HOST="127.0.0.1",
            KUBERNETES_SERVICE_PORT=str(box.plane.port),
        )
