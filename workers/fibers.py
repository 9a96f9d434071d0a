"""Runs blocking code for many callers on one thread. Each is a fiber, which gives way wherever it waits.

The waits here also work on a plain thread, so one client serves both. A fiber must block in no other way,
and hold no `threading` lock while it waits: anything else that may take long goes through `aside`.
"""

import asyncio
import math
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from greenlet import greenlet

T = TypeVar("T")

_here = threading.local()


class Waiter:
    """A thread that waits. Any wait may end early, so the caller checks again what it waits for."""

    def __init__(self) -> None:
        self._woken = threading.Event()

    def wake(self) -> None:
        """For any thread."""
        self._woken.set()

    def wait(self, timeout_s: float) -> None:
        self._woken.wait(min(timeout_s, threading.TIMEOUT_MAX))
        self._woken.clear()

    def wait_on(self, sock: socket.socket, timeout_s: float, *, writing: bool = False) -> bool:
        """Whether the socket is ready. A thread cannot be woken from this, for want of a descriptor."""
        poll = select.poll()
        poll.register(sock, select.POLLOUT if writing else select.POLLIN)
        return bool(poll.poll(1000 * timeout_s))


class Fiber(Waiter):
    """It starts when it is first woken. Only `wake` is for others."""

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Callable[[], None]) -> None:
        self.loop = loop
        self._work = work
        self._greenlet: greenlet | None = None

    def wake(self) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self.loop.call_soon_threadsafe(self._resume)

    def wait(self, timeout_s: float) -> None:
        self._give_way(timeout_s)

    def wait_on(self, sock: socket.socket, timeout_s: float, *, writing: bool = False) -> bool:
        loop, descriptor = self.loop, sock.fileno()
        (loop.add_writer if writing else loop.add_reader)(descriptor, self._resume, True)
        try:
            return self._give_way(timeout_s)
        finally:
            (loop.remove_writer if writing else loop.remove_reader)(descriptor)

    def _give_way(self, timeout_s: float) -> bool:
        assert self._greenlet is not None and self._greenlet.parent is not None
        timer = None if timeout_s == math.inf else self.loop.call_later(timeout_s, self._resume)
        is_ready: bool = self._greenlet.parent.switch()
        if timer:
            timer.cancel()
        return is_ready

    def _resume(self, is_ready: bool = False) -> None:
        _here.waiter = self
        try:
            if self._greenlet is None:  # made here, since it belongs to the thread that makes it
                self._greenlet = greenlet(self._work)
                self._greenlet.switch()
            elif not self._greenlet.dead:
                self._greenlet.switch(is_ready)
        finally:
            _here.waiter = None


def current() -> Waiter:
    waiter: Waiter | None = getattr(_here, "waiter", None)
    if waiter is None:
        waiter = _here.waiter = Waiter()
    return waiter


def is_fiber() -> bool:
    return isinstance(getattr(_here, "waiter", None), Fiber)


def sleep(seconds: float) -> None:
    if not is_fiber():
        time.sleep(seconds)
        return
    until = time.monotonic() + seconds
    while (left_s := until - time.monotonic()) > 0:
        current().wait(left_s)


class Places:
    """A semaphore for fibers and threads, which serves them in the order in which they came."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: dict[Waiter, None] = {}
        self._lock = threading.Lock()

    def acquire(self, timeout_s: float) -> bool:
        me, until = current(), time.monotonic() + timeout_s
        with self._lock:
            if self._free:
                self._free -= 1
                return True
            self._waiting[me] = None
        while True:
            with self._lock:
                if me not in self._waiting:
                    return True
                if (left_s := until - time.monotonic()) <= 0:
                    del self._waiting[me]
                    return False
            me.wait(left_s)

    def release(self) -> None:
        with self._lock:
            if not self._waiting:
                self._free += 1
                return
            del self._waiting[first := next(iter(self._waiting))]
        first.wake()


class Errand(Generic[T]):
    """Work on a thread of its own. Any number may wait for it, and each may give up."""

    def __init__(self, name: str, work: Callable[[], T]) -> None:
        self.is_done = False
        self._error: Exception | None = None
        self._waiting: set[Waiter] = set()
        threading.Thread(target=self._run, args=(work,), name=name, daemon=True).start()

    def result(self, time_left: Callable[[], float] = lambda: math.inf) -> T:
        """`time_left` is asked before each wait, and gives up by raising."""
        self._waiting.add(me := current())
        try:
            while not self.is_done:
                me.wait(time_left())
        finally:
            self._waiting.discard(me)
        if self._error is not None:
            raise self._error
        return self._result

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._result = work()
        except Exception as error:
            self._error = error
        self.is_done = True
        for waiter in self._waiting.copy():
            waiter.wake()


class Crowded(Exception):
    """No place came free in time, so the work was not begun."""


def aside(work: Callable[[], T], patience_s: float, *limits: Places) -> T:
    """A fiber has the work done on a thread, once it has a place in each limit. A thread just does it."""
    if not is_fiber():
        return work()
    until, taken = time.monotonic() + patience_s, []
    try:
        for places in limits:
            if not places.acquire(until - time.monotonic()):
                raise Crowded
            taken.append(places)
        return Errand("aside", work).result()
    finally:
        for places in taken:
            places.release()
