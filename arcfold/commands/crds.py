import click
import yaml

from specs.kube.crds import crds


@click.command("crds")
def command() -> None:
    """Print the four CRDs as YAML. They are a superset of ARC's, so its objects still fit.

    \b
    To install them, or to replace ARC's:
      arcfold crds | kubectl apply --server-side --force-conflicts -f -
    """
    click.echo(yaml.safe_dump_all(crds(), explicit_start=True, sort_keys=False, width=110), nl=False)
