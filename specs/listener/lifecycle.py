"""The life of an AutoscalingListener, the object that records a message session."""

from events import commands as c
from specs.fold.calls import Effects, awaiting_answer, set_is_active
from specs.fold.views import ListenerView, present
from specs.kube import build, metadata
from specs.listener.phases import LISTENER, SESSION, SessionPhase
from specs.listener.queries import live_listeners
from specs.scale_set import children
from specs.scale_set.children import VANISHED, deletion_requested, lacks_finalizer
from specs.scale_set.desired import has_drifted, needs_replacing
from specs.scale_set.phases import ChildPhase as P
from specs.scale_set.queries import has_finalizer, is_winding_down, url_is_changing
from statemachine import Machine, Phase, at, go


def is_still_needed(v: ListenerView) -> bool:
    """A parked set needs a new listener only when its stopped one has the wrong name."""
    renamed = v.plan.parked and bool(live_listeners(v.state))
    return _has_the_current_name(v) and (v.plan.may_listen or renamed)


def is_unwanted(v: ListenerView) -> bool:
    state, wanted = v.state, v.plan.listener
    if not state.set or (state.set.deleting and has_finalizer(state)) or url_is_changing(state):
        return True
    if not wanted:
        return False
    if _has_the_current_name(v):
        return needs_replacing(v.object, wanted)
    # A parked set must never be left without its stopped listener.
    return (
        any(each.name == wanted.name for each in live_listeners(state))
        if v.plan.parked
        else v.plan.may_listen
    )


def needs_update(v: ListenerView) -> bool:
    if v.object.stopped != _should_be_stopped(v):
        return True
    return _has_the_current_name(v) and has_drifted(v.state, v.object, present(v.plan.listener))


def has_arc_listener_pod(v: ListenerView) -> bool:
    return v.object.spec.image != "" and not v.record.evicted


def session_is_still_open(v: ListenerView) -> bool:
    """A set that is winding down keeps the session itself, to hear of jobs that start meanwhile."""
    closed = v.state.phase(SESSION) == SessionPhase.CLOSED
    return not (closed or is_winding_down(v.state) or live_listeners(v.state))


def create(v: ListenerView) -> Effects:
    yield c.Create(build.listener_body(v.state, present(v.plan.listener), stopped=v.plan.parked))


def update(v: ListenerView) -> Effects:
    has, stopped = v.object, _should_be_stopped(v)
    # Stopped is written every time, since our view of the phase may be old.
    phase = {"phase": "Stopped" if stopped else "Running"} if stopped or has.stopped else {}
    if not _has_the_current_name(v):
        yield c.Update(has.ref, spec=phase)
        return
    wanted = present(v.plan.listener)
    spec = build.listener_spec(v.state, wanted.spec) if has.spec != wanted.spec else {}
    yield c.Update(has.ref, *metadata.changes(has.meta, wanted.meta), {**spec, **phase})


def remove_arc_listener_pod(v: ListenerView) -> Effects:
    yield c.RemoveListenerParts(v.object.ref, v.state.namespace)


def _has_the_current_name(v: ListenerView) -> bool:
    return v.plan.listener is not None and v.plan.listener.name == v.subject


def _should_be_stopped(v: ListenerView) -> bool:
    return v.plan.parked or (v.object.stopped and not (v.plan.may_listen and _has_the_current_name(v)))


LISTENER_MACHINE = Machine[ListenerView](
    LISTENER,
    "Keeps a listener as its scale set's spec says, and closes its session before it goes.",
    *children.arrival(is_still_needed, create),
    Phase(
        P.ACTIVE,
        "It exists, running or stopped, and nothing about it is to be changed.",
        VANISHED,
        go(P.EVICTING, when=(has_arc_listener_pod, deletion_requested)),
        go(P.DRAINING, when=deletion_requested),
        go(P.EVICTING, when=(has_arc_listener_pod, set_is_active)),
        go(P.DELETING, when=is_unwanted),
        at(children.next_claim, go=P.CLAIMING, when=(set_is_active, lacks_finalizer)),
        at(children.next_update, go=P.UPDATING, when=(set_is_active, needs_update)),
        waits_for="an edit or a deletion",
    ),
    children.amending(
        P.EVICTING, "The pod that ARC ran for it is deleted, with its parts.", remove_arc_listener_pod
    ),
    children.CLAIMING,
    children.amending(P.UPDATING, "It is patched in place, stopped or started.", update),
    children.DELETING,
    Phase(
        P.DRAINING,
        "Its session is being closed, so that two never take jobs at once.",
        VANISHED,
        go(P.RELEASING, unless=session_is_still_open),
        waits_for="the session to close, which has a deadline of its own",
    ),
    *children.DEPARTURE,
    awaiting=awaiting_answer,
    deletion=(deletion_requested,),
)
