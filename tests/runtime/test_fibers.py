import asyncio
import threading
from concurrent.futures import Future

import pytest

from tests.waiting import eventually
from workers.fibers import Crowded, Fiber, Places, aside, sleep


@pytest.fixture
def spawn():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def start(work):
        def run():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        future = Future()
        future.fiber = Fiber(loop, run)
        future.fiber.wake()
        return future

    yield start
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_work_aside_holds_up_only_those_who_need_its_place(spawn):
    places, done = Places(1), threading.Event()
    first = spawn(lambda: aside(done.wait, 60, places))
    patient = spawn(lambda: aside(lambda: 1 / 0, 60, places))
    assert isinstance(spawn(lambda: aside(int, 0.01, places)).exception(30), Crowded)
    assert spawn(lambda: aside(int, 0.01, Places(1))).result(30) == 0
    first.fiber.wake()
    patient.fiber.wake()
    spawn(lambda: sleep(0.01)).result(30)
    assert not first.done() and not patient.done()
    done.set()
    assert first.result(30) and isinstance(patient.exception(30), ZeroDivisionError)
    assert places.acquire(0) and not places.acquire(0)


def test_places_go_to_those_who_came_first(spawn):
    places, served = Places(0), []
    for number in range(3):
        spawn(lambda number=number: places.acquire(60) and (served.append(number), places.release()))
    spawn(places.release)
    eventually(lambda: served == [0, 1, 2])
