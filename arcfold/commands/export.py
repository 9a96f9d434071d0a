import difflib
import sys

import click

from arcfold.errors import BadInput, Problem
from arcfold.history.sources import opened_store
from arcfold.replay.excerpt import excerpt
from arcfold.replay.exporting import export
from arcfold.replay.times import TIME, Time
from arcfold.report.words import some
from arcfold.settings import REDIS_SETTING, with_settings
from events.codec import UnreadableEntry
from events.log.store import Store


@click.command("export")
@click.argument("scale_set", metavar="NS/NAME")
@click.option("--since", type=TIME, help="Begin with the state at this time.")
@click.option("--until", type=TIME, help="Leave out all that came later.")
@click.option("--redact", is_flag=True, help="Mask environment values, and repository and job names.")
@with_settings([REDIS_SETTING._replace(unset="none; `arcfold run` logs the URL of its private one")])
def command(
    scale_set: str, since: Time | None, until: Time | None, redact: bool, redis_url: str | None
) -> None:
    """Write a scale set's retained log to standard output, as JSON Lines.

    It needs only Redis, and works for a deleted set too. TIME is like 2026-03-01T14:05:00Z, 14:05 (UTC),
    10m (ago) or +10m (after the log's start).
    """
    namespace, _, name = scale_set.partition("/")
    if not namespace or not name or "/" in name:
        raise BadInput(f"{scale_set[:80]!r} names no scale set: write NAMESPACE/NAME, like arc-runners/linux")
    if not redis_url:
        raise BadInput(
            "REDIS_URL is not set: give the controller's; `arcfold run` logs that of its private one"
        )
    with opened_store(redis_url) as store:
        _require_log(store, scale_set)
        try:
            entries = excerpt(namespace, name, store.read(scale_set), since, until)
            export(sys.stdout.buffer, *entries, redact=redact)
        except UnreadableEntry as error:
            raise Problem(f"cannot read the log of {scale_set}: {error}") from None


def _require_log(store: Store, key: str) -> None:
    known = store.sets()
    if key in known:
        return
    close = difflib.get_close_matches(key, known)
    hint = f"it has {some(close or known)}" if known else "it has none at all, so check REDIS_URL"
    raise BadInput(f"Redis at {store.server.address} has no log of {key}; {hint}")
