"""The programs that make up the node."""

from dataclasses import dataclass
from pathlib import Path

from sandbox.binaries import PACKAGES, Package
from sandbox.node import packages
from sandbox.node.progress import Steps

PREFIX = Path("/opt/tools")
FROM_CONDA = (
    PACKAGES["etcd"],
    PACKAGES["helm"],
    PACKAGES["kube-apiserver"],
    Package("kubernetes-client", PACKAGES["kube-apiserver"].version),
    Package("buildah", "1.43.0"),
    Package("cni-plugins", "1.3.0"),
    Package("coredns", "1.8.4"),
    Package("netavark", "1.17.2"),
    Package("runc", "1.4.1"),
)
# What a slim image of the machine's distribution holds.
SLIM = ("?essential", "mawk", "netbase")
# conda-forge's buildah needs SQLite, and does not say so.
FROM_APT = (*SLIM, "catatonit", "containerd", "iproute2", "libsqlite3-0", "mount", "nftables")


@dataclass(frozen=True)
class Tools:
    system: Path
    conda: Path


def fetch(steps: Steps) -> Tools:
    return Tools(
        steps.cached(
            "system",
            "containerd and nftables, from apt",
            FROM_APT,
            lambda root: packages.from_apt(steps, FROM_APT, root),
        ),
        steps.cached(
            "tools",
            "Kubernetes, runc, Helm and buildah, from conda-forge",
            FROM_CONDA,
            lambda target: packages.from_conda(steps, FROM_CONDA, target, PREFIX),
        ),
    )
