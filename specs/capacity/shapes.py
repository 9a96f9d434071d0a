"""Which shape of `arcfold/fallback` new runners get. A runner's own table rules a shape out."""

from events.commands import RecordEvent
from events.notes import DismissRunners, PlanRunners, ResetShapes, TryFirstShape
from specs.capacity.counts import Tag
from specs.capacity.phases import SHAPES
from specs.capacity.phases import ShapePhase as P
from specs.capacity.scaling import has_shortfall, launching_is_allowed, new_names, trial_length
from specs.fold.calls import Effects
from specs.fold.views import View, present
from specs.runner.queries import started_at
from specs.runner_set.queries import current_shape, shapes_key
from specs.status.diagnosis import sentences
from statemachine import Machine, Phase, after, go

# A try for a node makes one runner wait; a quota answers at once.
WAITS_BETWEEN_TRIES = 5
QUOTA_RETRY_S = 30.0


def shapes_were_edited(v: View) -> bool:
    return v.state.shapes is not None and v.state.shapes.design != shapes_key(v.state)


def first_shape_is_out(v: View) -> bool:
    return current_shape(v.state) > 0


def trial_has_a_node(v: View) -> bool:
    trial = v.state.runners.get(present(v.state.shapes).trial)
    return trial is not None and trial.scheduled_at > 0


def trial_goes_on(v: View) -> bool:
    return present(v.state.shapes).trial in v.counts.members(Tag.PENDING)


def retry_interval(v: View) -> float:
    interval = WAITS_BETWEEN_TRIES * v.deadlines.fallback_after
    return min(interval, QUOTA_RETRY_S) if present(v.state.shapes).by_quota else interval


def forget_shapes(v: View) -> Effects:
    yield ResetShapes()


def announce_fallback(v: View) -> Effects:
    message = (
        f"New runners get shape {current_shape(v.state)} of arcfold/fallback: {present(v.state.shapes).why}"
    )
    yield RecordEvent(v.set_ref, "FallbackInUse", sentences(message))


def make_room_for_a_trial(v: View) -> Effects:
    """If the last shape is out too, no runner would be launched. Those between get another turn as well."""
    runners, overdue_if_before = v.state.runners, v.now - v.deadlines.fallback_after
    late = (
        name for name in v.counts.members(Tag.UNSCHEDULABLE) if started_at(runners[name]) <= overdue_if_before
    )
    if waiting := sorted((*v.counts.members(Tag.QUOTA), *late)):
        yield DismissRunners((waiting[0],), "the first shape is tried again")
        yield ResetShapes(keep_first=True)


def launch_trial(v: View) -> Effects:
    [name] = new_names(v, 1)
    yield PlanRunners((name,), trial_s=trial_length(v))
    yield TryFirstShape(name)


def return_to_first_shape(v: View) -> Effects:
    yield ResetShapes(keep_refusals=True)
    yield RecordEvent(v.set_ref, "FallbackEnded", "New runners get the template's own shape again.", False)


_EDITED = go(P.FIRST, when=shapes_were_edited, do=forget_shapes)

SHAPE_MACHINE = Machine[View](
    SHAPES,
    "Gives new runners a fallback shape while the template's own finds no room, and tries that now and then.",
    Phase(
        P.FIRST,
        "Runners are built from the template as it is.",
        _EDITED,
        go(P.FALLEN_BACK, when=first_shape_is_out, do=announce_fallback),
        waits_for="a pod that finds no room",
    ),
    Phase(
        P.FALLEN_BACK,
        "New runners get the first shape that is not ruled out.",
        _EDITED,
        go(P.FIRST, unless=first_shape_is_out),
        after(retry_interval, go=P.DUE, do=make_room_for_a_trial),
    ),
    Phase(
        P.DUE,
        "The next runner tries the first shape.",
        _EDITED,
        go(P.TRYING, when=(has_shortfall, launching_is_allowed), do=launch_trial),
        waits_for="demand",
    ),
    Phase(
        P.TRYING,
        "One runner has the first shape.",
        _EDITED,
        go(P.FIRST, when=trial_has_a_node, do=return_to_first_shape),
        go(P.FALLEN_BACK, unless=trial_goes_on),
        waits_for="that runner, which has the deadlines of any other",
    ),
)
