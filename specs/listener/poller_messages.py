"""The poller's guards and actions for an open session: polls, messages and offers."""

from msgspec.structs import replace

from events.facts import MessageReceived, SessionRecovered
from events.failures import Cause, Failure
from events.jobs import Stage, Statistics
from specs.fold.views import present
from specs.listener.poller_state import (
    Acknowledge,
    Acquire,
    CountPoll,
    Effects,
    EmptyBody,
    Interrupted,
    ListOffers,
    Offers,
    Poll,
    PollerState,
    Remember,
)

MOST_WITHDRAWN_JOBS = 200


def can_acquire(v: PollerState) -> bool:
    """A job is offered only once, so an offer that meets no capacity is kept until there is some."""
    return bool(v.offers and present(v.followed).capacity)


def must_list_offers(v: PollerState) -> bool:
    """An offer that an earlier session or process acknowledged is not sent again."""
    return v.offers_are_missing and not v.has_listed_offers and present(v.followed).capacity > 0


def is_acknowledged(v: PollerState) -> bool:
    return v.is_acknowledged


def has_polled(v: PollerState) -> bool:
    return v.has_polled


def got_message(v: PollerState) -> bool:
    return isinstance(v.answer, MessageReceived)


def was_interrupted(v: PollerState) -> bool:
    return isinstance(v.answer, Interrupted)


def was_held(v: PollerState) -> bool:
    """After a timeout, a poll that is held proves nothing."""
    return not v.last_poll_timed_out and v.now - v.since >= 0.99 * v.timing.proof_of_health


def got_empty_body(v: PollerState) -> bool:
    return isinstance(v.answer, EmptyBody)


def bodies_stay_empty(v: PollerState) -> bool:
    return v.empty_polls > 0 and v.now - v.empty_since >= v.timing.empty_patience


def is_first_timeout(v: PollerState) -> bool:
    """A connection that a middlebox dropped is nothing to report."""
    return _timed_out(v) and not v.last_poll_timed_out


def _timed_out(v: PollerState) -> bool:
    unanswered = isinstance(v.answer, Failure) and v.answer.cause is Cause.UNAVAILABLE
    return unanswered and v.now - v.since >= 0.99 * v.timing.poll_timeout


def poll(v: PollerState) -> Effects:
    interrupt_after_s = None
    if v.reported is not None and not v.last_poll_timed_out:
        interrupt_after_s = v.timing.proof_of_health
    elif v.now < v.hurry_until:  # on a slow network, no answer would get through a fixed time
        interrupt_after_s = v.timing.hurried_poll + v.round_trip
    yield Poll(v.cursor, present(v.followed).capacity, v.timing.poll_timeout, interrupt_after_s)


def report_message(v: PollerState) -> Effects:
    message = v.answer
    assert isinstance(message, MessageReceived)
    yield message
    # Only now that the log has it is there anything to acquire or acknowledge.
    offers = tuple(update.job.request_id for update in message.jobs if update.stage is Stage.AVAILABLE)
    unstarted, withdrawn, counted = dict(v.unstarted), dict(v.withdrawn), message.statistics
    for update in message.jobs:
        assigned_at = unstarted.pop(update.job.id, None) or withdrawn.pop(update.job.id, None)
        if update.stage is Stage.ASSIGNED:
            unstarted[update.job.id] = assigned_at or v.now
        elif assigned_at and not update.runner_name:  # GitHub may assign it again
            withdrawn[update.job.id] = assigned_at
    if counted and counted.assigned <= counted.running:  # an old one's start must have been missed
        unstarted = {id: at for id, at in unstarted.items() if v.now < at + v.timing.hurry}
    yield Remember(withdrawn=dict(list(withdrawn.items())[-MOST_WITHDRAWN_JOBS:]))
    yield Remember(cursor=message.message_id, is_acknowledged=False, has_polled=True)
    yield from note_demand(v, message.statistics, v.offers + offers, unstarted)
    if message.statistics:
        yield Remember(session=replace(present(v.session), statistics=message.statistics))


def note_demand(
    v: PollerState, counted: Statistics | None, offers: tuple[int, ...], unstarted: dict[str, float]
) -> Effects:
    """The statistics can miss a job or run ahead of its start, but they know of those before this session."""
    missing = counted.available > len(offers) if counted else v.offers_are_missing
    expects_start = unstarted or missing or (counted and counted.assigned > counted.running)
    yield Remember(offers=offers, offers_are_missing=missing, unstarted=unstarted)
    yield Remember(hurry_until=v.now + v.timing.hurry if expects_start else 0.0)


def list_offers(v: PollerState) -> Effects:
    yield Remember(has_listed_offers=True)
    yield ListOffers()


def note_offers(v: PollerState) -> Effects:
    assert isinstance(v.answer, Offers)
    yield Remember(offers=tuple(dict.fromkeys(v.offers + v.answer.request_ids)), offers_are_missing=False)


def acquire_jobs(v: PollerState) -> Effects:
    yield Acquire(v.offers)


def clear_offers(v: PollerState) -> Effects:
    yield Remember(offers=())


def acknowledge(v: PollerState) -> Effects:
    yield Acknowledge(v.cursor)


def note_acknowledged(v: PollerState) -> Effects:
    yield Remember(is_acknowledged=True, round_trip=v.now - v.since)


def note_timeout(v: PollerState) -> Effects:
    yield Remember(last_poll_timed_out=_timed_out(v))


def report_healthy(v: PollerState) -> Effects:
    yield CountPoll()
    if v.reported:
        yield SessionRecovered(present(v.followed).scale_set_id)
    yield Remember(reported=None, failures=0, session_failures=0, replaced_id="")
    yield Remember(last_poll_timed_out=False, empty_polls=0)


def limit_poll_rate(v: PollerState) -> Effects:
    """A service that says "nothing" without holding the poll must not be asked in a tight loop."""
    yield Remember(retry_at=v.since + v.timing.empty_pause[0] / 10)
