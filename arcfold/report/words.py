"""Small pieces of wording that the reports share."""

import shlex
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from arcfold.report.sharing import Pool
from events.history import Wait
from events.jobs import Job
from events.scrub import scrub

CAUSE_WORDS = {
    Wait.NODE: "no node",
    Wait.IMAGE: "image pull and start",
    Wait.QUOTA: "quota",
    Wait.BACK_OFF: "back-off",
    Wait.GITHUB: "GitHub",
    Wait.CONTROLLER: "the controller",
}

MOST_NAMED = 3
_LONGEST_TEXT = 1500
_LAST_SECOND = 253_402_300_799  # of the year 9999
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def plain(text: str) -> str:
    """One line with no credential or control character. All text passes through here on its way out."""
    return " ".join(scrub(text, _LONGEST_TEXT).split())


def grouped(remarks: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """Lines of evidence from (name, remark) pairs: names with the same remark share a line."""
    names_by_remark: dict[str, list[str]] = {}
    for name, remark in remarks:
        general = remark.replace(name, "<name>") if len(name) > 8 else remark
        names_by_remark.setdefault(general, []).append(name)
    commonest = sorted(names_by_remark.items(), key=lambda pair: -len(pair[1]))
    lines = [
        f"{some(names)}: {remark.replace('<name>', names[0])}" for remark, names in commonest[:MOST_NAMED]
    ]
    if others := sum(len(names) for _, names in commonest[MOST_NAMED:]):
        lines.append(f"and {others} more")
    return tuple(lines)


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def kubectl(namespace: str, *words: str) -> str:
    """Quoted, since people paste it and its names may come from a stranger's dump."""
    return f"`{shlex.join(['kubectl', '-n', namespace, *words])}`"


def describe_job(job: Job) -> str:
    name = f'"{job.name}"' if job.name else job.id
    origin = f" of {job.repository}" if job.repository else ""
    ids = [f"run {job.run_id}"] if job.run_id else []
    ids += [f"id {job.id}"] if job.name else []
    return f"job {name}{origin}" + (f" ({', '.join(ids)})" if ids else "")


def earliest(times: Iterable[float]) -> float:
    return min(filter(None, times), default=0.0)


def timestamp(at: float) -> str:
    moment = datetime.fromtimestamp(min(at, _LAST_SECOND) if at > 0 else 0, UTC)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def span(seconds: float) -> str:
    """In its two largest units, such as 3h5m."""
    left = int(min(seconds, _LAST_SECOND)) if seconds > 0 else 0
    parts: list[str] = []
    for unit, size in _UNITS:
        amount, left = divmod(left, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2]) or "0s"


def some(names: tuple[str, ...] | list[str], most: int = MOST_NAMED) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_pool(pool: Pool) -> str:
    holders = some([f"{key} ({places})" for key, places in pool.holders.most_common()], 10)
    held = f"{pool.held} of {counted(pool.size, 'place')} held" + (f", by {holders}" if holders else "")
    return f"Shared pool {pool.name}: {held}" + (
        f"; {counted(pool.waiting, 'job')} waiting" if pool.waiting else ""
    )
