"""The poller alone: orders, answers and time go in, and calls and appends come out."""

import pytest
from msgspec.structs import replace

from events.access import Access
from events.commands import DropSession, HoldSession
from events.facts import MessageReceived, SessionClosed, SessionFailed, SessionOpened, SessionRecovered
from events.failures import Cause, Failure
from events.jobs import Job, JobUpdate, Stage, Statistics
from specs.listener.poller import Append, Done, Poller, Wait
from specs.listener.poller_state import (
    Acknowledge,
    Acquire,
    Close,
    CountPoll,
    Disconnect,
    EmptyBody,
    Interrupted,
    Open,
    Poll,
    Timing,
)

ORDER = HoldSession(Access("ci", "https://github.example.invalid/acme", "credentials"), 7, 5)
HELD = replace(ORDER, session_id="s1")
OPENED = SessionOpened(7, "s1", Statistics())
OFFER = MessageReceived(7, 9, Statistics(available=1), (JobUpdate(Stage.AVAILABLE, Job("j", 42)),))
POLL = Poll(0, 5, 100)
DOWN, GONE, CONFLICT, INVALID = (
    Failure(cause, cause.value)
    for cause in (Cause.UNAVAILABLE, Cause.SESSION_GONE, Cause.SESSION_CONFLICT, Cause.INVALID)
)
FORGOTTEN = SessionClosed(7, "the service forgot the session")
STOPPED = SessionClosed(7, "the listener process stopped")
UNWANTED = SessionClosed(7, "it is no longer wanted")


class Script:
    """Each method asserts what the poller asks for next, and answers it."""

    def __init__(self, order=ORDER):
        self.poller, self.now, self.epoch = Poller(Timing()), 1000.0, "e1"
        self.order(order)

    def order(self, order, reported_unheld=0):
        return self.poller.follow(order, order is not None, self.epoch, reported_unheld)

    def step(self):
        return self.poller.step(self.now, 0.4)

    def calls(self, call, answer=None, after=0):
        assert self.step() == call
        self.now += after
        self.poller.answer(answer)
        return self

    def appends(self, event):
        assert self.step() == Append(self.epoch, event)
        self.poller.appended(self.epoch)
        return self

    def waits(self, seconds):
        assert self.step() == Wait(self.now + seconds)
        self.now += seconds
        return self

    def opens(self):
        return self.calls(Open(ORDER), OPENED).appends(OPENED)

    def closes(self, event, answer=None):
        return (
            self.calls(Disconnect())
            .calls(Close(HELD), answer)
            .appends(replace(event, left_open="s1" if answer else ""))
        )


@pytest.fixture
def script():
    return Script().opens()


def test_a_message_is_appended_then_acquired_then_acknowledged(script):
    script.calls(POLL, OFFER).appends(OFFER).calls(Acquire((42,))).calls(Acknowledge(9)).calls(CountPoll())
    script.calls(Poll(9, 5, 100))


def test_an_offer_is_kept_until_there_is_capacity(script):
    assert script.order(replace(ORDER, capacity=0))
    script.calls(Poll(0, 0, 100), OFFER).appends(OFFER).calls(Acknowledge(9)).calls(CountPoll())
    script.calls(Poll(9, 0, 100), Interrupted()).order(ORDER)
    script.calls(Acquire((42,))).calls(Poll(9, 5, 100))


def test_what_a_message_left_to_do_is_retried_before_the_next_poll(script):
    script.calls(POLL, OFFER).appends(OFFER).calls(Acquire((42,)), DOWN).appends(SessionFailed(7, DOWN))
    script.waits(1).calls(Acquire((42,)), INVALID).calls(Acknowledge(9), DOWN)
    script.waits(2).calls(Acknowledge(9)).calls(Poll(9, 5, 100, 5))


def test_an_order_that_only_learns_the_id_interrupts_nothing_and_makes_the_session_movable(script):
    assert not script.poller.is_movable
    assert not script.order(HELD)
    assert script.poller.is_movable


