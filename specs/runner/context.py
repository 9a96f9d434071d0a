"""What a runner's guards may know of their set."""

from typing import NamedTuple

from events.settings import Deadlines
from specs.fold.state import State
from specs.kube import names
from specs.runner_set.queries import candidate, current_runner_set, is_outdated, usable_shapes
from specs.scale_set.options import deadlines_of, switch
from specs.scale_set.queries import registered_url, scale_set_id, url_is_changing


class Context(NamedTuple):
    """All that a runner's guards know of their set. When it changes, every runner is looked at again."""

    runner_set_uid: str
    revision: int
    url: str
    scale_set_id: int
    outdated: bool
    moving: bool  # to another URL
    winding_down: bool  # deleted or moving, so its credentials may never come back
    deadlines: Deadlines
    protected: bool  # against node drains
    retry_at: float
    marks_retry_at: float
    last_withdrawal_at: float  # of a job that was cancelled with no runner named
    last_shape: int
    candidate: str


def context_of(state: State) -> Context:
    current = current_runner_set(state)
    moving = url_is_changing(state)
    return Context(
        current.uid if current else "",
        current.revision if current else 0,
        current.spec.access.url if current else registered_url(state),
        current.spec.scale_set_id if current else scale_set_id(state),
        is_outdated(state),
        moving,
        moving or not state.set or state.set.deleting,
        deadlines_of(state)[0],
        switch(state, names.DRAIN_PROTECTION) is not False,
        state.retry_at,
        state.marks_retry_at,
        state.demand.last_withdrawal_at,
        usable_shapes(state)[-1],
        candidate(state),
    )
