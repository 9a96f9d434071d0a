"""Runs a role's lookout, with connections of its own, so that nothing that holds the role up holds it up."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import msgspec
from redis import Redis, RedisError

from events.failures import CallFailed
from events.log import presence
from events.log.connection import Server
from specs.status.outage import Part, heartbeat_name
from workers.kube import Cluster
from workers.kube.config import find_kubeconfig
from workers.kube.transport import Transport
from workers.process.config import Config
from workers.process.lookout import Lookout, Surroundings
from workers.process.threads import Vitals

_WRITERS = 4
_READ_TIMEOUT_S = 10.0
_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@contextmanager
def looking_out(
    role: str, config: Config, kubeconfig: str | None, context: str, stop: threading.Event
) -> Iterator[None]:
    transport = Transport(find_kubeconfig(kubeconfig), _WRITERS, config.api_qps, _READ_TIMEOUT_S, context)
    cluster = Cluster(transport)
    writers, ended, vitals = ThreadPoolExecutor(_WRITERS, "lookout"), threading.Event(), Vitals(stop)
    surroundings = Surroundings(
        cluster,
        partial(_missing_parts, Server(config.redis_url).client()),
        time.monotonic,
        time.time,
        lambda: _granting_role(cluster, config) or _own_account(transport, config.settings.namespace),
        writers.map,
    )
    me = f"{role} on {socket.gethostname()}, process {os.getpid()} ({secrets.token_hex(2)})"
    lookout = Lookout(me, config, surroundings)
    if config.metrics_addr:
        from workers.metrics.outage import OUTAGE

        OUTAGE.reported, OUTAGE.missing = lambda: lookout.reported, lambda: lookout.state.beat.missing

    def run() -> None:
        turn_s = pause_s = lookout.state.pace.turn
        while not ended.wait(pause_s) and not stop.is_set():
            began = time.monotonic()
            lookout.turn()
            pause_s = max(0.0, began + turn_s - time.monotonic())

    vitals.start("lookout", run)
    try:
        yield
    finally:
        ended.set()
    vitals.raise_if_failed()


def _missing_parts(redis: Redis) -> tuple[str, ...]:
    try:
        presence.try_write(redis)
        found = {Part.WATCHER: presence.has_watcher(redis), Part.WORKER: presence.has_worker(redis)}
    except (RedisError, OSError):
        return (Part.REDIS,)
    return tuple(part for part, is_there in found.items() if not is_there)


def _granting_role(cluster: Cluster, config: Config) -> list[dict[str, str]]:
    """The chart's. As the heartbeat's owner it takes that along, also in a rollback to a version without."""
    with suppress(CallFailed):
        for role in cluster.list("Role", config.settings.namespace)[0]:
            named = (name for rule in role.get("rules") or () for name in rule.get("resourceNames") or ())
            if heartbeat_name(config.watch_namespace) in named:
                about = {key: role["metadata"][key] for key in ("name", "uid")}
                return [{"apiVersion": role["apiVersion"], "kind": "Role", **about}]
    return []


def _own_account(transport: Transport, home: str) -> list[dict[str, str]]:
    """The owner under any other chart. A person's kubeconfig gives none."""
    response = transport.send("POST", _WHO_AM_I, None, b"{}", {"Content-Type": "application/json"})
    user = msgspec.json.decode(response.data)["status"]["userInfo"] if response.status == 201 else {}
    _, is_at_home, name = user.get("username", "").partition(f"system:serviceaccount:{home}:")
    if not is_at_home or not user.get("uid"):
        return []
    return [{"apiVersion": "v1", "kind": "ServiceAccount", "name": name, "uid": user["uid"]}]
