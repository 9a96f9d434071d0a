"""Writes an export: all of it, or nothing."""

import shutil
import tempfile
from collections.abc import Iterable
from typing import BinaryIO

import msgspec

from arcfold.replay.redact import Redactor
from events.facts import Entry
from events.logfile import Header, write_log


def export(out: BinaryIO, header: Header, entries: Iterable[Entry], *, redact: bool = False) -> None:
    # The stream is read to its end first: it may be trimmed while a slow reader holds the pipe up.
    with tempfile.TemporaryFile() as spool:
        write_log(spool, header, entries)
        spool.seek(0)
        if not redact:
            shutil.copyfileobj(spool, out)
            return
        redactor = Redactor(header.namespace, header.name)
        start = len(spool.readline())
        for line in spool:
            redactor.learn(msgspec.json.decode(line))
        redactor.prepare()
        spool.seek(start)
        masked = (redactor.mask(msgspec.json.decode(line)) for line in spool)
        write_log(out, msgspec.structs.replace(header, redacted=True), masked)
