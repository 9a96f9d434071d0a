"""The scale set at the Actions service, and the annotations that record it."""

import msgspec

from events import commands as c
from events.failures import MAY_HAVE_TAKEN_EFFECT, REFUSALS, Cause
from events.objects import Kind
from specs.capacity.counts import Tag
from specs.fold.calls import (
    Effects,
    awaiting_answer,
    cause,
    credentials_given_up,
    retry_time,
    set_is_active,
    set_is_deleted,
    spec_was_edited,
    succeeded,
)
from specs.fold.views import View, present
from specs.kube import metadata, names
from specs.listener.phases import SESSION, SessionPhase
from specs.listener.queries import session_is_taken
from specs.scale_set.options import annotation
from specs.scale_set.phases import REGISTRATION
from specs.scale_set.phases import RegistrationPhase as P
from specs.scale_set.queries import access_for, registered_url, scale_set_id, url_is_changing
from specs.scale_set.repeats import repeat_time
from statemachine import Action, Machine, Phase, after, at, go

_EDITS = (c.MoveScaleSet.__name__, c.RenameScaleSet.__name__)


def id_is_recorded(v: View) -> bool:
    return scale_set_id(v.state) > 0


def url_changed(v: View) -> bool:
    return url_is_changing(v.state)


def scale_set_is_gone(v: View) -> bool:
    return cause(v) == Cause.SCALE_SET_GONE


def a_call_was_refused(v: View) -> bool:
    """Also true if a failed move or rename may have taken effect. Checks of a new spec do not count."""
    return any(
        (why in REFUSALS and call != c.CheckAccess.__name__)
        or (why in MAY_HAVE_TAKEN_EFFECT and call in _EDITS)
        for call, why in v.state.registration.failed_calls
    )


def listener_awaits_confirmation(v: View) -> bool:
    unconfirmed = v.state.registration.confirmed_id != scale_set_id(v.state)
    return unconfirmed and not v.state.listeners and v.plan.may_listen


def edit_may_be_partly_applied(v: View) -> bool:
    """An earlier epoch may have moved or renamed the scale set for an edit that was taken back since."""
    spec, observed = v.accepted.spec, v.set.status.get("observedGeneration")
    unsettled = observed is None or observed < v.set.generation - 1  # a backup has no status
    return unsettled and not v.state.registration.found and bool(spec.group or spec.scale_set_name)


def group_differs(v: View) -> bool:
    recorded, wanted = annotation(v.state, names.GROUP_NAME), v.accepted.spec.group
    return _follows_spec(v) and (not recorded or wanted.lower() not in ("", recorded.lower()))


def name_differs(v: View) -> bool:
    recorded, wanted = annotation(v.state, names.SCALE_SET_NAME), v.accepted.spec.scale_set_name
    return _follows_spec(v) and wanted.lower() not in ("", recorded.lower())


def has_the_session(v: View) -> bool:
    """Only that shows that no other client uses the scale set."""
    return v.state.phase(SESSION) == SessionPhase.LISTENING


def edit_would_affect_another_client(v: View) -> bool:
    session = v.state.session
    shared = (
        session is not None and session.scale_set_id == scale_set_id(v.state) and session_is_taken(v.state)
    )
    return shared and (group_differs(v) or name_differs(v))


def scale_set_is_in_use(v: View) -> bool:
    return cause(v) == Cause.SESSION_CONFLICT


def own_session_has_lapsed(v: View) -> float:
    """One of ours can be in the way only if no listener has reported, or an earlier attempt left one."""
    is_possible = v.state.session is None or v.track.failures > 1
    return v.track.failing_since + (v.deadlines.conflict_timeout if is_possible else 0.0)


def record_is_incomplete(v: View) -> bool:
    """The set's annotations lack the registered URL, or differ from the spec's extra labels."""
    unlabelled = annotation(v.state, names.REGISTERED_LABELS) != _as_text(_extra_labels(v))
    unmarked = not annotation(v.state, names.REGISTERED_URL) or bool(_url_label_changes(v))
    return v.accepted.generation > 0 and (unlabelled or unmarked)


def record_is_outdated(v: View) -> bool:
    """A move or a rename can take effect although it was reported to have failed."""
    found = present(v.state.registration.found)
    pairs = ((names.SCALE_SET_NAME, found.name), (names.GROUP_NAME, found.group))
    return any(annotation(v.state, key).lower() not in ("", value.lower()) for key, value in pairs)


def labels_were_ignored(v: View) -> bool:
    return succeeded(v) and not _labels_match(v)


def old_url_is_drained(v: View) -> bool:
    closed = v.state.phase(SESSION) == SessionPhase.CLOSED
    return closed and not v.state.listeners and not v.counts.count(Tag.PRESENT)


def credentials_are_known(v: View) -> bool:
    return access_for(v.state, registered_url(v.state)) is not None


def next_record(v: View) -> float:
    return repeat_time(v.state, c.Update, Kind.SET)


