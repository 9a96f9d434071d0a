"""The past jobs that a plan replays, and those that it leaves out."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from statistics import median

from arcfold.errors import BadInput
from arcfold.explain.target import Target
from arcfold.history.selection import Selection
from arcfold.history.sources import InExports, Source
from arcfold.inputs import Input, open_input
from arcfold.plan.dates import Dates
from arcfold.plan.model import PastJob
from arcfold.plan.rows import GITHUBS, Row, column, is_json, lacks, missing_columns, rows_of
from arcfold.replay.walk import Log
from arcfold.report.words import some, timestamp
from events.history import JobRecord
from events.logfile import FORMAT_NAME

MOST_JOBS = 1_000_000
MOST_DAYS = 400
LEFT_OUT = {
    "skipped": "skipped",
    "unfinished": "unfinished",
    "rerunCopies": "copied by a re-run",
    "neverStarted": "never given a runner",
    "repeated": "listed twice",
    "otherLabels": "for other runners",
}

_NOTHING = ("", "null", "none", "nan", "n/a", "-")
_TIMES = (*map(column, GITHUBS), "finishedat")
# A row is kept until the file's order of day and month is known, and most of GitHub's is URLs.
_USED = (
    *_TIMES,
    *("id", "runid", "name", "status", "conclusion", "labels", "runnername"),
    *("namespace", "set", "runner", "waitseconds", "runseconds", "runnerstartseconds"),
)


class Workload:
    def __init__(self, label: str | None) -> None:
        self.jobs: list[PastJob] = []
        self.left_out: Counter[str] = Counter()
        self.notes: list[str] = []
        self._label = label
        self._runs_on: Counter[str] = Counter()
        self._ids: set[tuple[str, str]] = set()
        self._starts_s: list[float] = []

    @property
    def start_s(self) -> float | None:
        """How long a runner takes to start, which only our own records tell."""
        return median(self._starts_s) if self._starts_s else None

    def add_files(self, paths: Iterable[str]) -> None:
        exports = InExports("the exports")
        for path in paths:
            with open_input(path) as source:
                if FORMAT_NAME.encode() in source.first_line[:40] and source.first_line.startswith(b"{"):
                    exports.add(Log(source))
                else:
                    self._add_rows(source)
        if exports.began is not None:
            self.add_history(exports)

    def add_history(self, source: Source) -> None:
        selection = Selection(source, Target(None, ""))
        for job in selection.jobs():
            if self._is_wanted(str(job.run_id), job.id, _labels_of(job)):
                if not job.runner:
                    self.left_out["neverStarted"] += 1
                elif job.run_ms is None:
                    self.left_out["unfinished"] += 1
                else:
                    came_ms = job.at - job.run_ms - (job.wait_ms or 0)
                    self.jobs.append(PastJob(came_ms / 1000, job.run_ms / 1000))
                    self._starts_s += [job.runner_start_ms / 1000] if job.runner_start_ms else []
        for job in source.unfinished():
            self.left_out["unfinished" if self._has_label(_labels_of(job)) else "otherLabels"] += 1
        self.notes += [*(selection.coverage() if selection.gaps else ()), *selection.wait_notes()]

    def close(self) -> None:
        """Raises `BadInput` if there is nothing to plan with."""
        kinds = some([each for each, _ in self._runs_on.most_common()])
        if not self.jobs:
            why = f": {self.left_out_words()}" if self.left_out.total() else ""
            hint = f"; the labels there are {kinds}" if self._label and kinds else ""
            raise BadInput(f"there is no job to replay{why}{hint}")
        self.jobs.sort()
        first, last = self.jobs[0].came_at, self.jobs[-1].came_at
        if last - first > MOST_DAYS * 86400:
            raise BadInput(
                f"the jobs reach from {timestamp(first)} to {timestamp(last)}, and the limit is "
                f"{MOST_DAYS} days; give fewer"
            )
        if not self._label and len(self._runs_on) > 1:
            self.notes.append(f"Jobs for {kinds} are treated as one scale set's. --label picks one.")

    def left_out_words(self) -> str:
        return ", ".join(
            f"{self.left_out[key]:,} {words}" for key, words in LEFT_OUT.items() if self.left_out[key]
        )

    def _add_rows(self, source: Input) -> None:
        dates = Dates()
        rows: list[tuple[int, Row]] = []
        for line, row in rows_of(source):
            if len(self.jobs) + len(rows) >= MOST_JOBS:
                raise source.problem(line, f"the limit is {MOST_JOBS:,} jobs; give fewer days")
            rows.append((line, {name: row[name] for name in _USED if name in row}))
            for name in _TIMES:
                dates.learn(_text(row, name))
        for line, row in rows:
            try:
                self._add_row(row, dates)
            except ValueError as error:
                # One line of JSON may hold many jobs.
                which = f"job {_text(row, 'id')[:40]}: " if is_json(source) and _text(row, "id") else ""
                raise source.problem(line, f"{which}{error}") from None
        if dates.lacks_zone:
            self.notes.append(f"Times without an offset in {source.name} are taken as UTC.")
        if dates.lacks_seconds:
            self.notes.append(
                f"Times in {source.name} have no seconds, so bursts look sharper than they were."
            )

    def _add_row(self, row: Row, dates: Dates) -> None:
        if missing := missing_columns(row):
            raise ValueError(lacks(missing))
        is_ours = "runseconds" in row and "finishedat" in row
        if self._label and ("set" if is_ours else "labels") not in row:
            raise ValueError("there is no column labels, which --label needs; leave it out")
        if is_ours:
            labels = [f"{_text(row, 'namespace')}/{_text(row, 'set')}", _text(row, "set")]
        else:
            listed = row.get("labels")
            labels = list(map(str, listed)) if isinstance(listed, list) else _words(_text(row, "labels"))
        # A spreadsheet rounds a long id, so the same one with another time is another job.
        parts = ("id",) if is_ours else ("id", "name", "createdat", "completedat")
        which = " ".join(_text(row, each) for each in parts) if _text(row, "id") else ""
        if self._is_wanted(_text(row, "runid"), which, labels):
            found = self._of_ours(row, dates) if is_ours else _of_githubs(row, dates)
            if isinstance(found, str):
                self.left_out[found] += 1
            else:
                self.jobs.append(found)

    def _of_ours(self, row: Row, dates: Dates) -> PastJob | str:
        if "runner" in row and not _text(row, "runner"):
            return "neverStarted"
        ran_s, finished = _seconds(row, "runSeconds"), _text(row, "finishedat")
        if ran_s is None or not finished:
            return "unfinished"
        self._starts_s += filter(None, [_seconds(row, "runnerStartSeconds")])
        return PastJob(dates.read(finished) - ran_s - (_seconds(row, "waitSeconds") or 0.0), ran_s)

    def _is_wanted(self, run_id: str, job_id: str, labels: list[str]) -> bool:
        self._runs_on.update(["+".join(labels[:1] if "/" in labels[0] else labels)] if labels else [])
        if not self._has_label(labels):
            self.left_out["otherLabels"] += 1
        elif job_id and (run_id, job_id) in self._ids:
            self.left_out["repeated"] += 1
        else:
            self._ids.add((run_id, job_id))
            return True
        return False

    def _has_label(self, labels: list[str]) -> bool:
        return not self._label or self._label.lower() in map(str.lower, labels)


def _labels_of(job: JobRecord) -> list[str]:
    return [job.key, job.key.partition("/")[2]]


def _of_githubs(row: Row, dates: Dates) -> PastJob | str:
    conclusion = _text(row, "conclusion").lower()
    if conclusion == "skipped":
        return "skipped"
    texts = [_text(row, column(name)) for name in GITHUBS]
    if not texts[2] or _text(row, "status").lower() not in ("", "completed"):
        return "unfinished"
    if not texts[0]:
        raise ValueError("created_at is empty; fill it in, or remove the row")
    if not texts[1]:
        return "neverStarted"
    created, started, completed = map(dates.read, texts)
    if created > started:
        return "rerunCopies"
    had_no_runner = "runnername" in row and not _text(row, "runnername") and conclusion == "cancelled"
    return "neverStarted" if had_no_runner or completed < started else PastJob(created, completed - started)


def _text(row: Row, name: str) -> str:
    text = str(row.get(name)).strip()
    return "" if text.lower() in _NOTHING else text


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;|\[\]\"']+", text)


def _seconds(row: Row, name: str) -> float | None:
    if not (text := _text(row, column(name))):
        return None
    try:
        seconds = float(text.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= MOST_DAYS * 86400:
        raise ValueError(f"{name} is {text[:40]!r}, which is no number of seconds")
    return seconds
