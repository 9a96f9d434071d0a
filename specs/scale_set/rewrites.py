"""What happens when a policy or another controller undoes one of our writes."""

from events import commands as c
from events.notes import AcceptRewrite, ReportRepeat
from events.objects import Kind
from specs.fold.calls import Effects
from specs.fold.views import View, present
from specs.listener.queries import live_listeners
from specs.scale_set import desired
from specs.scale_set.drift import undone_writes
from specs.scale_set.phases import REWRITES
from specs.scale_set.phases import RewritesPhase as P
from specs.scale_set.repeats import key_of
from specs.status.reasons import write_undone
from statemachine import Machine, Phase, stay


def a_write_was_undone(v: View) -> bool:
    return _unreported(v) is not None


def runner_set_serves_as_it_was_kept(v: View) -> bool:
    has, wanted = v.picture.current, v.plan.runner_set
    if not has or not wanted or v.plan.runner_set_in_step or desired.was_accepted(v.state, wanted):
        return False
    return _was_overruled(v, Kind.RUNNER_SET) and desired.runner_set_can_serve(has, wanted)


def listener_serves_as_it_was_kept(v: View) -> bool:
    wanted = v.plan.listener
    has = next((each for each in live_listeners(v.state) if wanted and each.name == wanted.name), None)
    if not has or not wanted or not _was_overruled(v, Kind.LISTENER):
        return False
    return desired.has_drifted(v.state, has, wanted) and not desired.needs_replacing(has, wanted)


def report_undone_write(v: View) -> Effects:
    key, fields = present(_unreported(v))
    yield ReportRepeat(key, fields)
    yield c.RecordEvent(v.set_ref, "WriteUndone", write_undone(fields).message)


def accept_runner_set(v: View) -> Effects:
    yield AcceptRewrite(Kind.RUNNER_SET, desired.digest_of(present(v.plan.runner_set)))


def accept_listener(v: View) -> Effects:
    yield AcceptRewrite(Kind.LISTENER, desired.digest_of(present(v.plan.listener)))


def _unreported(v: View) -> tuple[str, str] | None:
    return next((each for each in undone_writes(v.picture) if not v.state.repeats[each[0]].reported), None)


def _was_overruled(v: View, kind: Kind) -> bool:
    """It was written for the spec as it is now."""
    repeat = v.state.repeats.get(key_of(c.Update, kind))
    return (
        repeat is not None and repeat.reported != "" and repeat.wanted == desired.wanted_digest(v.plan, kind)
    )


REWRITES_MACHINE = Machine[View](
    REWRITES,
    "Reports a write that was undone twice, and gives it up if the set can serve without it.",
    Phase(
        P.WATCHING,
        "Other such writes are repeated after growing pauses; if one holds the set up, Ready names it.",
        stay(when=a_write_was_undone, do=report_undone_write),
        stay(when=runner_set_serves_as_it_was_kept, do=accept_runner_set),
        stay(when=listener_serves_as_it_was_kept, do=accept_listener),
        waits_for="a write that is undone",
    ),
)
