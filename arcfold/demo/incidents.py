"""Four incidents that ARC's users reported, played with the default deadlines."""

import time

from arcfold.demo.scenarios import Scenario
from arcfold.demo.stage import NAME, NAMESPACE, Stage, Stalled
from sandbox.kubelet import fates
from specs.kube.names import SCALE_SET_ID
from specs.status.diagnosis import Reason

WARM_RUNNERS = 2
MAX_RUNNERS = 10
SECRET = "github-credentials"
OLD_IMAGE = "example.invalid/actions-runner:2.300.0"
NEW_IMAGE = "example.invalid/actions-runner:2.330.0"


def scale_set_gone(stage: Stage, jobs: int) -> None:
    _set_up(stage, WARM_RUNNERS)
    old_id = _recorded_id(stage)
    # The harder case: nothing in the cluster shows that these runners are dead.
    stage.box.kubelet.set_fate(fates.StaysUpWhenDeregistered())
    stage.box.github.delete_scale_set(NAME)
    began = time.monotonic()
    stage.announce(
        "Fault", f"Scale set {old_id} is deleted at GitHub, and with it its runners' registrations."
    )
    _queue(stage, jobs)

    stage.wait_for("a new registration", lambda: _recorded_id(stage) not in (old_id, None))
    stage.announce("Set says", f"Annotation {SCALE_SET_ID}: {_recorded_id(stage)}. It has registered again.")
    _await_recovery(stage, began, "the fault, with nobody touching the set")


def secret_gone(stage: Stage, jobs: int) -> None:
    _set_up(stage, WARM_RUNNERS, secret=SECRET)
    _queue(stage, jobs)
    stage.await_jobs()
    stage.await_idle_runners(WARM_RUNNERS)

    stage.box.cluster.delete("Secret", NAMESPACE, SECRET)
    stage.box.github.expire_tokens("admin")
    stage.announce("Fault", f"Secret {SECRET} is deleted, and the controller's last token expires.")
    stage.delete_release()
    began = time.monotonic()
    stage.announce("User", "Uninstalls the release, whose runners can no longer be deregistered.")

    stage.announce("Set says", stage.await_reason(Reason.DELETING))
    stage.announce("Set says", stage.await_event("ScaleSetOrphaned"))
    stage.wait_for("the deletion to complete", lambda: not stage.leftovers_in_cluster())
    stage.announce("Recovered", f"The deletion took {time.monotonic() - began:.1f} s; the cluster is clean.")


def phantom_runners(stage: Stage, jobs: int) -> None:
    _set_up(stage)
    kubelet = stage.box.kubelet
    with kubelet.set_fate(fates.Crash(1, "mkdir: cannot create directory '_work': No space left on device")):
        stage.announce("Fault", "The node's disk is full, so every runner dies as it starts.")
        _queue(stage, jobs)
        stage.announce("Set says", stage.await_reason(Reason.RUNNERS_FAILING))
        stage.wait_for("the dead runners to go", lambda: _counted_runners(stage) == 0)
        stage.announce("Set says", "currentRunners: 0. It counts no dead runner, and backs off.")
    stage.announce("User", "Frees the disk, and does not touch the set. Its next probe will find out.")
    _await_recovery(stage, time.monotonic(), "the cause went")


def deprecated_runner(stage: Stage, jobs: int) -> None:
    _set_up(stage, image=OLD_IMAGE)
    stage.box.kubelet.set_fate(fates.Deprecated(), image=OLD_IMAGE)
    stage.announce("Fault", f"GitHub stops accepting the runner version in {OLD_IMAGE}.")
    _queue(stage, jobs)
    stage.announce("Set says", stage.await_reason(Reason.RUNNER_OUTDATED))

    stage.set_image(NEW_IMAGE)
    stage.announce("User", f"Changes the image to {NEW_IMAGE}.")
    _await_recovery(stage, time.monotonic(), "the edit")


def _set_up(stage: Stage, warm_runners: int = 0, **options: str) -> None:
    stage.install(min_runners=warm_runners, max_runners=MAX_RUNNERS, **options)
    stage.await_idle_runners(warm_runners)
    stage.announce(
        "Start", f"Scale set {NAMESPACE}/{NAME} is Ready, with {warm_runners or 'no'} idle runners."
    )


def _queue(stage: Stage, jobs: int) -> None:
    stage.queue_jobs(jobs, duration_s=1.0)
    stage.announce("User", f"Queues {jobs} job{'s' * (jobs != 1)}.")


def _await_recovery(stage: Stage, began: float, since: str) -> None:
    stage.wait_for("a job to start", lambda: any(job.started_at for job in stage.box.github.jobs))
    took_s = time.monotonic() - began
    stage.announce("Set says", stage.await_reason(Reason.SERVING))
    stage.await_jobs()
    if failed := stage.picture.jobs["failed"]:
        raise Stalled(f"the scale set serves again, but {failed} of its jobs failed")
    stage.announce("Recovered", f"Every job ran. The first started {took_s:.1f} s after {since}.")


def _recorded_id(stage: Stage) -> object:
    return stage.scale_set["metadata"]["annotations"].get(SCALE_SET_ID)


def _counted_runners(stage: Stage) -> object:
    return stage.scale_set["status"]["currentRunners"]


INCIDENTS: dict[str, Scenario] = {
    "scale-set-gone": scale_set_gone,
    "secret-gone": secret_gone,
    "phantom-runners": phantom_runners,
    "deprecated-runner": deprecated_runner,
}
