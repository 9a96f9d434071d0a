"""What a busy pod is marked with, and the budgets that keep drains away from jobs."""

import re
from collections.abc import Iterable
from typing import Any

from events.commands import MarkPod
from events.jobs import Job
from specs.kube import names

_DO_NOT_EVICT = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
# 100% of no pods is 0, so an idle set meets its budget. An unmet budget would raise alerts.
_ALL = "100%"
_NOT_IN_A_LABEL = re.compile(r"[^A-Za-z0-9._-]+")
_LONGEST_LABEL_VALUE = 63


def pod_marks(set_name: str, command: MarkPod) -> dict[str, Any]:
    job = command.job
    exact = _identity(job) if job else {}
    short = {**exact, names.JOB_WORKFLOW: _workflow_file(job.workflow_ref)} if job else {}
    labels = {**{key: valid_label(value) for key, value in short.items()}, **_busy_labels(set_name)}
    annotations = {**exact, **(_DO_NOT_EVICT if command.protect else {})}
    return {"metadata": {"uid": command.pod.uid, "labels": labels, "annotations": annotations}}


def busy_pods_budget(set_name: str) -> dict[str, Any]:
    return {"minAvailable": _ALL, "selector": {"matchLabels": _busy_labels(set_name)}}


def job_pods_budget(runners: Iterable[str]) -> dict[str, Any]:
    """Container hooks label a job's pods with its runner alone. Idle runners are listed too, in advance."""
    term = {"key": names.HOOK_LABEL, "operator": "In", "values": sorted(runners)}
    return {"minAvailable": _ALL, "selector": {"matchExpressions": [term]}}


def valid_label(text: str) -> str:
    return _NOT_IN_A_LABEL.sub("_", text).strip("._-")[:_LONGEST_LABEL_VALUE].rstrip("._-")


def _busy_labels(set_name: str) -> dict[str, str]:
    return {names.BUSY: "true", names.BUSY_FOR: valid_label(set_name)}


def _identity(job: Job) -> dict[str, str]:
    return {
        names.JOB_REPOSITORY: job.repository,
        names.JOB_WORKFLOW: job.workflow_ref,
        names.JOB_NAME: job.name,
        names.JOB_ID: job.id,
        names.JOB_RUN: str(job.run_id),
    }


def _workflow_file(ref: str) -> str:
    """`ci.yml`, from `owner/repo/.github/workflows/ci.yml@refs/heads/main`."""
    return ref.partition("@")[0].rpartition("/")[2]
