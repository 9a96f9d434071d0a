"""The runner set and the listener that a set's accepted spec calls for, and how far the real ones are off."""

from typing import NamedTuple

import msgspec

from events.notes import AcceptedSpec
from events.objects import Kind, ListenerObject, ListenerSpec, Meta, RunnerSetObject, RunnerSpec
from specs.fold.state import State
from specs.kube import metadata, names
from specs.kube.parse import digest
from specs.listener.queries import live_listeners
from specs.runner_set.queries import candidate, current_runner_set, is_outdated
from specs.scale_set.options import annotation, bounds
from specs.scale_set.phases import REGISTRATION, RegistrationPhase
from specs.scale_set.queries import is_active, url_is_changing, usable_id

_AT_REST = (RegistrationPhase.REGISTERED, RegistrationPhase.CONFIRMING, RegistrationPhase.LABELLING)


class WantedRunnerSet(NamedTuple):
    spec: RunnerSpec
    runner_meta: Meta
    meta: Meta


class WantedListener(NamedTuple):
    name: str
    spec: ListenerSpec
    meta: Meta


class Plan(NamedTuple):
    """None for a child means that the set cannot say yet what it should be."""

    runner_set: WantedRunnerSet | None = None
    listener: WantedListener | None = None
    needs_revision: bool = False
    runner_set_in_step: bool = False
    parked: bool = False  # outdated, with no new template to try
    may_listen: bool = False  # all that a listener depends on is settled


class Planner:
    """Keeps the last plan, since most events are of runners and jobs, which change nothing that it reads."""

    def __init__(self) -> None:
        self._inputs: tuple[object, ...] = ()
        self._plan = Plan()

    def plan(self, state: State) -> Plan:
        records = (*state.runner_sets.values(), *state.listeners.values(), state.rollout)
        inputs = (
            *(state.set, state.accepted, state.settings, state.schedule, state.phase(REGISTRATION)),
            dict(state.rewrites),
            [record and msgspec.structs.astuple(record) for record in records],
        )
        if inputs != self._inputs:
            self._inputs, self._plan = inputs, plan_of(state)
        return self._plan


def plan_of(state: State) -> Plan:
    scale_set_id, current = usable_id(state), current_runner_set(state)
    outdated = is_outdated(state)
    if not state.accepted or not is_active(state) or not scale_set_id:
        return Plan(parked=outdated and not url_is_changing(state))
    accepted = state.accepted
    runner_set = _runner_set(state, accepted, scale_set_id, current)
    if not current:
        return Plan(runner_set)
    retried = state.runner_sets[current.name].probed_revision == current.revision
    overruled = was_accepted(state, runner_set) and runner_set_can_serve(current, runner_set)
    meta_drift = current.runner_meta != runner_set.runner_meta and not overruled
    spec_drift = current.spec != runner_set.spec and not overruled
    own_drift = any(metadata.changes(current.meta, runner_set.meta)) and not overruled
    needs_revision = spec_drift or (outdated and (meta_drift or retried))
    in_step = not (needs_revision or meta_drift or own_drift)
    parked = outdated and not needs_revision
    may_listen = in_step and not parked and state.phase(REGISTRATION) in _AT_REST
    listener = _listener(state, accepted, scale_set_id, current)
    return Plan(runner_set, listener, needs_revision, in_step, parked, may_listen)


def needs_replacing(listener: ListenerObject, wanted: WantedListener) -> bool:
    has, spec = listener.spec, wanted.spec
    identity = (has.scale_set_id, has.access.url, has.access.secret)
    return identity != (spec.scale_set_id, spec.access.url, spec.access.secret)


def has_drifted(state: State, listener: ListenerObject, wanted: WantedListener) -> bool:
    differs = listener.spec != wanted.spec or any(metadata.changes(listener.meta, wanted.meta))
    return differs and (needs_replacing(listener, wanted) or not was_accepted(state, wanted))


def runner_set_can_serve(has: RunnerSetObject, wanted: WantedRunnerSet) -> bool:
    identity = (has.spec.scale_set_id, has.spec.access.url)
    return has.spec.template.has_runner and identity == (wanted.spec.scale_set_id, wanted.spec.access.url)


def was_accepted(state: State, wanted: WantedRunnerSet | WantedListener) -> bool:
    """We have last asked for this, and have accepted what the cluster made of it."""
    accepted = state.rewrites.get(Kind.LISTENER if isinstance(wanted, WantedListener) else Kind.RUNNER_SET)
    return accepted is not None and accepted == digest_of(wanted)


def wanted_digest(plan: Plan, kind: str) -> str:
    wanted = plan.listener if kind == Kind.LISTENER else plan.runner_set
    return digest_of(wanted) if wanted else ""


def digest_of(wanted: WantedRunnerSet | WantedListener) -> str:
    return digest({"wanted": msgspec.to_builtins(wanted)})


def _runner_set(
    state: State, accepted: AcceptedSpec, scale_set_id: int, current: RunnerSetObject | None
) -> WantedRunnerSet:
    spec = accepted.spec
    recorded = {key: annotation(state, key) for key in (names.GROUP_NAME, names.SCALE_SET_NAME)}
    meta = _meta(state, accepted, spec.runner_set_meta, "runner-set", recorded)
    template = current.spec.template if current and candidate(state) else spec.template
    return WantedRunnerSet(
        RunnerSpec(spec.access, scale_set_id, template, spec.secret_meta),
        spec.runner_meta,
        current.meta if current and not accepted.generation else meta,
    )


def _listener(
    state: State, accepted: AcceptedSpec, scale_set_id: int, current: RunnerSetObject
) -> WantedListener:
    spec = accepted.spec
    wanted = ListenerSpec(spec.access, scale_set_id, current.name, *bounds(state), spec.listener_extras)
    # A spec read back from the children knows neither the listener's name nor its metadata.
    if not accepted.generation and (existing := live_listeners(state)):
        return WantedListener(existing[0].name, wanted, existing[0].meta)
    name = names.listener_name(state.namespace, state.name, spec.group, spec.access.url)
    return WantedListener(
        name, wanted, _meta(state, accepted, spec.listener_meta, "runner-scale-set-listener", {})
    )


def _meta(
    state: State, accepted: AcceptedSpec, given: Meta, component: str, annotations: dict[str, str]
) -> Meta:
    inherited = {key: value for key, value in accepted.meta.labels.items() if key not in metadata.URL_LABELS}
    labels = {
        **metadata.inheritable(state, {**given.labels, **inherited}),
        **metadata.own_labels(state, component),
        **metadata.url_labels(accepted.spec.access.url),
    }
    return metadata.managed(labels, {**given.annotations, **annotations})
