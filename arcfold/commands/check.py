import click

from specs.machines import MACHINES
from statemachine.checks import check


@click.command("check")
def command() -> int:
    """Check the phase machines. Exits 1, with one line for each, if it finds any of these:

    \b
      unreachable     a phase that no move leads to
      shadowed        a move that an earlier one always comes before
      silent wait     a phase that waits with no deadline, and does not say for what
      stuck deletion  a phase from which a deletion cannot finish
      open gate       a way to delete a pod whose runner may be alive
    """
    findings = [finding for machine in MACHINES for finding in check(machine, MACHINES)]
    for finding in findings:
        click.echo(finding)
    phases = [phase for machine in MACHINES for phase in machine.phases.values()]
    moves = sum(len(phase.moves) for phase in phases)
    verdict = f"{len(findings) or 'no'} problem{'' if len(findings) == 1 else 's'}"
    click.echo(f"{len(MACHINES)} machines, {len(phases)} phases, {moves} moves: {verdict}")
    return 1 if findings else 0
