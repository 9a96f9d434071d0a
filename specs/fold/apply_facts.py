"""Applies a fact to the state. Nothing is decided here: a fact only changes what is known."""

import msgspec

from events import commands as c
from events import facts as f
from events import results as r
from events.failures import Cause, Failure
from events.jobs import Job, JobUpdate, Stage
from events.objects import AnyObject, Kind, PodObject
from events.pools import PoolClaim, PoolGrant, PoolListed
from specs.capacity.demand import has_lapsed_unserved, unserved_since
from specs.fold import apply_pools, inventory
from specs.fold.state import Demand, Runner, Session, State, Track
from specs.runner.phases import RUNNER
from specs.scale_set.repeats import Write, count_write, forget_rewrite

MOST_TRACKED_JOBS = 10_000
MOST_WITHDRAWN_JOBS = 200
MOST_EARLIER_JOBS = 8

_RUNNER_KINDS = (Kind.POD, Kind.RUNNER)


def apply_fact(state: State, event: f.Event, touched: set[str]) -> None:
    """Adds to `touched` the name of each runner that the fact concerns."""
    match event:
        case f.Observed(object=seen):
            inventory.see(state, seen)
            if seen.kind in _RUNNER_KINDS:
                touched.add(seen.name)
        case f.Outcome():
            _outcome(state, event, touched)
        case f.Vanished(ref=ref):
            inventory.lose(state, ref)
            touched.add(ref.name)
        case f.MessageReceived():
            _message(state, event, touched)
        case f.Listed():
            touched.update(inventory.reconcile_list(state, event.kind, event.version, event.uids))
            state.watcher_lost, state.watcher_back_at = False, 0.0
        case f.WatcherLost():
            state.watcher_lost = True
        case f.WatcherBack():
            state.watcher_lost, state.watcher_back_at = False, state.now
        case f.TemplateSeen():
            inventory.store_template(state, event.digest, event.body)
        case f.PictureComplete():
            state.complete = True
        case f.LeftoversSeen():
            state.terminating, state.standing = event.terminating, event.standing
        case f.NodeCordoned():
            for name in state.runners.keys() & event.pods:
                state.runners[name].cordoned = True
                touched.add(name)
        case PoolClaim() | PoolGrant() | PoolListed():
            apply_pools.heard(state, event)
        case f.Configured():
            state.settings, state.fingerprint = event.settings, event.fingerprint
        case f.SessionOpened():
            session = _session(state, event.scale_set_id)
            session.id, session.opened_at, session.left_open = event.session_id, state.now, ""
            if not event.unproven:
                session.failure, session.failing_since = None, 0.0
            demand = _demand(state, event.scale_set_id)
            demand.statistics = event.statistics or demand.statistics
            demand.waiting = demand.waiting or {id: state.now - age for id, age in event.waited_s.items()}
            _count_unnamed(demand, state.now)
        case f.SessionFailed():
            session = _session(state, event.scale_set_id)
            # A conflict has a deadline of its own, so its time is counted apart from that of other failures.
            if not session.failure or _is_conflict(session.failure) != _is_conflict(event.failure):
                session.failing_since = state.now
            session.failure = event.failure
            _note_failed_call(state, event, event.failure)
        case f.SessionRecovered():
            _session(state, event.scale_set_id).failure = None
        case f.SessionClosed():
            session = _session(state, event.scale_set_id)
            session.id, session.left_open = "", event.left_open or session.left_open
            if not state.order:
                state.demand = Demand()


def _is_conflict(failure: Failure) -> bool:
    return failure.cause == Cause.SESSION_CONFLICT


def _session(state: State, scale_set_id: int) -> Session:
    if not state.session or state.session.scale_set_id != scale_set_id:
        state.session = Session(scale_set_id)
    return state.session


def _demand(state: State, scale_set_id: int) -> Demand:
    if state.demand.scale_set_id != scale_set_id:
        state.demand = Demand(scale_set_id)
    return state.demand