def credentials_patience(v: View) -> float:
    return v.deadlines.credentials_patience


def register(v: View) -> Effects:
    spec = v.accepted.spec
    yield c.RegisterScaleSet(spec.access, spec.scale_set_name or v.state.name, spec.group, _extra_labels(v))


def confirm(v: View) -> Effects:
    yield c.GetScaleSet(v.accepted.spec.access, scale_set_id(v.state))


def move(v: View) -> Effects:
    yield c.MoveScaleSet(v.accepted.spec.access, scale_set_id(v.state), v.accepted.spec.group)


def rename(v: View) -> Effects:
    yield c.RenameScaleSet(v.accepted.spec.access, scale_set_id(v.state), v.accepted.spec.scale_set_name)


def patch_labels(v: View) -> Effects:
    yield c.LabelScaleSet(v.accepted.spec.access, scale_set_id(v.state), _extra_labels(v))


def record_registration(v: View) -> Effects:
    registration = v.state.registration
    found, tried = present(registration.found), registration.labels_tried
    compared = _extra_labels(v) if _labels_match(v) else tried
    wanted = {
        names.SCALE_SET_ID: str(found.id),
        names.SCALE_SET_NAME: found.name,
        names.GROUP_NAME: found.group,
        names.REGISTERED_URL: registration.found_at_url,
        names.REGISTERED_LABELS: None if compared is None else _as_text(compared),
        names.IGNORED_LABELS: None if tried is None or _labels_match(v) else _as_text(found.labels),
    }
    if tried is not None:
        # A label patch must not hide a move or a rename that is still to be made.
        kept = (names.SCALE_SET_NAME, names.GROUP_NAME)
        wanted = {
            key: value for key, value in wanted.items() if key not in kept or not annotation(v.state, key)
        }
    yield c.Update(v.set.ref, _url_label_changes(v), metadata.differences(v.set.meta.annotations, wanted))


def warn_of_ignored_labels(v: View) -> Effects:
    has = _as_text(present(v.state.registration.found).labels)
    yield c.RecordEvent(v.set.ref, "LabelsIgnored", ignored_labels_advice(_as_text(_extra_labels(v)), has))


def delete_scale_set(v: View) -> Effects:
    access = present(access_for(v.state, registered_url(v.state)))
    session, binding = v.state.session, annotation(v.state, names.MANAGER_BINDING)
    own = (session.id or session.left_open) if session else v.state.recorded_session
    yield c.DeleteScaleSet(access, scale_set_id(v.state), binding, own)


def report_left_in_use(v: View) -> Effects:
    message = (
        f"Scale set {scale_set_id(v.state)} of {v.state.namespace}/{v.state.name} is left as it is at "
        f"{registered_url(v.state)}: another client holds its session."
    )
    yield c.RecordEvent(v.set.ref, "ScaleSetInUse", message, warning=False)


def report_orphan(v: View) -> Effects:
    why = v.track.failure.message if v.track.failure else "no credentials for that URL are left"
    yield c.RecordEvent(
        v.set.ref,
        "ScaleSetOrphaned",
        f"Scale set {scale_set_id(v.state)} of {v.state.namespace}/{v.state.name} stays registered at "
        f"{registered_url(v.state)}: {why}. Remove it in GitHub's runner settings, or leave it: GitHub "
        "deletes a scale set after 7 days without a connection.",
    )


def drop_record(v: View) -> Effects:
    keys = (names.SCALE_SET_ID, names.REGISTERED_URL, names.REGISTERED_LABELS, names.IGNORED_LABELS)
    yield c.Update(v.set.ref, annotations=dict.fromkeys(keys))


def ignored_labels_advice(wanted: str, has: str) -> str:
    return (
        f"GitHub kept the scale set's extra labels at {has} instead of {wanted}, so jobs that ask for the "
        "missing ones will wait. Delete the scale set in GitHub's runner settings, and it is registered "
        "again with them. GitHub Enterprise Server needs 3.18 or later, with custom labels turned on."
    )


def _follows_spec(v: View) -> bool:
    """A parked set, or one that serves a spec read back from its children, stays where it is."""
    return v.accepted.generation > 0 and not v.plan.parked


def _extra_labels(v: View) -> tuple[str, ...]:
    spec = v.accepted.spec
    name = spec.scale_set_name or annotation(v.state, names.SCALE_SET_NAME) or v.state.name
    unique: dict[str, str] = {}
    for label in spec.scale_set_labels:
        if label and label.lower() != name.lower():
            unique.setdefault(label.lower(), label)
    return tuple(unique.values())


def _labels_match(v: View) -> bool:
    found = present(v.state.registration.found)
    return {label.lower() for label in found.labels} == {label.lower() for label in _extra_labels(v)}


def _url_label_changes(v: View) -> metadata.Changes:
    wanted = {**dict.fromkeys(metadata.URL_LABELS), **metadata.url_labels(v.accepted.spec.access.url)}
    return metadata.differences(v.set.meta.labels, wanted)


