"""Applies a recorded step to the state. It reads no machine, so any version can rebuild any log."""

from events import commands as c
from events import notes as n
from events.facts import Step
from events.pools import PoolMessage
from specs.fold import apply_pools, inventory
from specs.fold.state import (
    Demand,
    Disruptions,
    Listener,
    Rollout,
    Runner,
    RunnerSet,
    Shapes,
    State,
    Streak,
    Track,
)
from specs.runner_set.queries import current_runner_set, runner_spec_key, shapes_key

RECENT_S = 30.0


def apply_step(state: State, step: Step, touched: set[str]) -> None:
    tracks = state.tracks.setdefault(step.machine, {})
    track = tracks.get(step.subject)
    if not track:
        track = tracks[step.subject] = Track(step.target, state.now)
    elif step.target != step.source:
        track.phase, track.since, track.failure = step.target, state.now, None
    touched.add(step.subject)
    for effect in step.effects:
        if isinstance(effect, c.Call):
            if type(effect) is not type(track.request):
                track.failures, track.last_failure = 0, None
            is_repeat = effect == track.request and not track.last_failure
            track.repeats = track.repeats + 1 if is_repeat and state.now < track.answered_at + RECENT_S else 0
            track.call, track.request, track.result = step.call, effect, None
            state.calls[step.call] = (step.machine, step.subject)
            state.calls_made += 1
        elif isinstance(effect, c.HoldSession):
            state.order = effect
        elif isinstance(effect, c.DropSession):
            state.order = None
            if state.session:
                state.session.failure = None
            # An open session may be ordered again before it is closed, and would not repeat its news.
            if not (state.session and state.session.id):
                state.demand = Demand()
        elif isinstance(effect, PoolMessage):
            apply_pools.sent(state, effect)
        elif not isinstance(effect, c.RecordEvent):
            _note(state, step.subject, effect, touched)


def _note(state: State, subject: str, note: n.Note, touched: set[str]) -> None:
    match note:
        case n.Forget():
            inventory.forget(state, note.kind, subject)
        case n.PlanRunners():
            _plan_runners(state, note)
            touched.update(note.names)
        case n.RecordEnding():
            runner = state.runners[subject]
            runner.ending, runner.ended_at, runner.node = note.exit, state.now, note.node
        case n.DismissRunners():
            for name in note.names:
                state.runners[name].dismissed = note.why
            touched.update(note.names)
        case n.RecordFailure():
            _record_failure(state, state.runners[subject], note)
        case n.RestoreFailure():
            key = runner_spec_key(state)
            state.streak = Streak(key, note.since, state.now, note.failure, state.now, conclusive=True)
        case n.ReportRepeat():
            state.repeats[note.key].reported = note.fields
        case n.AcceptRewrite():
            state.rewrites[note.kind] = note.wanted
        case n.ReportTypos():
            state.reported_typos = note.keys
        case n.ClearFailures():
            state.streak = None
        case n.RecordDisruption():
            run = state.disruptions = state.disruptions or Disruptions(state.now)
            run.in_a_row += state.runners[subject].first_seen >= run.last_at
            run.last_at, run.last = state.now, note.message
        case n.ClearDisruptions():
            state.disruptions = None
        case n.PassTrial():
            runner = state.runners[subject]
            if runner.purpose != n.Purpose.DEMAND and (current := current_runner_set(state)):
                state.runner_sets[current.name].probed_revision = runner.revision
            runner.purpose, runner.trial_s = n.Purpose.DEMAND, 0.0
        case n.RecordRefusal() if current := current_runner_set(state):
            record = state.runner_sets[current.name]
            record.refused_revision, record.probed_revision = current.revision, None
            record.refusal_words = note.words
        case n.AcceptSpec():
            state.accepted, state.accepted_at = note.accepted, state.now
            state.known_access[note.accepted.spec.access.url] = note.accepted.spec.access
        case n.ApplySchedule():
            state.schedule = note
        case n.RetryMarks():
            state.marks_retry_at = state.now
        case n.PlanListener():
            state.listeners[note.name] = Listener(note.name, state.now)
        case n.PlanRunnerSet():
            state.runner_sets[note.name] = RunnerSet(note.name, state.now)
            state.names_made += 1
        case n.ForgetLeftovers():
            state.terminating, state.standing, state.disowned = (
                tuple(ref for ref in refs if ref not in note.refs)
                for refs in (state.terminating, state.standing, state.disowned)
            )
        case n.ForgetJobs():
            for job_id in note.ids:
                state.demand.waiting.pop(job_id, None)
        case n.Narrow():
            state.narrowed = note
        case n.ReturnPlaces():
            state.unused_places -= note.count
        case n.RuleOutShape() if note.candidate:
            if state.rollout and state.rollout.digest == note.candidate:
                state.rollout.first_left = note.shape + 1
        case n.RuleOutShape() | n.RefuseShape() | n.TryFirstShape() | n.ResetShapes():
            _note_of_shapes(state, note)
        case n.BeginRollout():
            state.rollout = Rollout(note.digest)
        case n.ProveTemplate():
            state.rollout = Rollout(note.digest, proven=True)
        case n.FailRollout() if state.rollout and state.rollout.digest == note.digest:
            state.rollout.evidence, state.rollout.failed_at = note.evidence, state.now
            state.rollout.failures += 1
            state.rollout.first_left = 0


def _note_of_shapes(state: State, note: n.Note) -> None:
    shapes = state.shapes = state.shapes or Shapes(shapes_key(state))
    match note:
        case n.RuleOutShape() if note.shape >= shapes.first_left:
            shapes.first_left, shapes.why = note.shape + 1, note.why
            shapes.by_quota = note.by_quota if note.shape == 0 else shapes.by_quota
        case n.RefuseShape():
            shapes.refused[note.shape] = note.why
        case n.TryFirstShape():
            shapes.trial = note.runner
        case n.ResetShapes(keep_first=True):
            shapes.first_left = 1
        case n.ResetShapes():
            kept = shapes.refused if note.keep_refusals else {}
            state.shapes = Shapes(shapes.design, refused=kept) if kept else None


def _plan_runners(state: State, plan: n.PlanRunners) -> None:
    current = current_runner_set(state)
    if not current:
        return
    for name in plan.names:
        state.runners[name] = Runner(
            name,
            state.now,
            planned=True,
            purpose=plan.purpose,
            trial_s=plan.trial_s,
            shape=plan.shape,
            candidate=plan.candidate,
            owner_uid=current.uid,
            revision=current.revision,
            url=current.spec.access.url,
            scale_set_id=current.spec.scale_set_id,
        )
    state.names_made += len(plan.names)
    state.unused_places = max(0, state.unused_places - len(plan.names))
    if state.streak and plan.purpose == n.Purpose.PROBE:
        state.streak.probes += 1


def _record_failure(state: State, runner: Runner, failure: n.RecordFailure) -> None:
    streak = state.streak or Streak(runner_spec_key(state), state.now, runner.first_seen, failure, state.now)
    streak.last, streak.last_at = failure, state.now
    streak.count += not failure.removal
    streak.removals += failure.removal
    streak.canary |= runner.purpose == n.Purpose.CANARY
    streak.conclusive |= failure.conclusive or (streak.canary and not failure.removal)
    state.streak = streak
