import threading
from functools import partial

import pytest

from tests.waiting import eventually
from workers.worker.pool import Limits, Pool, Task


class Gate:
    """Makes tasks that note their start, and then hang until the gate opens."""

    def __init__(self):
        self.started, self.opened = [], threading.Event()

    def tasks(self, key, count=1, urgent=False):
        def work():
            self.started.append(key)
            self.opened.wait()

        return [Task("lane", key, urgent, work) for _ in range(count)]


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.opened.set()


def pool_of(hung_after_s=1000.0, idle_s=0.05, **limits):
    limits = {"per_set": 3, "overall": 100, "background": 100, "hard": 1000, **limits}
    return Pool({"lane": Limits(**limits)}, hung_after_s, idle_s)


def test_a_set_is_limited_and_others_are_not_held_up(gate):
    pool = pool_of()
    pool.submit(gate.tasks("hung", 10, urgent=True) + gate.tasks("healthy"))
    eventually(lambda: len(gate.started) >= 4)
    assert sorted(gate.started) == ["healthy", "hung", "hung", "hung"]
    gate.opened.set()
    eventually(lambda: len(gate.started) == 11)


def test_sets_take_turns(gate):
    gate.opened.set()
    pool_of(background=1).submit(gate.tasks("a", 3) + gate.tasks("b", 2))
    eventually(lambda: len(gate.started) == 5)
    assert gate.started == ["a", "b", "a", "b", "a"]


def test_a_task_that_counts_as_older_goes_ahead():
    order = []
    tasks = [Task("lane", "a", False, partial(order.append, at), queued_at=at) for at in (2.0, 3.0, 1.0)]
    pool_of(per_set=1).submit(tasks)
    eventually(lambda: order == [1.0, 2.0, 3.0])


def test_an_urgent_call_passes_any_amount_of_clean_up(gate):
    pool = pool_of(overall=2, background=2)
    pool.submit([task for number in range(500) for task in gate.tasks(f"deleted-{number}")])
    pool.submit(gate.tasks("healthy", urgent=True))
    eventually(lambda: len(gate.started) >= 3)
    assert sorted(gate.started) == ["deleted-0", "deleted-1", "healthy"]


def test_hung_calls_stop_counting_up_to_the_hard_limit(gate):
    pool = pool_of(hung_after_s=0.01, background=1, hard=4)
    pool.submit([task for number in range(9) for task in gate.tasks(str(number))])
    eventually(lambda: pool.tick() or len(gate.started) >= 4)
    pool.tick()
    pool.close(0)
    assert sorted(gate.started) == ["0", "1", "2", "3"]


def test_a_crash_frees_its_place_and_idle_threads_retire(gate):
    gate.opened.set()
    before = set(threading.enumerate())
    pool_of(background=1).submit([Task("lane", "a", False, lambda: 1 / 0), *gate.tasks("b")])
    eventually(lambda: gate.started == ["b"] and set(threading.enumerate()) <= before)


@pytest.mark.parametrize(("waited_s", "urgent", "others"), [(0, 7, 1), (1500, 4, 3), (2000, 1, 6)])
def test_clean_up_that_has_waited_long_takes_places_from_urgent_calls(
    gate, monkeypatch, waited_s, urgent, others
):
    monkeypatch.setattr("workers.worker.pool.NEGLECT_S", (1000, 2000))
    creation, clean_up = Gate(), gate.tasks("ci/a", 20)
    creation.opened = gate.opened
    for task in clean_up:
        task.queued_at -= waited_s
    pool_of(per_set=7).submit(creation.tasks("ci/a", 20, urgent=True) + clean_up)
    eventually(lambda: len(creation.started) + len(gate.started) >= urgent + others)
    assert (len(creation.started), len(gate.started)) == (urgent, others)
