"""Starts the control plane, containerd and the kubelet in a guest with a network of its own."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox.certificates import Certificate
from sandbox.cluster import Cluster
from sandbox.node import configs, store
from sandbox.node.cgroups import Cgroups
from sandbox.node.daemons import Daemons
from sandbox.node.guest import Guest
from sandbox.node.init import HOSTNAME
from sandbox.node.progress import Steps
from sandbox.node.tools import Tools
from sandbox.plane import kubeconfig


@contextmanager
def running(steps: Steps, tools: Tools, cgroups: Cgroups, loaded: Path) -> Iterator[Path]:
    """Gives an administrator's kubeconfig. This thread, and all that it starts, join the node's network."""
    (pod_logs := steps.folder.logs / "pods").mkdir()
    guest = Guest(
        steps.folder.state / "node",
        tools,
        read_only={},
        writable={"/var/log/pods": pod_logs, store.PATH: store.copy(steps, loaded)},
        own_network=True,
        hierarchies=list(cgroups.children),
    )
    cluster = _configure(guest)
    cgroups.join()
    with guest:
        cgroups.make_room_for_pods()
        guest.join_network()
        with steps.step("Starting containerd, the control plane and the kubelet"):
            _start(Daemons(steps, guest), cluster)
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


def _start(daemons: Daemons, cluster: Cluster) -> None:
    what = "make the node's network (the kernel needs the modules bridge, veth and nf_tables)"
    for command in (
        "ip link set lo up",
        f"ip link add {configs.BRIDGE} up address 02:00:00:00:00:01 type bridge",
        f"ip address add {configs.ADDRESS}/24 dev {configs.BRIDGE}",
        "nft list tables",
    ):
        daemons.run(what, *command.split())

    def spawn(*names: str) -> None:
        for name in names:
            daemons.spawn(name, *configs.FLAGS[name])

    spawn("containerd", "etcd", "kube-apiserver")
    daemons.wait("containerd", lambda: daemons.answers("ctr", "version"))
    daemons.wait("the API server", cluster.is_ready)
    spawn("kube-controller-manager", "kube-scheduler", "kubelet")
    cluster.apply(configs.storage())
    daemons.wait("the node to be ready", lambda: _admits_pods(cluster))
    spawn("kube-proxy", "coredns")
    daemons.wait("kube-proxy", lambda: daemons.answers("nft", "list", "table", "ip", "kube-proxy"))


def _admits_pods(cluster: Cluster) -> bool:
    node = cluster.get("Node", None, HOSTNAME)
    if node is None or node["spec"].get("taints"):
        return False
    return cluster.get("ServiceAccount", "default", "default") is not None
