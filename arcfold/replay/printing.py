"""Prints a timeline as it is made, as text or as one JSON document."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from arcfold.replay.describe import describe, one_line, output_of
from arcfold.replay.incidents import Incident, Incidents
from arcfold.replay.marks import shown_event
from arcfold.replay.moments import Answer, Change, Fact, JobNews, Moment, ReadyChange, Summary, Transition
from arcfold.replay.narrator import Narrator
from arcfold.replay.times import clock, stamp
from arcfold.replay.walk import Log
from arcfold.report.words import counted, span

_RESOURCE_WIDTH = 44
_INCIDENTS_PRINTED = 5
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


def print_text(narrator: Narrator, moments: Iterable[Moment], incidents: Incidents) -> int:
    """Gives the number of moments."""
    log, count, last_day, last_output = narrator.log, 0, "", ""
    for count, moment in enumerate(moments, 1):
        day, _, time = stamp(moment.at).rstrip("Z").partition("T")
        if count == 1:
            print(title(log))
        if day != last_day:
            print(f"{day} UTC")
            last_day = day
        resource = one_line(f"{moment.resource} {moment.name}") if moment.resource else "..."
        # Looked up each time, since a progress bar takes standard output over while it shows.
        sys.stdout.write(f"{time}  {resource:{_RESOURCE_WIDTH}}  {describe(moment)}\n")
        if moment.life and "\n" in (output := output_of(moment)) and output != last_output:
            sys.stdout.write("".join(f"{'':14}| {line}\n" for line in output.splitlines()))
            last_output = output
    if not count:
        print(title(log))
    gravest, left_out = incidents.gravest(_INCIDENTS_PRINTED)
    for incident in gravest:
        print(*_incident_lines(incident, log), sep="\n")
    if left_out:
        print(f"And {left_out:,} lesser, which -o json and --html show.")
    times = f", {stamp(log.first_at)} to {stamp(log.last_at)}" if log.count else ""
    ready = narrator.ready
    end = f" Last: Ready={ready.ok} {one_line(ready.reason)}." if ready else ""
    print(f"{counted(log.count, 'event')}{times}.{end}")
    return count


def print_json(narrator: Narrator, moments: Iterable[Moment], incidents: Incidents) -> int:
    count = 0
    sys.stdout.write(f'{{"log": {to_json(narrator.log.header)},\n"timeline": [')
    for count, moment in enumerate(moments, 1):
        sys.stdout.write(f"{',' if count > 1 else ''}\n{to_json(as_data(moment))}")
    found = to_json([_incident_as_data(each) for each in incidents.gravest()[0]])
    print(f'\n],\n"incidents": {found},\n"events": {narrator.log.count}}}')
    return count


def _incident_lines(incident: Incident, log: Log) -> Iterator[str]:
    since, until = incident.since, incident.until
    when = clock if stamp(since)[:10] == stamp(log.last_at)[:10] else stamp
    if until is None:
        times = f"since {when(since)}, and not over at {when(log.last_at)}"
    else:
        took = span(until - since) if until - since >= 1 else f"{round((until - since) * 1000)}ms"
        times = f"{when(since)} to {when(until)} ({took})" if until > since else f"at {when(since)}"
    yield f"{'Incident' if incident.outage else 'Warning'}: {incident.reason}, {times}: {incident.evidence}"
    for sign in incident.signs:
        if sign.reason != incident.reason:
            again = f", {sign.times:,} times" if sign.times > 1 else ""
            yield f"  {when(sign.at)} {sign.reason}{again}: {sign.text}"
    for note in incident.ending:
        yield f"  {when(note.at)} {note.text}"


def _incident_as_data(incident: Incident) -> dict[str, Any]:
    return {
        "reason": incident.reason,
        "outage": incident.outage,
        "since": stamp(incident.since),
        "until": None if incident.until is None else stamp(incident.until),
        "evidence": incident.evidence,
        "fix": incident.fix,
        "signs": [
            {"time": stamp(each.at), "reason": each.reason, "times": each.times, "text": each.text}
            for each in incident.signs
        ],
        "ending": [{"time": stamp(each.at), "text": each.text} for each in incident.ending],
    }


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
