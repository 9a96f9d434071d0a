"""One run of all checks: says what it will do, does it, and cleans up whatever happens."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from itertools import chain
from typing import Any

import click

from arcfold.doctor.checks import Result
from arcfold.doctor.cluster import CLUSTER, Installation
from arcfold.doctor.credentials import given_credentials
from arcfold.doctor.github import GITHUB
from arcfold.doctor.interruption import Interruption
from arcfold.doctor.redis import REDIS
from arcfold.doctor.render import Report
from arcfold.doctor.throwaway import CLEAN_UP
from arcfold.doctor.trial import Trial
from arcfold.errors import BadInput
from arcfold.explain.target import Target
from events.access import Access, ConfigUrl
from workers.github import Connections
from workers.kube import ClusterError


def examine(target: Target | ConfigUrl, settings: Mapping[str, Any], *, as_json: bool) -> int:
    """Returns the exit code. Raises `BadInput`, but only before anything is created."""
    report = Report(target.url if isinstance(target, ConfigUrl) else str(target), as_json=as_json)
    with ExitStack() as stack:
        trial = _trial_at_url(target, settings, report) if isinstance(target, ConfigUrl) else None
        try:
            site = Installation(settings, target if isinstance(target, Target) else None)
        except ClusterError as error:
            if trial is None:
                raise BadInput(f"{error}; or give a GitHub URL, which needs no cluster") from None
            on_cluster = CLUSTER.skip(str(error))
        else:
            stack.enter_context(closing(site))
            on_cluster = CLUSTER.run(site)
            trial = trial or _trial_of_set(site, settings, report)
        return _run(report, on_cluster, settings["redis_url"], trial)


def _trial_at_url(config: ConfigUrl, settings: Mapping[str, Any], report: Report) -> Trial:
    given, access = given_credentials(settings), Access("", config.url, "")
    return Trial(
        access.url,
        lambda: Connections(given, timeout_s=settings["timeout"]).client(access),
        settings["runner_group"] or "",
        uses_labels=False,
        poll_time_s=settings["poll_time"],
        secrets=report.secrets,
    )


def _trial_of_set(site: Installation, settings: Mapping[str, Any], report: Report) -> Trial | None:
    if site.scale_set is None:
        return None
    spec = site.scale_set.spec
    return Trial(
        spec.access.url,
        lambda: Connections(site.cluster, timeout_s=settings["timeout"]).client(spec.access),
        spec.group,
        uses_labels=bool(spec.scale_set_labels),
        poll_time_s=settings["poll_time"],
        secrets=report.secrets,
    )


def _run(report: Report, on_cluster: Iterator[Result], redis_url: str | None, trial: Trial | None) -> int:
    on_redis = REDIS.run(redis_url) if redis_url else REDIS.skip("no Redis is configured: set REDIS_URL")
    on_github = GITHUB.run(trial) if trial else GITHUB.skip("the scale set could not be read")

    def check_all() -> None:
        for result in chain(on_cluster, on_redis, on_github):
            report.add(result)

    if trial:
        group = f"runner group {trial.group_name}" if trial.group_name else "default runner group"
        report.say(
            f"This will create the scale set {trial.throwaway.name} at {trial.url}, in the {group}, with "
            "sessions and one runner that never starts, and then remove them. No workflow targets that "
            "name, and no existing scale set is touched."
        )
        report.say()
    with Interruption() as interruption:
        try:
            interruption.run(check_all)
        finally:
            if trial and interruption.signal:
                with suppress(OSError):  # the terminal may be what has gone
                    click.echo("Cleaning up before the exit.", err=True)
            if trial:
                report.add(CLEAN_UP.result(trial.throwaway.remove()))
        name, left = (trial.throwaway.name, trial.throwaway.left_behind) if trial else ("", [])
        report.finish(name, left, interrupted=bool(interruption.signal))
    return 128 + interruption.signal if interruption.signal else int(report.failed)
