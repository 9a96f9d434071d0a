"""Every setting, declared once: as a flag, as a variable, and for the tables of the docs."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click
from click.core import ParameterSource
from msgspec.structs import replace

from arcfold import __version__
from arcfold.setting_types import (
    ADDRESS,
    NAMESPACE,
    POOL,
    RATE,
    REDIS_URL,
    SIZE,
    Parsed,
    duration,
    one_of,
    text,
)
from events.settings import (
    DEADLINE_HELP,
    DEFAULT_SETTINGS,
    MAY_BE_ZERO,
    TRACKING_PREFIXES,
    Deadlines,
    format_duration,
)
from workers.process.config import MIB, Config

POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
ARC_NAMESPACE_VARIABLE = "CONTROLLER_MANAGER_POD_NAMESPACE"

_DEFAULT = Config("", DEFAULT_SETTINGS)
_USUAL_NAMES = {"kubeconfig": "KUBECONFIG", "redis-url": "REDIS_URL"}

F = TypeVar("F", bound=Callable[..., Any])


class Setting(NamedTuple):
    name: str
    type: Parsed
    help: str
    default: str | None = None
    unset: str = ""  # what no value means
    repeatable: bool = False
    arc_name: str = ""  # of a flag of ARC that means the same, and is accepted too

    @property
    def variable(self) -> str:
        return _USUAL_NAMES.get(self.name) or f"ARCFOLD_{self.name.upper().replace('-', '_')}"


CLUSTER_SETTINGS = (
    Setting("kubeconfig", text("PATH"), "The cluster.", unset="~/.kube/config, or else the pod's account"),
    Setting(
        "namespace",
        NAMESPACE,
        "The controller's namespace, which holds the listeners.",
        unset=f"the pod's own, or else {_DEFAULT.settings.namespace}",
    ),
    Setting(
        "watch-single-namespace",
        NAMESPACE,
        "Serve only the scale sets in this namespace.",
        unset="all",
        arc_name="watch-namespace",
    ),
)
REDIS_SETTING = Setting(
    "redis-url", REDIS_URL, "The Redis that all roles share.", unset="a private one, for run"
)
GENERAL_SETTINGS = (
    *CLUSTER_SETTINGS,
    REDIS_SETTING,
    Setting(
        "on-version-mismatch",
        one_of("hold", "delete"),
        "What to do with a scale set from an unsupported chart version: report it, or delete it as ARC does.",
        "hold",
    ),
    Setting(
        "exclude-label-propagation-prefix",
        text("PREFIX"),
        "Labels with this prefix are not passed on to a set's children. Repeatable; adds to the default.",
        unset=", ".join(TRACKING_PREFIXES),
        repeatable=True,
    ),
    Setting(
        "shared-pool",
        POOL,
        "A pool of places that scale sets share, by their annotation arcfold/pool. Repeatable.",
        unset="none",
        repeatable=True,
    ),
    Setting(
        "pod-create-timeout",
        duration(),
        "How long the API server may take to create a pod. It must exceed what admission webhooks take.",
        format_duration(_DEFAULT.settings.pod_create_timeout),
    ),
    Setting(
        "lease",
        duration(),
        "The work of a process that has died or frozen passes to another after this long.",
        format_duration(_DEFAULT.lease_s),
    ),
    Setting(
        "outage-delay",
        duration(),
        "Ready says ControllerUnavailable once Redis, the watcher or the worker is out for about this long.",
        format_duration(_DEFAULT.outage_delay_s),
    ),
    Setting(
        "retention", duration(), "How long a scale set's log is kept.", format_duration(_DEFAULT.retention_s)
    ),
    Setting(
        "retention-size",
        SIZE,
        "A scale set's log is trimmed sooner when it is larger than this.",
        f"{_DEFAULT.retention_bytes // MIB}Mi",
    ),
    Setting(
        "retention-total",
        SIZE,
        "When all logs together are larger than this, the largest are trimmed.",
        unset="no limit",
    ),
    Setting("history", duration(), "How long jobs' records and hourly totals are kept.", "35d"),
    Setting(
        "history-size",
        SIZE,
        "The oldest of those go sooner when all take more than this, at 500 bytes a job.",
        unset="a sixth of --retention-total, or else 128Mi",
    ),
    Setting(
        "api-qps",
        RATE,
        "Requests a second to the API server, for each process; 0 is no limit.",
        f"{_DEFAULT.api_qps:g}",
        arc_name="k8s-client-rate-limiter-qps",
    ),
    Setting("metrics-addr", ADDRESS, "Where each process serves /metrics; 0 is off.", unset="off"),
    Setting(
        "job-metrics-by-set",
        one_of("true", "false"),
        "Whether every job metric also has the set's name and namespace as labels.",
        "false",
    ),
    Setting(
        "health-probe-bind-address",
        ADDRESS,
        "Where each process serves /healthz and /readyz; 0 is off. It may equal --metrics-addr.",
        unset="off",
    ),
    Setting(
        "log-level",
        one_of("debug", "info", "warn", "error", warning="warn"),
        "The least severe lines to log.",
        "info",
    ),
    Setting("log-format", one_of("text", "json"), "The form of log lines, on standard error.", "text"),
)
DEADLINE_SETTINGS = tuple(
    Setting(
        field.replace("_", "-"),
        duration(may_be_zero=field in MAY_BE_ZERO),
        DEADLINE_HELP[field],
        format_duration(getattr(Deadlines(), field)),
    )
    for field in Deadlines.__struct_fields__
)
CONTROLLER_SETTINGS = GENERAL_SETTINGS + DEADLINE_SETTINGS


class _Option(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        """A value from a Secret often ends in a newline, and a chart leaves unset ones empty."""
        return (super().resolve_envvar_value(ctx) or "").strip() or None

    def get_error_hint(self, ctx: click.Context | None) -> str:
        from_variable = ctx and ctx.get_parameter_source(self.name or "") is ParameterSource.ENVIRONMENT
        return str(self.envvar) if from_variable else self.opts[0]

    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        """Without ARC's name for it."""
        return f"{self.opts[0]} {self.make_metavar(ctx)}", self.help or ""


