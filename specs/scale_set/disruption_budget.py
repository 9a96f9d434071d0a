"""Keeps node drains away from running jobs. It needs an optional right."""

from events.commands import KeepBudget
from specs.capacity.counts import Tag
from specs.fold.calls import Effects, awaiting_answer, retry_time, right_is_missing, set_is_active, succeeded
from specs.fold.views import View
from specs.scale_set.phases import BUDGET
from specs.scale_set.phases import BudgetPhase as P
from statemachine import Machine, Phase, after, at, go

RECHECK_S = 60.0
LISTING_PAUSE_S = 1.0


def hook_runners_were_added(v: View) -> bool:
    request, refused = v.track.request, v.track.last_failure is not None
    return isinstance(request, KeepBudget) and request.runners_made != _runners_made(v) and not refused


def protection_was_switched(v: View) -> bool:
    request = v.track.request
    return isinstance(request, KeepBudget) and request.wanted != v.picture.context.protected


def has_busy_runners(v: View) -> bool:
    return v.counts.count(Tag.HAS_JOB) > 0


def recheck_interval(v: View) -> float:
    return RECHECK_S


def listing_pause(v: View) -> float:
    return LISTING_PAUSE_S


def keep_budget(v: View) -> Effects:
    yield KeepBudget(v.set.ref, v.picture.context.protected, _runners_made(v))


def _runners_made(v: View) -> int | None:
    current = v.picture.current
    listed = current and current.spec.template.uses_hooks and v.picture.context.protected
    return v.state.names_made if listed else None


BUDGET_MACHINE = Machine[View](
    BUDGET,
    "Keeps PodDisruptionBudgets over busy pods and their jobs' own pods, unless the set turns that off.",
    Phase(
        P.UNCHECKED,
        "They have not been looked at in this epoch.",
        go(P.KEEPING, when=set_is_active),
        waits_for="an accepted spec",
    ),
    Phase(
        P.KEEPING,
        "They are created, updated or deleted, if that is needed and allowed.",
        go(P.KEPT, when=succeeded),
        go(P.KEPT, when=right_is_missing),
        at(retry_time, go=P.KEEPING, when=set_is_active),
        call=keep_budget,
    ),
    Phase(
        P.KEPT,
        "They are not watched, so they are read again while it matters.",
        go(P.KEEPING, when=protection_was_switched),
        after(listing_pause, go=P.KEEPING, when=(hook_runners_were_added, set_is_active)),
        after(recheck_interval, go=P.KEEPING, when=(has_busy_runners, set_is_active)),
    ),
    awaiting=awaiting_answer,
)
