"""What tells one cluster from another with ARC's rights, which do not cover namespaces or nodes."""

from contextlib import suppress

from events.failures import CallFailed, Cause
from workers.kube import Cluster, Object
from workers.process.config import Config


def landmarks(cluster: Cluster, config: Config) -> dict[str, str]:
    """By namespace, the UID of its `default` ServiceAccount, where that may be read. Raises `CallFailed`."""
    namespaces = sorted({config.settings.namespace, config.watch_namespace or "kube-system"})
    accounts = {namespace: _default_account(cluster, namespace) for namespace in namespaces}
    return {namespace: found["metadata"]["uid"] for namespace, found in accounts.items() if found}


def _default_account(cluster: Cluster, namespace: str) -> Object | None:
    """ARC may list these where it watches, and get them in its own namespace."""
    try:
        return next(iter(cluster.list("ServiceAccount", namespace, fields="metadata.name=default")[0]), None)
    except CallFailed as failed:
        if failed.cause is not Cause.FORBIDDEN:
            raise
    with suppress(CallFailed):
        return cluster.find("ServiceAccount", namespace, "default")
    return None
