"""Guards and deadlines that every machine with a call shares."""

from collections.abc import Iterator

from events.commands import Release
from events.facts import Effect
from events.failures import CREDENTIAL_CAUSES, Cause
from events.objects import Object
from specs.fold.views import View
from specs.scale_set.queries import has_finalizer, is_active

Effects = Iterator[Effect]

FIRST_RETRY_S = 0.5
# Short enough that a mended cause is noticed well within half a minute.
LONGEST_RETRY_S = 10.0


def awaiting_answer(v: View) -> bool:
    return v.track.call != ""


def succeeded(v: View) -> bool:
    return v.track.failure is None


def cause(v: View) -> Cause | None:
    return v.track.failure.cause if v.track.failure else None


def right_is_missing(v: View) -> bool:
    return cause(v) == Cause.FORBIDDEN


def retry_time(v: View) -> float | None:
    failure = v.track.failure
    if not failure:
        return None
    if v.state.retry_at > v.track.answered_at:
        return v.state.retry_at
    pause = min(FIRST_RETRY_S * 2.0 ** min(v.track.failures - 1, 10), LONGEST_RETRY_S)
    return v.track.answered_at + max(pause, failure.retry_after_s)


def credentials_given_up(v: View) -> float | None:
    """Missing credentials will not come back; rejected ones may, for a while; forbidden ones are retried."""
    if cause(v) == Cause.CREDENTIALS_MISSING:
        return v.track.failing_since
    if cause(v) in CREDENTIAL_CAUSES - {Cause.CREDENTIALS_FORBIDDEN}:
        return v.track.failing_since + v.deadlines.credentials_patience
    return None


def set_is_deleted(v: View) -> bool:
    return v.state.set is not None and v.state.set.deleting


def set_has_finalizer(v: View) -> bool:
    return has_finalizer(v.state)


def set_is_active(v: View) -> bool:
    return is_active(v.state)


def retry_requested(v: View) -> bool:
    return v.state.retry_at > v.since


def spec_was_edited(v: View) -> bool:
    return v.state.accepted_at > v.since


def release_of(held: Object, finalizers: tuple[str, ...], *, delete: bool = False) -> Release:
    ours = tuple(each for each in held.finalizers if each in finalizers)
    return Release(held.ref, ours, others=ours != held.finalizers, delete=delete and not held.deleting)
