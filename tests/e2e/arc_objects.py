"""What each release of ARC leaves in a cluster when its controller stops, built without ARC."""

import itertools
from dataclasses import dataclass

from sandbox.manifests import RUNNER_IMAGE
from specs.kube import names
from tests.e2e.harness import HOME, SCOPE, all_run, eventually

GH = "actions.github.com/"
OLD_FINALIZER = "ephemeralrunner.actions.github.com/finalizer"
NEW_FINALIZER = "ephemeralrunnerset.actions.github.com/finalizer"
RUNNER_FINALIZERS = [OLD_FINALIZER, "ephemeralrunner.actions.github.com/runner-registration-finalizer"]

_numbers = itertools.count(10_000)


@dataclass(frozen=True)
class Era:
    version: str
    short_listener_hash: bool = False
    copies_credentials: bool = False
    old_runner_status: bool = False  # the JIT config in clear, `jobRequestId` only, and one key in the Secret
    one_runner_set: bool = False  # named like the scale set, with the new finalizer


ERAS = {
    "0.9.3": Era("0.9.3", short_listener_hash=True, copies_credentials=True, old_runner_status=True),
    "0.12.1": Era("0.12.1", short_listener_hash=True, old_runner_status=True),
    "0.14.2": Era("0.14.2"),
    "newest": Era("0.14.2", one_runner_set=True),
}


