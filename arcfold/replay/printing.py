"""Prints a timeline as it is made, as text or as one JSON document."""

import re
import sys
from collections.abc import Iterable
from typing import Any

import msgspec

from arcfold.replay.describe import describe, one_line
from arcfold.replay.moments import Answer, Change, Fact, JobNews, Moment, ReadyChange, Summary, Transition
from arcfold.replay.narrator import Narrator
from arcfold.replay.times import stamp
from arcfold.replay.walk import Log
from arcfold.report.words import counted
from events.facts import Checkpoint, Entry

_RESOURCE_WIDTH = 44
# JSON allows these in a string, but a terminal would act on them.
_ACTIVE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def to_json(value: Any, *, indent: bool = False) -> str:
    data = msgspec.json.encode(value)
    text = (msgspec.json.format(data) if indent else data).decode()
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def title(log: Log) -> str:
    header = log.header
    how = "recorded beside ARC" if header.source == "record" else "exported"
    masked = ", redacted" if header.redacted else ""
    return one_line(f"{header.namespace}/{header.name}: {how} by arcfold {header.product_version}{masked}")


def print_text(narrator: Narrator, moments: Iterable[Moment]) -> int:
    """Gives the number of moments."""
    log, count, last_day = narrator.log, 0, ""
    for count, moment in enumerate(moments, 1):
        day, _, clock = stamp(moment.at).rstrip("Z").partition("T")
        if count == 1:
            print(title(log))
        if day != last_day:
            print(f"{day} UTC")
            last_day = day
        resource = one_line(f"{moment.resource} {moment.name}") if moment.resource else "..."
        # Looked up each time, since a progress bar takes standard output over while it shows.
        sys.stdout.write(f"{clock}  {resource:{_RESOURCE_WIDTH}}  {describe(moment)}\n")
    if not count:
        print(title(log))
    span = f", {stamp(log.first_at)} to {stamp(log.last_at)}" if log.count else ""
    ready = narrator.ready
    end = f" Last: Ready={ready.ok} {one_line(ready.reason)}." if ready else ""
    print(f"{counted(log.count, 'event')}{span}.{end}")
    return count


def print_json(narrator: Narrator, moments: Iterable[Moment]) -> int:
    count = 0
    sys.stdout.write(f'{{"log": {to_json(narrator.log.header)},\n"timeline": [')
    for count, moment in enumerate(moments, 1):
        sys.stdout.write(f"{',' if count > 1 else ''}\n{to_json(as_data(moment))}")
    print(f'\n],\n"events": {narrator.log.count}}}')
    return count


def as_data(moment: Moment) -> dict[str, Any]:
    kind, fields = _fields(moment)
    where = {"resource": moment.resource, "name": moment.name} if moment.resource else {}
    when = {"time": stamp(moment.at), "position": moment.position}
    return {**when, "type": kind, **where, "text": str(describe(moment)), **fields}


def _fields(moment: Moment) -> tuple[str, dict[str, Any]]:
    match moment:
        case Transition(step=step):
            return "transition", {
                "from": step.source,
                "to": step.target,
                "guard": step.guard,
                "commands": step.effects,
                "outcome": moment.outcome and moment.outcome.event,
            }
        case Change():
            return "change", {"from": moment.source, "to": moment.target, "object": moment.object}
        case ReadyChange():
            return "ready", {
                "from": moment.source,
                "to": moment.reason,
                "ready": moment.ok,
                "message": moment.message,
            }
        case JobNews():
            return "job", {"update": moment.update}
        case Answer():
            return "outcome", {"outcome": moment.entry.event}
        case Summary():
            return "summary", {
                "until": stamp(moment.until),
                "runners": {"started": moment.started, "finished": moment.finished},
                "jobs": moment.jobs,
            }
        case Fact():
            return "fact", {"event": shown_event(moment.entry)}
    raise AssertionError(moment)


def shown_event(entry: Entry) -> Any:
    """A checkpoint's state is what `--at` is for."""
    return {"type": "Checkpoint"} if isinstance(entry.event, Checkpoint) else entry.event
