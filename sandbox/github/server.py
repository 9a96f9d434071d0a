"""Serves the API over HTTP, on a thread of its own. All waiting is here: polls, latency and timers."""

import asyncio
import contextlib
import math
import socket
import ssl
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator

from aiohttp import web

from sandbox.github import control
from sandbox.github.api import Api, Exchange
from sandbox.github.core import Core
from sandbox.github.faults import Call, Fault
from sandbox.github.model import ScaleSet
from sandbox.github.wire import Response


class Server:
    def __init__(self, core: Core, api: Api, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        self.calls: list[Call] = []
        self.faults: list[Fault] = []
        self._core = core
        self._api = api
        self._settings = core.world.settings
        self._lock = threading.RLock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="sandbox-github", daemon=True)
        # Calls that wait: polls under their scale set, and calls that hang under None.
        self._sleepers: defaultdict[ScaleSet | None, set[asyncio.Event]] = defaultdict(set)
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._closed = False
        core.world.wake_polls = self._wake
        self._thread.start()
        self._runner = asyncio.run_coroutine_threadsafe(self._serve(listener, tls), self._loop).result()

    @contextlib.contextmanager
    def locked(self) -> Iterator[Core]:
        """The only way to the core, from any thread."""
        with self._lock:
            try:
                yield self._core
            finally:
                deadline = self._core.timers.next_deadline
                if deadline is not None and deadline < self._alarm_at:
                    self._alarm_at = deadline
                    self._on_loop(self._set_alarm)

    def wake_all(self) -> None:
        """Make every waiting call look again at its token and at the faults."""
        with self._lock:
            for key in list(self._sleepers):
                self._wake(key)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, listener: socket.socket, tls: ssl.SSLContext | None) -> web.ServerRunner:
        # Cancelling the handler of a closed connection is what tells an abandoned poll from a live one.
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=tls, backlog=2048).start()
        return runner

    async def _shut_down(self) -> None:
        await self._runner.cleanup()
        stragglers = asyncio.all_tasks() - {asyncio.current_task()}
        for task in stragglers:
            task.cancel()
        await asyncio.gather(*stragglers, return_exceptions=True)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.read()
        response: Response | None
        if request.path.startswith(control.PREFIX):
            with self.locked() as core:
                response = control.answer(core, request.method, request.path, request.query)
            return web.Response(status=response.status, body=response.body, headers=response.headers)

        with self.locked():
            exchange = self._api.read(request.method, request.path, request.query, request.headers, body)
            call = Call(exchange.operation, exchange.owner, exchange.scale_set, exchange.received_at)
            self.calls.append(call)
            request_id = f"SANDBOX:{len(self.calls):08X}"
        if self._settings.latency_s:
            await asyncio.sleep(self._settings.latency_s)
        with self._keeping_session_alive(exchange):
            response = await self._answer(exchange)
        if response is None:
            if request.transport is not None:
                request.transport.abort()
            return web.Response()
        call.status = response.status
        headers = {"X-GitHub-Request-Id": request_id, **response.headers}
        return web.Response(status=response.status, body=response.body, headers=headers)

    async def _answer(self, exchange: Exchange) -> Response | None:
        """None drops the connection. Only a poll that has found nothing goes round more than once."""
        hold_until = self._loop.time() + self._settings.poll_hold_s
        met: set[Fault] = set()
        while True:
            if fault := self._next_fault(exchange, met):
                response = self._take_effect(exchange) if fault.after_effect else None
                await self._stall(fault)
                if fault.disconnect:
                    return None
                if injected := fault.response(self._settings):
                    return injected
                if response is not None and response.status != 202:
                    return response
                continue
            # Listening begins before looking, so that a change from another thread is never missed.
            with self._listening(exchange.session.scale_set if exchange.session else None) as changed:
                response = self._take_effect(exchange)
                if response.status != 202 or self._loop.time() >= hold_until:
                    return response
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(hold_until):
                        await changed.wait()

    def _take_effect(self, exchange: Exchange) -> Response:
        with self.locked():
            return self._api.answer(exchange)

    def _next_fault(self, exchange: Exchange, met: set[Fault]) -> Fault | None:
        with self._lock:
            for fault in self.faults:
                if fault not in met and fault.applies_to(exchange, self._core.world.now()):
                    fault.hits += 1
                    met.add(fault)
                    return fault
        return None

    async def _stall(self, fault: Fault) -> None:
        await asyncio.sleep(fault.delay_s)
        with self._listening(None) as changed:
            while fault.hang and not fault.cleared:
                await changed.wait()
                changed.clear()

    @contextlib.contextmanager
    def _keeping_session_alive(self, exchange: Exchange) -> Iterator[None]:
        session = exchange.session if exchange.operation == "poll" else None
        if session is None:
            yield
            return
        session.open_polls += 1
        try:
            yield
        finally:
            with self._lock:
                session.open_polls -= 1
                session.last_seen = self._core.world.now()

    @contextlib.contextmanager
    def _listening(self, key: ScaleSet | None) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        with self._lock:
            self._sleepers[key].add(event)
        try:
            yield event
        finally:
            with self._lock:
                self._sleepers[key].discard(event)

    def _wake(self, key: ScaleSet | None) -> None:
        events = self._sleepers[key]
        for event in events:
            self._on_loop(event.set)
        # A burst of jobs wakes each poll once. Calls that hang may have to be woken again.
        if key is not None:
            events.clear()

    def _on_loop(self, action: Callable[[], None]) -> None:
        if not self._closed:
            self._loop.call_soon_threadsafe(action)

    def _set_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        if (deadline := self._alarm_at) < math.inf:
            self._alarm = self._loop.call_later(max(0, deadline - self._core.world.now()), self._run_timers)

    def _run_timers(self) -> None:
        with self.locked() as core:
            self._alarm_at = math.inf
            core.timers.run_due()