def _message(state: State, message: f.MessageReceived, touched: set[str]) -> None:
    demand = _demand(state, message.scale_set_id)
    demand.statistics = message.statistics or demand.statistics
    is_out_of_order = False
    for update in message.jobs:
        state.last_assigned_at = state.now if update.stage == Stage.ASSIGNED else state.last_assigned_at
        if update.stage == Stage.ASSIGNED and len(demand.waiting) < MOST_TRACKED_JOBS:
            since = demand.waiting.setdefault(update.job.id, demand.withdrawn.pop(update.job.id, state.now))
            is_out_of_order |= since < state.now
        elif update.stage in (Stage.STARTED, Stage.COMPLETED):
            assigned_at = demand.waiting.pop(update.job.id, None)
            if not update.runner_name:
                _withdrawal(demand, update.job.id, assigned_at, state.now)
                continue
            if update.stage == Stage.STARTED or assigned_at:
                demand.lapsed = None
            # Before the lists are in, a message can name a runner that is yet to be seen.
            if update.runner_name in state.runners or not state.complete:
                _job_on_runner(inventory.runner_named(state, update.runner_name), update, state.now)
                demand.last_start_at = state.now if update.stage == Stage.STARTED else demand.last_start_at
                touched.add(update.runner_name)
    if is_out_of_order:  # a job that is assigned again is older than those that came meanwhile
        demand.waiting = dict(sorted(demand.waiting.items(), key=lambda each: each[1]))
    _count_unnamed(demand, state.now)


def _withdrawal(demand: Demand, job_id: str, assigned_at: float | None, now: float) -> None:
    demand.last_withdrawal_at = now
    if not assigned_at:
        return
    demand.withdrawn[job_id] = assigned_at
    if len(demand.withdrawn) > MOST_WITHDRAWN_JOBS:
        del demand.withdrawn[next(iter(demand.withdrawn))]
    if has_lapsed_unserved(demand, assigned_at, now):
        demand.lapsed = unserved_since(demand, assigned_at), now


def _count_unnamed(demand: Demand, now: float) -> None:
    counted = demand.statistics
    has_unnamed = counted is not None and counted.assigned - counted.running > len(demand.waiting)
    demand.unnamed_since = (demand.unnamed_since or now) if has_unnamed else 0.0


def _job_on_runner(runner: Runner, update: JobUpdate, now: float) -> None:
    if runner.job and not _is_same_job(runner.job, update.job):
        # The start and the completion of different jobs can come in any order.
        if update.job.id in runner.earlier_jobs:
            return
        is_earlier = update.stage == Stage.COMPLETED and not runner.completed
        earlier = update.job if is_earlier else runner.job
        runner.earlier_jobs = (*runner.earlier_jobs, earlier.id)[-MOST_EARLIER_JOBS:]
        if is_earlier:
            return
        runner.job, runner.job_changed_at = None, now
        runner.completed, runner.result, runner.completed_at = False, "", 0.0
    runner.job, runner.job_heard = runner.job or update.job, True
    runner.runner_id = runner.runner_id or update.runner_id
    if update.stage == Stage.COMPLETED:
        runner.completed, runner.result, runner.completed_at = True, update.result, now


def _is_same_job(one: Job, other: Job) -> bool:
    """A status that ARC wrote may hold only the request's id."""
    return one.id in (other.id, str(other.request_id))


