"""Runs one role in this process."""

import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import structlog

from events import log as event_log
from events.failures import CallFailed
from workers.kube import Cluster, ClusterError
from workers.process.config import Config
from workers.process.preflight import _CHECKED_CONTEXT, StartupProblem

ROLES = {"watch": "workers.watcher.main", "listen": "workers.listener.main", "work": "workers.worker.main"}

log = structlog.get_logger()


def run_role(role: str, config: Config, kubeconfig: str | None, stop: threading.Event) -> bool:
    """Runs in the main thread until `stop` is set. False after a crash, which is logged."""
    context = os.environ.get(_CHECKED_CONTEXT, "")
    try:
        with (
            _endpoints(config),
            closing(Cluster.connect(qps=config.api_qps, kubeconfig=kubeconfig, context=context)) as cluster,
        ):
            log.info(f"using {cluster.destination}")
            log.debug("started", pid=os.getpid())
            importlib.import_module(ROLES[role]).run(config, cluster, stop)
    except (ClusterError, CallFailed, event_log.RedisProblem, StartupProblem) as problem:
        log.error("cannot go on", cause=str(problem))
        return False
    except Exception:
        log.exception("crashed")
        return False
    log.info("stopped")
    return True


@contextmanager
def _endpoints(config: Config) -> Iterator[None]:
    with ExitStack() as stack:
        if config.metrics_addr or config.health_addr:
            from workers.process.http import serving
            from workers.process.pages import PAGES

            stack.enter_context(serving(config, PAGES))
        yield
