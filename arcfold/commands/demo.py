import signal

import click

from arcfold.errors import Problem
from sandbox.errors import SandboxError, require_extra

INCIDENT_NAMES = (
    "scale-set-gone",
    "secret-gone",
    "phantom-runners",
    "deprecated-runner",
    "spot-fallback",
    "shared-pool",
)


@click.command("demo")
@click.option(
    "--jobs",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Jobs to queue.  [default: 20, or 5 in an incident]",
)
@click.option(
    "--incident",
    type=click.Choice(INCIDENT_NAMES),
    metavar="NAME",
    help=f"Cause a fault, and show what the scale set says and how it recovers: {', '.join(INCIDENT_NAMES)}.",
)
@click.option(
    "--keep",
    is_flag=True,
    help="Leave the sandbox and a console up until Ctrl-C, and print how to reach them.",
)
def command(jobs: int | None, incident: str | None, keep: bool) -> None:
    """Run jobs with the real controller, on a local control plane with a simulated GitHub and kubelet.

    It reads neither your kubeconfig nor any setting, and leaves nothing running.
    Exits 0 only if every job ran, and the scale set recovered from the incident.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    try:
        require_extra("aiohttp")
        from arcfold.demo.incidents import INCIDENTS
        from arcfold.demo.play import play
        from arcfold.demo.scenarios import serve_jobs

        if incident:
            play(INCIDENTS[incident], jobs or 5, keep, is_incident=True)
        else:
            play(serve_jobs, jobs or 20, keep)
    except SandboxError as error:
        raise Problem(str(error)) from None
