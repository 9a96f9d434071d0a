"""`arcfold retry`."""

from datetime import UTC, datetime

import click

from arcfold.controls import CONTROL_SETTINGS, ScaleSet
from arcfold.settings import with_settings
from specs.kube import names


@click.command("retry")
@click.argument("target", metavar="NS/NAME")
@with_settings(CONTROL_SETTINGS)
def command(target: str, kubeconfig: str | None) -> None:
    """End any back-off and probe at once, for when you have just fixed the cause."""
    scale_set = ScaleSet(target, kubeconfig)
    scale_set.annotate(names.RETRY, datetime.now(UTC).isoformat(timespec="milliseconds"))
    click.echo(f"{scale_set} tries again now; `arcfold explain {scale_set}` shows the result.")
