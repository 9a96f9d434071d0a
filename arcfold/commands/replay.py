import gc
import io
import sys
from pathlib import Path

import click

from arcfold.errors import BadInput, warn
from arcfold.replay.folding import folded
from arcfold.replay.incidents import Incidents
from arcfold.replay.jobs import Jobs
from arcfold.replay.narrator import Narrator
from arcfold.replay.page import write_page
from arcfold.replay.printing import print_json, print_text, to_json
from arcfold.replay.snapshot import state_as_data, state_as_text
from arcfold.replay.timeline import Selection, timeline
from arcfold.replay.times import TIME, Time, stamp, time_range
from arcfold.replay.verify import Verifier, verify, verify_alongside
from arcfold.replay.walk import Log, open_log
from arcfold.setting_types import one_of

# A replay makes millions of objects and no cycles among them.
_OBJECTS_PER_COLLECTION = 200_000


@click.command("replay")
@click.argument("file")
@click.option(
    "--resource", default="", metavar="NAME", help="Only this one: NAME, NS/NAME, KIND or KIND/NAME."
)
@click.option(
    "--job", default="", metavar="JOB", help="Only this job and its runner: its id, name or run id."
)
@click.option("--since", type=TIME, help="Leave out what came earlier.")
@click.option("--until", type=TIME, help="Leave out what came later.")
@click.option(
    "--all", "everything", is_flag=True, help="Also list healthy runners, status writes and retries."
)
@click.option("--at", type=TIME, help="Show the whole state at this time instead.")
@click.option("--verify", "verifying", is_flag=True, help="Decide again; exit 1 at the first difference.")
@click.option("--html", metavar="OUT", help="Write one self-contained page instead; - is standard output.")
@click.option("-o", "--output", type=one_of("text", "json"), default="text", help="The form of the output.")
def command(
    file: str,
    resource: str,
    job: str,
    since: Time | None,
    until: Time | None,
    everything: bool,
    at: Time | None,
    verifying: bool,
    html: str | None,
    output: str,
) -> None:
    """Show what happened in a log from `arcfold export` or `arcfold record`. It needs no cluster or network.

    FILE may be gzipped, and - is standard input. TIME is like 2026-03-01T14:05:00Z, 14:05 (UTC), 10m (ago)
    or +10m (after the log's start).
    """
    filtered, as_json = any((resource, job, since, until, everything)), output == "json"
    if at and (filtered or verifying or html is not None):
        raise BadInput("--at shows the whole state at one time: give it no other option but -o")
    if verifying and (filtered or html == "-"):
        raise BadInput(
            "--verify takes the whole log and prints its verdict: leave out the filters and --html -"
        )
    if html is not None:
        _check_page_path(html, file, as_json and not verifying)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A job may have any name, whatever the locale; and PYTHONUNBUFFERED would cost a write a line.
        sys.stdout.reconfigure(errors="backslashreplace", write_through=sys.stdout.isatty())
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    with open_log(file) as log:
        if at:
            _show_state(log, at(log.first_at), as_json)
            return
        if verifying and html is None:
            _give_verdict(verify(log), as_json)
            return
        first, last = time_range(since, until, log.first_at)
        resource = resource.strip().removeprefix(f"{log.header.namespace}/")
        selection = Selection(resource, job.strip(), first, everything)
        if html is not None:
            verifier = verify_alongside(log) if verifying else None
            write_page(log, selection, last, html)
            if verifier:
                _give_verdict(verifier, as_json)
            return
        if not _print_timeline(log, selection, last, as_json) and filtered:
            warn("nothing in the log matches; a name must be given whole")


def _print_timeline(log: Log, selection: Selection, until: float, as_json: bool) -> int:
    narrator = Narrator(log)
    incidents = Incidents(narrator, selection.since)
    moments = timeline(
        incidents.watch(narrator.moments(until)), selection, decided=log.header.source == "export"
    )
    if as_json:
        return print_json(narrator, moments, incidents)
    if not selection.everything:
        moments = folded(moments, log.header.name, selection.resource.partition("/")[0].lower())
    return print_text(narrator, moments, incidents)


def _check_page_path(html: str, file: str, as_json: bool) -> None:
    """Before the log is read, which may take long."""
    if as_json:
        raise BadInput("--html and -o json are two forms of the same: choose one")
    path = Path(html)
    if html != "-" and (path.is_dir() or not path.parent.is_dir()):
        raise BadInput(f"cannot write {html!r}: give --html the name of a file in a folder that exists")
    if html != "-" and path.resolve() == Path(file).resolve():
        raise BadInput(f"--html would overwrite the log {file}: give it another name")


def _show_state(log: Log, at: float, as_json: bool) -> None:
    jobs = Jobs(log)
    for entry in log.entries(at + 0.0005):
        log.apply(entry)
        jobs.see(entry)
    if not log.count:
        raise BadInput(
            "the log holds no events"
            if log.ended
            else f"--at is before the log's start, {stamp(log.first_at)}"
        )
    if as_json:
        print(to_json(state_as_data(log, jobs, at), indent=True))
    else:
        print("\n".join(state_as_text(log, jobs, at)))


def _give_verdict(verifier: Verifier, as_json: bool) -> None:
    print(to_json(verifier.as_data(), indent=True) if as_json else verifier)
    if verifier.difference:
        raise click.exceptions.Exit(1)
