"""Writes statuses: only when they differ, and with quick changes merged into one write."""

from typing import Any, TypeVar

from events.commands import RecordEvent, WriteReplicas, WriteStatus
from events.objects import AnyObject
from events.results import Written
from specs.capacity.counts import Tag
from specs.fold.calls import Effects, awaiting_answer, retry_time
from specs.fold.views import ChildView, ListenerView, RunnerSetView, RunnerView, View, present
from specs.listener.phases import SESSION, SessionPhase
from specs.listener.queries import session_id_is_known
from specs.scale_set.phases import SET, SetPhase
from specs.status import fields
from specs.status.diagnosis import Reason
from specs.status.phases import LISTENER_STATUS, REPLICAS, RUNNER_SET_STATUS, RUNNER_STATUS, SET_STATUS
from specs.status.phases import PublishPhase as P
from specs.status.shown import ready_condition, shows_outage
from statemachine import Action, Deadline, Guard, Machine, Phase, at

V = TypeVar("V", bound=View)

COUNTER_PAUSE_S = 1.0
PENDING_PAUSE_S = 3.0
JOB_NEWS_S = 5.0  # a job's start wakes no poll, so it is heard of late
NEW_EPOCH_PAUSE_S = 3.0
MOST_REPEATS = 3
MANY_JOBS = 8  # with fewer waiting, a prompt status is worth its write
MANY_LAUNCHES = 32
YIELD_S = 5.0
LONGEST_YIELD_S = 20.0  # from the runner's creation


def publisher(
    name: str, doc: str, is_stale: Guard[V], write_time: Deadline[V], write: Action[V]
) -> Machine[V]:
    move = at(write_time, go=P.PUBLISHING, when=is_stale)
    return Machine(
        name,
        doc,
        Phase(P.UNWRITTEN, "Nothing has been written in this epoch.", move),
        Phase(P.PUBLISHING, "A write is out or answered, and another follows each change.", move, call=write),
        awaiting=awaiting_answer,
    )


def _our_write_stands(v: View, seen: AnyObject) -> bool:
    """Nothing newer was seen, or whatever keeps undoing it would only do so again."""
    result = v.track.result
    if not isinstance(result, Written):
        return False
    # A lookout stops by itself, and nobody else would take back what it wrote.
    is_futile = v.track.repeats >= MOST_REPEATS and not (seen is v.state.set and shows_outage(v.set.status))
    return seen.version <= result.version or is_futile


def _shown(v: View, seen: Any) -> dict[str, Any]:
    """The status that the object has now, as far as we know."""
    request = v.track.request
    status: dict[str, Any] = seen.status
    return request.status if isinstance(request, WriteStatus) and _our_write_stands(v, seen) else status


def _is_there(v: ChildView) -> bool:
    return v.record.object is not None and not v.record.vanished


def next_write_time(v: View) -> float:
    return retry_time(v) or max(v.track.answered_at, v.since) + COUNTER_PAUSE_S


def immediately(v: View) -> float:
    return retry_time(v) or 0.0


def runner_status_is_stale(v: RunnerView) -> bool:
    seen = v.runner.object
    wanted = fields.of_runner(v.state, v.runner) if seen and not v.runner.object_gone else None
    return wanted is not None and wanted != _shown(v, seen)


def runner_status_time(v: RunnerView) -> float:
    """Most pods come up and get a job within moments, and one write then shows both."""
    runner = v.runner
    if runner.job or runner.ending:
        return immediately(v)
    return retry_time(v) or (
        runner.up_at + COUNTER_PAUSE_S if runner.up_at else runner.first_seen + PENDING_PAUSE_S
    )


def launches_go_first(v: RunnerView) -> bool:
    is_young = v.runner.planned and v.now < v.runner.first_seen + LONGEST_YIELD_S
    return is_young and v.counts.count(Tag.LAUNCHING) >= MANY_LAUNCHES and not _is_in_trouble(v)


def yield_end(v: RunnerView) -> float:
    end = 0.0 if _is_in_trouble(v) else min(v.since + YIELD_S, v.runner.first_seen + LONGEST_YIELD_S)
    return max(end, runner_status_time(v))


def a_job_is_on_its_way(v: RunnerView) -> bool:
    return len(v.state.demand.waiting) >= MANY_JOBS and v.now < job_news_time(v)


def job_news_time(v: RunnerView) -> float:
    """The end of the wait for its job, which has passed if there is anything else to show."""
    runner = v.runner
    is_worth_waiting = runner.up_at and not (runner.job or runner.ending or _is_in_trouble(v))
    return runner.up_at + JOB_NEWS_S if is_worth_waiting and runner.planned else 0.0


def _is_in_trouble(v: RunnerView) -> bool:
    return "reason" in (fields.of_runner(v.state, v.runner) or ())


def write_runner_status(v: RunnerView) -> Effects:
    yield WriteStatus(v.ref, present(fields.of_runner(v.state, v.runner)))


def listener_status_is_stale(v: ListenerView) -> bool:
    """A recorded id is kept until a listener process has reported, since it may have to resume from it."""
    if not _is_there(v) or v.object.deleting or not session_id_is_known(v.state):
        return False
    return fields.of_listener(v.state, v.object) != _shown(v, v.object)


def write_listener_status(v: ListenerView) -> Effects:
    yield WriteStatus(v.object.ref, fields.of_listener(v.state, v.object))


