"""What is left of a release on the sandbox, and ways to leave something."""

from contextlib import suppress

from sandbox.cluster import ClusterError
from specs.kube import chart


def place(obj):
    return obj["kind"], obj["metadata"]["namespace"], obj["metadata"]["name"]


def force_delete(stage, obj):
    """Deleted first, so that no finalizer can be put back."""
    stage.cluster.delete(*place(obj))
    with suppress(ClusterError):
        stage.cluster.patch(*place(obj), {"metadata": {"finalizers": None}})


def terminating(stage):
    found = (
        each for kind in chart.KINDS for each in stage.cluster.list(kind, stage.namespace, chart.SELECTOR)
    )
    return [
        f"{each['kind']} {each['metadata']['name']}"
        for each in found
        if "deletionTimestamp" in each["metadata"]
    ]


def is_gone(release):
    return not (
        release.remaining or release.listeners or release.runner_sets or release.runners or release.pods
    )
