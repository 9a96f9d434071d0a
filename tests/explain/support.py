"""Objects in the shapes that stock ARC gives them, and `explain` run in this process."""

import io
import json
from datetime import UTC, datetime
from typing import NamedTuple

import yaml
from click.testing import CliRunner

from arcfold.commands.explain import command
from events.logfile import Header, write_log
from specs.kube import names

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()
HOUR = 3600
IMAGE = "example.invalid/runner:2.300"
LISTENER = "linux-754b578d-listener"
RUNNER_SET = "linux-x7k2p"
URL = "https://github.invalid/example-org"
TEMPLATE = {"spec": {"containers": [{"name": "runner", "image": IMAGE}]}}
JOB = {"jobId": "j-1", "jobDisplayName": "build", "jobRepositoryName": "example-org/app", "workflowRunId": 77}
RUNNING = {"running": {}}


def ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _object(kind, name, spec, status, *, namespace="ci", owner=None, age=HOUR, deleted=None, **metadata):
    about = {"namespace": namespace, "name": name, "uid": f"{kind}-{name}", "creationTimestamp": ago(age)}
    if owner:
        reference = {"apiVersion": names.API_VERSION, "kind": owner[0], "name": owner[1], "controller": True}
        about["ownerReferences"] = [{**reference, "uid": "-".join(owner)}]
    if deleted is not None:
        about["deletionTimestamp"] = ago(deleted)
    version = "v1" if kind in ("Pod", "Secret") else names.API_VERSION
    return {"apiVersion": version, "kind": kind, "metadata": about | metadata, "spec": spec, "status": status}


def scale_set(status=None, spec=None, name="linux", **metadata):
    metadata = {
        "annotations": {names.SCALE_SET_ID: "7"},
        "labels": {names.VERSION_LABEL: "0.14.2"},
        "finalizers": [names.SET_FINALIZER],
        "generation": 1,
        **metadata,
    }
    spec = {"githubConfigUrl": URL, "githubConfigSecret": "github", "template": TEMPLATE, **(spec or {})}
    return _object(
        "AutoscalingRunnerSet", name, spec, {"phase": "Running"} if status is None else status, **metadata
    )


def listener(name=LISTENER, deleted=None, **spec):
    spec = {
        "autoscalingRunnerSetNamespace": "ci",
        "autoscalingRunnerSetName": "linux",
        "ephemeralRunnerSetName": RUNNER_SET,
        "runnerScaleSetId": 7,
        "image": "example.invalid/arc:0.14.2",
        **spec,
    }
    return _object("AutoscalingListener", name, spec, {}, namespace="arc-systems", deleted=deleted)


def runner_set(replicas=1, status=None, name=RUNNER_SET, **metadata):
    runner_spec = {"githubConfigUrl": URL, "githubConfigSecret": "github", "runnerScaleSetId": 7, **TEMPLATE}
    spec = {"replicas": replicas, "patchID": 3, "ephemeralRunnerSpec": runner_spec}
    owner = ("AutoscalingRunnerSet", "linux")
    return _object("EphemeralRunnerSet", name, spec, status or {}, owner=owner, **metadata)


def runner(suffix="aaaaa", age=HOUR, deleted=None, **status):
    spec = {"githubConfigUrl": URL, "githubConfigSecret": "github", "runnerScaleSetId": 7, **TEMPLATE}
    return _object(
        "EphemeralRunner",
        f"{RUNNER_SET}-runner-{suffix}",
        spec,
        {"phase": "Running", "runnerId": 3, **status},
        owner=("EphemeralRunnerSet", RUNNER_SET),
        age=age,
        deleted=deleted,
    )


def exited(code, message=""):
    return {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", "message": message}}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def _pod_status(container, state):
    code = state.get("terminated", {}).get("exitCode")
    phase = "Running" if "running" in state else {None: "Pending", 0: "Succeeded"}.get(code, "Failed")
    return {"phase": phase, "containerStatuses": [{"name": container, "state": state}]}


def pod(suffix="aaaaa", state=RUNNING, **metadata):
    name, spec = f"{RUNNER_SET}-runner-{suffix}", {**TEMPLATE["spec"], "nodeName": "node-1"}
    labels = {names.RUNNER_POD_LABEL: "True"}
    status = _pod_status("runner", state)
    return _object("Pod", name, spec, status, owner=("EphemeralRunner", name), labels=labels, **metadata)


def unschedulable_pod(message):
    condition = {"type": "PodScheduled", "status": "False", "message": message, "lastTransitionTime": ago(5)}
    return {**pod(), "spec": TEMPLATE["spec"], "status": {"phase": "Pending", "conditions": [condition]}}


def listener_pod(state=RUNNING, **metadata):
    status = _pod_status("listener", state)
    return _object("Pod", LISTENER, {"nodeName": "node-1"}, status, namespace="arc-systems", **metadata)


def neighbour():
    """Shows that the pods of the set's namespace were dumped."""
    return _object("Pod", "cache", {}, {})


def secret(name="github", **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "ci", "name": name}, "data": data}


def healthy(**changed):
    """A set with one busy runner. A part is replaced by an object or a list of them."""
    parts = {
        "set": scale_set(),
        "listener": listener(),
        "listener_pod": listener_pod(age=HOUR),
        "runner_set": runner_set(),
        "runner": runner(**JOB),
        "pod": pod(),
        "secret": secret(),
        # Shows when the dump was taken.
        "bystander": _object("Pod", "controller", {}, {}, namespace="arc-systems", age=0),
        **changed,
    }
    return [each for part in parts.values() for each in (part if isinstance(part, list) else [part])]


def as_dump(objects):
    return yaml.dump({"apiVersion": "v1", "items": objects, "kind": "List"}, Dumper=_DUMPER)


def as_log(entries, key="ci/linux", source="export"):
    namespace, name = key.split("/")
    out = io.BytesIO()
    write_log(out, Header(product_version="0", namespace=namespace, name=name, source=source), entries)
    return out.getvalue()


class Told(NamedTuple):
    code: int
    text: str
    errors: str

    @property
    def json(self):
        return json.loads(self.text)


def explain(data, *arguments):
    """Of a list of objects, or of the text or bytes of a file."""
    given = as_dump(data) if isinstance(data, list) else data
    result = CliRunner().invoke(command, ["-f", "-", *arguments], input=given, standalone_mode=False)
    if error := result.exception:
        if not hasattr(error, "exit_code"):
            raise error
        return Told(error.exit_code, result.stdout, error.format_message())
    return Told(result.return_value, result.stdout, result.stderr)


def report(data, *arguments):
    """The one set's part of the JSON answer."""
    told = explain(data, "-o", "json", *arguments)
    [found] = told.json["sets"]
    assert told.code == (0 if found["ok"] else 1)
    return found


def reasons(found, part="problems"):
    return [each["reason"] for each in found[part]]
