"""The life of an AutoscalingRunnerSet, from its finalizer to the last step of its teardown."""

from events import commands as c
from events.notes import PlanListener, PlanRunnerSet
from events.objects import Kind, Ref
from specs.capacity.counts import Tag
from specs.fold.calls import (
    Effects,
    awaiting_answer,
    credentials_given_up,
    release_of,
    retry_time,
    right_is_missing,
    set_has_finalizer,
    set_is_deleted,
    succeeded,
)
from specs.fold.views import View, present
from specs.kube import chart, names
from specs.listener.phases import LISTENER, SESSION, SessionPhase
from specs.listener.queries import live_listeners
from specs.scale_set.chart_objects import report_left_behind
from specs.scale_set.desired import has_drifted
from specs.scale_set.options import settings_of
from specs.scale_set.phases import ADMISSION, REGISTRATION, SET, AdmissionPhase, ChildPhase, RegistrationPhase
from specs.scale_set.phases import SetPhase as P
from specs.scale_set.queries import scale_set_id
from specs.scale_set.registration import (
    credentials_are_known,
    delete_scale_set,
    drop_record,
    id_is_recorded,
    own_session_has_lapsed,
    report_left_in_use,
    report_orphan,
    scale_set_is_in_use,
)
from specs.scale_set.repeats import repeat_time
from statemachine import Machine, Phase, at, go, stay


def version_requires_deletion(v: View) -> bool:
    unsupported = v.state.phase(ADMISSION) == AdmissionPhase.UNSUPPORTED
    return unsupported and settings_of(v.state).delete_on_version_mismatch


def is_parked(v: View) -> bool:
    return v.plan.parked


def runner_set_is_missing(v: View) -> bool:
    planned = any(record.object is None for record in v.state.runner_sets.values())
    if not v.plan.runner_set or v.picture.current or planned:
        return False
    # Wait for the old runner set to free its name, unless a job or a refusal may keep it for long.
    is_kept = v.counts.count(Tag.HAS_JOB) + v.counts.count(Tag.CALL_FAILING) > 0
    return v.state.name not in v.state.runner_sets or is_kept


def listener_is_missing(v: View) -> bool:
    confirmed = v.state.registration.confirmed_id == scale_set_id(v.state)
    return v.plan.may_listen and confirmed and not v.state.listeners


def parked_listener_is_renamed(v: View) -> bool:
    wanted = v.plan.listener
    return wanted is not None and wanted.name not in v.state.listeners and bool(live_listeners(v.state))


def is_up_to_date(v: View) -> bool:
    state, wanted = v.state, v.plan.listener
    if state.phase(ADMISSION) != AdmissionPhase.ACCEPTED or not wanted or not v.plan.may_listen:
        return False
    listener = state.listeners[wanted.name].object if list(state.listeners) == [wanted.name] else None
    at_rest = state.phase(LISTENER, wanted.name) == ChildPhase.ACTIVE
    return (
        listener is not None and at_rest and not listener.stopped and not has_drifted(state, listener, wanted)
    )


def has_listeners(v: View) -> bool:
    return bool(v.state.listeners)


def has_runner_sets(v: View) -> bool:
    known = [record.object for record in v.state.runner_sets.values()]
    return any(each is None or each.owner_uid in (v.set.uid, "") for each in known)


def has_live_runners(v: View) -> bool:
    """A restored one has no runner set, and only its set can ask GitHub whether its job has ended."""
    return v.counts.count(Tag.SLOT) > 0


def session_and_registration_are_idle(v: View) -> bool:
    """No session is open, and no call is out whose answer would have to be recorded."""
    at_rest = (RegistrationPhase.REGISTERED, RegistrationPhase.UNREGISTERED, "")
    return v.state.phase(SESSION) == SessionPhase.CLOSED and v.state.phase(REGISTRATION) in at_rest


def next_claim(v: View) -> float:
    return repeat_time(v.state, c.AddFinalizer, Kind.SET)


def next_runner_set(v: View) -> float:
    return repeat_time(v.state, c.Create, Kind.RUNNER_SET)


def next_listener(v: View) -> float:
    return repeat_time(v.state, c.Create, Kind.LISTENER)


def rights_given_up(v: View) -> float:
    return v.track.failing_since + v.deadlines.credentials_patience


def add_finalizer(v: View) -> Effects:
    yield c.AddFinalizer(v.set.ref, names.SET_FINALIZER)


def delete_set(v: View) -> Effects:
    yield c.Delete(v.set.ref)


def plan_runner_set(v: View) -> Effects:
    state = v.state
    other_name = names.generated_name(f"{state.name}-", f"{state.epoch}/{state.names_made}")
    yield PlanRunnerSet(other_name if state.name in state.runner_sets else state.name)


def plan_listener(v: View) -> Effects:
    yield PlanListener(present(v.plan.listener).name)


def look_for_children(v: View) -> Effects:
    state, spec = v.state, (v.state.accepted or v.set).spec
    listener = names.listener_name(state.namespace, state.name, spec.group, spec.access.url)
    yield c.Look(
        (
            Ref(Kind.LISTENER.value, settings_of(state).namespace, listener),
            Ref(Kind.RUNNER_SET.value, state.namespace, state.name),
        )
    )


