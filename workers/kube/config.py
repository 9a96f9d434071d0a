"""Finds the kubeconfig files, and says what they lead to."""

import os
from pathlib import Path
from typing import NamedTuple

from events.scrub import printable, scrub


class ClusterError(Exception):
    """There is no usable cluster configuration. The message is one line, and names the fix."""


class Destination(NamedTuple):
    """The cluster, as it is shown before a write. It holds no credential."""

    context: str  # empty for the pod's own service account
    server: str
    impersonated: str = ""

    def __str__(self) -> str:
        source = f"context {self.context}" if self.context else "the pod's own cluster"
        impersonating = f", impersonating {self.impersonated}" if self.impersonated else ""
        return " ".join(printable(f"{source} at {self.server}{impersonating}").split())


def find_kubeconfig(given: str | os.PathLike[str] | None) -> str | None:
    """The kubeconfig path (or list of paths) to load, or None for the pod's own service account."""
    # A kubeconfig that was asked for and is missing must never fall through to some other cluster.
    if chosen := os.fspath(given or os.environ.get("KUBECONFIG", "")):
        if "\n" in chosen or chosen.startswith("{"):  # a file's text, with its credentials
            raise ClusterError("KUBECONFIG holds text that is no path: save it in a file, and name that")
        if not any(os.access(path, os.F_OK) for path in kubeconfig_paths(chosen)):
            raise ClusterError(
                f"the kubeconfig {scrub(chosen)} does not exist: point KUBECONFIG at one that does"
            )
        return chosen
    default = _expanded("~/.kube/config")
    if os.access(default, os.F_OK):
        return str(default)
    if os.environ.get("KUBERNETES_SERVICE_HOST"):
        return None
    raise ClusterError("no cluster is configured: set KUBECONFIG, create ~/.kube/config, or run in a pod")


def kubeconfig_paths(kubeconfig: str) -> list[Path]:
    names = [name for name in kubeconfig.split(os.pathsep) if name]
    if len(names) == 1:
        return [_expanded(names[0])]
    for name in names:
        # kubectl skips such a file, so the rest of the list may lead it to a cluster that was not meant.
        if name.startswith("~") and os.access(_expanded(name), os.F_OK):
            raise ClusterError(f"kubectl does not expand the ~ of {name} in KUBECONFIG: write $HOME instead")
    return [Path(name) for name in names]


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path raises for a user with no home)
