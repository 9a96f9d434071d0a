"""The two ways in which a command fails. Each message is one line, and names the fix."""

import sys

import click

from events.scrub import printable


class Problem(click.ClickException):
    """Something outside the command line is wrong."""

    exit_code = 1


class BadInput(click.ClickException):
    """A setting or an input file is wrong."""

    exit_code = 2


def warn(message: str) -> None:
    click.echo(f"arcfold: warning: {printable(message)}", file=sys.stderr)
