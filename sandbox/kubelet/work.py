"""A few threads that sync pods, never the same pod on two at once."""

import logging
import threading
import time
from collections import OrderedDict

from sandbox.cluster import ClusterError
from sandbox.kubelet.pod import Pod
from sandbox.timers import Timers

_THREADS = 8
_RETRY_S = 0.3
_log = logging.getLogger(__name__)


class SyncPool:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._timers = Timers(time.monotonic)
        self._due: OrderedDict[Pod, None] = OrderedDict()
        # The pods being synced, and whether each was asked for again meanwhile.
        self._active: dict[Pod, bool] = {}
        self._closed = False
        self._threads = [
            threading.Thread(target=self._work, name="sandbox-kubelet", daemon=True) for _ in range(_THREADS)
        ]
        for thread in self._threads:
            thread.start()

    def schedule(self, pod: Pod, delay_s: float = 0) -> None:
        with self._changed:
            if delay_s > 0:
                self._timers.after(delay_s, lambda: self.schedule(pod))
            elif pod in self._active:
                self._active[pod] = True
            else:
                self._due[pod] = None
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(5)

    def _work(self) -> None:
        while pod := self._take():
            try:
                pod.sync()
            except ClusterError as error:
                # An absent server, or a pod that has changed or gone, which the watch will soon say.
                _log.debug("Will sync pod %s/%s again: %s", pod.namespace, pod.name, error)
                self.schedule(pod, _RETRY_S)
            except Exception:
                _log.exception("The simulated kubelet failed on pod %s/%s", pod.namespace, pod.name)
            with self._changed:
                if self._active.pop(pod):
                    self.schedule(pod)

    def _take(self) -> Pod | None:
        with self._changed:
            while not self._closed:
                self._timers.run_due()
                deadline = self._timers.next_deadline
                if self._due:
                    pod, _ = self._due.popitem(last=False)
                    self._active[pod] = False
                    if deadline is not None:
                        self._changed.notify()  # Another thread takes over the wait for it.
                    return pod
                self._changed.wait(None if deadline is None else deadline - time.monotonic())
        return None
