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
from specs.runner.phases import RunnerPhase
from specs.status.diagnosis import Reason
from specs.status.shown import ready_condition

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

    def install(self, secret: str = "", **options: Any) -> None:
        """Applies what ARC's scale-set chart would. `options` are those of `sandbox.manifests.release`.

        With `secret`, the credentials are in a Secret of that name, which the release does not own.
        """
        github, cluster = self.box.github, self.box.cluster
        credentials = github.issue_pat()
        cluster.create_namespace(NAMESPACE)
        if secret:
            about = {"name": secret, "namespace": NAMESPACE}
            cluster.create(
                {"apiVersion": "v1", "kind": "Secret", "metadata": about, "stringData": credentials}
            )
        self._release = release(NAME, NAMESPACE, github.config_url(), secret or credentials, **options)
        cluster.apply(self._release)
        self.await_reason(Reason.SERVING)

    def set_image(self, image: str) -> None:
        self._release[-1]["spec"]["template"]["spec"]["containers"][0]["image"] = image
        self.box.cluster.apply(self._release[-1:])

    def announce(self, heading: str, text: str) -> None:
        """One step of an incident, on the clock of the view."""
        self.view.announce(self.picture.elapsed_s, heading, text)

    def await_reason(self, reason: Reason) -> str:
        """Waits until the Ready condition gives this reason, and returns all that it says."""
        self.wait_for(f"the scale set to say {reason}", lambda: self.picture.reason == reason)
        return f"Ready: {self.picture.ready}"

    def await_idle_runners(self, count: int) -> None:
        idle = [RunnerPhase.IDLE] * count
        self.wait_for(f"{count} idle runners", lambda: list(self.picture.runners.values()) == idle)

    def await_event(self, reason: str) -> str:
        def found() -> list[dict[str, Any]]:
            return [each for each in self.box.cluster.list("Event", NAMESPACE) if each["reason"] == reason]

        self.wait_for(f"the Event {reason}", found)
        event = found()[0]
        return f"{event['type']} Event {reason}: {event['message']}"

    @property
    def scale_set(self) -> dict[str, Any]:
        """The AutoscalingRunnerSet, or nothing once it is gone."""
        return self.box.cluster.get(Kind.SET, NAMESPACE, NAME) or {}

    def queue_jobs(self, count: int, duration_s: float) -> None:
        # Lengths differ, as real ones do, so that the runners do not move in step.
        for index in range(count):
            self.box.github.queue_jobs(NAME, duration_s=duration_s * (0.5 + index * 7 % 11 / 10))

    def await_jobs(self) -> None:
        self.wait_for(
            "the jobs to run", lambda: not self.picture.jobs["waiting"] + self.picture.jobs["running"]
        )

    def delete_release(self) -> None:
        """Deletes every object at once, as `helm uninstall` does."""
        for each in self._release:
            self.box.cluster.delete(each["kind"], NAMESPACE, each["metadata"]["name"])

    def uninstall(self) -> None:
        self.delete_release()
        self.wait_for("the release to go", lambda: not self.leftovers())

    def leftovers_in_cluster(self) -> list[str]:
        return [
            f"{kind} {each['metadata']['name']}"
            for kind in _RELEASE_KINDS
            for each in self.box.cluster.list(kind, None if kind is Kind.LISTENER else NAMESPACE)
        ]

    def leftovers(self) -> list[str]:
        github = self.box.github
        names = [each.name for each in github.scale_sets()] + [each.name for each in github.runners()]
        return self.leftovers_in_cluster() + [f"{name} at GitHub" for name in names]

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
        self.picture.reason, self.picture.ready = self._ready()
        self.view.update(self.picture, shown)

    def _ready(self) -> tuple[str, str]:
        ready = ready_condition(self.scale_set.get("status", {}))
        if not ready:
            return "", ""
        return ready["reason"], f"{ready['status']}, {ready['reason']}: {ready.get('message', '')}"


def _state(job: Job) -> str:
    if job.state is JobState.COMPLETED:
        return "succeeded" if job.result == "succeeded" else "failed"
    return "running" if job.state is JobState.RUNNING else "waiting"
