"""One installed release, as its user sees and changes it."""

import base64
from typing import NamedTuple

from events.codec import in_fold_order
from events.facts import Decision
from events.objects import Kind
from sandbox.manifests import RUNNER_IMAGE
from specs.kube import names
from tests.world.cluster import is_live
from tests.world.documents import clone
from tests.world.github import scope_name
from tests.world.safety import key_of


class Ready(NamedTuple):
    status: str = ""
    reason: str = ""
    message: str = ""


class ScaleSet:
    def __init__(self, world, objects, token):
        self.objects, self.token = objects, token
        about, spec = objects[-1]["metadata"], objects[-1]["spec"]
        self.name, self.namespace = about["name"], about["namespace"]
        self.key = f"{self.namespace}/{self.name}"
        self.secret_name = spec.get("githubConfigSecret")
        self._world, self._cluster = world, world.cluster
        self._last_spec = spec

    # The cluster. Objects are plain dicts, and must not be changed.

    @property
    def object(self):
        return self._cluster.peek(Kind.SET, self.namespace, self.name)

    @property
    def exists(self):
        return self.object is not None

    @property
    def spec(self):
        return self.object["spec"] if self.exists else self._last_spec

    @property
    def status(self):
        return (self.object or {}).get("status", {})

    @property
    def annotations(self):
        return self.object["metadata"].get("annotations", {})

    @property
    def ready(self):
        found = next((each for each in self.status.get("conditions", ()) if each["type"] == "Ready"), None)
        return Ready(found["status"], found["reason"], found["message"]) if found else Ready()

    @property
    def listeners(self):
        return self._children(Kind.LISTENER)

    @property
    def runner_sets(self):
        return self._children(Kind.RUNNER_SET)

    @property
    def runners(self):
        return self._children(Kind.RUNNER)

    @property
    def pods(self):
        return self._children(Kind.POD)

    @property
    def live_pods(self):
        return [pod for pod in self.pods if is_live(pod)]

    @property
    def jit_secrets(self):
        secrets = (each for each in self._cluster.scan("Secret", self.namespace))
        prefix = f"{self.name}-"
        return [
            each
            for each in secrets
            if names.JIT_KEY in each.get("data", {}) and each["metadata"]["name"].startswith(prefix)
        ]

    def pod_of(self, job):
        return self._cluster.peek(Kind.POD, self.namespace, job.runner_name)

    # GitHub, as the objects of `sandbox.github.model`.

    @property
    def scope(self):
        return self._world.github.scope(scope_name(self.spec["githubConfigUrl"]))

    @property
    def at_github(self):
        """The scale set whose id is recorded, or else a namesake; None if there is neither."""
        recorded = self.exists and self._world.safety.recorded_scale_set(self.object)
        return recorded or next(
            (each for each in self.scope.scale_sets.values() if each.name == self.label), None
        )

    @property
    def label(self):
        return self.spec.get("runnerScaleSetName") or self.name

    @property
    def registrations(self):
        return list(self.at_github.runners.values()) if self.at_github else []

    @property
    def session(self):
        return self.at_github and self.at_github.session

    # The controller.

    @property
    def log(self):
        return list(in_fold_order(self._world.streams[self.key].entries))

    @property
    def steps(self):
        return [step for entry in self.log if isinstance(entry.event, Decision) for step in entry.event.steps]

    @property
    def fold(self):
        return self._world.worker.fold_of(self.key)

    # What a user does.

    def queue(self, count=1, duration_s=5.0, runs_on=None, **options):
        """With `duration_s=None` a job runs until `world.finish` or `world.cancel`."""
        queue_job, scope = self._world.github.queue_job, self.scope.name
        return [
            queue_job(runs_on or self.label, duration_s=duration_s, scope=scope, **options)
            for _ in range(count)
        ]

    def edit(self, spec=None, annotations=None, labels=None):
        """Each argument is a merge patch: None removes a key."""
        patch = {"spec": spec or {}, "metadata": {"annotations": annotations or {}, "labels": labels or {}}}
        self._last_spec = self._cluster.patch(Kind.SET, self.namespace, self.name, patch)["spec"]

    def set_image(self, image=RUNNER_IMAGE + "-2"):
        template = clone(self.spec["template"])
        template["spec"]["containers"][0]["image"] = image
        self.edit(spec={"template": template})

    def delete(self):
        self._cluster.delete(Kind.SET, self.namespace, self.name)

    def uninstall(self):
        """Deletes every object of the release, as Helm does."""
        for obj in reversed(self.objects):
            if self._cluster.peek(obj["kind"], self.namespace, obj["metadata"]["name"]):
                self._cluster.delete(obj["kind"], self.namespace, obj["metadata"]["name"])

    def remove_secret(self, name=None):
        """The credentials go at once, whatever finalizer they have."""
        name = name or self.secret_name
        self._cluster.patch("Secret", self.namespace, name, {"metadata": {"finalizers": None}})
        if self._cluster.peek("Secret", self.namespace, name):
            self._cluster.delete("Secret", self.namespace, name)

    def stored_token(self):
        """The token in the Secret that the spec names, if there is one."""
        secret = self._cluster.peek("Secret", self.namespace, self.spec["githubConfigSecret"])
        return secret and base64.b64decode(secret["data"]["github_token"]).decode()

    def write_secret(self, token=None, name=None):
        """Stores a token, by default a new and valid one, and returns it."""
        token = token or self._world.issue_token()
        about = {"namespace": self.namespace, "name": name or self.secret_name}
        self._cluster.apply([{"kind": "Secret", "metadata": about, "stringData": {"github_token": token}}])
        return token

    def delete_at_github(self):
        self.scope.delete_scale_set(self.at_github.id, force=True)

    def until_ready(self, reason="Serving", within=60):
        return self._world.until(lambda: self.ready.reason == reason, within)

    def until_gone(self, within=60):
        return self._world.until(lambda: not self.exists, within)

    def _children(self, kind):
        return [each for each in self._cluster.scan(kind) if key_of(each) == self.key]
