"""Finds what made each move due.

A decision records its guards, but not which fact turned them. So the cause is sought among the facts since
the last decision, leaving out the echoes of our own writes, and where several fit, the others are named too.
"""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from arcfold.replay.moments import Origin
from arcfold.replay.roles import BOOKKEEPERS, PUBLISHERS
from events.facts import Entry, Step
from events.notes import DismissRunners, PlanRunners
from events.objects import AnyObject, PodObject, RunnerObject

# A worker that keeps up decides this soon after a fact.
PROMPT_S = 0.25
MOST_RIVALS_NAMED = 3
_MOST_NEWS = 1000
_DEADLINE, _UNKNOWN = Origin(timed=True), Origin()


class Origins:
    """Hears the facts up to a decision, and is then asked about each of its steps in turn."""

    def __init__(self) -> None:
        self._news: deque[Origin] = deque(maxlen=_MOST_NEWS)
        self._about: dict[str, list[Origin]] = {}  # by runner or by machine
        self._answers: dict[tuple[str, str], Origin] = {}  # by machine and subject
        self._led: dict[str, Origin] = {}  # by runner: the move of this decision that named it
        self._timer: Origin | None = None  # the last move of this decision that a deadline made
        self._general: Origin | None = None  # for runners of which there was no news

    def hear(self, entry: Entry, about: str = "") -> None:
        if not self._news or self._news[-1].entry is not entry:
            self._news.append(Origin(entry))
        if about:
            own = self._about.setdefault(about, [])
            if not own or own[-1].entry is not entry:
                own.append(self._news[-1])

    def hear_answer(self, entry: Entry, machine: str, subject: str, asked: Step | None, about: str) -> None:
        if machine in PUBLISHERS:
            return
        origin = self._answers[machine, subject] = Origin(entry, asked)
        if machine not in BOOKKEEPERS:
            self._news.append(origin)
            self._about.setdefault(about, []).append(origin)

    def of(self, step: Step, at: float, of_runner: bool) -> Origin:
        if of_runner:
            return self._of_runner(step, at)
        answer = self._answers.pop((step.machine, step.subject), None)
        if _has_deadline(step.guard):
            origin = self._timed(step, at, self._news)
            # The machine's next move of this decision follows from this one.
            self._answers[step.machine, step.subject] = replace(origin, move=step)
        elif answer:
            origin = answer
        elif self._timer and not _is_fresh(self._news, at):
            origin = _among(self._timer, self._news)
        else:
            origin = _newest(self._news, self._about.get(step.machine))
        for effect in step.effects:
            if isinstance(effect, PlanRunners | DismissRunners):
                self._led.update(dict.fromkeys(effect.names, replace(origin, move=step)))
        return origin

    def decided(self) -> None:
        self._news.clear()
        self._about.clear()
        self._answers.clear()
        self._led.clear()
        self._timer = self._general = None

    def _of_runner(self, step: Step, at: float) -> Origin:
        name = step.subject
        if step.machine in BOOKKEEPERS and (answer := self._answers.get((step.machine, name))):
            return answer
        own = self._about.get(name, ())
        if _has_deadline(step.guard):
            origin = self._timed(step, at, own)
            if not origin.entry and step.machine not in BOOKKEEPERS:
                self._led[name] = replace(origin, move=step)
            return origin
        if name in self._led:
            return _among(self._led[name], own)
        if own:
            return own[0] if len(own) == 1 else _newest(own)
        self._general = self._general or _newest(self._news)
        return self._general

    def _timed(self, step: Step, at: float, news: Sequence[Origin]) -> Origin:
        """A deadline can have passed long ago, and the move have waited for its other conditions."""
        if _is_fresh(news, at):
            return replace(_newest(news), timed=True)
        if step.machine not in BOOKKEEPERS:
            self._timer = Origin(move=step, timed=True)
        return _among(_DEADLINE, news) if " and " in step.guard else _DEADLINE


def _is_fresh(news: Sequence[Origin], at: float) -> bool:
    newest = news[-1].entry if news else None
    return newest is not None and at - newest.at <= PROMPT_S


def _newest(news: Sequence[Origin], closest: list[Origin] | None = None) -> Origin:
    if len(news) < 2:
        return news[0] if news else _UNKNOWN
    return _among((closest or news)[-1], news)


def _among(origin: Origin, news: Sequence[Origin]) -> Origin:
    if not news:
        return origin
    latest = list(islice(reversed(news), MOST_RIVALS_NAMED + 1))
    named = [each for each in latest if each.entry is not origin.entry]
    count = len(news) - (origin.entry is not None and (len(named) < len(latest) or len(news) > len(latest)))
    return replace(origin, rivals=count, named=tuple(named[:MOST_RIVALS_NAMED])) if count else origin


def is_news(old: AnyObject | None, new: AnyObject | None) -> bool:
    """A status and a pod's labels come back from the watch as we wrote them."""
    if old is None or new is None:
        return True
    if isinstance(old, RunnerObject):
        return old.deleting != new.deleting or old.uid != new.uid
    if isinstance(old, PodObject):
        return not isinstance(new, PodObject) or new != replace(
            old, version=new.version, shows_job=new.shows_job
        )
    return isinstance(new, PodObject) or new != replace(old, version=new.version, status=new.status)


@lru_cache(maxsize=1024)
def _has_deadline(guard: str) -> bool:
    """`Move.label` puts it last."""
    return guard.rpartition(" and ")[2].startswith(("at ", "after "))