def replicas_are_stale(v: RunnerSetView) -> bool:
    if v.record.object is not v.picture.current or not _is_there(v) or not v.state.accepted:
        return False
    request = v.track.request
    if isinstance(request, WriteReplicas) and _our_write_stands(v, v.object):
        return request.replicas != v.load.target
    return (v.object.replicas, v.object.patch_id) != (v.load.target, 0)


def write_replicas(v: RunnerSetView) -> Effects:
    yield WriteReplicas(v.object.ref, v.load.target)


def runner_set_status_is_stale(v: RunnerSetView) -> bool:
    return _is_there(v) and _runner_set_status(v) != _shown(v, v.object)


def runner_set_status_time(v: RunnerSetView) -> float:
    """Outdated is written at once, since the status is what keeps it across a loss of the log."""
    became_outdated = _runner_set_status(v)["phase"] == "Outdated" != _shown(v, v.object).get("phase")
    return immediately(v) if became_outdated else next_write_time(v)


def write_runner_set_status(v: RunnerSetView) -> Effects:
    yield WriteStatus(v.object.ref, _runner_set_status(v))


def set_status_is_stale(v: View) -> bool:
    if (
        v.state.phase(SET) in (SetPhase.RELEASING, SetPhase.RELEASED)
        and not v.state.tracks[SET][v.subject].failure
    ):
        return False
    return _set_status(v) != _shown(v, v.set)


def set_status_time(v: View) -> float:
    shown, wanted = _shown(v, v.set), _set_status(v)
    # A new epoch has not heard from the session yet, which is no reason to take back Ready.
    if (
        v.phase == P.UNWRITTEN
        and shown
        and v.state.phase(SESSION) == SessionPhase.OPENING
        and not v.state.session
    ):
        return max(v.since, v.state.accepted_at) + NEW_EPOCH_PAUSE_S
    news = _headline(shown) != _headline(wanted)
    return immediately(v) if news else next_write_time(v)


def write_set_status(v: View) -> Effects:
    wanted = _set_status(v)
    ready = ready_condition(wanted)
    changed = ready["reason"] != ready_condition(_shown(v, v.set)).get("reason")
    yield WriteStatus(v.set.ref, wanted, news=changed and bool(v.state.runners))
    if changed and ready["reason"] != Reason.RECONCILING:
        calm = ready["reason"] in (Reason.SERVING, Reason.DELETING, Reason.PAUSED)
        yield RecordEvent(v.set.ref, ready["reason"], ready["message"], warning=not calm)


def _headline(status: dict[str, Any]) -> tuple[object, ...]:
    return (
        status.get("phase"),
        status.get("observedGeneration"),
        ready_condition(status).get("reason"),
    )


def _runner_set_status(v: RunnerSetView) -> dict[str, Any]:
    return fields.of_runner_set(v.picture, v.object, _shown(v, v.object))


def _set_status(v: View) -> dict[str, Any]:
    return fields.of_set(v.picture, _shown(v, v.set))


_AWAIT_JOB = at(
    runner_status_time,
    go=P.AWAITING_JOB,
    when=(a_job_is_on_its_way, runner_status_is_stale),
    unless=launches_go_first,
)
_WRITE_OR_YIELD = (
    at(runner_status_time, go=P.PUBLISHING, when=runner_status_is_stale, unless=launches_go_first),
    at(runner_status_time, go=P.YIELDING, when=runner_status_is_stale),
)
_WRITE_AFTER_YIELDING = at(yield_end, go=P.PUBLISHING, when=runner_status_is_stale, unless=launches_go_first)
RUNNER_STATUS_MACHINE = Machine[RunnerView](
    RUNNER_STATUS,
    "Shows a runner's phase, registration and job.",
    Phase(P.UNWRITTEN, "Nothing has been written in this epoch.", _AWAIT_JOB, *_WRITE_OR_YIELD),
    Phase(
        P.PUBLISHING,
        "A write is out or answered, and another follows each change.",
        _AWAIT_JOB,
        *_WRITE_OR_YIELD,
        call=write_runner_status,
    ),
    Phase(
        P.AWAITING_JOB,
        "Its pod has just come up while many jobs wait, so one write can show it with its job.",
        at(job_news_time, go=P.PUBLISHING, when=runner_status_is_stale),
    ),
    Phase(
        P.YIELDING,
        "Many launches wait, so a young runner's write is put off, unless it shows trouble.",
        _WRITE_AFTER_YIELDING,
        at(yield_end, go=P.YIELDING_AGAIN, when=runner_status_is_stale),
    ),
    Phase(
        P.YIELDING_AGAIN,
        "They still waited when it looked, so it is put off once more.",
        _WRITE_AFTER_YIELDING,
        at(yield_end, go=P.YIELDING, when=runner_status_is_stale),
    ),
    awaiting=awaiting_answer,
)
LISTENER_STATUS_MACHINE = publisher(
    LISTENER_STATUS,
    "Keeps the session's id, so that a restart can resume it.",
    listener_status_is_stale,
    immediately,
    write_listener_status,
)
REPLICAS_MACHINE = publisher(
    REPLICAS,
    "Shows the target as the runner set's replicas.",
    replicas_are_stale,
    next_write_time,
    write_replicas,
)
RUNNER_SET_STATUS_MACHINE = publisher(
    RUNNER_SET_STATUS,
    "Shows a runner set's counts, phase and applied revision.",
    runner_set_status_is_stale,
    runner_set_status_time,
    write_runner_set_status,
)
SET_STATUS_MACHINE = publisher(
    SET_STATUS,
    "Shows a scale set's phase, counts and Ready condition.",
    set_status_is_stale,
    set_status_time,
    write_set_status,
)
