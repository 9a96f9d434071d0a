"""Starts the sandbox and the controller, plays a scenario, and sums it up."""

import math
import shlex
import statistics
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from arcfold.demo.controller import Controller, open_console
from arcfold.demo.scenarios import Scenario
from arcfold.demo.stage import NAME, NAMESPACE, Stage, Stalled
from arcfold.demo.view import open_view
from arcfold.errors import Problem
from sandbox.box import Sandbox
from specs.kube.crds import crds
from workers.process.logs import escaped


def play(scenario: Scenario, jobs: int, keep: bool, *, is_incident: bool = False) -> None:
    """Raises `Problem` unless every step of the scenario came true and every job ran."""
    click.echo("Starting a local Kubernetes control plane and Redis, with a simulated GitHub and kubelet")
    with Sandbox(crds=crds(), further_rights=is_incident) as box, Controller(box) as controller:
        optional = ", and the optional ones" * is_incident
        click.echo(f"Starting `arcfold run`, with the rights of ARC's own ServiceAccount{optional}")
        try:
            with open_view(lists_changes=not is_incident) as view:
                stage = Stage(box, controller, view)
                scenario(stage, jobs)
                if stage.scale_set and not keep:
                    view.say("Deleting the whole release at once")
                    stage.uninstall()
            click.echo("\n".join(["", *_summary(stage, keep)]))
            if failed := stage.picture.jobs.total() - stage.picture.jobs["succeeded"]:
                raise Stalled(f"{failed} of {stage.picture.jobs.total()} jobs did not succeed")
            if keep:
                _stay_up(stage)
        except Stalled as stalled:
            for complaint in controller.complaints:
                click.echo(f"The controller logged: {escaped(complaint)}", err=True)
            raise Problem(str(stalled)) from None


def _summary(stage: Stage, keep: bool) -> Iterator[str]:
    jobs, kubelet = stage.box.github.jobs, stage.box.kubelet
    took_s = max(job.finished_at or job.queued_at for job in jobs) - min(job.queued_at for job in jobs)
    yield f"Jobs           {stage.picture.jobs['succeeded']} of {len(jobs)} succeeded, in {took_s:.1f} s"
    if waits := [job.started_at - job.queued_at for job in jobs if job.started_at]:
        yield f"Wait to start  {min(waits):.2f} s for the first job, {statistics.median(waits):.2f} s median"
    pods, peak = kubelet.pods_created(NAMESPACE), kubelet.peak_live_pods(NAMESPACE)
    yield f"Runner pods    {pods}, at most {peak} at once"
    yield f"Phase changes  {stage.picture.changes}"
    if not keep:
        yield f"Left behind    {', '.join(stage.leftovers()) or 'nothing, in the cluster or at GitHub'}"


def _stay_up(stage: Stage) -> None:
    box = stage.box
    variables = {**box.controller_env(), "KUBECONFIG": str(box.admin_kubeconfig)}
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    # Ctrl-C is the expected way out from here on, and so no failure.
    with suppress(KeyboardInterrupt), open_console(variables) as address:
        click.echo(
            f"\nThe console is at {address}\n"
            "The sandbox stays up until Ctrl-C. In another terminal:\n\n"
            f"  export {exports}\n"
            f'  export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"\n'
            f"  kubectl get autoscalingrunnersets,ephemeralrunners,pods -n {NAMESPACE}\n"
            f"  curl -X POST '{box.github.jobs_url}?runs_on={NAME}&count=10&duration_s=5'  # more jobs\n"
            "  arcfold --help  # its commands now reach the sandbox\n"
            f"  tail -f {shlex.quote(str(stage.controller.log))}\n"
        )
        with open_view() as stage.view:
            stage.wait_for("Ctrl-C", lambda: False, math.inf)