def _as_text(labels: tuple[str, ...]) -> str:
    return msgspec.json.encode(sorted(labels)).decode()


def _amending(name: P, doc: str, call: Action[View]) -> Phase[View]:
    return Phase(
        name,
        doc,
        go(P.RECORDING, when=succeeded),
        *_GIVE_WAY,
        _AWAIT_SESSION,
        at(retry_time, go=name),
        call=call,
    )


_GIVE_WAY = (
    go(P.REGISTERED, unless=set_is_active),
    go(P.REGISTERED, when=spec_was_edited),
    go(P.REGISTERED, unless=id_is_recorded),
    go(P.REGISTERING, when=scale_set_is_gone),
)
_AWAIT_SESSION = go(P.REGISTERED, unless=has_the_session)

REGISTRATION_MACHINE = Machine[View](
    REGISTRATION,
    "Registers the scale set at GitHub, keeps it as the spec says, and registers it again if it is lost.",
    Phase(
        P.UNREGISTERED,
        "No id is recorded.",
        go(P.REGISTERED, when=id_is_recorded),
        at(next_record, go=P.REGISTERING, when=set_is_active),
        waits_for="an accepted spec and the finalizer",
    ),
    Phase(
        P.REGISTERING,
        "A namesake in the group is adopted, or a scale set is created.",
        go(P.RECORDING, when=succeeded),
        go(P.UNREGISTERED, when=set_is_deleted),
        go(P.UNREGISTERED, when=spec_was_edited),
        at(retry_time, go=P.REGISTERING),
        call=register,
    ),
    Phase(
        P.RECORDING,
        "What GitHub answered is written to the set's annotations and labels.",
        go(P.REGISTERED, when=succeeded),
        at(retry_time, go=P.RECORDING),
        call=record_registration,
    ),
    Phase(
        P.REGISTERED,
        "The recorded id is in use.",
        go(P.UNREGISTERED, unless=id_is_recorded),
        go(P.DRAINING, when=(set_is_active, url_changed)),
        go(P.CONFIRMING, when=(set_is_active, a_call_was_refused)),
        at(next_record, go=P.MOVING, when=(set_is_active, group_differs, has_the_session)),
        at(next_record, go=P.RENAMING, when=(set_is_active, name_differs, has_the_session)),
        at(next_record, go=P.LABELLING, when=(set_is_active, record_is_incomplete, has_the_session)),
        at(
            next_record,
            go=P.FORGETTING,
            when=(set_is_active, edit_would_affect_another_client),
            do=report_left_in_use,
        ),
        go(P.CONFIRMING, when=listener_awaits_confirmation),
        go(P.CONFIRMING, when=(set_is_active, edit_may_be_partly_applied)),
        waits_for="an edit, or a call that GitHub refuses",
    ),
    Phase(
        P.CONFIRMING,
        "GitHub is asked whether the id still exists; only its own 404 counts as no.",
        go(P.RECORDING, when=(succeeded, record_is_outdated)),
        go(P.REGISTERED, when=succeeded),
        *_GIVE_WAY,
        at(retry_time, go=P.CONFIRMING),
        call=confirm,
    ),
    _amending(P.MOVING, "The scale set moves to another runner group.", move),
    _amending(P.RENAMING, "The scale set gets another name.", rename),
    Phase(
        P.LABELLING,
        "The extra labels are patched once, and read back.",
        go(P.RECORDING, when=labels_were_ignored, do=warn_of_ignored_labels),
        go(P.RECORDING, when=succeeded),
        *_GIVE_WAY,
        _AWAIT_SESSION,
        at(retry_time, go=P.LABELLING),
        call=patch_labels,
    ),
    Phase(
        P.DRAINING,
        "The URL changed, and the id means nothing at the new one.",
        go(P.REGISTERED, unless=url_changed),
        go(P.REGISTERED, when=set_is_deleted),
        go(P.RELEASING, when=(old_url_is_drained, credentials_are_known)),
        go(P.FORGETTING, when=old_url_is_drained, do=report_orphan),
        waits_for="the jobs of the old URL to finish; Ready says Reconciling",
    ),
    Phase(
        P.RELEASING,
        "The scale set is deleted at the old URL.",
        go(P.FORGETTING, when=succeeded),
        go(P.REGISTERED, unless=url_changed),
        at(own_session_has_lapsed, go=P.FORGETTING, when=scale_set_is_in_use, do=report_left_in_use),
        at(credentials_given_up, go=P.FORGETTING, do=report_orphan),
        after(credentials_patience, go=P.FORGETTING, unless=scale_set_is_in_use, do=report_orphan),
        at(retry_time, go=P.RELEASING),
        call=delete_scale_set,
    ),
    Phase(
        P.FORGETTING,
        "The id is taken off the set, which then registers under its spec's URL, group and name.",
        go(P.UNREGISTERED, when=succeeded),
        at(retry_time, go=P.FORGETTING),
        call=drop_record,
    ),
    awaiting=awaiting_answer,
)
