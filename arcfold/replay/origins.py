"""Finds what made each move due.

A decision records its guards, but not which fact turned them. So the cause is sought among the facts since
the last decision, leaving out the echoes of our own writes, and where several fit, that is said.
"""

from collections import deque
from functools import lru_cache

from msgspec.structs import replace

from arcfold.replay.moments import Origin
from arcfold.replay.roles import BOOKKEEPERS, PUBLISHERS
from events.facts import Entry, Step
from events.notes import DismissRunners, PlanRunners
from events.objects import AnyObject, PodObject, RunnerObject

# A worker decides this soon after a fact. An older one has been looked at, and moved nothing.
PROMPT_S = 0.25
_MOST_RIVALS = 100
_DEADLINE, _UNKNOWN = Origin(timed=True), Origin()


class Origins:
    """Hears the facts up to a decision, and is then asked about each of its steps in turn."""

    def __init__(self) -> None:
        self._news: deque[Origin] = deque(maxlen=_MOST_RIVALS)
        self._about: dict[str, Origin] = {}  # the newest, by runner or by machine
        self._answers: dict[tuple[str, str], Origin] = {}  # by machine and subject
        self._led: dict[str, Origin] = {}  # by runner: the move of this decision that named it
        self._timer: Origin | None = None  # the last move of this decision that a deadline made
        self._general: Origin | None = None

    def hear(self, entry: Entry, about: str = "") -> None:
        if not self._news or self._news[-1].entry is not entry:
            self._news.append(Origin(entry))
        if about:
            self._about[about] = self._news[-1]

    def hear_answer(self, entry: Entry, machine: str, subject: str, asked: Step | None, about: str) -> None:
        if machine in PUBLISHERS:
            return
        origin = self._answers[machine, subject] = Origin(entry, asked)
        if machine not in BOOKKEEPERS:
            self._news.append(origin)
            self._about[about] = origin

    def forget(self, runner: str) -> None:
        """A recording has no decision after which all would be forgotten."""
        self._about.pop(runner, None)

    def of(self, step: Step, at: float, of_runner: bool) -> Origin:
        about = step.subject if of_runner else step.machine
        own = self._about.get(about) or self._answers.get((step.machine, step.subject))
        timed = _has_deadline(step.guard)
        if own and own.entry and at - own.entry.at <= PROMPT_S:
            origin = own
        elif of_runner and about in self._led:
            origin = self._led[about]
        elif timed and (of_runner or not self._is_fresh(at)):
            origin = _DEADLINE
            if step.machine not in BOOKKEEPERS:
                self._timer = self._led[about] = Origin(move=step, timed=True)
        elif self._timer and not self._is_fresh(at):
            origin = self._timer
        elif own and (of_runner or not self._is_fresh(at)):
            origin = own  # the worker was behind
        else:
            origin = self._general = self._general or self._newest()
            if timed:
                origin = replace(origin, timed=True)
        if not of_runner:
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

    def _is_fresh(self, at: float) -> bool:
        newest = self._news[-1].entry if self._news else None
        return newest is not None and at - newest.at <= PROMPT_S

    def _newest(self) -> Origin:
        if not self._news or not (newest := self._news[-1].entry):
            return _UNKNOWN
        close = sum(each.entry is not None and newest.at - each.entry.at <= PROMPT_S for each in self._news)
        return replace(self._news[-1], rivals=close - 1)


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
