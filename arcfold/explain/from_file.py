"""Answers from a file: a log of arcfold, a recording, or a dump."""

from collections.abc import Callable

from arcfold.errors import BadInput, warn
from arcfold.explain.diagnose import report_on
from arcfold.explain.dump import read_dump
from arcfold.explain.history import History
from arcfold.explain.limits import UnreadableDump
from arcfold.explain.stories import stories_in_log, stories_in_scene
from arcfold.explain.target import Target, not_found, sets_of, without_kind
from arcfold.inputs import Input, open_input
from arcfold.replay.walk import Log
from arcfold.report.findings import Answer
from arcfold.report.scene import Part, Scene
from events.logfile import FORMAT_NAME


def answer_from_file(path: str, target: Target, of_export: Callable[[Log], Answer] | None = None) -> Answer:
    """`of_export` gives another answer if the file is a log of arcfold's own."""
    with open_input(path) as source:
        # A log that has lost or damaged its header is still best refused by the log's reader.
        start = source.first_line.lstrip()[:200]
        if start.startswith(b"{") and (FORMAT_NAME.encode() in start or b'"position"' in start):
            log = Log(source)
            return (
                of_export(log)
                if of_export and log.header.source != "record"
                else answer_from_log(log, target)
            )
        return _from_dump(_scenes(source), source.name, target)


def answer_from_log(log: Log, target: Target) -> Answer:
    header = log.header
    target = without_kind(target, {header.namespace})
    if target.fits(header.namespace, header.name):
        history = History(log)
        if not log.fold.state.complete and not log.fold.state.set:
            raise log.problem("the log ends before it shows the scale set")
        return Answer([report_on(history.scene(log.last_at), history, history.churn)])
    name = target.name if target.namespace in (None, header.namespace) else str(target)
    if stories := stories_in_log(log, name):
        return Answer(stories=stories)
    raise BadInput(
        f"{log.source.name} is the log of {header.namespace}/{header.name}, "
        f"and has no runner, pod or job {target}"
    )


def _from_dump(scenes: list[Scene], file: str, target: Target) -> Answer:
    target = without_kind(target, {each.namespace for each in scenes})
    if not target.name:
        scenes = [each for each in scenes if Part.SETS in each.shown] or scenes
    if found := sets_of(scenes, target):
        return Answer([report_on(scene) for scene in found])
    nearby = sets_of(scenes, Target(target.namespace, ""))
    if stories := [story for scene in nearby for story in stories_in_scene(scene, target.name)]:
        return Answer(stories=stories)
    raise not_found(f"{file} has no scale set, runner, pod or job {target}", scenes)


def _scenes(source: Input) -> list[Scene]:
    try:
        scenes, warnings = read_dump(source.dump_text())
    except UnreadableDump as error:
        raise source.problem(error.line or 1, str(error)) from None
    for warning in warnings:
        warn(f"{source.name}: {warning}")
    return scenes
