"""Walks a log once, and remembers what went wrong on the way."""

from collections import deque

from arcfold.explain.arc.churn import Churn
from arcfold.explain.arc.scale_set import arc_findings
from arcfold.replay.walk import MISFITS, Log
from arcfold.report.findings import Episode, Finding
from arcfold.report.from_log import scene_of
from arcfold.report.objects import read_ready
from arcfold.report.scene import Ready, Scene
from arcfold.report.words import counted, describe_job
from events import facts as f
from events.commands import RecordEvent, WriteStatus
from events.failures import Cause
from events.jobs import Job
from events.notes import DismissRunners
from events.objects import Kind, PodObject, SetObject
from specs.capacity.phases import SCALING
from specs.kube.pods import describe_exit
from specs.runner.phases import RunnerPhase
from specs.status.diagnosis import Reason, sentences
from specs.status.phases import SET_STATUS

LOOK_INTERVAL_S = 1.0
# Shorter spells of these are part of every installation, edit and deletion.
ROUTINE_S = 30.0
FLEETING_S = 5.0
MOST_LOST_JOBS = 20

_READY_REASONS = frozenset(Reason)
_ROUTINE = (Reason.RECONCILING, Reason.DELETING, "NoController", "NotRegistered")


class History:
    def __init__(self, log: Log) -> None:
        self.fold = log.fold
        self.churn = Churn()
        self.since: dict[str, float] = {}  # of what is wrong now, by reason
        self.set_gone_at = self.session_closed_at = 0.0
        self._is_recording = log.header.source == "record"
        self._log = log
        self._past: dict[str, Episode] = {}
        self._lost_jobs: deque[Episode] = deque(maxlen=MOST_LOST_JOBS)
        self._open: dict[str, tuple[str, float]] = {}  # the words, and how long it must last to be told
        self._deleted_at: dict[str, float] = {}
        self._ready: Ready | None = None
        self._looked_at = 0.0
        self._changed_at = 0.0
        for entry in log.entries():
            try:
                self._take(entry)
            except MISFITS as error:
                raise log.misfit(error) from None
        self._look(log.last_at)

    @property
    def earlier(self) -> list[Episode]:
        return sorted([*self._past.values(), *self._lost_jobs], key=lambda each: each.until)

    def scene(self, now: float) -> Scene:
        scene = scene_of(self.fold.state, now, self._deleted_at)
        if scene.set and self._ready:
            scene.ready = self._ready
        self.churn.add_to(scene)
        return scene

    def _take(self, entry: f.Entry) -> None:
        event, state = entry.event, self.fold.state
        if self._is_recording:
            # Before the entry, since what has lasted until now may be what it ends.
            if entry.at - self._looked_at >= LOOK_INTERVAL_S:
                self._look(entry.at)
            self.churn.see(entry, state)
            self._note_death(entry)
        had_set = state.set is not None
        self._log.apply(entry)
        state, self._changed_at = self.fold.state, entry.at
        if had_set and not state.set and not isinstance(event, f.EpochBegan):
            self.set_gone_at, self._ready = entry.at, None
            self._now_wrong({}, entry.at)
        match event:
            case f.Decision():
                for step in event.steps:
                    self._step(step, event.at)
            case f.Observed(object=SetObject() as seen) if self._is_recording or not self._ready:
                self._status(seen.status, entry.at)
            case f.Checkpoint() if state.set and not self._ready:
                self._status(state.set.status, entry.at)
            case f.SessionFailed(failure=failure) if failure.cause is Cause.SCALE_SET_GONE:
                text = f"GitHub no longer knew scale set {event.scale_set_id}, so it is registered again"
                self._happened("ScaleSetGone", sentences(text, failure.message), entry.at)
            case f.SessionFailed(failure=failure):
                self._happened("SessionInterrupted", sentences(failure.message), entry.at)
            case f.SessionClosed():
                self.session_closed_at = entry.at
                if "forgot" in event.why:
                    text = "GitHub forgot the session, and another is opened."
                    self._happened("SessionInterrupted", text, entry.at)
            case f.Outcome(failure=failure) if failure and failure.cause is Cause.CREDENTIALS_REJECTED:
                self._happened("CredentialsRefused", sentences(failure.message), entry.at)
        if isinstance(event, f.Observed) and event.object.deleting and event.object.kind != Kind.POD:
            self._deleted_at.setdefault(event.object.uid, entry.at)
        elif isinstance(event, f.Vanished):
            self._deleted_at.pop(event.ref.uid, None)

    def _note_death(self, entry: f.Entry) -> None:
        """ARC itself records no lost job."""
        pod = entry.event.object if isinstance(entry.event, f.Observed) else None
        if not isinstance(pod, PodObject) or not pod.exit or pod.exit.code == 0:
            return
        runner = self.fold.state.runners.get(pod.name)
        if runner and runner.job and runner.pod and not runner.pod.exit:
            text = f"Runner {pod.name} on node {pod.node or 'unknown'} died: {describe_exit(pod.exit)}."
            self._lost(text, runner.job, entry.at)

    def _lost(self, message: str, job: Job, at: float) -> None:
        self._lost_jobs.append(Episode("JobLost", f"{message} It was {describe_job(job)}.", at, at))

    def _step(self, step: f.Step, at: float) -> None:
        if (step.source, step.target) == (RunnerPhase.FINISHING, RunnerPhase.RETIRING):
            self._happened(
                "RunnerNeverExited", f"Runner {step.subject} stayed up after its job, and was removed.", at
            )
        for effect in step.effects:
            if isinstance(effect, WriteStatus) and step.machine == SET_STATUS:
                self._status(effect.status, at)
            elif isinstance(effect, RecordEvent) and effect.job:
                self._lost(effect.message, effect.job, at)
            elif isinstance(effect, RecordEvent) and effect.warning and effect.reason not in _READY_REASONS:
                self._happened(effect.reason, effect.message, at)
            elif isinstance(effect, DismissRunners) and step.machine == SCALING:
                self._happened(
                    "SurplusRetired", f"{counted(len(effect.names), 'surplus runner')} retired.", at
                )

    def _status(self, status: dict[str, object], at: float) -> None:
        self._ready = ready = read_ready(status)
        if ready:
            patience = ROUTINE_S if ready.reason in _ROUTINE else 0.0
            self._now_wrong({} if ready.ok else {ready.reason: (ready.message, patience)}, at)
            if not ready.ok and 0 < ready.since < self.since[ready.reason] - 1:
                self.since[ready.reason] = ready.since

    def _look(self, now: float) -> None:
        """A recording of ARC holds no diagnoses, so they are made along the way."""
        self._looked_at = now
        if not self._is_recording or not self.fold.state.complete:
            return
        scene = self.scene(now)
        if not scene.run_by_arcfold:
            findings = [*arc_findings(scene), *self.churn.findings(scene)]
            wrong = {each.reason: _telling(each) for each in reversed(findings) if each.fault}
            self._now_wrong(wrong, self._changed_at)

    def _now_wrong(self, wrong: dict[str, tuple[str, float]], at: float) -> None:
        for reason in sorted(self._open.keys() - wrong.keys()):
            (message, patience), since = self._open[reason], self.since.pop(reason)
            if at - since >= patience:
                self._happened(reason, message, since, at)
        for reason in wrong:
            self.since.setdefault(reason, at)
        self._open = wrong

    def _happened(self, reason: str, message: str, since: float, until: float = 0.0) -> None:
        before = self._past.get(reason)
        first, times = (before.since, before.times + 1) if before else (since, 1)
        self._past[reason] = Episode(reason, message, first, until or since, times)


def _telling(finding: Finding) -> tuple[str, float]:
    patience = ROUTINE_S if finding.reason in _ROUTINE else FLEETING_S if finding.fleeting else 0.0
    return sentences(finding.problem, *finding.evidence[:1]), patience
