"""The settings, annotations and bounds that are in force for a set."""

import difflib
import re
from collections.abc import Mapping
from functools import lru_cache

import msgspec

from events.settings import DEFAULT_SETTINGS, MAY_BE_ZERO, Deadlines, Settings, parse_duration
from specs.fold.state import State
from specs.kube import names
from specs.scale_set.windows import parse_schedule

_SWITCH_WORDS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_DEADLINE_OF = {names.OURS + field.replace("_", "-"): field for field in Deadlines.__struct_fields__}
_SWITCHES = (names.PAUSED, names.READY_WHEN_PAUSED, names.DRAIN_PROTECTION)
_CHOICES = {names.CAPACITY: ("adaptive", "fixed"), names.ROLLOUT: ("immediate", "canary")}
# The form of each, and what to say of a value that has another.
_NUMBERS = {
    names.WARM_WHILE_ACTIVE: (re.compile(r"[0-9]{1,9}"), "no number of runners, such as 8"),
    names.POOL_UNITS: (re.compile(r"[1-9][0-9]{0,8}"), "no number of places from 1 up"),
    names.PRIORITY: (re.compile(r"[-+]?[0-9]{1,9}"), "no whole number, such as 10 or -1"),
}
_SET_BY_USERS = (
    *(*_SWITCHES, *_CHOICES, *_NUMBERS, *_DEADLINE_OF),
    *(names.SCHEDULE, names.RETRY, names.FALLBACK, names.POOL),
)
_KNOWN = frozenset({*_SET_BY_USERS, names.REGISTERED_URL, names.REGISTERED_LABELS, names.IGNORED_LABELS})
MOST_TYPOS = 5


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


def choice(state: State, key: str) -> str:
    """Empty for an annotation that is absent, or names none of its choices."""
    word = annotation(state, key).strip().lower()
    return word if word in _CHOICES[key] else ""


def number(state: State, key: str) -> int | None:
    text = annotation(state, key).strip()
    return int(text) if text and _NUMBERS[key][0].fullmatch(text) else None


def warm_while_active(state: State) -> int:
    return number(state, names.WARM_WHILE_ACTIVE) or 0


def annotation_problems(state: State) -> str:
    problems = [deadlines_of(state)[1]]
    if fault := parse_schedule(annotation(state, names.SCHEDULE))[1]:
        problems.append(f"annotation {names.SCHEDULE}: {fault}")
    if state.set and (fault := state.set.spec.fallback.problem):
        problems.append(f"annotation {names.FALLBACK}: {fault}")
    for shape, fault in sorted(state.shapes.refused.items()) if state.shapes else ():
        problems.append(f"annotation {names.FALLBACK}: entry {shape} gives a pod that is refused: {fault}")
    for key, (_, wanted) in _NUMBERS.items():
        if annotation(state, key).strip() and number(state, key) is None:
            problems.append(f"annotation {key}: {annotation(state, key).strip()[:40]!r} is {wanted}")
    for key, words in _CHOICES.items():
        if annotation(state, key).strip() and not choice(state, key):
            problems.append(
                f"annotation {key}: {annotation(state, key)[:40]!r} is neither {' nor '.join(words)}"
            )
    for key in _SWITCHES:
        if annotation(state, key).strip() and switch(state, key) is None:
            problems.append(f"annotation {key}: {annotation(state, key)[:40]!r} is neither true nor false")
    return "; ".join(filter(None, problems))


def unknown_annotations(annotations: Mapping[str, str]) -> dict[str, str]:
    """What to say of each that looks like one of ours, by key."""
    unknown = (key for key in annotations if key not in _KNOWN and key.lower().startswith(names.OURS[:-1]))
    return {key: _advice_on(key) for key in sorted(unknown)[:MOST_TYPOS]}


@lru_cache(maxsize=1024)
def _advice_on(key: str) -> str:
    known = [each.removeprefix(names.OURS) for each in _SET_BY_USERS]
    [nearest] = difflib.get_close_matches(key.rpartition("/")[2].lower(), known, n=1, cutoff=0)
    return f"The annotation {key} is unknown, and has no effect; the nearest is {names.OURS}{nearest}"
