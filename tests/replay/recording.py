"""Exports what a simulated world has logged."""

import io

from arcfold.replay.excerpt import excerpt
from arcfold.replay.exporting import export
from arcfold.replay.times import parse_time


def exported(scale_set, world, *, since=None, until=None, redact=False):
    """Of the set's current epoch, as `arcfold export` writes it."""
    return export_of(
        scale_set.key, world.streams[scale_set.key].entries, since=since, until=until, redact=redact
    )


def export_of(key, stream, *, since=None, until=None, redact=False):
    out = io.BytesIO()
    times = [text and parse_time(text) for text in (since, until)]
    export(out, *excerpt(*key.split("/"), stream, *times), redact=redact)
    return out.getvalue()
