"""Finds the cluster and our credentials for it, through the `kubernetes` package."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from events.scrub import scrub


class ClusterError(Exception):
    """There is no usable cluster configuration. The message is one line, and names the fix."""


def find_kubeconfig(given: str | os.PathLike[str] | None) -> str | None:
    """The kubeconfig path (or list of paths) to load, or None for the pod's own service account."""
    # A kubeconfig that was asked for and is missing must never fall through to some other cluster.
    if chosen := os.fspath(given or os.environ.get("KUBECONFIG", "")):
        if not any(Path(path).expanduser().exists() for path in chosen.split(os.pathsep) if path):
            raise ClusterError(f"the kubeconfig {chosen} does not exist: point KUBECONFIG at one that does")
        return chosen
    default = Path(os.path.expanduser("~/.kube/config"))  # noqa: PTH111 (Path raises for a user with no home)
    if os.access(default, os.F_OK):
        return str(default)
    if os.environ.get("KUBERNETES_SERVICE_HOST"):
        return None
    raise ClusterError("no cluster is configured: set KUBECONFIG, create ~/.kube/config, or run in a pod")


def load_client(kubeconfig: str | None, pool_size: int) -> Any:
    """A `kubernetes.client.ApiClient`. The import takes 0.3 s, which offline commands should not pay."""
    from kubernetes.client import ApiClient, Configuration
    from kubernetes.config import load_incluster_config, load_kube_config

    configuration = Configuration()
    configuration.connection_pool_maxsize = pool_size
    configuration.keep_alive = True
    try:
        if kubeconfig is None:
            load_incluster_config(configuration)
        else:
            configuration.host = ""  # the default is localhost, which would hide a missing `server`
            with _plugin_errors_raised():
                load_kube_config(kubeconfig, client_configuration=configuration, persist_config=False)
        if not configuration.host.startswith(("http://", "https://")):
            raise ValueError("its cluster has no `server` that starts with https://")
        return ApiClient(configuration)
    except Exception as error:  # the loader lets any kind of error escape from a malformed file
        if kubeconfig is None:
            source, fix = "the pod's service account", "set automountServiceAccountToken: true"
        else:
            source, fix = f"the kubeconfig {kubeconfig}", "repair it until `kubectl version` works with it"
        raise ClusterError(f"cannot use {source} ({describe_config_error(error)}): {fix}") from None


def describe_config_error(error: Exception) -> str:
    """YAML errors quote the file, and the loader quotes whole entries: either may hold a token."""
    if isinstance(error, yaml.YAMLError):
        mark = getattr(error, "problem_mark", None)
        return f"invalid YAML at line {mark.line + 1}" if mark else "invalid YAML"
    return " ".join(scrub(str(error).partition("{")[0], 300).split()) or type(error).__name__


class _LoaderErrors(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.module == "kube_config":
            self.messages.append(record.getMessage())


@contextmanager
def _plugin_errors_raised() -> Iterator[None]:
    """The loader only logs that an exec plugin failed, and goes on as the anonymous user."""
    errors = _LoaderErrors()
    logging.getLogger().addHandler(errors)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(errors)
    if errors.messages:
        raise ValueError(f"its credential plugin failed: {errors.messages[0]}")
