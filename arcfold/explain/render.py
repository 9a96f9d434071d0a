"""An answer as a few plain lines, or as JSON."""

import json
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from arcfold.report.findings import Answer, Episode, Finding, SetReport, Spell, StoryReport
from arcfold.report.words import plain, span, timestamp
from specs.status.diagnosis import Reason

MOST_EPISODES = 8

_LABEL_WIDTH = 12
_Row = tuple[str, str]  # with no label, it goes on from the row above


def as_text(answer: Answer, source: str, width: int | None = None) -> str:
    """Lines are wrapped to `width`, if there is one."""
    blocks = [_set_lines(each, source, width) for each in answer.sets]
    blocks += [_story_lines(each, source, width) for each in answer.stories]
    if answer.spells:
        blocks.append(_spell_lines(answer.spells))
    return "\n\n".join("\n".join(lines) for lines in blocks)


def as_json(answer: Answer, source: str) -> str:
    faults = answer.faults
    spells = [
        {"set": each.key, "why": each.why, "since": _time(each.since), "until": _time(each.until)}
        for each in answer.spells
    ]
    missing = {"ok": False, "reason": "NotFound", "message": answer.missing, "heldBack": spells}
    return to_json(
        {
            "ok": not faults,
            "reason": faults[0].reason if faults else Reason.SERVING,
            "source": source,
            "sets": [set_fields(each) for each in answer.sets],
            "stories": [story_fields(each) for each in answer.stories],
            **(missing if answer.missing else {}),
        }
    )


def to_json(value: object, indent: int | None = 2) -> str:
    return json.dumps(_cleaned(value), indent=indent)


def reason_of(report: SetReport) -> str:
    paused = [each for each in report.findings if each.reason == Reason.PAUSED]
    return next((each.reason for each in (*report.faults, *paused)), Reason.SERVING)


def _set_lines(report: SetReport, source: str, width: int | None) -> Iterator[str]:
    faults = report.faults
    verdict = ", ".join(dict.fromkeys(each.reason for each in faults))
    verdict = verdict or (
        "nothing is wrong in what could be checked" if report.unchecked else "nothing is wrong"
    )
    yield plain(f"{report.namespace}/{report.name}: {verdict}")
    about = (
        report.summary,
        report.controller and f"run by {report.controller}",
        _as_of(source, report.as_of),
    )
    yield from _table([("State", "; ".join(filter(None, about)))], width)
    yield from _fault_lines(faults, report.as_of, width)
    notes = [each.problem for each in report.findings if not each.fault]
    episodes = [_episode(each) for each in report.earlier[-MOST_EPISODES:]]
    if hidden := len(report.earlier) - len(episodes):
        episodes.insert(0, f"({hidden} older ones are in -o json)")
    rest = [*_rows("Note", notes), *_rows("Earlier", episodes), *_rows("Not checked", report.unchecked)]
    if rest and faults:
        yield ""
    yield from _table(rest, width)


def _story_lines(story: StoryReport, source: str, width: int | None) -> Iterator[str]:
    yield plain(f"{story.namespace}/{story.scale_set}: {story.title}")
    moments = (f"{timestamp(each.at)} {each.text}" if each.at else each.text for each in story.moments)
    rows = [("State", f"{story.state}; {_as_of(source, story.as_of)}"), *_rows("Story", moments)]
    yield from _table(rows, width)
    yield from _fault_lines(story.faults, story.as_of, width)


def _spell_lines(spells: list[Spell]) -> Iterator[str]:
    yield "The latest times in which GitHub held new jobs back:"
    for each in spells:
        until = f"to {timestamp(each.until)}" if each.until else "on"
        yield "  " + plain(f"{each.key} was {each.why} from {timestamp(each.since)} {until}")


def _fault_lines(faults: list[Finding], now: float, width: int | None) -> Iterator[str]:
    for fault in faults:
        age = f" ({span(now - fault.since)} before)" if now - fault.since >= 1 else ""
        since = timestamp(fault.since) + age if fault.since else "not recorded"
        rows = [
            ("Problem", fault.problem),
            ("Since", since),
            *_rows("Evidence", fault.evidence),
            ("Fix", fault.fix),
        ]
        yield ""
        yield from _table(rows, width)


def _as_of(source: str, at: float) -> str:
    return f"from {source}" + (f", as of {timestamp(at)}" if at else "")


def _episode(episode: Episode) -> str:
    when = timestamp(episode.since)
    if episode.until - episode.since >= 1:
        when += f" to {timestamp(episode.until)}"
    times = f" ({episode.times} times)" if episode.times > 1 else ""
    return f"{when} {episode.reason}{times}: {episode.message}"


def _rows(label: str, texts: Iterable[str]) -> list[_Row]:
    return [("" if index else label, text) for index, text in enumerate(texts)]


def _table(rows: list[_Row], width: int | None) -> Iterator[str]:
    margin = " " * (_LABEL_WIDTH + 3)
    for label, text in rows:
        line = f"  {label + ':' if label else '':<{_LABEL_WIDTH}} {plain(text)}"
        if width is None:
            yield line
        else:
            yield from _wrapped(line, width, margin)


def _wrapped(line: str, width: int, margin: str) -> list[str]:
    """A command in backquotes stays on one line, so that it can be copied."""
    parts = line.split("`")
    glued = "`".join(part.replace(" ", "\0") if index % 2 else part for index, part in enumerate(parts))
    lines = textwrap.wrap(
        glued, width, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
    )
    return [each.replace("\0", " ") for each in lines]


def _time(at: float) -> str | None:
    return timestamp(at) if at else None


def finding_fields(finding: Finding) -> dict[str, Any]:
    fields = {"reason": finding.reason, "message": finding.problem, "since": _time(finding.since)}
    return {**fields, "evidence": finding.evidence, "fix": finding.fix} if finding.fault else fields


def set_fields(report: SetReport) -> dict[str, Any]:
    return {
        "namespace": report.namespace,
        "name": report.name,
        "ok": not report.faults,
        "reason": reason_of(report),
        "controller": report.controller,
        "summary": report.summary,
        "asOf": _time(report.as_of),
        "problems": [finding_fields(each) for each in report.faults],
        "notes": [finding_fields(each) for each in report.findings if not each.fault],
        "earlier": [
            {
                "reason": each.reason,
                "message": each.message,
                "since": _time(each.since),
                "until": _time(each.until),
                "times": each.times,
            }
            for each in report.earlier
        ],
        "notChecked": report.unchecked,
    }


def story_fields(story: StoryReport) -> dict[str, Any]:
    return {
        "namespace": story.namespace,
        "set": story.scale_set,
        "subject": story.title,
        "ok": not story.faults,
        "state": story.state,
        "asOf": _time(story.as_of),
        "story": [{"at": _time(each.at), "text": each.text} for each in story.moments],
        "problems": [finding_fields(each) for each in story.faults],
    }


def _cleaned(value: object) -> object:
    if isinstance(value, dict):
        return {key: _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return plain(value) if isinstance(value, str) else value