def test_polls_that_are_not_held_are_paced(script):
    script.calls(POLL).calls(CountPoll()).waits(0.1).calls(POLL, after=50).calls(CountPoll()).calls(POLL)


def test_failures_back_off_and_a_held_poll_ends_them(script):
    probe = replace(POLL, interrupt_after_s=5)
    first, second = (replace(DOWN, message=f"HTTP 502 (request {id})") for id in "ab")
    script.calls(POLL, first).appends(SessionFailed(7, first)).waits(1)
    script.calls(probe, second).waits(2).calls(probe, second)
    script.closes(SessionClosed(7, "its calls keep failing"))
    for seconds in (4, 8, 10, 10):
        script.calls(Open(ORDER), second).waits(seconds)
    script.calls(Open(ORDER), another := replace(OPENED, session_id="s2"))
    script.appends(replace(another, unproven=True))
    script.calls(probe, Interrupted(), after=4).calls(probe, Interrupted(), after=5)
    script.calls(CountPoll()).appends(SessionRecovered(7))
    script.calls(POLL, first).appends(SessionFailed(7, first)).waits(1)


def test_only_the_second_timeout_is_reported_and_a_held_poll_then_proves_nothing(script):
    script.calls(POLL, DOWN, after=100).calls(POLL, DOWN, after=100).appends(SessionFailed(7, DOWN))
    script.waits(1).calls(POLL, Interrupted(), after=60).calls(POLL)


def test_empty_bodies_back_off_and_are_reported_after_30_s(script):
    for seconds in (1, 2, 4, 5, 5, 5, 5, 5):
        script.calls(POLL, EmptyBody("empty")).waits(seconds)
    script.calls(POLL, EmptyBody("empty")).appends(SessionFailed(7, Failure(Cause.UNAVAILABLE, "empty", 200)))
    script.waits(5)


@pytest.mark.parametrize(
    ("failure", "seconds"),
    [(CONFLICT, 7), (Failure(Cause.RATE_LIMITED, "", 429, 90), 90), (Failure(Cause.RATE_LIMITED, ""), 1)],
)
def test_conflicts_and_rate_limits_have_pauses_of_their_own(failure, seconds):
    script = Script().calls(Open(ORDER), failure).appends(SessionFailed(7, failure))
    script.waits(seconds).calls(Open(ORDER), failure).waits(seconds).opens()


def test_a_scale_set_that_is_gone_is_reported_each_time(script):
    gone = Failure(Cause.SCALE_SET_GONE, "gone")
    script.calls(POLL, gone).calls(Disconnect()).appends(SessionFailed(7, gone)).waits(1)
    script.calls(Open(ORDER), gone).appends(SessionFailed(7, gone)).waits(2)


def test_a_forgotten_session_is_replaced_at_once_but_not_in_a_tight_loop(script):
    script.order(HELD)
    script.calls(POLL, GONE).calls(Disconnect()).appends(FORGOTTEN).opens()
    script.calls(POLL, GONE).calls(Disconnect()).appends(FORGOTTEN).waits(1).opens()


def test_a_session_that_only_seemed_forgotten_is_resumed(script):
    script.calls(POLL, GONE).calls(Disconnect()).appends(FORGOTTEN)
    script.calls(Open(ORDER), CONFLICT).calls(Open(HELD), OPENED).appends(OPENED).calls(POLL)


def test_a_conflict_stands_if_the_forgotten_session_is_really_gone(script):
    script.calls(POLL, GONE).calls(Disconnect()).appends(FORGOTTEN)
    script.calls(Open(ORDER), CONFLICT).calls(Open(HELD), GONE).appends(SessionFailed(7, CONFLICT))
    script.waits(7).calls(Open(ORDER), CONFLICT).waits(7)


@pytest.mark.parametrize("refusal", [GONE, INVALID])
def test_a_session_that_cannot_be_resumed_is_replaced_and_not_tried_again(refusal):
    script = Script(HELD).calls(Open(HELD), DOWN).appends(SessionFailed(7, DOWN)).waits(1)
    script.calls(Open(HELD), refusal).calls(Open(ORDER), DOWN).waits(2).opens()


