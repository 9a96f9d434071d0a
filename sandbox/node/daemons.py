"""Starts the control plane, containerd and the kubelet in a guest with a network of its own."""

import secrets
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sandbox.certificates import Certificate
from sandbox.cluster import Cluster, ClusterError
from sandbox.node import configs
from sandbox.node.cgroups import Cgroups
from sandbox.node.guest import ENVIRONMENT, Guest
from sandbox.node.init import HOSTNAME
from sandbox.node.progress import Steps
from sandbox.node.tools import Tools
from sandbox.plane import kubeconfig
from sandbox.processes import Server, wait_until


@contextmanager
def running(steps: Steps, tools: Tools, cgroups: Cgroups, images: Sequence[Path]) -> Iterator[Path]:
    """Gives an administrator's kubeconfig. This thread, and all that it starts, join the node's network."""
    (pod_logs := steps.folder.logs / "pods").mkdir()
    guest = Guest(
        steps.folder.state / "node",
        tools,
        read_only={f"/images/{number}": each.parent for number, each in enumerate(images)},
        writable={"/var/log/pods": pod_logs},
        own_network=True,
        hierarchies=list(cgroups.children),
    )
    cluster = _configure(guest)
    cgroups.join()
    with guest:
        cgroups.make_room_for_pods()
        guest.join_network()
        _Daemons(steps, guest, cluster).start([f"/images/{n}/{each.name}" for n, each in enumerate(images)])
        yield guest.path(configs.KUBECONFIG)


def _configure(guest: Guest) -> Cluster:
    for name, content in configs.FILES.items():
        guest.write(name, content)
    for name in configs.VOLUMES:
        guest.path(name).mkdir(parents=True)
    token = secrets.token_hex(24)
    guest.path(configs.HOME).chmod(0o700)
    certificate = Certificate.create(guest.path(configs.HOME), "node", [configs.ADDRESS, configs.API_SERVICE])
    guest.write(f"{configs.HOME}/tokens.csv", f"{token},admin,admin,system:masters\n")
    guest.write(configs.KUBECONFIG, kubeconfig(configs.API_URL, certificate, "admin", token))
    guest.path(configs.KUBECONFIG).chmod(0o600)
    return Cluster(configs.API_URL, token, certificate.path)


class _Daemons:
    def __init__(self, steps: Steps, guest: Guest, cluster: Cluster) -> None:
        self._steps, self._guest, self._cluster = steps, guest, cluster
        self._servers: list[Server] = []

    def start(self, images: Sequence[str]) -> None:
        with self._steps.step("Starting containerd, and loading the images"):
            self._make_network()
            self._spawn("containerd", "etcd", "kube-apiserver")
            self._wait("containerd", lambda: self._answers("ctr", "version"))
            for image in images:
                self._run("load an image", "ctr", "--namespace=k8s.io", "images", "import", image)
        with self._steps.step("Starting the control plane and the kubelet"):
            self._wait("the API server", lambda: self._cluster.send("GET", "/readyz"))
            self._spawn("kube-controller-manager", "kube-scheduler", "kubelet")
            self._cluster.apply(configs.storage())
            self._wait("the node to be ready", self._admits_pods)
            self._spawn("kube-proxy", "coredns")
            self._wait("kube-proxy", lambda: self._answers("nft", "list", "table", "ip", "kube-proxy"))

    def _make_network(self) -> None:
        what = "make the node's network (the kernel needs the modules bridge, veth and nf_tables)"
        commands = (
            "ip link set lo up",
            f"ip link add {configs.BRIDGE} up address 02:00:00:00:00:01 type bridge",
            f"ip address add {configs.ADDRESS}/24 dev {configs.BRIDGE}",
            "nft list tables",
        )
        for command in commands:
            self._run(what, *command.split())

    def _admits_pods(self) -> bool:
        node = self._cluster.get("Node", None, HOSTNAME)
        if node is None or node["spec"].get("taints"):
            return False
        return self._cluster.get("ServiceAccount", "default", "default") is not None

    def _spawn(self, *names: str) -> None:
        for name in names:
            log = self._steps.folder.logs / f"{name}.log"
            with log.open("wb") as output:
                process = subprocess.Popen(
                    self._guest.command(name, *configs.FLAGS[name]),
                    env=ENVIRONMENT,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            self._servers.append(Server(name, process, log, on_stop=lambda: None))

    def _wait(self, what: str, condition: Callable[[], object]) -> None:
        def holds() -> object:
            for server in self._servers:
                server.check_running()
            try:
                return condition()
            except ClusterError:
                return False

        wait_until(holds, what, 300, every_s=0.3)

    def _run(self, what: str, *argv: str) -> None:
        self._steps.run(what, self._guest.command(*argv), ENVIRONMENT)

    def _answers(self, *argv: str) -> bool:
        return (
            subprocess.run(self._guest.command(*argv), env=ENVIRONMENT, capture_output=True).returncode == 0
        )