class LeftByArc:
    """A registered scale set with a runner set, and a listener whose pod holds the session."""

    def __init__(self, stage, era, name="linux", **values):
        self.cluster, self.github, self.era = stage.cluster, stage.github, era
        self.release = stage.install(name, labels={"app.kubernetes.io/version": era.version}, **values)
        self.namespace, self.name = self.release.namespace, name
        with self.github.locked() as core:
            self.id = core.scope(SCOPE).create_scale_set(name, 1, [name]).id
        self._recorded = {GH + "runner-group-name": "Default", GH + "runner-scale-set-name": name}
        claim = {
            "finalizers": ["autoscalingrunnerset.actions.github.com/finalizer"],
            "annotations": {"runner-scale-set-id": str(self.id), **self._recorded},
        }
        self._set = self.cluster.patch("AutoscalingRunnerSet", self.namespace, name, {"metadata": claim})
        self._access = {key: self._set["spec"][key] for key in ("githubConfigUrl", "githubConfigSecret")}
        self.listener_parts = []

    def add_runner_set(self, image=RUNNER_IMAGE):
        """The last one added is the current one."""
        pod_spec = self._set["spec"]["template"]["spec"]
        containers = [{**each, "image": image} for each in pod_spec["containers"]]
        runner_spec = {
            **self._access,
            "runnerScaleSetId": self.id,
            "spec": {**pod_spec, "containers": containers},
        }
        name = self.name if self.era.one_runner_set else f"{self.name}-{next(_numbers)}"
        about = self._about(name, "runner-set", self._set)
        about["finalizers"] = [NEW_FINALIZER if self.era.one_runner_set else OLD_FINALIZER]
        about["annotations"] = {**self._recorded, GH + "runner-spec-hash": "5d8f7c9b6"}
        spec = {"patchID": 7, "replicas": 2, "ephemeralRunnerSpec": runner_spec}
        runner_set = self._create("EphemeralRunnerSet", about, spec=spec)
        self._set_status(runner_set, {"currentReplicas": 2})
        return runner_set

    def add_listener(self, runner_set):
        url = self._access["githubConfigUrl"]
        hashed = self.namespace if self.era.short_listener_hash else f"{self.namespace}@@{url}"
        name = f"{self.name}-{names.short_hash(hashed)}-listener"
        spec = {
            **self._access,
            "runnerScaleSetId": self.id,
            "autoscalingRunnerSetNamespace": self.namespace,
            "autoscalingRunnerSetName": self.name,
            "ephemeralRunnerSetName": runner_set["metadata"]["name"],
            "maxRunners": self._set["spec"].get("maxRunners", 2**31 - 1),
            "minRunners": self._set["spec"].get("minRunners", 0),
            "image": f"example.invalid/arc:{self.era.version}",
        }
        about = self._about(name, "runner-scale-set-listener", namespace=HOME)
        about["finalizers"] = ["autoscalinglistener.actions.github.com/finalizer"]
        listener = self._create("AutoscalingListener", about, spec=spec)

        def part(kind, suffix="", **fields):
            at_home = kind not in ("Role", "RoleBinding")
            where = (listener, HOME) if at_home else (None, self.namespace)
            about = self._about(name + suffix, "runner-scale-set-listener", *where)
            self.listener_parts.append(self._create(kind, about, **fields))

        part("ServiceAccount")
        for suffix in ("-config", "-proxy", *([""] if self.era.copies_credentials else [])):
            part("Secret", suffix)
        part("Role", rules=[{"apiGroups": [GH[:-1]], "resources": ["ephemeralrunners"], "verbs": ["patch"]}])
        subject = {"kind": "ServiceAccount", "name": name, "namespace": HOME}
        part("RoleBinding", roleRef={"kind": "Role", "name": name}, subjects=[subject])
        part("Pod", spec={"containers": [{"name": "listener", "image": spec["image"]}]})
        self.session = self.github.hold_session(self.name, holder=name)
        with self.github.locked() as core:
            core.scope(SCOPE).poll(self.session, capacity=spec["maxRunners"])
        return listener

    def add_runner(self, runner_set, *, failed=False):
        """Gives its name once it has connected. A failed one has neither pod nor registration."""
        name = f"{runner_set['metadata']['name']}-runner-{next(_numbers)}"
        about = {**self._about(name, "runner", runner_set), "finalizers": RUNNER_FINALIZERS}
        spec = runner_set["spec"]["ephemeralRunnerSpec"]
        runner = self._create("EphemeralRunner", about, spec=spec)
        if failed:
            failures = {"pod-uid": True if self.era.version == "0.9.3" else "2026-01-01T00:00:00Z"}
            status = {
                "phase": "Failed",
                "reason": "TooManyPodFailures",
                "runnerId": 9999,
                "failures": failures,
            }
            self._set_status(runner, status)
            return name
        with self.github.locked() as core:
            registration = core.scope(SCOPE).register_runner(self.id, name)
        jit = registration.jit_config
        keys = {"jitToken": jit}
        status = {"phase": "Running", "ready": True, "runnerId": registration.id, "runnerName": name}
        if self.era.old_runner_status:
            status["runnerJITConfig"] = jit
        else:
            keys |= {"runnerName": name, "runnerId": str(registration.id), "scaleSetId": str(self.id)}
        self._create("Secret", {**self._about(name, "runner", runner), "labels": {}}, stringData=keys)
        source = {"secretKeyRef": {"name": name, "key": "jitToken"}}
        env = [{"name": "ACTIONS_RUNNER_INPUT_JITCONFIG", "valueFrom": source}]
        about = self._about(name, "runner", runner)
        about["labels"]["actions-ephemeral-runner"] = "True"
        containers = [{**each, "env": env} for each in spec["spec"]["containers"]]
        self._create("Pod", about, spec={**spec["spec"], "containers": containers})
        self._set_status(runner, status)
        eventually(lambda: registration.online)
        return name

    def start_job(self, runner_set, *, recorded=True):
        """On a new runner, so add idle ones afterwards. Unrecorded, its start was lost with a listener."""
        name = self.add_runner(runner_set)
        [job] = self.release.queue(duration_s=None)
        all_run([job])
        assert job.runner_name == name
        with self.github.locked() as core:
            # ARC acknowledges a message before it acts on it, so no successor hears of the job again.
            while message := core.scope(SCOPE).poll(self.session):
                core.scope(SCOPE).acknowledge(self.session, message.id)
        status = {"jobRequestId": job.request_id or 1, "jobDisplayName": job.name}
        if not self.era.old_runner_status:
            status["jobId"] = job.id
        if recorded:
            self.cluster.patch("EphemeralRunner", self.namespace, name, {"status": status}, "status")
        return job

    def end_session_with_pod(self):
        """ARC's listener closes its session on SIGTERM, and not before."""
        eventually(lambda: "Pod" not in self.remaining_listener_parts())
        assert self.session.current
        self.github.forget_session(self.name)

    def remaining_listener_parts(self):
        """An object of the same name that was made since is not one of them."""
        found = [
            (each, self.cluster.get(each["kind"], each["metadata"]["namespace"], each["metadata"]["name"]))
            for each in self.listener_parts
        ]
        return [was["kind"] for was, now in found if now and now["metadata"]["uid"] == was["metadata"]["uid"]]

    def _about(self, name, component, owner=None, namespace=None):
        labels = {
            "app.kubernetes.io/part-of": "gha-runner-scale-set",
            "app.kubernetes.io/component": component,
            "app.kubernetes.io/version": self.era.version,
            GH + "scale-set-name": self.name,
            GH + "scale-set-namespace": self.namespace,
        }
        about = {"name": name, "namespace": namespace or self.namespace, "labels": labels}
        if owner:
            identity = {key: owner[key] for key in ("apiVersion", "kind")}
            identity |= {key: owner["metadata"][key] for key in ("name", "uid")}
            about["ownerReferences"] = [{**identity, "controller": True, "blockOwnerDeletion": True}]
        return about

    def _create(self, kind, about, **fields):
        version = {"apiVersion": names.API_VERSION} if kind.startswith(("Autoscaling", "Ephemeral")) else {}
        return self.cluster.create({**version, "kind": kind, "metadata": about, **fields})

    def _set_status(self, of, status):
        self.cluster.patch(of["kind"], self.namespace, of["metadata"]["name"], {"status": status}, "status")
