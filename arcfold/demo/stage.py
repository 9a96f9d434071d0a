"""The steps that a scenario is made of. Each keeps the view up to date while it waits."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from arcfold.demo.controller import Controller
from arcfold.demo.picture import Picture
from arcfold.demo.view import View
from events.objects import Kind
from sandbox.box import Sandbox
from sandbox.github.model import Job, JobState
from sandbox.manifests import release

NAMESPACE = "arc-runners"
NAME = "linux"
PATIENCE_S = 90.0
_TICK_S = 0.1
_RELEASE_KINDS = (*Kind, "Secret", "Role", "RoleBinding")


class Stalled(Exception):
    """A step cannot finish. The message is one line."""


class Stage:
    def __init__(self, box: Sandbox, controller: Controller, view: View) -> None:
        self.box = box
        self.controller = controller
        self.view = view
        self.picture = Picture()
        self._release: list[dict[str, Any]] = []

    def install(self, **options: Any) -> None:
        """Applies what ARC's scale-set chart would. `options` are those of `sandbox.manifests.release`."""
        github = self.box.github
        self._release = release(
            NAME, NAMESPACE, github.config_url("example-org"), github.issue_pat(), **options
        )
        self.box.cluster.create_namespace(NAMESPACE)
        self.box.cluster.apply(self._release)
        self.wait_for("the scale set to listen for jobs", github.sessions)

    def queue_jobs(self, count: int, duration_s: float) -> None:
        # Lengths differ, as real ones do, so that the runners do not move in step.
        for index in range(count):
            self.box.github.queue_jobs(NAME, duration_s=duration_s * (0.5 + index * 7 % 11 / 10))

    def await_jobs(self) -> None:
        self.wait_for(
            "the jobs to run", lambda: not self.picture.jobs["waiting"] + self.picture.jobs["running"]
        )

    def uninstall(self) -> None:
        """Deletes every object at once, as `helm uninstall` does."""
        for each in self._release:
            self.box.cluster.delete(each["kind"], NAMESPACE, each["metadata"]["name"])
        self.wait_for("the release to go", lambda: not self.leftovers())

    def leftovers(self) -> list[str]:
        objects = [
            f"{kind} {each['metadata']['name']}"
            for kind in _RELEASE_KINDS
            for each in self.box.cluster.list(kind, None if kind is Kind.LISTENER else NAMESPACE)
        ]
        github = self.box.github
        names = [each.name for each in github.scale_sets()] + [each.name for each in github.runners()]
        return objects + [f"{name} at GitHub" for name in names]

    def wait_for(self, what: str, condition: Callable[[], object], patience_s: float = PATIENCE_S) -> None:
        """Gives up only when no job has moved on for `patience_s`."""
        jobs, moved_at = self.picture.jobs, time.monotonic()
        while True:
            running = self.controller.running  # before its log is read, so that its last words are in it
            self._refresh()
            if condition():
                return
            if not running:
                raise Stalled(f"the controller exited while the demo waited for {what}")
            if self.picture.jobs != jobs:
                jobs, moved_at = self.picture.jobs, time.monotonic()
            elif time.monotonic() - moved_at > patience_s:
                ready = f" (Ready: {self.picture.ready})" if self.picture.ready else ""
                raise Stalled(f"gave up after {patience_s:g} s of waiting for {what}{ready}")
            time.sleep(_TICK_S)

    def _refresh(self) -> None:
        shown = [change for change in self.controller.new_changes() if self.picture.record(change)]
        self.picture.jobs = Counter(map(_state, self.box.github.jobs))
        self.picture.ready = self._ready()
        self.view.update(self.picture, shown)

    def _ready(self) -> str:
        scale_set = self.box.cluster.get(Kind.SET, NAMESPACE, NAME) or {}
        for condition in scale_set.get("status", {}).get("conditions", ()):
            if condition["type"] == "Ready":
                return f"{condition['status']}, {condition['reason']}: {condition.get('message', '')}"
        return ""


def _state(job: Job) -> str:
    if job.state is JobState.COMPLETED:
        return "succeeded" if job.result == "succeeded" else "failed"
    return "running" if job.state is JobState.RUNNING else "waiting"
