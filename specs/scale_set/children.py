"""The phases that listeners and runner sets share: being created, claimed, deleted and released."""

from typing import TypeVar

from events import commands as c
from events.notes import Forget
from events.objects import Kind
from specs.fold.calls import Effects, release_of, retry_time, succeeded
from specs.fold.views import ChildView, ListenerView
from specs.kube import names
from specs.scale_set.phases import ChildPhase as P
from specs.scale_set.repeats import repeat_time
from statemachine import Action, Guard, Phase, after, at, go

C = TypeVar("C", bound=ChildView)

LOOK_INTERVAL_S = 10.0


def exists(v: ChildView) -> bool:
    return v.record.object is not None


def has_vanished(v: ChildView) -> bool:
    return v.record.vanished


def deletion_requested(v: ChildView) -> bool:
    return v.object.deleting


def lacks_finalizer(v: ChildView) -> bool:
    return not any(finalizer in v.object.finalizers for finalizer in _our_finalizers(v))


def next_claim(v: ChildView) -> float:
    return repeat_time(v.state, c.AddFinalizer, v.object.kind)


def next_update(v: ChildView) -> float:
    return repeat_time(v.state, c.Update, v.object.kind)


def look_interval(v: ChildView) -> float:
    return LOOK_INTERVAL_S


def add_finalizer(v: ChildView) -> Effects:
    yield c.AddFinalizer(v.object.ref, _our_finalizers(v)[0])


def delete(v: ChildView) -> Effects:
    yield c.Delete(v.object.ref)


def release(v: ChildView) -> Effects:
    yield release_of(v.object, _our_finalizers(v))


def look(v: ChildView) -> Effects:
    yield c.Look((v.object.ref,))


def forget(v: ChildView) -> Effects:
    yield Forget(Kind.LISTENER if isinstance(v, ListenerView) else Kind.RUNNER_SET)


def _our_finalizers(v: ChildView) -> tuple[str, ...]:
    return (names.LISTENER_FINALIZER,) if isinstance(v, ListenerView) else names.RUNNER_SET_FINALIZERS


VANISHED = go(P.GONE, when=has_vanished, do=forget)


def arrival(is_still_needed: Guard[C], create: Action[C]) -> tuple[Phase[C], ...]:
    return (
        Phase(
            P.NEW,
            "It was just planned, or just found.",
            go(P.ACTIVE, when=exists),
            go(P.CREATING),
        ),
        Phase(
            P.CREATING,
            "The object is created.",
            go(P.ACTIVE, when=exists),
            go(P.GONE, when=succeeded, do=forget),
            go(P.GONE, unless=is_still_needed, do=forget),
            at(retry_time, go=P.CREATING),
            call=create,
        ),
    )


def amending(name: P, doc: str, call: Action[C]) -> Phase[C]:
    """After a failure the object is judged anew, since the reason for the call may have passed."""
    return Phase(name, doc, VANISHED, go(P.ACTIVE, when=succeeded), at(retry_time, go=P.ACTIVE), call=call)


CLAIMING = amending(P.CLAIMING, "It gets our finalizer.", add_finalizer)
DELETING = amending(P.DELETING, "It is no longer wanted, and is deleted.", delete)
DEPARTURE: tuple[Phase[ChildView], ...] = (
    Phase(
        P.RELEASING,
        "Our finalizer is taken off.",
        VANISHED,
        go(P.LEAVING, when=succeeded),
        at(retry_time, go=P.RELEASING),
        call=release,
    ),
    Phase(
        P.LEAVING, "Somebody else's finalizer still holds it.", VANISHED, after(look_interval, go=P.LOOKING)
    ),
    Phase(P.LOOKING, "It is read directly, in case the watch missed its end.", go(P.LEAVING), call=look),
    Phase(P.GONE, "Nothing is left.", final=True),
)
