"""How a listener process holds one scale set's session. It runs outside the fold, and writes facts for it."""

from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

from events.commands import HoldSession, SessionOrder
from specs.listener import poller_messages as messages
from specs.listener import poller_rules as rules
from specs.listener.phases import POLLER
from specs.listener.phases import PollerPhase as P
from specs.listener.poller_state import Answer, Call, Pause, PollerState, Remember, Report, Timing
from statemachine import Machine, Phase, Taken, at, go, stay

POLLER_MACHINE = Machine[PollerState](
    POLLER,
    "Holds one scale set's session in a listener process, and copies its messages into the log.",
    Phase(
        P.CLOSED,
        "This process holds no session.",
        go(P.DONE, when=rules.is_abandoned),
        go(P.DONE, when=rules.is_stopping),
        go(P.DONE, unless=rules.is_ordered),  # a new epoch orders again what it still wants
        go(P.DROPPING, when=rules.drop_names_a_session, do=rules.accept_drop),
        go(P.DONE, when=rules.drop_is_ordered, do=rules.accept_drop),
        stay(when=rules.log_version_changed, do=rules.report_again),
        stay(when=rules.scale_set_or_access_changed, do=rules.start_over),
        stay(when=rules.order_changed, do=rules.follow_order),
        at(rules.retry_time, go=P.RESUMING, when=rules.order_names_a_session, do=rules.begin_attempt),
        at(rules.retry_time, go=P.CREATING, do=rules.begin_attempt),
    ),
    Phase(
        P.RESUMING,
        "Takes up a session that is open at GitHub, which saves waiting for it to lapse.",
        go(P.OPEN, when=rules.has_statistics, do=rules.report_opened),
        go(P.DISCARDING, unless=rules.call_failed),
        go(P.NOT_RESUMED, when=rules.session_is_gone),
        go(P.NOT_RESUMED, when=rules.request_is_invalid),
        go(P.FAILED),
        call=rules.resume_session,
    ),
    Phase(
        P.DISCARDING,
        "The resumed session came without statistics, and only a new one would tell the demand.",
        go(P.FAILED, when=rules.call_failed),
        go(P.NOT_RESUMED),
        call=rules.discard_session,
    ),
    Phase(
        P.NOT_RESUMED,
        "That session has ended, and is not tried again.",
        go(P.FAILED, when=rules.met_conflict, do=(rules.give_up_resuming, rules.accept_conflict)),
        go(P.CREATING, do=rules.give_up_resuming),
    ),
    Phase(
        P.CREATING,
        "Asks for a new session. One that is in the way may be our own, given up on a proxy's 404.",
        go(P.OPEN, unless=rules.call_failed, do=rules.report_opened),
        go(P.RESUMING, when=rules.conflict_may_be_our_own, do=rules.try_forgotten_session),
        go(P.FAILED),
        call=rules.create_session,
    ),
    Phase(
        P.OPEN,
        "The session is open, and between two polls.",
        go(P.DONE, when=rules.is_abandoned),
        go(P.CLOSING, when=rules.is_stopping),
        go(P.DROPPING, when=rules.drop_is_ordered, do=rules.accept_drop),
        stay(when=rules.log_version_changed, do=rules.report_again),
        go(P.CLOSING, when=rules.scale_set_or_access_changed),
        stay(when=rules.order_changed, do=rules.follow_order),
        at(rules.retry_time, go=P.SETTLING, do=rules.begin_attempt),
    ),
    Phase(
        P.SETTLING,
        "Before and after each poll, deals with what the last message has left to do.",
        go(P.LISTING_OFFERS, when=messages.must_list_offers),
        go(P.ACQUIRING, when=messages.can_acquire),
        go(P.ACKNOWLEDGING, unless=messages.is_acknowledged),
        go(P.OPEN, when=messages.has_polled, do=messages.report_healthy),
        go(P.OPEN, when=rules.is_stopping),
        go(P.POLLING),
    ),
    Phase(
        P.LISTING_OFFERS,
        "Asks which jobs are on offer. If that fails, it is tried again after the next poll.",
        go(P.SETTLING, when=rules.call_failed),
        go(P.SETTLING, do=messages.note_offers),
        call=messages.list_offers,
    ),
    Phase(
        P.ACQUIRING,
        "Asks for the jobs on offer. A lasting refusal must not block later messages.",
        go(P.FAILED, when=rules.call_failed, unless=rules.request_is_invalid),
        go(P.SETTLING, do=messages.clear_offers),
        call=messages.acquire_jobs,
    ),
    Phase(
        P.ACKNOWLEDGING,
        "The message is in the log, so GitHub may forget it.",
        go(P.FAILED, when=rules.call_failed),
        go(P.SETTLING, do=messages.note_acknowledged),
        call=messages.acknowledge,
    ),
    Phase(
        P.POLLING,
        "Waits for GitHub's next message; while a job is about to start, for a few seconds at a time.",
        go(P.SETTLING, when=messages.got_message, do=messages.report_message),
        go(P.OPEN, when=(messages.was_interrupted, messages.was_held), do=messages.report_healthy),
        go(P.OPEN, when=messages.was_interrupted, do=rules.reset_back_off),
        go(
            P.OPEN,
            when=(messages.got_empty_body, messages.bodies_stay_empty),
            do=(rules.report_failure, rules.back_off_from_empty),
        ),
        go(P.OPEN, when=messages.got_empty_body, do=(rules.reset_back_off, rules.back_off_from_empty)),
        go(P.OPEN, when=messages.is_first_timeout, do=(messages.note_timeout, rules.reset_back_off)),
        go(P.FAILED, when=rules.call_failed, do=messages.note_timeout),
        go(P.OPEN, do=(messages.report_healthy, messages.limit_poll_rate)),
        call=messages.poll,
    ),
    Phase(
        P.FAILED,
        "A call has failed. The log hears of each new failure once.",
        go(P.REPLACING, when=rules.session_keeps_failing, do=rules.report_failure),
        go(
            P.CLOSED,
            when=(rules.is_open, rules.session_is_gone),
            do=(rules.disconnect, rules.report_forgotten, rules.back_off),
        ),
        go(
            P.OPEN,
            when=rules.is_open,
            unless=rules.scale_set_is_gone,
            do=(rules.report_failure, rules.back_off),
        ),
        go(P.CLOSED, do=(rules.disconnect, rules.report_failure, rules.back_off)),
    ),
    Phase(
        P.REPLACING,
        "Deletes a session whose calls keep failing. If that fails too, it gets one more try.",
        go(
            P.CLOSED,
            when=rules.call_failed,
            unless=rules.was_replaced_before,
            do=(rules.report_replaced, rules.allow_one_more_try),
        ),
        go(P.CLOSED, do=rules.report_replaced),
        call=rules.delete_failing_session,
    ),
    Phase(
        P.CLOSING,
        "Closes the session, since the process stops or another session is ordered.",
        go(P.CLOSED, when=rules.call_failed, do=(rules.allow_resuming, rules.report_closed)),
        go(P.CLOSED, do=rules.report_closed),
        call=rules.close_session,
    ),
    Phase(
        P.DROPPING,
        "Closes a session that is no longer wanted, even a dead process's. If that fails, it lapses.",
        go(P.DONE, do=rules.report_closed),
        call=rules.drop_session,
    ),
    Phase(P.DONE, "This process has no more to do for the set.", final=True),
    awaiting=rules.is_busy,
)


