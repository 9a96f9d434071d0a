"""Puts moments in words. What strangers wrote comes out as one line, with no control characters."""

from functools import lru_cache
from typing import NamedTuple

from arcfold.replay.moments import (
    Answer,
    Change,
    Fact,
    JobNews,
    Moment,
    Origin,
    ReadyChange,
    Repeats,
    Summary,
    Transition,
)
from arcfold.replay.times import DAY, clock, stamp
from arcfold.report.looks import look
from arcfold.report.words import MOST_NAMED, counted, some
from events import commands as c
from events import facts as f
from events import notes as n
from events import results as r
from events.jobs import Job, JobUpdate, Statistics
from events.objects import AnyObject, Exit, ListenerObject, PodObject, RunnerSetObject, SetObject
from events.pools import PoolClaim, PoolGrant, PoolListed, PoolMessage
from events.scrub import printable
from events.settings import format_duration
from specs.kube.output import joined_lines
from specs.status.reasons import quote_warnings

_LONGEST_TEXT = 600
_LONGEST_OUTPUT = 8000


class Words(NamedTuple):
    what: str  # such as "Starting -> Idle"
    why: str = ""  # the guard
    details: tuple[str, ...] = ()  # commands with their outcomes, or evidence

    def __str__(self) -> str:
        why = f" [{self.why}]" if self.why else ""
        return self.what + why + (f": {'; '.join(self.details)}" if self.details else "")