def release_chart_objects(v: View) -> Effects:
    yield c.ReleaseChartObjects(chart.named_by(v.set), names.CHART_FINALIZER, v.set.ref)


def release(v: View) -> Effects:
    yield release_of(v.set, (names.SET_FINALIZER,))


_ALWAYS = (
    go(P.REMOVING_LISTENERS, when=(set_is_deleted, set_has_finalizer)),
    go(P.RELEASED, when=set_is_deleted),
    go(P.DISCARDING, when=(version_requires_deletion, set_has_finalizer)),
    at(next_claim, go=P.CLAIMING, unless=set_has_finalizer),
)

SET_MACHINE = Machine[View](
    SET,
    "Claims a scale set, plans its children, and takes it down in an order that loses no job.",
    Phase(
        P.PENDING,
        "It is being set up or changed.",
        *_ALWAYS,
        go(P.OUTDATED, when=is_parked),
        at(next_runner_set, when=runner_set_is_missing, do=plan_runner_set),
        at(next_listener, when=listener_is_missing, do=plan_listener),
        go(P.RUNNING, when=is_up_to_date),
        waits_for="its spec, registration, runner set and listener; Ready says which",
    ),
    Phase(
        P.CLAIMING,
        "It gets our finalizer before anything is created for it.",
        go(P.PENDING, when=succeeded),
        go(P.PENDING, when=set_is_deleted),
        at(retry_time, go=P.CLAIMING),
        call=add_finalizer,
    ),
    Phase(
        P.RUNNING,
        "All of its current generation is in place.",
        *_ALWAYS,
        go(P.OUTDATED, when=is_parked),
        go(P.PENDING, unless=is_up_to_date),
        waits_for="an edit or a deletion",
    ),
    Phase(
        P.OUTDATED,
        "GitHub refused its runners as too old, so it is parked.",
        *_ALWAYS,
        go(P.PENDING, unless=is_parked),
        stay(when=parked_listener_is_renamed, do=plan_listener),
        waits_for="a new runner spec, or a probe that stays up; Ready says RunnerOutdated",
    ),
    Phase(
        P.DISCARDING,
        "Its chart version is not served, and the controller is set to delete such sets.",
        go(P.PENDING, when=succeeded),
        go(P.PENDING, unless=version_requires_deletion),
        at(retry_time, go=P.DISCARDING),
        call=delete_set,
    ),
    Phase(
        P.REMOVING_LISTENERS,
        "Its listeners go first, so that no more jobs come.",
        go(P.REMOVING_RUNNERS, unless=has_listeners),
        waits_for="its listeners to go; Ready says Deleting",
    ),
    Phase(
        P.REMOVING_RUNNERS,
        "Its runner sets drain.",
        go(P.VERIFYING, when=session_and_registration_are_idle, unless=(has_runner_sets, has_live_runners)),
        waits_for="its running jobs; Ready says Deleting",
    ),
    Phase(
        P.VERIFYING,
        "Its children are read directly, in case a watch lags.",
        go(P.REMOVING_LISTENERS, when=has_listeners),
        go(P.REMOVING_RUNNERS, when=has_runner_sets),
        go(P.RELEASING_CHART, when=succeeded, unless=id_is_recorded),
        go(P.UNREGISTERING, when=(succeeded, credentials_are_known)),
        go(P.FORGETTING, when=succeeded, do=report_orphan),
        at(retry_time, go=P.VERIFYING),
        call=look_for_children,
    ),
    Phase(
        P.UNREGISTERING,
        "The scale set is deleted at GitHub, unless another client uses it.",
        go(P.FORGETTING, when=succeeded),
        go(P.RELEASING_CHART, unless=id_is_recorded),
        at(own_session_has_lapsed, go=P.FORGETTING, when=scale_set_is_in_use, do=report_left_in_use),
        at(credentials_given_up, go=P.FORGETTING, do=report_orphan),
        at(retry_time, go=P.UNREGISTERING, when=credentials_are_known),
        call=delete_scale_set,
    ),
    Phase(
        P.FORGETTING,
        "The id is taken off the set.",
        go(P.RELEASING_CHART, when=succeeded),
        at(retry_time, go=P.FORGETTING),
        call=drop_record,
    ),
    Phase(
        P.RELEASING_CHART,
        "The chart's Secret, accounts and roles lose their finalizer, as far as our rights reach.",
        go(P.RELEASING, when=succeeded),
        at(rights_given_up, go=P.RELEASING, when=right_is_missing, do=report_left_behind),
        at(retry_time, go=P.RELEASING_CHART),
        call=release_chart_objects,
    ),
    Phase(
        P.RELEASING,
        "Our own finalizer is taken off.",
        go(P.RELEASED, when=succeeded),
        at(retry_time, go=P.RELEASING),
        call=release,
    ),
    Phase(P.RELEASED, "It is being deleted, and nothing of ours holds it.", final=True),
    awaiting=awaiting_answer,
    deletion=(set_is_deleted,),
)
