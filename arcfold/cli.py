"""The `arcfold` command. A subcommand's module is imported only on use, so that `--help` is quick."""

import importlib
import os
import signal
import sys
import traceback
from typing import Any, NoReturn

import click

from arcfold import __version__

# Each name is a module of `arcfold.commands` that defines `command`.
COMMANDS = {
    "demo": "Run jobs on a local sandbox, with no cluster or GitHub.",
    "run": "Run the controller: all three roles, supervised.",
    "watch": "Run one role: record what Kubernetes reports.",
    "listen": "Run one role: hold the message sessions with GitHub.",
    "work": "Run one role: decide, and carry the decisions out.",
    "doctor": "Try the cluster, Redis and GitHub on a throwaway scale set.",
    "status": "Show every scale set, or one as a tree.",
    "explain": "Say why jobs wait, from the cluster, a log or a dump.",
    "console": "Serve a read-only web console.",
    "jobs": "List past jobs, with what each waited for.",
    "usage": "Sum up minutes, waits, idle time and cost.",
    "plan": "Replay past jobs to choose a warm pool.",
    "export": "Print a scale set's log.",
    "replay": "Show a log's timeline, or verify its decisions.",
    "record": "Record a scale set of stock ARC, read-only.",
    "pause": "Take no new jobs, and finish those assigned.",
    "resume": "End a pause.",
    "retry": "End a back-off, and probe at once.",
    "cleanup": "Finish a stuck deletion with no controller running.",
    "crds": "Print the four CRDs as YAML.",
    "diagram": "Draw the phase machines.",
    "check": "Check the phase machines.",
}

# What a shell reports for a program that these signals end.
INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 128 + signal.SIGPIPE


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"arcfold.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            import difflib

            close = difflib.get_close_matches(args[0], COMMANDS, n=1)
            ctx.fail(f"There is no command {args[0]!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        # Left to click, both would end in exit code 1, which some commands use for an answer.
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt:
            _fail("interrupted", INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            sys.exit(PIPE_CLOSED)


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def cli() -> None:
    """Runs GitHub Actions jobs on ephemeral Kubernetes pods, and says why when it cannot."""


def main() -> NoReturn:
    try:
        code = cli.main(prog_name="arcfold", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as bare:
        bare.show()
        code = bare.exit_code
    except click.UsageError as error:
        message = error.format_message()
        end = "" if message.endswith((".", "?", "?)")) else "."
        _fail(f"{message}{end} See `{error.ctx.command_path if error.ctx else 'arcfold'} --help`.", 2)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", INTERRUPTED)
    except Exception as error:
        if isinstance(error, ImportError):
            _report_collision()
        if os.environ.get("ARCFOLD_LOG_LEVEL", "").strip().lower() == "debug":
            traceback.print_exc()
        _discard_output()
        if isinstance(error, OSError):
            _fail(str(error), 1)
        _fail(f"internal error ({error!r}): please report it; ARCFOLD_LOG_LEVEL=debug shows where", 1)
    sys.exit(code if isinstance(code, int) else 0)


def _report_collision() -> None:
    """Other distributions use two of our import names, and overwrite or hide our packages."""
    from importlib.metadata import packages_distributions

    owners = packages_distributions()
    for package in ("events", "statemachine"):
        if other := next((each for each in owners.get(package, ()) if each != "arcfold"), None):
            fix = "install arcfold by itself, with `pipx install` or `uv tool install`"
            click.echo(f"arcfold: the package {other} also uses the import name `{package}`: {fix}", err=True)
            sys.exit(1)


def _fail(message: str, code: int) -> NoReturn:
    from events.scrub import scrub

    click.echo(f"arcfold: {' '.join(scrub(message, 2000).split())}", err=True)
    sys.exit(code)


def _discard_output() -> None:
    """Python flushes once more as it exits, and would report the same failure with a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
