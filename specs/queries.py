"""Questions about a scale set as a whole, which several machines and the diagnoses share."""

from functools import lru_cache
from typing import NamedTuple

import msgspec

from events.access import Access
from events.jobs import Statistics
from events.objects import ListenerObject, RunnerSetObject
from events.settings import DEFAULT_SETTINGS, MAY_BE_ZERO, Deadlines, Settings, parse_duration
from specs import names
from specs.phases import M, RegistrationPhase
from specs.schedule import parse_schedule
from specs.state import Runner, State

LATE_REGISTRATION_S = 10.0

_SWITCH_WORDS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_DEADLINE_OF = {names.OURS + field.replace("_", "-"): field for field in Deadlines.__struct_fields__}


class Context(NamedTuple):
    """All that a runner's guards know of their set. When it changes, every runner is looked at again."""

    runner_set_uid: str
    revision: int
    url: str
    scale_set_id: int
    parked: bool
    moving: bool  # to another URL
    leaving: bool  # the credentials may never come back
    deadlines: Deadlines
    protected: bool  # against node drains
    retry_at: float
    marks_retry_at: float


def context_of(state: State) -> Context:
    current = current_runner_set(state)
    moving = url_is_changing(state)
    return Context(
        current.uid if current else "",
        current.revision if current else 0,
        current.spec.access.url if current else registered_url(state),
        current.spec.scale_set_id if current else scale_set_id(state),
        is_outdated(state),
        moving,
        moving or not state.set or state.set.deleting,
        deadlines_of(state)[0],
        switch(state, names.DRAIN_PROTECTION) is not False,
        state.retry_at,
        state.marks_retry_at,
    )


def settings_of(state: State) -> Settings:
    return state.settings or DEFAULT_SETTINGS


def annotation(state: State, key: str) -> str:
    return state.set.meta.annotations.get(key, "") if state.set else ""


def deadlines_of(state: State) -> tuple[Deadlines, str]:
    """The deadlines in force, and what is wrong with any annotation that sets one."""
    annotations = state.set.meta.annotations if state.set else {}
    overrides = tuple((key, value) for key, value in annotations.items() if key in _DEADLINE_OF)
    defaults = settings_of(state).deadlines
    return _overridden(defaults, overrides) if overrides else (defaults, "")


@lru_cache(maxsize=1024)
def _overridden(defaults: Deadlines, overrides: tuple[tuple[str, str], ...]) -> tuple[Deadlines, str]:
    values, problems = {}, []
    for key, text in sorted(overrides):
        field = _DEADLINE_OF[key]
        try:
            values[field] = parse_duration(text, may_be_zero=field in MAY_BE_ZERO)
        except ValueError as error:
            problems.append(f"annotation {key}: {error}")
    return msgspec.structs.replace(defaults, **values), "; ".join(problems)


def bounds(state: State) -> tuple[int, int]:
    """Those in force: the schedule's where it gives one, else the spec's."""
    if not state.accepted:
        return 0, 0
    spec, schedule = state.accepted.spec, state.schedule
    maximum = next(each for each in (schedule.maximum, spec.max_runners, names.UNBOUNDED) if each is not None)
    return min(spec.min_runners if schedule.minimum is None else schedule.minimum, maximum), maximum


def switch(state: State, key: str) -> bool | None:
    """None for an annotation that is absent, or says neither yes nor no."""
    return _SWITCH_WORDS.get(annotation(state, key).strip().lower())


def is_paused(state: State) -> bool:
    return switch(state, names.PAUSED) is True


def annotation_problems(state: State) -> str:
    problems = [deadlines_of(state)[1]]
    if fault := parse_schedule(annotation(state, names.SCHEDULE))[1]:
        problems.append(f"annotation {names.SCHEDULE}: {fault}")
    for key in (names.PAUSED, names.READY_WHEN_PAUSED, names.DRAIN_PROTECTION):
        if annotation(state, key).strip() and switch(state, key) is None:
            problems.append(f"annotation {key}: {annotation(state, key)[:40]!r} is neither true nor false")
    return "; ".join(filter(None, problems))