def test_a_resumed_session_without_statistics_is_replaced():
    script, bare = Script(HELD), SessionOpened(7, "s1")
    script.calls(Open(HELD), bare).calls(Disconnect()).calls(Close(HELD), DOWN)
    script.appends(SessionFailed(7, DOWN)).waits(1)
    script.calls(Open(HELD), bare).calls(Disconnect()).calls(Close(HELD)).opens()


def test_an_edit_of_capacity_keeps_the_back_off_and_one_of_the_scale_set_ends_it():
    script = Script().calls(Open(ORDER), DOWN).appends(SessionFailed(7, DOWN))
    script.order(replace(ORDER, capacity=1))
    assert script.step() == Wait(script.now + 1)
    script.order(other := replace(ORDER, scale_set_id=8))
    script.calls(Open(other), DOWN).appends(SessionFailed(8, DOWN)).waits(1)


@pytest.mark.parametrize(("answer", "resumed"), [(None, ""), (DOWN, "s1")])
def test_new_credentials_close_the_session_or_else_resume_it(script, answer, resumed):
    script.order(new := replace(HELD, access=replace(ORDER.access, secret="other")))
    script.closes(SessionClosed(7, "the scale set or its credentials changed"), answer)
    script.calls(Open(replace(new, session_id=resumed)))


def test_a_new_epoch_hears_of_the_session_first_with_its_latest_statistics(script):
    first, second = (MessageReceived(7, id, Statistics(registered=id)) for id in (1, 2))
    script.calls(POLL, first).appends(first).calls(Acknowledge(1)).calls(CountPoll())
    script.calls(Poll(1, 5, 100), second)
    assert script.step() == Append("e1", second)
    script.poller.appended("e2")
    script.epoch = "e2"
    script.appends(replace(OPENED, statistics=first.statistics)).appends(second).calls(Acknowledge(2))
    script.calls(CountPoll()).order(ORDER)
    script.calls(Poll(2, 5, 100))


def test_a_log_that_was_told_that_nobody_holds_the_session_hears_all_again(script):
    script.calls(POLL, DOWN).appends(SessionFailed(7, DOWN))
    assert script.order(ORDER, reported_unheld=1)
    script.appends(OPENED).waits(1).calls(POLL, DOWN).appends(SessionFailed(7, DOWN))


def test_nothing_is_acknowledged_while_the_log_is_down_even_on_a_stop(script):
    script.calls(POLL, OFFER)
    for _ in range(2):
        assert script.step() == Append("e1", OFFER)
        script.poller.append_failed(script.now)
        script.waits(0.5)
    script.poller.stop()
    script.closes(STOPPED)
    assert script.step() == Done(False)


def test_a_missing_order_closes_nothing(script):
    script.order(None)
    script.calls(POLL)
    assert Script(None).step() == Done(False)


def test_an_unreadable_first_order_is_waited_out():
    poller = Poller(Timing())
    poller.follow(None, True, "e1", 0)
    assert poller.step(0, 0) == Wait(None)


def test_an_abandoned_session_stays_open(script):
    for each in (script, Script()):
        each.poller.abandon()
        each.poller.stop()
        assert each.step() == Done(False)


def test_a_drop_closes_our_session_or_that_of_a_dead_process(script):
    script.order(DropSession())
    assert script.closes(UNWANTED).step() == Done(True)
    assert Script(DropSession()).step() == Done(True)
    orphan = Script(DropSession(HELD)).calls(Close(HELD), DOWN)
    assert orphan.step() == Append("", unclosed := replace(UNWANTED, left_open="s1"))
    orphan.poller.appended("e1")
    assert orphan.appends(unclosed).step() == Done(True)


def test_an_order_that_arrives_during_a_drop_is_not_fulfilled_by_it(script):
    script.order(DropSession())
    script.calls(Disconnect()).calls(Close(HELD)).order(ORDER)
    assert script.appends(UNWANTED).step() == Done(False)