def one_line(text: str) -> str:
    """A long one loses its middle, since an error and its fix come last."""
    if not text.isprintable():
        text = " ".join(printable(text).split())
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[: _LONGEST_TEXT // 2 - 1]}…{text[-_LONGEST_TEXT // 2 :]}"


def output_of(moment: Moment) -> str:
    """What a runner printed, in its own lines."""
    text = ""
    if isinstance(moment, Transition):
        if moment.outcome and isinstance(event := moment.outcome.event, f.Outcome):
            text = event.result.tail if isinstance(event.result, r.LogRead) else ""
    elif isinstance(moment, Answer) and isinstance(event := moment.entry.event, f.Outcome):
        text = event.result.tail if isinstance(event.result, r.LogRead) else ""
    elif isinstance(moment, Change) and isinstance(pod := moment.object, PodObject) and pod.exit:
        text = pod.exit.message if moment.target != "gone" else ""
    if not text:
        return ""
    text = printable(text).strip("\n")
    return text if len(text) <= _LONGEST_OUTPUT else "…" + text[-_LONGEST_OUTPUT:]


def describe(moment: Moment) -> Words:
    if isinstance(moment, Transition):  # by far the commonest
        step = moment.step
        what, why = _move(step.source, step.target, step.guard)
        return Words(
            what, why, tuple([one_line(_effect(each) + _answer(each, moment)) for each in step.effects])
        )
    return _cleaned(*_describe(moment))


@lru_cache(maxsize=4096)
def _move(source: str, target: str, guard: str) -> tuple[str, str]:
    return one_line(f"{source} -> {target}"), one_line(guard)


def describe_step(step: f.Step) -> Words:
    return _cleaned(f"{step.source} -> {step.target}", step.guard, tuple(map(_effect, step.effects)))


def describe_origin(origin: Origin) -> str:
    move = origin.move
    via = f"{move.machine} moved {move.source} -> {move.target}" if move else ""
    if move and move.source == move.target:
        via = f"{move.machine} acted on [{move.guard}]"
    if not origin.entry:
        if origin.timed:
            return one_line(f"A deadline passed, and {via}.") if via else "Its deadline passed."
        return one_line(f"{via}.") if via else "The log does not show it."
    words = describe_event(origin.entry.event, origin.asked).rstrip(".") + (f"; then {via}." if via else ".")
    if origin.timed:
        words += " A deadline had passed too."
    return one_line(words)


def describe_rivals(origin: Origin) -> list[str]:
    named = [
        one_line(f"{clock(each.entry.at)} {describe_event(each.entry.event, each.asked)}")
        for each in origin.named
        if each.entry
    ]
    more = origin.rivals - len(named)
    return [*named, f"and {more:,} more"] if more > 0 else named


def describe_event(event: f.Event, asked: f.Step | None = None) -> str:
    match event:
        case f.Outcome():
            whose = f" for {asked.subject}" if asked else ""
            return f"{call_of(asked)}{whose} was answered: {_outcome(event)}"
        case f.Observed(object=seen):
            return ": ".join(
                filter(None, (f"{seen.kind} {seen.name} was seen {look(seen)}", _evidence(seen)))
            )
        case f.Vanished(ref=ref):
            return f"{ref.kind} {ref.name} was gone"
        case f.Listed():
            return f"Every {event.kind} was listed"
        case f.MessageReceived(jobs=updates) if updates:
            more = f", and {len(updates) - MOST_NAMED:,} more" if len(updates) > MOST_NAMED else ""
            return "GitHub reported " + ", ".join(map(_update, updates[:MOST_NAMED])) + more
    words = str(_fact(event))
    return words[:1].upper() + words[1:]


def call_of(step: f.Step | None) -> str:
    for effect in step.effects if step else ():
        if isinstance(effect, c.Call):
            return type(effect).__name__
    return "a call"


def _update(update: JobUpdate) -> str:
    where = f" on {update.runner_name}" if update.runner_name else ""
    return f'"{update.job.name or update.job.id}" {update.stage.removeprefix("Job").lower()}{where}'


def _cleaned(what: str, why: str, details: tuple[str, ...]) -> Words:
    return Words(one_line(what), one_line(why), tuple([one_line(each) for each in details if each]))


def of_job(job: Job) -> str:
    return " in ".join(filter(None, (job.name and f'"{job.name}"', job.repository)))


def _describe(moment: Moment) -> Words:
    match moment:
        case Answer(entry=f.Entry(event=f.Outcome() as outcome)):
            call = call_of(moment.asked.step if moment.asked else None)
            return Words(f"{call} was answered", "", (_outcome(outcome),))
        case Change():
            what = f"seen {moment.source} -> {moment.target}" if moment.source else f"seen {moment.target}"
            return Words(what, "", (_evidence(moment.object),) if moment.target != "gone" else ())
        case JobNews(update=update):
            where = f" on {update.runner_name}" if update.runner_name else ""
            what = update.stage.removeprefix("Job").lower() + where
            return Words(what, "", (of_job(update.job), update.result))
        case ReadyChange():
            what = f"{moment.source} -> {moment.reason}" if moment.source else moment.reason
            since = f", since {_when(moment.since, moment.at)}" if moment.since < moment.at else ""
            return Words(f"Ready={moment.ok} {what}{since}", "", (moment.message,))
        case Repeats(count=count):
            what = f"{moment.what} failed alike {counted(count, 'more time')}"
            when = " to ".join(dict.fromkeys(_when(at, moment.at) for at in (moment.since, moment.until)))
            return Words(f"{what if moment.what else counted(count, 'more probe') + ' failed alike'}, {when}")
        case Summary():
            return _summary(moment)
        case Fact():
            return _fact(moment.entry.event)
    raise AssertionError(moment)


def _when(at: float, now: float) -> str:
    return clock(at) if at // DAY == now // DAY else stamp(at)


def _summary(summary: Summary) -> Words:
    runners = {"started": summary.started, "finished": summary.finished}
    parts = [
        f"{noun}: " + ", ".join(f"{count:,} {verb}" for verb, count in counts.items() if count)
        for noun, counts in (("healthy runners", runners), ("jobs", summary.jobs))
        if any(counts.values())
    ]
    took = round(summary.until - summary.at)
    names = ", ".join(summary.names[:MOST_NAMED]) + (", …" if len(summary.names) > MOST_NAMED else "")
    return Words("; ".join(parts), f"in {format_duration(took)}" if took else "", (names,))


def _fact(event: f.Event) -> Words:
    match event:
        case f.EpochBegan():
            return Words("a new epoch began", "", (event.why,))
        case f.Checkpoint():
            return Words("the log begins, from a checkpoint")
        case f.Configured():
            return Words(f"configured by arcfold {event.settings.version}".strip())
        case f.PictureComplete():
            return Words("every kind has been listed")
        case f.LeftoversSeen():
            left = [f"{ref.kind} {ref.namespace}/{ref.name}" for ref in (*event.terminating, *event.standing)]
            return Words("leftovers were looked for", "", (some(left) if left else "none",))
        case f.NodeCordoned():
            return Words(f"node {event.node} was cordoned", "", (some(event.pods),))
        case PoolClaim() | PoolGrant():
            what = "claim" if isinstance(event, PoolClaim) else "grant"
            return Words(f"a {what} in pool {event.pool}", "", (_of_pool(event),))
        case PoolListed():
            return Words("the pool's sets were listed", "", (some(event.members) or "none",))
        case f.WatcherLost():
            return Words("no watcher is at work")
        case f.WatcherBack():
            return Words("a watcher is at work again")
        case f.SessionOpened():
            return Words(f"session opened on scale set {event.scale_set_id}", "", _figures(event.statistics))
        case f.MessageReceived():
            return Words(f"message {event.message_id}", "", _figures(event.statistics))
        case f.SessionFailed():
            return Words("session failed", "", (f"{event.failure.cause}: {event.failure.message}",))
        case f.SessionClosed():
            return Words("session closed", "", (event.why,))
        case f.SessionRecovered():
            return Words("session recovered")
    return Words(type(event).__name__)


def _of_pool(message: PoolMessage) -> str:
    if isinstance(message, PoolClaim):
        figures = f"holds {message.held}, needs {message.needed}, wants {message.wanted}"
        return f"{message.set_key} {figures if message.units else 'is not in it'}"
    if message.keep is not None:
        return f"{message.set_key} may keep {message.keep}"
    return f"{message.set_key} " + (
        f"may launch {message.more}" if message.more else "is asked what it holds"
    )


def _figures(statistics: Statistics | None) -> tuple[str, ...]:
    return (
        (f"GitHub counts {statistics.assigned} assigned, {statistics.running} running",) if statistics else ()
    )


def _evidence(seen: AnyObject) -> str:
    if isinstance(seen, SetObject):
        return f"image {seen.spec.template.image}"
    if isinstance(seen, ListenerObject | RunnerSetObject):
        return f"scale set {seen.spec.scale_set_id}"
    if not isinstance(seen, PodObject):
        return ": ".join(str(seen.status[key]) for key in ("reason", "message") if seen.status.get(key))
    if seen.obstacle:
        return seen.obstacle.message
    return _exit(seen.exit) if seen.exit else seen.node and f"on {seen.node}"


def _exit(ending: Exit) -> str:
    code = "" if ending.code is None else f"exit code {ending.code}"
    return ", ".join(filter(None, (code, ending.reason, joined_lines(ending.message))))


def _effect(effect: f.Effect) -> str:
    detail = _detail(effect)
    return f"{type(effect).__name__}({detail})" if detail else type(effect).__name__


def _detail(effect: f.Effect) -> str:
    match effect:
        case c.WriteStatus():
            return str(effect.status.get("phase") or "")
        case c.WriteReplicas():
            return str(effect.replicas)
        case c.Update():
            return some([*effect.spec, *effect.labels, *effect.annotations])
        case c.ReleaseLeftovers():
            return some([f"{ref.kind} {ref.name}" for ref in effect.refs])
        case c.HoldSession():
            return f"scale set {effect.scale_set_id}, capacity {effect.capacity}"
        case c.RecordEvent() | n.RecordFailure():
            return f"{effect.reason}: {effect.message}"
        case n.PlanRunners():
            purpose = (
                "canary" if effect.candidate else "" if effect.purpose == n.Purpose.DEMAND else effect.purpose
            )
            return " ".join(
                filter(None, (purpose, some(effect.names), f"in shape {effect.shape}" * bool(effect.shape)))
            )
        case n.RuleOutShape() | n.RefuseShape():
            return f"{effect.shape}: {effect.why}"
        case n.FailRollout():
            return effect.evidence
        case PoolClaim() | PoolGrant():
            return _of_pool(effect)
        case n.DismissRunners():
            return f"{some(effect.names)}: {effect.why}"
        case n.PlanListener() | n.PlanRunnerSet() | c.RegisterScaleSet() | c.RenameScaleSet():
            return effect.name
        case c.GetScaleSet() | c.DeleteScaleSet():
            return str(effect.scale_set_id)
        case n.RecordEnding():
            return _exit(effect.exit)
        case n.RecordDisruption():
            return effect.message
        case n.RecordRefusal():
            return joined_lines(effect.words)
    return ""


def _answer(effect: f.Effect, moment: Transition) -> str:
    if not isinstance(effect, c.Call):
        return ""
    entry = moment.outcome
    if not entry or not isinstance(entry.event, f.Outcome):
        return " => unanswered"
    took = entry.at - moment.at
    return f" => {_outcome(entry.event)}" + (f" after {format_duration(round(took))}" if took >= 1 else "")


def _outcome(outcome: f.Outcome) -> str:
    if outcome.failure:
        return f"failed, {outcome.failure.cause}: {outcome.failure.message}"
    match outcome.result:
        case r.ScaleSetFound() as found:
            return f"ok, scale set {found.id}"
        case r.RunnerRegistered() as registered:
            return f"ok, runner id {registered.runner_id}"
        case r.RunnersChecked() as checked:
            return "ok, " + some([f"{name} is {standing}" for name, standing in checked.standings.items()])
        case r.LogRead() as read:
            return ", ".join(filter(None, ("ok", joined_lines(read.tail), quote_warnings(read.warnings))))
        case r.WarningsRead() as events:
            return ", ".join(filter(None, ("ok", *map(quote_warnings, events.by_pod.values()))))
    return "ok"