def _outcome(state: State, outcome: f.Outcome, touched: set[str]) -> None:
    for seen in outcome.seen:
        inventory.see(state, _as_found(state, outcome.call, seen), direct=True)
        touched.add(seen.name)
    for ref in outcome.gone:
        inventory.lose(state, ref)
        touched.add(ref.name)
    if outcome.call not in state.calls:
        return
    machine, subject = state.calls.pop(outcome.call)
    track = state.tracks[machine][subject]
    _answer(track, outcome, state.now)
    request, failure = track.request, outcome.failure
    if failure and isinstance(request, c.ServiceCall):
        _note_failed_call(state, request, failure)
    touched.add(subject)
    if isinstance(request, c.Update):
        forget_rewrite(state, request)
    if not failure and isinstance(request, Write):
        count_write(state, request)
    if machine == RUNNER:
        _runner_outcome(state, state.runners[subject], request, outcome.result, failure)
    elif isinstance(outcome.result, r.ScaleSetFound) and isinstance(request, c.ServiceCall):
        registration = state.registration
        registration.found, registration.found_at_url = outcome.result, request.access.url
        registration.confirmed_id, registration.failed_calls = outcome.result.id, []
        if isinstance(request, c.RegisterScaleSet):
            registration.adopted_id = outcome.result.id if outcome.result.adopted else 0
        registration.labels_tried = request.labels if isinstance(request, c.LabelScaleSet) else None
    elif isinstance(outcome.result, r.RunnersChecked):
        for name, standing in outcome.result.standings.items():
            if name in state.runners:
                _standing(state.runners[name], standing, state.now)
                touched.add(name)
    elif isinstance(outcome.result, r.WarningsRead):
        for name, warnings in outcome.result.by_pod.items():
            if runner := state.runners.get(name):
                runner.warnings, runner.warnings_read_at = warnings, state.now
                touched.add(name)
    elif isinstance(request, c.RemoveListenerParts) and not failure:
        state.listeners[subject].evicted = True


def _note_failed_call(state: State, call: object, failure: Failure) -> None:
    entry = type(call).__name__, failure.cause
    if entry not in state.registration.failed_calls:
        state.registration.failed_calls.append(entry)


def _as_found(state: State, call: str, seen: AnyObject) -> AnyObject:
    """The watch brings no pod that has lost its label, which it reports as a deletion, or its owner."""
    if (
        isinstance(seen, PodObject)
        and (seen.uid in state.tombstones or not seen.owner_uid)
        and call in state.calls
    ):
        machine, subject = state.calls[call]
        if isinstance(state.tracks[machine][subject].request, c.Look):
            return msgspec.structs.replace(seen, unwatched=True)
    return seen


def _answer(track: Track, outcome: f.Outcome, now: float) -> None:
    failure = outcome.failure
    if failure and (not track.failure or track.failure.cause != failure.cause):
        track.failing_since = now
    track.call, track.answered_at = "", now
    track.result, track.failure, track.last_failure = outcome.result, failure, failure
    track.failures = track.failures + 1 if failure else 0


def _runner_outcome(
    state: State, runner: Runner, request: c.AnyCall | None, result: r.Result | None, failure: Failure | None
) -> None:
    cause = failure.cause if failure else None
    match request:
        case c.RegisterRunner():
            runner.register_answered_at, runner.register_failure = state.now, None if result else failure
            if isinstance(result, r.RunnerRegistered):
                runner.runner_id = result.runner_id
        case c.CreatePod() if not failure:
            state.pods_accepted += 1
        case c.CreatePod() if failure and cause == Cause.QUOTA_EXCEEDED:
            state.quota_was_hit, state.pods_accepted, runner.over_quota = True, 0, failure.message
        case c.Look():
            runner.pod_was_found = not failure and runner.pod is not None and not runner.pod_gone
        case c.DeregisterRunner():
            answer = result if isinstance(result, r.RunnerDeregistered) else r.RunnerDeregistered()
            runner.deregister_answered_at, runner.deregistered = state.now, None if failure else answer
            if cause == Cause.JOB_STILL_RUNNING:
                runner.reported_busy, runner.removal_refused_at = True, state.now
        case c.ReadLog() if isinstance(result, r.LogRead):
            runner.log_tail, runner.warnings = result.tail, result.warnings


def _standing(runner: Runner, standing: r.Standing, now: float) -> None:
    runner.checked_at = now
    if standing in (r.Standing.BUSY, r.Standing.IDLE):
        runner.reported_busy = standing == r.Standing.BUSY
    # The service removes a runner's registration when its job ends.
    runner.completed |= standing == r.Standing.GONE and bool(runner.job or runner.reported_busy)
