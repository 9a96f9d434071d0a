"""`arcfold resume`."""

import click

from arcfold.controls import CONTROL_SETTINGS, ScaleSet
from arcfold.settings import with_settings
from specs.kube import names


@click.command("resume")
@click.argument("target", metavar="NS/NAME")
@with_settings(CONTROL_SETTINGS)
def command(target: str, kubeconfig: str | None) -> None:
    """End a pause, so that the scale set takes jobs again."""
    scale_set = ScaleSet(target, kubeconfig)
    scale_set.annotate(names.PAUSED, None)
    click.echo(f"{scale_set} takes jobs again.")
