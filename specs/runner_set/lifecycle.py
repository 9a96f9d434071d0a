"""The life of an EphemeralRunnerSet. How many runners it has is the business of `scaling` and `health`."""

from events import commands as c
from specs.capacity.counts import Tag
from specs.fold.calls import Effects, awaiting_answer, retry_time, succeeded
from specs.fold.views import RunnerSetView, present
from specs.kube import build, metadata, names
from specs.runner_set.phases import RUNNER_SET
from specs.scale_set import children
from specs.scale_set.children import VANISHED, deletion_requested, lacks_finalizer
from specs.scale_set.phases import SET, SetPhase
from specs.scale_set.phases import ChildPhase as P
from statemachine import Machine, Phase, at, go


def is_still_needed(v: RunnerSetView) -> bool:
    return v.plan.runner_set is not None and v.picture.current is None


def is_superseded(v: RunnerSetView) -> bool:
    """A runner set that another set owns is left to the garbage collector."""
    current, owner = v.picture.current, v.state.set
    if not owner or v.object.owner_uid != owner.uid:
        return False
    return v.state.phase(SET) == SetPhase.REMOVING_RUNNERS or (current is not None and not is_current(v))


def is_orphaned(v: RunnerSetView) -> bool:
    """A restore leaves it without owners; its set's deletion in the foreground, with the anchor alone."""
    return not v.object.owner_uid and (v.state.set is not None or bool(v.object.anchored))


def is_current(v: RunnerSetView) -> bool:
    return v.picture.current is not None and v.picture.current.name == v.subject


def has_drifted(v: RunnerSetView) -> bool:
    return v.plan.runner_set is not None and not v.plan.runner_set_in_step


def has_runners(v: RunnerSetView) -> bool:
    return v.counts.count(Tag.PRESENT, v.object.uid) > 0


def create(v: RunnerSetView) -> Effects:
    yield c.Create(build.runner_set_body(v.state, v.set.ref, v.subject, present(v.plan.runner_set)))


def update(v: RunnerSetView) -> Effects:
    has, wanted = v.object, present(v.plan.runner_set)
    spec: build.Body = {}
    if has.runner_meta != wanted.runner_meta:
        spec["ephemeralRunnerMetadata"] = build.meta_fields(wanted.runner_meta) or None
    if v.plan.needs_revision:
        spec["ephemeralRunnerSpec"] = build.runner_spec(wanted.spec)
        spec["actionableRevision"] = max(has.revision, has.status.get("appliedActionableRevision", 0)) + 1
    yield c.Update(has.ref, *metadata.changes(has.meta, wanted.meta), spec)


def find_runners(v: RunnerSetView) -> Effects:
    yield c.FindRunners(v.object.ref, f"{names.SET_NAME_LABEL}={metadata.label_value(v.state.name)}")


RUNNER_SET_MACHINE = Machine[RunnerSetView](
    RUNNER_SET,
    "Keeps a runner set as its scale set's spec says, and lets its jobs finish before it goes.",
    *children.arrival(is_still_needed, create),
    Phase(
        P.ACTIVE,
        "It exists, and nothing about it is to be changed.",
        VANISHED,
        go(P.DRAINING, when=deletion_requested),
        at(children.next_claim, go=P.CLAIMING, when=(is_current, lacks_finalizer)),
        go(P.DELETING, when=is_superseded),
        go(P.DELETING, when=is_orphaned),
        at(children.next_update, go=P.UPDATING, when=(is_current, has_drifted)),
        waits_for="an edit or a deletion",
    ),
    children.CLAIMING,
    children.amending(P.UPDATING, "It is patched in place; a new runner spec raises its revision.", update),
    children.DELETING,
    Phase(
        P.DRAINING,
        "Its idle runners are retired, and its busy ones finish.",
        VANISHED,
        go(P.VERIFYING, unless=has_runners),
        waits_for="its running jobs; a set that is being deleted says so in Ready",
    ),
    Phase(
        P.VERIFYING,
        "Its runners are listed directly, in case the watch lags.",
        VANISHED,
        go(P.DRAINING, when=has_runners),
        go(P.RELEASING, when=succeeded),
        at(retry_time, go=P.VERIFYING),
        call=find_runners,
    ),
    *children.DEPARTURE,
    awaiting=awaiting_answer,
    deletion=(deletion_requested,),
)