class Append(Struct, frozen=True):
    """Appends `event` to the set's log, but only if that is still at `epoch`."""

    epoch: str
    event: Report


class Wait(Struct, frozen=True):
    """Step again at `until`, if there is one, or when the poller is told something new."""

    until: float | None


class Done(Struct, frozen=True):
    is_fulfilled: bool  # the latest order has been carried out for good


class Poller:
    """Runs the machine for one set. It never blocks, so one thread can drive any number of them.

    A driver calls `step`, does what that returns, and gives the result of a call to `answer` and that of
    an append to `appended` or `append_failed`. It interrupts a poll in flight after `stop`, after
    `abandon`, and when `follow` says so.
    """

    def __init__(self, timing: Timing) -> None:
        self.state = PollerState(timing)
        self._append_at: float | None = None  # set while the log is unreachable

    @property
    def is_movable(self) -> bool:
        """Another process could resume the session from the order alone."""
        order, session = self.state.order, self.state.session
        return isinstance(order, HoldSession) and bool(session and session.session_id == order.session_id)

    def follow(self, order: SessionOrder | None, is_ordered: bool, epoch: str, reported_unheld: int) -> bool:
        """`order` is None if it is missing or unreadable. Returns whether a poll must not delay this news."""
        v = self.state
        before = _without_id(v.order), v.log_version
        v.order, v.is_ordered, v.log_version = order or v.order, is_ordered, (epoch, reported_unheld)
        return before != (_without_id(v.order), v.log_version)

    def stop(self) -> None:
        """The process ends, so the session is closed."""
        self.state.is_stopping = True

    def abandon(self) -> None:
        """Another process takes over, so the session stays open."""
        self.state.is_abandoned = True

    def step(self, now: float, jitter: float) -> Call | Append | Wait | Done:
        """`jitter` is a random number from 0 to 1. A call or append is returned until it is answered."""
        v = self.state
        v.now, v.jitter = now, jitter
        if self._append_at is not None:
            if v.is_stopping:  # give up the append, and all that depends on it
                v.pending.clear()
                v.is_announced, v.dropped = True, None
            elif now < self._append_at:
                return Wait(self._append_at)
            self._append_at = None
        while True:
            if v.session and not v.is_announced:  # each epoch hears of the open session before all else
                waited_s = {
                    id: round(now - at, 3) for id, at in sorted(v.unstarted.items(), key=itemgetter(1))
                }
                return Append(v.epoch, replace(v.session, waited_s=waited_s, unproven=v.reported is not None))
            if not v.pending:
                taken = POLLER_MACHINE.step(v)
                if not isinstance(taken, Taken):
                    is_fulfilled = v.dropped is not None and v.dropped == v.order
                    return Done(is_fulfilled) if v.phase == P.DONE else Wait(taken)
                v.phase, v.since = taken.target, now
                v.pending.extend(taken.effects)
            elif isinstance(effect := v.pending[0], Remember):
                for name, value in effect.fields.items():
                    setattr(v, name, value)
                v.pending.popleft()
            elif isinstance(effect, Pause):
                v.retry_at = now + effect.seconds
                v.pending.popleft()
            else:
                return Append(v.epoch, effect) if isinstance(effect, Report) else effect

    def answer(self, answer: Answer = None) -> None:
        self.state.pending.popleft()
        self.state.answer = answer

    def appended(self, epoch: str) -> None:
        """`epoch` is the log's own. If it is not the one that was asked for, nothing was appended."""
        v = self.state
        if epoch != v.epoch:
            v.epoch, v.is_announced, v.reported = epoch, False, None
        elif v.session and not v.is_announced:
            v.is_announced = True
        else:
            v.pending.popleft()

    def append_failed(self, now: float) -> None:
        self._append_at = now + self.state.timing.log_retry


def _without_id(order: SessionOrder | None) -> SessionOrder | None:
    return replace(order, session_id="") if isinstance(order, HoldSession) else order
