"""Folds away what is routine: status writes, bookkeeping, and retries that fail as the last one did."""

from collections.abc import Hashable, Iterable, Iterator

from arcfold.replay.describe import call_of
from arcfold.replay.moments import Fact, Moment, Repeats, Transition
from arcfold.replay.narrator import failed
from arcfold.replay.roles import PUBLISHERS
from events.facts import Outcome, SessionClosed, SessionFailed, SessionOpened, SessionRecovered
from specs.capacity.phases import HEALTH, HealthPhase
from specs.listener.phases import SESSION
from specs.runner.phases import VERDICT, VerdictPhase

_PROBING = frozenset({HealthPhase.PROBING, HealthPhase.PARKED_PROBING})
_BETWEEN_PROBES = frozenset({HealthPhase.BACKING_OFF, HealthPhase.STILL_PARKED})
_SESSION_NEWS = (SessionOpened, SessionRecovered, SessionClosed)


def is_bookkeeping(moment: Moment) -> bool:
    if isinstance(moment, Transition):
        step = moment.step
        if step.machine in PUBLISHERS:
            return not failed(moment.outcome)
        if step.target == VerdictPhase.SETTLED:
            return step.machine == VERDICT and not step.effects
        return step.machine == VERDICT and step.target == VerdictPhase.FORGOTTEN
    return False


class _Run:
    """One subject's attempts that fail alike."""

    def __init__(self, failure: Hashable, what: str) -> None:
        self.failure, self.what = failure, what
        self.moves: set[tuple[str, str, str]] = set()  # between attempts
        self.count, self.since, self.until = 0, 0.0, 0.0

    def add(self, at: float) -> None:
        self.count, self.since, self.until = self.count + 1, self.since or at, at


class Retries:
    """Takes moments in order, once their outcomes are known. `ended` gathers the counts of what it hid."""

    def __init__(self) -> None:
        self.ended: list[Repeats] = []
        self._runs: dict[tuple[str, str], _Run] = {}

    def hides(self, moment: Moment) -> bool:
        if isinstance(moment, Fact):
            event = moment.entry.event
            if isinstance(event, SessionFailed):
                failure = event.failure
                return self._failed(
                    moment, (SESSION, moment.name), "the session", (failure.cause, failure.status)
                )
            if isinstance(event, _SESSION_NEWS):
                self._end((SESSION, moment.name), moment)
        elif isinstance(moment, Transition):
            step, key, outcome = moment.step, (moment.resource, moment.name), moment.outcome
            if outcome and isinstance(event := outcome.event, Outcome) and event.failure:
                call = call_of(step)
                return self._failed(moment, key, call, (call, event.failure.cause, event.failure.status))
            if run := self._runs.get(key):
                move = step.source, step.target, step.guard
                if step.effects or step.final:
                    self._end(key, moment)
                elif move in run.moves:
                    return True
                else:
                    run.moves.add(move)
                    self._tell(key, run, moment)
        return False

    def finish(self, last: Moment) -> None:
        for key in list(self._runs):
            self._end(key, last)

    def _failed(self, moment: Moment, key: tuple[str, str], what: str, failure: Hashable) -> bool:
        """Messages are not compared, since they hold request ids."""
        run = self._runs.get(key)
        if run and run.failure == failure:
            run.add(moment.at)
            return True
        self._end(key, moment)
        self._runs[key] = _Run(failure, what)
        return False

    def _end(self, key: tuple[str, str], moment: Moment) -> None:
        if run := self._runs.pop(key, None):
            self._tell(key, run, moment)

    def _tell(self, key: tuple[str, str], run: _Run, now: Moment) -> None:
        if run.count:
            self.ended.append(
                Repeats(now.at, now.position, *key, None, run.what, run.count, run.since, run.until)
            )
            run.count, run.since = 0, 0.0


class _RetriesAndProbes(Retries):
    """A set that backs off retries with a whole runner."""

    def __init__(self, set_name: str) -> None:
        super().__init__()
        self._health = HEALTH, set_name

    def hides(self, moment: Moment) -> bool:
        life = moment.life
        if life and life.probe and life.fate and not life.job:
            if life.repeats is None:
                life.repeats = self._failed(moment, self._health, "", life.fate)
            if life.repeats:
                return True
        elif isinstance(moment, Transition) and moment.resource == HEALTH and self._health in self._runs:
            phases = {moment.step.source, moment.step.target}
            if phases & _PROBING and phases & _BETWEEN_PROBES:
                return True
            self._end(self._health, moment)
        return super().hides(moment)


def folded(moments: Iterable[Moment], set_name: str, wanted: str = "") -> Iterator[Moment]:
    """`wanted` is what was asked for by name. If that is a machine, its bookkeeping is of interest."""
    retries, moment = _RetriesAndProbes(set_name), None
    for moment in moments:
        hidden = retries.hides(moment)
        if retries.ended:
            yield from retries.ended
            retries.ended.clear()
        if not hidden and not (is_bookkeeping(moment) and moment.resource.lower() != wanted):
            yield moment
    if moment:
        retries.finish(moment)
        yield from retries.ended
