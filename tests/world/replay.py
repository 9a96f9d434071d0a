"""Other ways to arrive at a fold's state, which must all agree with it."""

import msgspec

from events.codec import encode, in_fold_order
from events.facts import Checkpoint, Decision, Entry
from specs.fold.engine import Fold


def restored(fold):
    state = fold.state
    cold = Fold(state.namespace, state.name)
    cold.apply(Entry(state.position, state.now, Checkpoint(state.position, msgspec.Raw(fold.snapshot()))))
    return cold


def replay_difference(stream):
    """Decides again at each recorded position and time, and describes the first disagreement."""
    deciding, reading = Fold(*stream.key.split("/")), Fold(*stream.key.split("/"))
    for entry in in_fold_order(stream.entries):
        recorded = entry.event
        if isinstance(recorded, Decision):
            # A checkpoint that was committed with the decision has moved the position on.
            deciding.state.position = recorded.position
            again = deciding.decide(recorded.at)
            if encode(again) != encode(recorded):
                return f"entry {entry.position} of {stream.key} holds {recorded}, and a replay gives {again}"
        deciding.apply(entry)
        reading.apply(entry)
    if deciding.state != reading.state:
        return f"the recorded decisions of {stream.key} rebuild another state than deciding again does"
    return ""
