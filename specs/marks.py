"""What a busy pod is marked with, and the budget that selects it."""

import re
from typing import Any

from events.commands import KeepBudget, MarkPod
from events.jobs import Job
from specs import names

_NODE_HOLDS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
_NOT_IN_A_LABEL = re.compile(r"[^A-Za-z0-9._-]+")
_LONGEST_LABEL_VALUE = 63


def pod_marks(set_name: str, command: MarkPod) -> dict[str, Any]:
    job = command.job
    exact = _identity(job) if job else {}
    short = {**exact, names.JOB_WORKFLOW: _workflow_file(job.workflow_ref)} if job else {}
    labels = {**{key: valid_label(value) for key, value in short.items()}, **_busy_labels(set_name)}
    annotations = {**exact, **(_NODE_HOLDS if command.protect else {})}
    return {"metadata": {"uid": command.pod.uid, "labels": labels, "annotations": annotations}}


def budget_spec(command: KeepBudget) -> dict[str, Any]:
    """`maxUnavailable` works only for owners that can scale, so the minimum is one that is never reached."""
    return {"minAvailable": names.UNBOUNDED, "selector": {"matchLabels": _busy_labels(command.owner.name)}}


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
