"""The report: lines as the results come, or one JSON document at the end."""

import shutil
import sys
import textwrap
from collections import Counter

import click

from arcfold import __version__
from arcfold.doctor.checks import Result, Status
from arcfold.explain.render import to_json
from arcfold.report.words import counted, plain
from events.scrub import scrub

_NAME_WIDTH = 20
_INDENT = " " * (6 + _NAME_WIDTH + 1)
_NARROWEST, _WIDEST = 60, 120
_COLORS = {Status.PASS: "green", Status.WARN: "yellow", Status.FAIL: "red"}


class Report:
    """Whatever is put in `secrets` is masked, should a server quote it."""

    def __init__(self, target: str, *, as_json: bool) -> None:
        self.secrets: set[str] = set()
        self._target, self._as_json = target, as_json
        self._results: list[Result] = []
        self._width = sys.maxsize
        if sys.stdout.isatty():
            self._width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)

    @property
    def failed(self) -> bool:
        return any(each.status is Status.FAIL for each in self._results)

    def say(self, text: str = "") -> None:
        click.echo(self._wrapped(text), err=self._as_json)

    def add(self, result: Result) -> None:
        result = result._replace(detail=scrub(result.detail, secrets=self.secrets))
        self._results.append(result)
        if self._as_json:
            return
        label = click.style(result.status.upper(), fg=_COLORS.get(result.status))
        click.echo(f"{label}  {result.name:<{_NAME_WIDTH}} {self._wrapped(result.detail, _INDENT).lstrip()}")
        if result.status in (Status.WARN, Status.FAIL):
            click.echo(self._wrapped(f"Cost: {result.cost}.", _INDENT))
            click.echo(self._wrapped(f"Fix: {result.fix}.", _INDENT))

    def finish(self, throwaway: str, left_behind: list[str], *, interrupted: bool) -> None:
        if self._as_json:
            document = {
                "ok": not self.failed and not interrupted,
                "version": __version__,
                "target": self._target,
                "throwaway": throwaway or None,
                "interrupted": interrupted,
                "leftBehind": left_behind,
                "checks": [each._asdict() for each in self._results],
            }
            click.echo(to_json(document))
            return
        count = Counter(each.status for each in self._results)
        self.say()
        self.say(
            f"{'Interrupted: ' if interrupted else ''}{count[Status.PASS]} passed, "
            f"{counted(count[Status.WARN], 'warning')}, {count[Status.FAIL]} failed, "
            f"{count[Status.SKIP]} skipped."
        )

    def _wrapped(self, text: str, indent: str = "") -> str:
        return textwrap.fill(
            plain(text),
            self._width,
            initial_indent=indent,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
