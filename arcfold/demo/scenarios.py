"""What the demo plays. A scenario installs the release, and returns when its jobs have run."""

from collections.abc import Callable

from arcfold.demo.stage import NAME, NAMESPACE, Stage

Scenario = Callable[[Stage, int], None]


def serve_jobs(stage: Stage, jobs: int) -> None:
    # Fewer runners than jobs, so that jobs can be seen to wait; shorter jobs when there are many.
    max_runners = min(max(5, jobs // 4), 100)
    stage.view.say(f"Installing the scale set {NAMESPACE}/{NAME}, with maxRunners: {max_runners}")
    stage.install(max_runners=max_runners)
    stage.view.say(f"Queueing {jobs} job{'s' * (jobs != 1)}")
    stage.queue_jobs(jobs, duration_s=1.5 if jobs <= 100 else 0.5)
    stage.await_jobs()
