"""Checks the cluster and Redis before a role starts."""

import os
import time
from contextlib import closing, suppress
from typing import Any

import msgspec
import structlog
import urllib3

from events import log as event_log
from events.failures import CallFailed, Cause
from events.log import fitness
from events.log.connection import RedisAway, RedisProblem
from events.objects import Kind
from workers.kube import CUSTOM_KINDS, RESOURCES, Cluster, ClusterError
from workers.kube.config import find_kubeconfig
from workers.kube.refusals import read_status, refusal
from workers.kube.transport import Transport
from workers.process.config import Config
from workers.process.landmarks import landmarks
from workers.process.redis_link import RedisLink

INSTALL_CRDS = "arcfold crds | kubectl apply --server-side --force-conflicts -f -"
DISCOVERY_PATIENCE_S = 5.0

_CHECK_TIMEOUT_S = 10.0
# Inherited by the roles, so that one that restarts does not follow a `kubectl config use-context`.
CHECKED_CONTEXT = "_ARCFOLD_CHECKED_CONTEXT"
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

log = structlog.get_logger()


class StartupProblem(Exception):
    """The controller cannot work here. The message is one line, and names the fix."""


def check_all(config: Config, kubeconfig: str | None) -> Config:
    """Adds what it has learnt about the cluster. A Redis that is away passes, since the roles wait for it."""
    answers = bool(config.redis_url) and check_redis(config.redis_url)
    config = msgspec.structs.replace(config, landmarks=check_cluster(config, kubeconfig))
    if answers:
        try:
            RedisLink(config)
        except RedisProblem as problem:
            raise StartupProblem(str(problem)) from None
    return config


def check_redis(url: str) -> bool:
    """False if it is away."""
    try:
        with closing(event_log.connect(url)) as store, store.server.explaining():
            fitness.check(store.server, store.redis)
    except RedisAway:
        return False
    except RedisProblem as problem:
        raise StartupProblem(str(problem)) from None
    return True


def check_cluster(config: Config, kubeconfig: str | None) -> dict[str, str]:
    """Returns its landmarks."""
    try:
        # These few requests are not paced, so that a low --api-qps does not delay the start.
        with closing(Transport(find_kubeconfig(kubeconfig), 1, 0.0, _CHECK_TIMEOUT_S)) as transport:
            os.environ[CHECKED_CONTEXT] = transport.destination.context
            _await_crds(Cluster(transport), config)
            _check_rights(transport, config)
            check_fields_are_kept(transport, config.settings.namespace)
            return landmarks(Cluster(transport), config)
    except (ClusterError, CallFailed) as problem:
        raise StartupProblem(str(problem)) from None


def _await_crds(cluster: Cluster, config: Config) -> None:
    """Discovery lags behind CRDs that were applied a moment ago."""
    deadline = time.monotonic() + DISCOVERY_PATIENCE_S
    while missing := cluster.missing_kinds():
        if time.monotonic() > deadline:
            if _has_objects(cluster, config, [kind for kind in CUSTOM_KINDS if kind not in missing]):
                return  # the CRDs are being deleted, and the others wait for our finalizers
            what = (
                "arcfold's CRDs" if len(missing) == len(CUSTOM_KINDS) else f"the CRD of {', '.join(missing)}"
            )
            raise StartupProblem(f"the cluster at {cluster.host} lacks {what}: run `{INSTALL_CRDS}`")
        time.sleep(0.2)


def _has_objects(cluster: Cluster, config: Config, kinds: list[str]) -> bool:
    for kind in kinds:
        namespace = config.settings.namespace if kind == Kind.LISTENER else config.watch_namespace or None
        with suppress(CallFailed):
            if next(cluster.pages(kind, namespace))[0]:
                return True
    return False


def _check_rights(transport: Transport, config: Config) -> None:
    """Only what every scale set needs. The rights in a set's namespace come with its own release."""
    own, watched = config.settings.namespace, config.watch_namespace
    needed = [
        (verb, kind, own if watched and kind is Kind.LISTENER else watched)
        for kind in Kind
        for verb in ("list", "watch")
    ]
    needed.append(("create", Kind.LISTENER, own))
    refused = [right for right in needed if not _is_allowed(transport, *right)]
    if not refused:
        return
    verb, kind, namespace = refused[0]
    where = f"in namespace {namespace}" if namespace else "in all namespaces"
    more = f", and lacks {len(refused) - 1} more rights" if refused[1:] else ""
    fix = "run as the controller's ServiceAccount"
    if not namespace:
        fix += ", and set --watch-single-namespace if its rights cover only one namespace"
    elif namespace == own:
        fix += ", and set --namespace to the controller's namespace"
    raise StartupProblem(f"this account may not {verb} {RESOURCES[kind].full_name} {where}{more}: {fix}")


def _is_allowed(transport: Transport, verb: str, kind: Kind, namespace: str) -> bool:
    resource = RESOURCES[kind]
    group = resource.api_version.rpartition("/")[0]
    attributes = {"verb": verb, "group": group, "resource": resource.plural, "namespace": namespace}
    response = _post(transport, _ACCESS_REVIEWS, {"spec": {"resourceAttributes": attributes}})
    # A cluster that does not let us ask has not refused anything yet.
    return response.status != 201 or bool(msgspec.json.decode(response.data)["status"].get("allowed"))


def check_fields_are_kept(transport: Transport, namespace: str) -> None:
    """We may not read CRDs, but a dry run shows what they keep. It stores nothing."""
    resource = RESOURCES[Kind.LISTENER]
    probe = {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"generateName": "arcfold-dry-run-"},
        "spec": {"phase": "Stopped"},
        # A create always drops the status; only strict validation tells whether its fields are known.
        "status": {"sessionId": "none"},
    }
    query = {"dryRun": "All", "fieldValidation": "Strict"}
    response = _post(transport, resource.collection_path(namespace), probe, query)
    if response.status == 201:
        dropped = "phase" not in msgspec.json.decode(response.data).get("spec", {})
    else:
        status = read_status(response.status, response.data)
        refused = refusal(status, resource, secrets=transport.secrets(), is_write=True)
        dropped = "unknown field" in status.message
        if refused.cause is Cause.NOT_FOUND:
            raise StartupProblem(
                f"the controller's namespace {namespace} does not exist: create it, or set --namespace"
            )
        if not dropped:  # an admission policy may refuse the probe, and still admit real listeners
            log.warning("could not check the installed CRDs", cause=str(refused))
    if dropped:
        raise StartupProblem(
            f"the installed CRDs would drop fields that arcfold writes: run `{INSTALL_CRDS}`"
        )


def _post(
    transport: Transport, path: str, body: dict[str, Any], query: dict[str, str] | None = None
) -> urllib3.BaseHTTPResponse:
    return transport.send(
        "POST", path, query, msgspec.json.encode(body), {"Content-Type": "application/json"}
    )
