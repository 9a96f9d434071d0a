from typing import Any

import click

from arcfold.errors import BadInput, Problem
from specs.machines import MACHINES
from statemachine import Machine, diagram


@click.command("diagram")
@click.argument("kind", required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice(["mermaid", "dot", "svg"], case_sensitive=False),
    default="mermaid",
    show_default=True,
    help="Several machines in Mermaid come as Markdown, with one block for each.",
)
def command(kind: str | None, form: str) -> None:
    """Draw the phase machines, on standard output.

    KIND is a kind, such as EphemeralRunner or ephemeralrunners, or the name of one machine.
    The default is all.
    """
    machines = _selected(kind) if kind else list(MACHINES)
    if form == "svg":
        try:
            text = diagram.svg(machines)
        except diagram.DiagramError as error:
            raise Problem(str(error)) from None
    elif form == "dot":
        text = diagram.dot(machines)
    elif len(machines) == 1:
        text = diagram.mermaid(machines[0])
    else:
        text = "\n".join(f"## {each.name}\n\n```mermaid\n{diagram.mermaid(each)}```\n" for each in machines)
    click.echo(text, nl=False)


def _selected(wanted: str) -> list[Machine[Any]]:
    kind, _, aspect = wanted.strip().lower().removesuffix(".actions.github.com").partition(".")
    machines = [
        machine
        for machine in MACHINES
        if machine.name.lower().partition(".")[0] == kind.removesuffix("s")
        and aspect in ("", machine.name.lower().partition(".")[2])
    ]
    if not machines:
        raise BadInput(
            f"there is no machine {wanted[:60]!r}: use {', '.join(each.name for each in MACHINES)}"
        )
    return machines
