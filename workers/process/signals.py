"""Stops a process when it is asked to, or when its parent has died."""

import os
import queue
import signal
import threading
import time

import structlog

STOP_TIMEOUT_S = 20.0  # within Kubernetes' default grace period of 30 s

log = structlog.get_logger()


def stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGINT, *([] if under_nohup else [signal.SIGHUP])]


def stop_on_signal(parent_pid: int | None = None) -> threading.Event:
    """Set by a signal, or by the death of that parent. The process then has limited time to end."""
    stop = threading.Event()
    # A handler that set the event itself could deadlock with a main thread that is inside `wait`.
    received: queue.SimpleQueue[int] = queue.SimpleQueue()

    def on_signal(number: int, _frame: object) -> None:
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends the process at once
        received.put(number)

    def guard() -> None:
        while parent_pid is None or os.getppid() == parent_pid:
            try:
                received.get(timeout=0.5 if parent_pid else None)
            except queue.Empty:
                continue
            break
        stop.set()
        time.sleep(STOP_TIMEOUT_S)
        log.error("did not stop in time; exiting", waited_s=STOP_TIMEOUT_S)
        os._exit(1)

    for number in stop_signals():
        signal.signal(number, on_signal)
    threading.Thread(target=guard, name="stop-guard", daemon=True).start()
    return stop
