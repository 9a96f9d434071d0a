"""The flags of ARC's controller that arcfold has no use for, so that a copied command line still starts."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


class IdleFlag(NamedTuple):
    name: str
    why: str
    needs_value: bool = True

    @property
    def parameter(self) -> str:
        return f"idle_{self.name.replace('-', '_')}"


_NO_RECONCILES = "commands run in parallel, with a fair share for each scale set; add workers for more"
_NO_ELECTION = "any number of each role may run, and they share the work by leases in Redis"
_ONE_ENDPOINT = "listeners have no pods; their metrics are at /metrics of --metrics-addr"

IDLE_FLAGS = (
    IdleFlag("auto-scaling-runner-set-only", "scale sets are the only mode", needs_value=False),
    IdleFlag(
        "update-strategy", "an edit replaces idle runners at once, and busy ones count toward maxRunners"
    ),
    IdleFlag("enable-leader-election", _NO_ELECTION, needs_value=False),
    IdleFlag("leader-election-id", _NO_ELECTION),
    IdleFlag("auto-scaler-image-pull-secrets", "listeners have no pods, so no image is pulled for them"),
    IdleFlag("listener-metrics-addr", _ONE_ENDPOINT),
    IdleFlag("listener-metrics-endpoint", _ONE_ENDPOINT),
    IdleFlag("k8s-client-rate-limiter-burst", "--api-qps is the only limit on requests"),
    IdleFlag("workqueue-rate-limiter", "there is no work queue; each failed call has its own back-off"),
    IdleFlag("pprof-addr", "pprof profiles Go programs, and arcfold is written in Python"),
    IdleFlag("sync-period", "there is no periodic resync; every wait has its own deadline"),
    IdleFlag("port", "there is no webhook server"),
    *(
        IdleFlag(f"{kind}-max-concurrent-reconciles", _NO_RECONCILES)
        for kind in (
            "runner",
            "autoscaling-runner-set",
            "autoscaling-listener",
            "ephemeral-runner-set",
            "ephemeral-runner",
        )
    ),
)


def with_idle_flags(function: F) -> F:
    for flag in IDLE_FLAGS:
        # Go takes both `--flag` and `--flag=false`.
        optional: dict[str, Any] = {} if flag.needs_value else {"is_flag": False, "flag_value": "true"}
        function = click.option(f"--{flag.name}", flag.parameter, hidden=True, **optional)(function)
    return function


def idle_flags_given(values: Mapping[str, Any]) -> Iterator[IdleFlag]:
    return (flag for flag in IDLE_FLAGS if values.get(flag.parameter) is not None)
