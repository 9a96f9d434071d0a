"""Lets go of what no teardown will reach: the chart's objects that no set uses, and stray listeners."""

from events import commands as c
from events.notes import ForgetLeftovers
from events.objects import Kind, Ref, RunnerSpec, SetSpec
from specs.capacity.counts import Tag
from specs.fold.calls import Effects, awaiting_answer, retry_time, right_is_missing, succeeded
from specs.fold.views import View, present
from specs.kube import chart
from specs.runner.queries import is_current
from specs.scale_set.phases import LEFTOVERS
from specs.scale_set.phases import LeftoversPhase as P
from statemachine import Machine, Phase, at, go


def has_leftovers(v: View) -> bool:
    return bool(_due(v))


def set_is_gone(v: View) -> bool:
    return v.state.set is None


def release_leftovers(v: View) -> Effects:
    yield c.ReleaseLeftovers(_due(v), v.set_ref)


def forget_leftovers(v: View) -> Effects:
    request = v.track.request
    assert isinstance(request, c.ReleaseLeftovers)
    yield ForgetLeftovers(request.refs)


def report_left_behind(v: View) -> Effects:
    """The failure's words end with the command that finishes the work."""
    yield c.RecordEvent(v.set_ref, "ObjectsLeftBehind", present(v.track.failure).message)


def give_up(v: View) -> Effects:
    yield from report_left_behind(v)
    yield from forget_leftovers(v)


def _due(v: View) -> tuple[Ref, ...]:
    state = v.state
    if not (state.terminating or state.standing or state.disowned):
        return ()
    listeners = [ref for ref in state.terminating if ref.kind == Kind.LISTENER]
    if not state.set or state.set.deleting:
        listeners += state.standing
    of_chart = [ref for ref in (*state.terminating, *state.disowned) if ref.kind != Kind.LISTENER]
    return (*listeners, *chart.in_order_of_release(_unused(v, of_chart)))


def _unused(v: View, refs: list[Ref]) -> list[Ref]:
    state = v.state
    if not state.set:
        # Removing the children takes the credentials, and the manager's rights.
        return [] if v.counts.count(Tag.PRESENT) or state.runner_sets or state.listeners else refs
    if state.set.deleting or not state.accepted:
        return []
    specs: list[SetSpec | RunnerSpec] = [state.accepted.spec]
    specs += [each.object.spec for each in state.runner_sets.values() if each.object]
    unused = [ref for ref in refs if not chart.is_used(ref, state.set, state.templates, specs)]
    if state.order:  # the session must still be closed with the credentials that it has
        unused = [ref for ref in unused if (ref.kind, ref.name) != ("Secret", state.order.access.secret)]
    runners = (state.runners[name] for name in v.counts.members(Tag.PRESENT))
    # A job on a runner of an earlier revision may be using that revision's ServiceAccount.
    return unused if unused and all(is_current(each, v.picture.context) for each in runners) else []


LEFTOVERS_MACHINE = Machine[View](
    LEFTOVERS,
    "Releases the chart's objects that nothing uses any more, and the set's listeners in other namespaces.",
    Phase(
        P.WAITING,
        "Nothing is left over, or a runner or the set may still need it.",
        go(P.RELEASING, when=has_leftovers),
        waits_for="an edit, the end of earlier runners, or the watcher's next sweep",
    ),
    Phase(
        P.RELEASING,
        "They lose their finalizer. What is still there afterwards, a later sweep reports again.",
        go(P.WAITING, when=succeeded, do=forget_leftovers),
        go(P.WAITING, when=right_is_missing, do=give_up),
        go(P.WAITING, when=set_is_gone, do=forget_leftovers),
        at(retry_time, go=P.WAITING),
        call=release_leftovers,
    ),
    awaiting=awaiting_answer,
)
