"""Which calls may share a check of their claims."""

import pytest

from events import commands as c
from events.facts import Outcome
from events.failures import Cause
from events.log.working import Claim, expel
from events.objects import Ref
from tests.runtime.support import KEY, commit, deliver, logged, member
from workers.worker import fences

COMMANDS = {
    "first": c.CreateRunner("a"),
    "second": c.RemovePod(Ref("Pod", "ci", "b")),
    "pod": c.CreatePod("c", 5),
}


@pytest.fixture
def claimed(store, monkeypatch):
    """A worker whose first call has passed, and a way to ask for the others."""
    monkeypatch.setattr(fences, "TRUSTED_S", 3600)
    deliver(store)
    worker, group = member(store), fences.Fences(store)
    epoch = commit(store, worker, calls=tuple(COMMANDS))
    for call, command in COMMANDS.items():
        group.add(call, command)

    def passes(call):
        return group.passes(Claim(KEY, epoch, worker.identity, call), COMMANDS[call])

    assert passes("first")
    expel(store, worker.identity)
    return passes


def test_a_call_that_shares_a_check_counts_as_started(claimed, store):
    assert claimed("second")
    causes = {each.call: each.failure.cause for each in logged(store, Outcome)}
    assert causes == {
        "first": Cause.UNKNOWN_OUTCOME,
        "second": Cause.UNKNOWN_OUTCOME,
        "pod": Cause.NOT_STARTED,
    }


def test_a_pod_is_never_created_on_the_word_of_an_earlier_check(claimed):
    assert not claimed("pod")


def test_a_check_is_trusted_only_for_a_moment(claimed, monkeypatch):
    monkeypatch.setattr(fences, "TRUSTED_S", 0)
    assert not claimed("second")
