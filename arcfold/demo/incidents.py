"""Incidents that ARC's users reported, played with the default deadlines unless one says otherwise."""

import time
from typing import Any

from arcfold.demo.controller import POOL, POOL_SIZE
from arcfold.demo.scenarios import Scenario
from arcfold.demo.stage import NAME, NAMESPACE, Stage, Stalled
from events.objects import Kind
from sandbox.kubelet import fates
from sandbox.manifests import release
from specs.kube import names
from specs.status.diagnosis import Reason

WARM_RUNNERS = 2
MAX_RUNNERS = 10
NEIGHBOUR = "training"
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
    stage.announce(
        "Set says", f"Annotation {names.SCALE_SET_ID}: {_recorded_id(stage)}. It has registered again."
    )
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


def spot_fallback(stage: Stage, jobs: int) -> None:
    annotations = {
        names.FALLBACK: "- nodeSelector: {capacity: on-demand}",
        f"{names.OURS}fallback-after": "5s",
    }
    _set_up(
        stage, spec={"template": {"spec": {"nodeSelector": {"capacity": "spot"}}}}, annotations=annotations
    )
    stage.announce(
        "Start", "It asks for spot nodes, and falls back to on-demand after 5 s instead of the usual 2m."
    )
    no_spot = "0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector."
    stage.box.kubelet.set_fate(fates.Unschedulable(no_spot, selecting=("spot",)))
    began = time.monotonic()
    stage.announce("Fault", "The cloud has no spot machines left.")
    _queue(stage, jobs)
    stage.announce("Set says", stage.await_event("FallbackInUse"))
    _await_recovery(stage, began, "the fault, on on-demand nodes")


def shared_pool(stage: Stage, jobs: int) -> None:
    box, annotations = stage.box, {names.POOL: POOL}
    _set_up(stage, annotations=annotations)
    url, credentials = box.github.config_url(), box.github.issue_pat()
    other = release(NEIGHBOUR, NEIGHBOUR, url, credentials, min_runners=POOL_SIZE, annotations=annotations)
    box.cluster.create_namespace(NEIGHBOUR)
    box.cluster.apply(other)

    def neighbour_has(count: int) -> None:
        stage.wait_for(
            f"{NEIGHBOUR} to have {count} runners", lambda: box.kubelet.live_pods(NEIGHBOUR) == count
        )

    stage.await_idle_runners(POOL_SIZE)
    stage.announce(
        "Fault", f"The idle runners of {NEIGHBOUR}/{NEIGHBOUR} hold all {POOL_SIZE} places of pool {POOL}."
    )
    began = time.monotonic()
    _queue(stage, jobs)
    neighbour_has(max(0, POOL_SIZE - jobs))
    stage.announce(
        "Pool says", f"Waiting jobs go first, so {min(jobs, POOL_SIZE)} idle runners are deregistered."
    )
    _await_recovery(stage, began, "it was queued")
    neighbour_has(POOL_SIZE)
    stage.announce("Pool says", f"The places are free again, and {NEIGHBOUR} has its warm runners back.")
    box.cluster.delete(Kind.SET, NEIGHBOUR, NEIGHBOUR)
    stage.wait_for(f"{NEIGHBOUR} to go", lambda: not box.cluster.get(Kind.SET, NEIGHBOUR, NEIGHBOUR))


def _set_up(stage: Stage, warm_runners: int = 0, **options: Any) -> None:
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
    return stage.scale_set["metadata"]["annotations"].get(names.SCALE_SET_ID)


def _counted_runners(stage: Stage) -> object:
    return stage.scale_set["status"]["currentRunners"]


INCIDENTS: dict[str, Scenario] = {
    "scale-set-gone": scale_set_gone,
    "secret-gone": secret_gone,
    "phantom-runners": phantom_runners,
    "deprecated-runner": deprecated_runner,
    "spot-fallback": spot_fallback,
    "shared-pool": shared_pool,
}
