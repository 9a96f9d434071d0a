"""When a write may be repeated. A policy can undo one, and repeating it at once would never end."""

from typing import Any

from events import commands as c
from events.objects import Kind
from specs.fold.state import Repeat, State
from specs.kube.parse import digest
from specs.scale_set.desired import plan_of, wanted_digest
from specs.scale_set.phases import SET, SetPhase

FREE_REPEATS = 2
LONGEST_PAUSE_S = 3600.0
LONGEST_PAUSE_OF_A_STUCK_SET_S = 30.0
MEMORY_S = 600.0

Write = c.Create | c.Update | c.AddFinalizer | c.AddAnchor


def key_of(call: type[Write], kind: str) -> str:
    return f"{call.__name__} {kind}"


def count_write(state: State, write: Write) -> None:
    """For one that the API server took."""
    kind = write.body["kind"] if isinstance(write, c.Create) else write.ref.kind
    key, content = key_of(type(write), kind), digest(_content(write))
    before = state.repeats.get(key)
    if before and before.content == content and state.now <= before.at + _pause(state, before) + MEMORY_S:
        before.count, before.at = before.count + 1, state.now
    else:
        state.repeats[key] = Repeat(write, content, state.now)
    state.repeats[key].wanted = wanted_digest(plan_of(state), kind)


def forget_rewrite(state: State, update: c.Update) -> None:
    """Even an update that failed may have replaced what was accepted."""
    state.rewrites.pop(update.ref.kind, None)
    if repeat := state.repeats.get(key_of(c.Update, update.ref.kind)):
        repeat.wanted = ""


def repeat_time(state: State, call: type[Write], kind: Kind) -> float:
    """An edit or a request to retry ends the pause."""
    repeat = state.repeats.get(key_of(call, kind))
    if not repeat or repeat.count < FREE_REPEATS or max(state.accepted_at, state.retry_at) > repeat.at:
        return 0.0
    return repeat.at + _pause(state, repeat)


def _pause(state: State, repeat: Repeat) -> float:
    is_stuck = state.phase(SET) != SetPhase.RUNNING
    longest = LONGEST_PAUSE_OF_A_STUCK_SET_S if is_stuck else LONGEST_PAUSE_S
    return min(4.0 ** min(repeat.count - FREE_REPEATS, 10), longest)


def _content(write: Write) -> dict[str, Any]:
    """Without what differs each time: a revision, or a generated name."""
    if isinstance(write, c.Create):
        return {"spec": write.body["spec"]}
    if isinstance(write, c.Update):
        spec = {key: value for key, value in write.spec.items() if key != "actionableRevision"}
        return {"uid": write.ref.uid, "labels": write.labels, "annotations": write.annotations, "spec": spec}
    return {"uid": write.ref.uid}
