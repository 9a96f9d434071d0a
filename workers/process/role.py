"""Runs one role in this process."""

import gc
import importlib
import os
import resource
import threading
from contextlib import closing, suppress
from http import HTTPStatus

import structlog

from events import log as event_log
from events.failures import CallFailed
from workers.kube import Cluster, ClusterError
from workers.process import health
from workers.process.config import Config
from workers.process.http import LIVENESS, METRICS, READINESS, Answer, Pages, serving, verdict
from workers.process.lookout_thread import looking_out
from workers.process.preflight import CHECKED_CONTEXT, StartupProblem

ROLES = {"watch": "workers.watcher.main", "listen": "workers.listener.main", "work": "workers.worker.main"}

_MOST_FILES = 65536
_OBJECTS_PER_COLLECTION = 10_000  # decoded objects have no cycles, and one batch passes the default

log = structlog.get_logger()


def _metrics() -> Answer:
    from workers.metrics.series import exposition  # not for a process that only answers probes

    return Answer(HTTPStatus.OK, exposition())


_PAGES: Pages = {
    METRICS: _metrics,
    LIVENESS: lambda: verdict(health.stuck_loops()),
    READINESS: lambda: verdict(health.obstacles()),
}


def _allow_many_files() -> None:
    """Each session holds a connection, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS has a lower ceiling than it reports
        most = _MOST_FILES if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def run_role(role: str, config: Config, kubeconfig: str | None, stop: threading.Event) -> bool:
    """Runs in the main thread until `stop` is set. False after a crash, which is logged."""
    _allow_many_files()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    context = os.environ.get(CHECKED_CONTEXT, "")
    try:
        with (
            serving(config, _PAGES),
            closing(Cluster.connect(qps=config.api_qps, kubeconfig=kubeconfig, context=context)) as cluster,
            looking_out(role, config, kubeconfig, context, stop),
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
