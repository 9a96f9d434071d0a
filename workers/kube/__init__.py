"""The Kubernetes client: plain dicts in and out, and every failure classified as a `CallFailed`."""

from workers.kube.cluster import Cluster
from workers.kube.config import ClusterError
from workers.kube.resources import CUSTOM_KINDS, RESOURCES, Object, Resource
from workers.kube.watch import Watch, WatchExpired

__all__ = [
    "CUSTOM_KINDS",
    "RESOURCES",
    "Cluster",
    "ClusterError",
    "Object",
    "Resource",
    "Watch",
    "WatchExpired",
]
