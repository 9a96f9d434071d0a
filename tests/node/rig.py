"""The node as its user sees it: through kubectl, Helm and the `arcfold` in the worker's pod."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

from sandbox.cluster import Cluster
from sandbox.manifests import CONTROLLER_ACCOUNT, release
from sandbox.node import configs, sources
from tests.e2e.harness import HOME, SCOPE, Release, eventually
from tests.e2e.helm import Helm

RUNNERS = "arc-runners"
# Only ends a test that would hang, on a machine that may be busy.
PATIENCE = 180


def runner_container(**fields):
    return {"name": "runner", "image": configs.RUNNER_IMAGE, "command": ["/home/runner/run.sh"], **fields}


def template(**pod_spec):
    return {"template": {"spec": pod_spec}}


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def soon(probe):
    return eventually(probe, PATIENCE, every=0.5)


class Rig:
    def __init__(self, github, directory):
        self.github, self.directory = github, directory
        kubeconfig = Path(os.environ["KUBECONFIG"])
        [user] = yaml.safe_load(kubeconfig.read_text())["users"]
        self.cluster = Cluster(configs.API_URL, user["user"]["token"], kubeconfig.with_name("node.crt"))
        self.helm = Helm(kubeconfig, directory)
        self.charts = {"released": os.environ["TEST_NODE_RELEASED_CHART"], "working": sources.working().chart}
        self.installed = None
        for name in (HOME, RUNNERS):
            self.cluster.create_namespace(name)
        self.kubectl("label", "namespace", HOME, "pod-security.kubernetes.io/enforce=restricted")

    def attempt(self, *arguments, given=None):
        argv = ["kubectl", *map(str, arguments)]
        return subprocess.run(argv, input=given, capture_output=True, text=True, timeout=PATIENCE)

    def kubectl(self, *arguments, given=None):
        result = self.attempt(*arguments, given=given)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    @contextmanager
    def in_background(self, *arguments):
        """Gives the kubectl process, and a function that reads its output so far."""
        path = self.directory / f"kubectl-{arguments[0]}.log"
        with path.open("w") as output:
            process = subprocess.Popen(["kubectl", *arguments], stdout=output, stderr=output)
        try:
            yield process, path.read_text
        finally:
            process.kill()
            process.wait()

    @contextmanager
    def watching(self, kind, name, field):
        """Gives a function that lists every value that the field has had."""
        shown = f'--output=jsonpath={{{field}}}{{"\\n"}}'
        with self.in_background("get", kind, name, "-n", RUNNERS, "--watch", shown) as (_, output):
            soon(output)
            yield lambda: output().split()

    # The controller

    def deploy(self, version, *, wait=True, **values):
        """Installs or upgrades. The account has the name that the scale sets' RoleBindings give."""
        rights = {
            "podLogs": True,
            "patchPods": True,
            "podDisruptionBudgets": True,
            "nodes": True,
            "namespaces": [RUNNERS],
        }
        base = {
            "image": {"tag": version},
            "serviceAccount": {"name": CONTROLLER_ACCOUNT},
            "rbac": {"optional": rights},
        }
        self.installed = (version, values)
        self.helm("upgrade", "--install", "arcfold", self.charts[version], "-n", HOME, values=base | values)
        if wait:
            self.settle()

    def settle(self):
        """Waits until every pod of the release is ready, and is of its latest revision."""

        def settled():
            workloads = [*self.cluster.list("Deployment", HOME), *self.cluster.list("StatefulSet", HOME)]
            for each in workloads:
                status = each["status"]
                seen = (status.get("observedGeneration"), status.get("updatedReplicas"))
                if seen != (each["metadata"]["generation"], each["spec"]["replicas"]):
                    return False
            pods = self.cluster.list("Pod", HOME)
            return len(pods) == sum(each["spec"]["replicas"] for each in workloads) and all(
                map(is_ready, pods)
            )

        soon(settled)

    def remove(self):
        """The release, and the claim that Helm leaves."""
        self.helm("uninstall", "arcfold", "-n", HOME, "--ignore-not-found")
        self.installed = None
        self.kubectl("delete", "pvc", "--all", "-n", HOME)
        soon(lambda: not self.cluster.list("Pod", HOME))

    @property
    def redis_pod(self):
        return next(iter(self.cluster.list("Pod", HOME, "app.kubernetes.io/component=redis")), None)

    def redis(self, *command):
        return self.kubectl(
            "exec", "-n", HOME, self.redis_pod["metadata"]["name"], "--", "redis-cli", "-e", *command
        )

    def arcfold(self, *arguments, given=None):
        inside = ("exec", "-i", "-n", HOME, "deploy/arcfold-work", "--", "arcfold")
        return self.attempt(*inside, *arguments, given=given or "")

    def export(self, scale_set):
        result = self.arcfold("export", scale_set.key)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def history(self, scale_set):
        """The position, time and type of each entry of the set's log."""
        entries = map(json.loads, self.export(scale_set).splitlines()[1:])
        return {(each["position"], each["at"], each["event"]["type"]) for each in entries}

    # Scale sets

    def add_set(self, name, **values):
        url, credentials = self.github.config_url(), self.github.issue_pat()
        objects = release(name, RUNNERS, url, credentials, image=configs.RUNNER_IMAGE, **values)
        self.cluster.apply(objects)
        return Release(self, objects, SCOPE, self.github)

    def describe(self):
        """What somebody who looks into a failure needs."""
        commands = [
            ("get", "pods,pvc", "-A", "-o", "wide"),
            ("get", "events", "-A", "--sort-by=.metadata.creationTimestamp"),
            ("get", "autoscalingrunnersets,ephemeralrunners,pods", "-n", RUNNERS, "-o", "yaml"),
            ("logs", "-n", HOME, "-l", "app.kubernetes.io/name=arcfold", "--prefix", "--tail=300"),
        ]
        return "\n".join(f"$ kubectl {' '.join(each)}\n{self.attempt(*each).stdout}" for each in commands)
