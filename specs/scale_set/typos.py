"""Warns of annotations that look like ours but are not, since they would be ignored in silence."""

from events.commands import RecordEvent
from events.notes import ReportTypos
from specs.fold.calls import Effects
from specs.fold.views import View
from specs.scale_set.options import unknown_annotations
from specs.scale_set.phases import TYPOS
from specs.scale_set.phases import TyposPhase as P
from statemachine import Machine, Phase, stay


def unknown_annotations_changed(v: View) -> bool:
    return tuple(unknown_annotations(v.set.meta.annotations)) != v.state.reported_typos


def warn_of_new_ones(v: View) -> Effects:
    found = unknown_annotations(v.set.meta.annotations)
    yield ReportTypos(tuple(found))
    for key, words in found.items():
        if key not in v.state.reported_typos:
            yield RecordEvent(v.set.ref, "UnknownAnnotation", f"{words}.")


TYPOS_MACHINE = Machine[View](
    TYPOS,
    "Warns once of each mistyped annotation.",
    Phase(
        P.WATCHING,
        "Every unknown annotation has been reported.",
        stay(when=unknown_annotations_changed, do=warn_of_new_ones),
        waits_for="an edit",
    ),
)
