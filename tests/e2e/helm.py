"""Real Helm, and a stand-in for the kubelet that runs the chart's containers as local processes."""

import base64
import os
import re
import subprocess

import pytest
import yaml

from sandbox import binaries
from sandbox.processes import LOOPBACK, free_port
from tests.e2e.harness import ROOT, SCRIPTS, Process

CHART = ROOT / "charts" / "arcfold"
RELEASED = "f6a33dc"


class Helm:
    def __init__(self, kubeconfig, directory):
        self._kubeconfig, self._directory = kubeconfig, directory

    def attempt(self, *arguments, values=None):
        argv = [binaries.find("helm"), "--kubeconfig", self._kubeconfig, *arguments]
        if values is not None:
            argv += ["--values", "-"]
        # Nothing of the user's own Helm set-up or cluster applies.
        env = {"HOME": str(self._directory), "KUBECONFIG": str(self._kubeconfig)}
        given = yaml.safe_dump(values or {})
        return subprocess.run(argv, input=given, env=env, capture_output=True, text=True, timeout=120)

    def __call__(self, *arguments, values=None):
        result = self.attempt(*arguments, values=values)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def render(self, values, release="arcfold", namespace="control"):
        text = self("template", release, CHART, "--namespace", namespace, values=values)
        return [each for each in yaml.safe_load_all(text) if each]


def container_of(workload):
    [container] = workload["spec"]["template"]["spec"]["containers"]
    return container


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def memory_of(stateful_set):
    """Redis's maxmemory in MiB, and its container's limit."""
    server = container_of(stateful_set)
    allowed = server["args"][server["args"].index("--maxmemory") + 1]
    return int(allowed.removesuffix("mb")), server["resources"]["limits"]["memory"]


def released_chart(directory):
    files = subprocess.run(["git", "archive", RELEASED, "charts"], cwd=ROOT, capture_output=True)
    if files.returncode:
        pytest.skip(f"this checkout lacks the released commit {RELEASED}")
    subprocess.run(["tar", "-x", "-C", directory], input=files.stdout, check=True)
    return directory / "charts" / "arcfold"


def storage_class(name, *, default=False):
    marks = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": marks},
        "provisioner": "example.com/none",
        "allowVolumeExpansion": True,
    }


def volume(name, storage_class="", size="5Gi"):
    spec = {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "hostPath": {"path": "/unused"},
    }
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def persistence(**values):
    return {"redis": {"persistence": values}}


class Release:
    """The release `arcfold` in one namespace."""

    CLAIM = "data-arcfold-redis-0"

    def __init__(self, helm, cluster, namespace):
        self.helm, self.cluster, self.namespace = helm, cluster, namespace

    def attempt(self, values=None, *flags, chart=CHART):
        where = ("--namespace", self.namespace, "--skip-crds")
        return self.helm.attempt("upgrade", "--install", "arcfold", chart, *where, *flags, values=values)

    def apply(self, *arguments, **options):
        result = self.attempt(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal(self, values):
        """Helm's words, having seen that it changed nothing."""

        def made():
            kinds = ("Secret", "StatefulSet", "Deployment", "PersistentVolumeClaim")
            found = [each for kind in kinds for each in self.cluster.list(kind, self.namespace)]
            return [(each["metadata"]["uid"], each.get("spec")) for each in found]

        before, result = made(), self.attempt(values)
        assert (result.returncode, made()) == (1, before)
        return result.stderr

    def roll_back(self, revision):
        self.helm("rollback", "arcfold", str(revision), "--namespace", self.namespace)

    def uninstall(self):
        self.helm("uninstall", "arcfold", "--namespace", self.namespace, "--ignore-not-found")

    @property
    def claim(self):
        return self.cluster.get("PersistentVolumeClaim", self.namespace, self.CLAIM)

    @property
    def stateful_set(self):
        [found] = self.cluster.list("StatefulSet", self.namespace)
        return found


class Node:
    """Each pod would have its own address, so each process gets its own loopback ports instead."""

    def __init__(self, box, directory, namespace):
        self._box, self._directory, self._namespace = box, directory, namespace
        self.processes = []
        self.redis_port = free_port()

    def run_redis(self, stateful_set):
        container = container_of(stateful_set)
        env = self._variables(container)
        args = [
            str(self._directory) if each == "/data" else _expanded(each, env) for each in container["args"]
        ]
        local = ["--bind", LOOPBACK, "--port", str(self.redis_port)]
        return self._spawn([binaries.find(*container["command"]), *args, *local], env)

    def run_role(self, deployment):
        """The process, with `ports`: the local port for each of the container's."""
        container = container_of(deployment)
        ports = {each["containerPort"]: free_port() for each in container.get("ports", [])}
        args = [
            re.sub(r"=:(\d+)$", lambda port: f"={LOOPBACK}:{ports.get(int(port[1]), 0)}", each)
            for each in container["args"]
        ]
        process = self._spawn([*container["command"], *args], self.environment(deployment))
        process.ports = ports
        return process

    def environment(self, deployment):
        """What a process in that pod has, with a kubeconfig in place of the mounted token."""
        account = deployment["spec"]["template"]["spec"]["serviceAccountName"]
        token = self._box.cluster.token(self._namespace, account)
        name = f"{self._namespace}-{account}-{len(self.processes)}"
        env = self._variables(container_of(deployment))
        for service in self._box.cluster.list("Service", self._namespace):
            [port] = service["spec"]["ports"]
            address = f"{service['metadata']['name']}.{self._namespace}.svc:{port['port']}"
            env["REDIS_URL"] = env["REDIS_URL"].replace(address, f"{LOOPBACK}:{self.redis_port}")
        assert f"{LOOPBACK}:" in env["REDIS_URL"], "REDIS_URL names no Service of the release"
        kubeconfig = self._box.plane.write_kubeconfig(name, token)
        return {**env, "KUBECONFIG": str(kubeconfig), "PATH": f"{SCRIPTS}{os.pathsep}{os.defpath}"}

    def _variables(self, container):
        env = {}
        for each in container["env"]:
            if "value" in each:
                env[each["name"]] = _expanded(each["value"], env)
            else:
                source = each["valueFrom"]["secretKeyRef"]
                secret = self._box.cluster.get("Secret", self._namespace, source["name"])
                env[each["name"]] = base64.b64decode(secret["data"][source["key"]]).decode()
        return env

    def _spawn(self, argv, env):
        log_path = self._directory / f"{self._namespace}-pod-{len(self.processes)}.log"
        self.processes.append(Process(argv, env, log_path, self._directory))
        return self.processes[-1]


def _expanded(text, env):
    return re.sub(r"\$\((\w+)\)", lambda reference: env[reference[1]], text)
