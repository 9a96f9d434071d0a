"""Puts the report on one scale set together, from whatever sources there are."""

from collections.abc import Iterable, Iterator

import msgspec

from arcfold.explain.arc.churn import Churn
from arcfold.explain.arc.scale_set import arc_findings
from arcfold.explain.history import History
from arcfold.explain.under_arcfold import of_diagnosis, own_findings, stale_status
from arcfold.report.findings import Finding, SetReport, note
from arcfold.report.from_log import all_unready, demand_summary, has_decided, inner_notes
from arcfold.report.scene import Part, Ready, RunnerState, Scene, Source
from arcfold.report.words import counted, timestamp
from specs.kube import names
from specs.listener.phases import SESSION, SessionPhase
from specs.scale_set.options import unknown_annotations
from specs.status.diagnosis import Reason
from specs.status.ready import readiness

ABANDONED_S = 30.0

_UNCHECKED = {
    Part.SETS: "a parked set, a blocked deletion, a listener on a dead id",
    Part.LISTENERS: "a listener that is missing, on a dead id or on a missing runner set",
    Part.RUNNER_SETS: "a listener on a missing runner set",
    Part.RUNNERS: "failed runners that count as capacity",
    Part.PODS: "runners with no pod, and pods that fail or cannot start",
    Part.LISTENER_PODS: "a crash-looping listener",
    Part.SECRETS: "a missing credentials Secret",
}
_LACKS = {
    Source.CLUSTER: "this account may not read",
    Source.DUMP: "the dump has no",
    Source.LOG: "the log has no",
}


def report_on(scene: Scene, history: History | None = None, churn: Churn | None = None) -> SetReport:
    """`history` is that of the set's log, and `churn` what a watch of stock ARC saw."""
    inside = history if history and _describes(history, scene) else None
    summary = _summary(scene)
    if inside and scene.source is Source.LOG:
        shown = next(iter(all_unready(inside.fold, inside.since)), None) or readiness(inside.fold.picture())
        scene.ready = Ready(shown.ok, shown.reason, shown.message, shown.since)
    if scene.set and scene.ready and (scene.run_by_arcfold or inside):
        controller, findings = "arcfold", list(own_findings(scene, scene.set, scene.ready))
    elif scene.is_empty:
        controller, findings, summary = "", [], _gone(history)
    else:
        controller, findings = _arc(scene), [*arc_findings(scene)]
        told = {each.reason for each in findings} & {Reason.RUNNERS_FAILING, Reason.RUNNER_OUTDATED}
        findings += churn.findings(scene) if churn and not told else ()
    if inside:
        findings += _from_inside(inside, scene, {each.reason for each in findings})
        summary = "; ".join(filter(None, (summary, demand_summary(inside.fold.picture()))))
    findings += _at_the_ceiling(scene)
    typos = unknown_annotations(scene.set.object.meta.annotations) if scene.set else {}
    findings += [note("UnknownAnnotation", f"{words}.") for words in typos.values()]
    if history:
        findings = [_dated(each, history.since.get(each.reason, 0.0)) for each in findings]
    now_wrong = {each.reason for each in findings if each.fault}
    earlier = history.earlier if history else sorted(scene.events, key=lambda each: each.until)
    earlier = [each for each in earlier if history or each.reason not in now_wrong]
    unchecked = list(_unchecked(scene, controller))
    return SetReport(
        scene.namespace, scene.name, controller, summary, scene.now, findings, earlier, unchecked
    )


def _describes(history: History, scene: Scene) -> bool:
    """A log may be of an earlier set of the same name, or from before a return to ARC."""
    state = history.fold.state
    same = bool(has_decided(state) and state.set and scene.set and state.set.uid == scene.set.object.uid)
    return same and (scene.source is Source.LOG or scene.run_by_arcfold)


def _from_inside(history: History, scene: Scene, told: set[str]) -> Iterable[Finding]:
    unready = (each for each in all_unready(history.fold, history.since) if each.reason not in told)
    more = [of_diagnosis(each) for each in unready]
    if "NoController" not in told and _is_abandoned(history, scene):
        evidence = "the session was closed, and the log shows no decision about that"
        more.append(stale_status((evidence,), history.session_closed_at))
    return [*more, *inner_notes(history.fold.picture(), scene.now)]


def _is_abandoned(history: History, scene: Scene) -> bool:
    """A controller that stops closes its sessions, and leaves Ready as it was."""
    state = history.fold.state
    believed_open = state.phase(SESSION) in (SessionPhase.LISTENING, SessionPhase.INTERRUPTED)
    closed = state.session is not None and not state.session.id and not state.session.failure
    return believed_open and closed and scene.has_lasted(history.session_closed_at, ABANDONED_S)


def _dated(finding: Finding, since: float) -> Finding:
    return finding if finding.since else msgspec.structs.replace(finding, since=since)


def _arc(scene: Scene) -> str:
    if not scene.set:
        return "ARC" if any(each.object.spec.image for each in scene.listeners) else ""
    scale_set = scene.set.object
    if not (scale_set.status or scale_set.finalizers or scene.scale_set_id):
        return ""
    return f"ARC {scale_set.meta.labels.get(names.VERSION_LABEL, '')}".strip()


def _gone(history: History | None) -> str:
    if history and history.set_gone_at:
        return f"the set was deleted at {timestamp(history.set_gone_at)}"
    return "the set does not exist"


def _summary(scene: Scene) -> str:
    if not scene.runners:
        return "no runners" if Part.RUNNERS in scene.shown else ""
    counts = scene.counts()
    return f"{counted(len(scene.runners), 'runner')}: " + ", ".join(
        f"{counts[state]} {state}" for state in RunnerState if counts[state]
    )


def _at_the_ceiling(scene: Scene) -> Iterator[Finding]:
    most = None if scene.deleting else scene.bounds[1]
    bound = "The schedule's maximum" if scene.scheduled[1] else "maxRunners"
    if most == 0:
        yield note("AtMaxRunners", f"{bound} is 0, so every job waits. Raise it to run them.")
    elif most is not None and scene.counts()[RunnerState.BUSY] >= most:
        yield note("AtMaxRunners", f"{bound} ({most}) is reached, so further jobs wait their turn.")


def _unchecked(scene: Scene, controller: str) -> Iterator[str]:
    if controller == "arcfold":
        if Part.PODS not in scene.shown and (scene.source is not Source.LOG):
            yield f"pods that cannot be scheduled: {_LACKS[scene.source]} {Part.PODS}"
        return
    if scene.is_empty:
        return
    for part, what in _UNCHECKED.items():
        in_a_vault = part is Part.SECRETS and not scene.secret_name
        # A recording holds a listener's pod only when that fails.
        recorded = part is Part.LISTENER_PODS and scene.source is Source.LOG
        if part not in scene.shown and not in_a_vault and not recorded:
            yield f"{what}: {_LACKS[scene.source]} {part}"