def with_settings(settings: Iterable[Setting]) -> Callable[[F], F]:
    """Adds these flags to a command, whose function gets them as keyword arguments."""

    def decorate(function: F) -> F:
        for setting in reversed(tuple(settings)):
            function = click.option(
                *(f"--{name}" for name in (setting.name, setting.arc_name) if name),
                cls=_Option,
                type=setting.type,
                envvar=setting.variable,
                default=setting.default,
                multiple=setting.repeatable,
                help=f"{setting.help}  [{setting.variable}; default: {setting.default or setting.unset}]",
            )(function)
        return function

    return decorate


def build_config(values: Mapping[str, Any]) -> Config:
    """From the values of `CONTROLLER_SETTINGS`."""
    if not values["kubeconfig"]:
        os.environ.pop("KUBECONFIG", None)  # a blank one would be taken for a path
    prefixes = (*TRACKING_PREFIXES, *filter(None, values["exclude_label_propagation_prefix"]))
    return Config(
        redis_url=values["redis_url"] or "",
        settings=replace(
            DEFAULT_SETTINGS,
            namespace=controller_namespace(values),
            version=__version__,
            delete_on_version_mismatch=values["on_version_mismatch"] == "delete",
            excluded_label_prefixes=tuple(dict.fromkeys(prefixes)),
            pod_create_timeout=values["pod_create_timeout"],
            pools=_pools(values["shared_pool"]),
            deadlines=Deadlines(**{field: values[field] for field in Deadlines.__struct_fields__}),
        ),
        watch_namespace=values["watch_single_namespace"] or "",
        lease_s=values["lease"],
        outage_delay_s=values["outage_delay"],
        retention_s=values["retention"],
        retention_bytes=values["retention_size"],
        retention_total_bytes=values["retention_total"],
        history_s=values["history"],
        history_bytes=values["history_size"],
        api_qps=values["api_qps"],
        metrics_addr=values["metrics_addr"] or "",
        job_metrics_by_set=values["job_metrics_by_set"] == "true",
        health_addr=values["health_probe_bind_address"] or "",
    )


def _pools(given: Iterable[tuple[str, int]]) -> dict[str, int]:
    pools: dict[str, int] = {}
    for name, size in sorted(given):
        if pools.setdefault(name, size) != size:
            raise click.UsageError(
                f"--shared-pool gives {name} two sizes, {pools[name]} and {size}: keep one"
            )
    return pools


def controller_namespace(values: Mapping[str, Any]) -> str:
    """From the values of `CLUSTER_SETTINGS`."""
    if given := values["namespace"] or os.environ.get(ARC_NAMESPACE_VARIABLE, "").strip():
        return str(given)
    # With a kubeconfig, the pod that we happen to run in may belong to another cluster.
    in_pod = not values["kubeconfig"] and os.access(POD_NAMESPACE_FILE, os.R_OK)
    return (POD_NAMESPACE_FILE.read_text().strip() if in_pod else "") or _DEFAULT.settings.namespace
