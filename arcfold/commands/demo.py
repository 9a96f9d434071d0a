import signal

import click

from arcfold.errors import Problem
from sandbox.errors import SandboxError, require_extra


@click.command("demo")
@click.option(
    "--jobs",
    type=click.IntRange(1, 100_000),
    default=20,
    show_default=True,
    metavar="N",
    help="Jobs to queue.",
)
@click.option("--keep", is_flag=True, help="Leave the sandbox up until Ctrl-C, and print how to reach it.")
def command(jobs: int, keep: bool) -> None:
    """Run jobs with the real controller, on a local control plane with a simulated GitHub and kubelet.

    It reads neither your kubeconfig nor any setting, and leaves nothing running.
    Exits 0 only if every job ran.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    try:
        require_extra("aiohttp")
        from arcfold.demo.play import play
        from arcfold.demo.scenarios import serve_jobs

        play(serve_jobs, jobs, keep)
    except SandboxError as error:
        raise Problem(str(error)) from None