def is_claimed(state: State) -> bool:
    return state.set is not None and names.SET_FINALIZER in state.set.finalizers


def is_active(state: State) -> bool:
    """Things may be created for the set."""
    return bool(state.set and not state.set.deleting and state.accepted and is_claimed(state))


def current_runner_set(state: State) -> RunnerSetObject | None:
    """The newest of those that the set owns and that are not being deleted."""
    newest = None
    for record in state.runner_sets.values():
        each = record.object
        if not each or record.vanished or each.deleting or not state.set or each.owner_uid != state.set.uid:
            continue
        if not newest or (each.created_at, each.name) > (newest.created_at, newest.name):
            newest = each
    return newest


def lost_its_set(runner_set: RunnerSetObject) -> bool:
    """Its set is being deleted in the foreground, or is gone. Only the anchor keeps it."""
    return bool(runner_set.anchored) and not runner_set.owner_uid


def live_listeners(state: State) -> list[ListenerObject]:
    found = [each.object for each in state.listeners.values() if each.object and not each.vanished]
    return sorted((each for each in found if not each.deleting), key=lambda each: each.name)


def session_id_is_known(state: State) -> bool:
    """A failure alone does not say whether a session from before this epoch is still open."""
    session = state.session
    return session is not None and bool(session.id or session.opened_at or not session.failure)


def runner_design(state: State) -> str:
    """Equal for runners that are built alike."""
    current = current_runner_set(state)
    if not current:
        return ""
    meta = msgspec.json.encode(current.runner_meta, order="sorted").decode()
    return f"{current.uid}/{current.revision}/{meta}"


def is_outdated(state: State) -> bool:
    """GitHub refused a runner of the current revision. The status keeps that across a loss of the log."""
    current = current_runner_set(state)
    if not current:
        return False
    applied = current.status.get("appliedActionableRevision", 0)
    recorded = current.status.get("phase") == "Outdated" and applied == current.revision
    return recorded or state.runner_sets[current.name].refused_revision == current.revision


def scale_set_id(state: State) -> int:
    """The recorded id; 0 if there is none that could be real."""
    text = annotation(state, names.SCALE_SET_ID).strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else 0


def registered_url(state: State) -> str:
    """The URL at which the recorded id means something. ARC does not record it, but its children show it."""
    if recorded := annotation(state, names.REGISTERED_URL):
        return recorded
    current = current_runner_set(state)
    for child in (current, *live_listeners(state)):
        if child and child.spec.scale_set_id == scale_set_id(state):
            return child.spec.access.url
    holder = state.accepted or state.set
    return holder.spec.access.url if holder else ""


def url_is_changing(state: State) -> bool:
    if not state.accepted or not scale_set_id(state):
        return False
    return not names.same_url(registered_url(state), state.accepted.spec.access.url)


def is_winding_down(state: State) -> bool:
    """Its registration is to be released, by a deletion or a change of URL."""
    return state.set is not None and (state.set.deleting or url_is_changing(state))


def usable_id(state: State) -> int:
    """The recorded id, unless it belongs to another URL or is being replaced."""
    replaced = state.phase(M.REGISTRATION) == RegistrationPhase.REGISTERING
    return 0 if replaced or url_is_changing(state) else scale_set_id(state)


def access_for(state: State, url: str) -> Access | None:
    """The newest credentials that were given for this URL; those of another URL are never sent to it."""
    given = [holder.spec.access for holder in (state.accepted, state.set) if holder]
    return next(
        (each for each in (*given, *state.known_access.values()) if names.same_url(each.url, url)), None
    )


def landed_by(runner: Runner) -> float:
    """When a registration whose call was cut off has taken effect, if it ever will."""
    unheard_at = runner.registration_unheard_at
    return unheard_at + LATE_REGISTRATION_S if unheard_at else 0.0


def statistics(state: State) -> Statistics | None:
    return state.demand.statistics if state.demand.scale_set_id == usable_id(state) else None
