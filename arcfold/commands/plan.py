from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click

from arcfold.errors import BadInput
from arcfold.explain.render import to_json
from arcfold.history.sources import opened
from arcfold.plan.model import NO_MAXIMUM, Policy
from arcfold.plan.render import as_html, as_text
from arcfold.plan.result import Plan, recommend, try_policy
from arcfold.plan.search import LARGEST_POOL, Target
from arcfold.plan.workload import Workload
from arcfold.setting_types import REDIS_URL, Parsed, duration, text
from arcfold.settings import REDIS_SETTING, with_settings
from specs.scale_set.windows import parse_schedule, parse_zone

_POOL = click.IntRange(0, LARGEST_POOL)
_TIME = duration(may_be_zero=True)
# Checked only without a file.
_REDIS = REDIS_SETTING._replace(type=text("URL"), help="Its job history stands in for FILE.", unset="none")


def _schedule(value: str) -> str:
    if fault := parse_schedule(value)[1]:
        raise ValueError(fault)
    return value


@click.command("plan")
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option("--start-time", type=_TIME, help="From asking for a runner until it can take a job.")
@click.option("--label", help="Only jobs with this runner label, or of this scale set.")
@click.option("--min-runners", "minimum", type=_POOL, metavar="N")
@click.option("--max-runners", "maximum", type=click.IntRange(1, NO_MAXIMUM), metavar="N")
@click.option("--warm-while-active", "warm", type=_POOL, metavar="N", help="Idle runners after a job.")
@click.option("--active-for", type=duration(), help="How long they stay.  [default: 10m]")
@click.option("--schedule", type=Parsed("WINDOWS", _schedule), help="As in `arcfold/schedule`.")
@click.option("--mean-wait", type=_TIME, help="Search for the cheapest policy that waits no longer.")
@click.option("--p95-wait", type=_TIME, help="Likewise, for all but the slowest 5% of the jobs.")
@click.option("--time-zone", type=Parsed("ZONE", parse_zone), default="UTC", help="Of schedules to search.")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a page with a chart."
)
@click.option("-o", "--output", type=click.Choice(["text", "json"], case_sensitive=False), default="text")
@with_settings([_REDIS])
def command(files: tuple[str, ...], html: Path | None, output: str, **values: Any) -> int:
    """Replay past jobs under other bounds, or search for the warm pool that meets a target.

    FILE is an export, the output of `arcfold jobs`, or GitHub's job records as JSON or CSV; - is standard
    input. The start time is measured from arcfold's own records, and must be given for GitHub's.
    Exits 1 when no pool meets the target.

    \b
      arcfold plan jobs.json --start-time 60s --min-runners 4
      arcfold plan jobs.json --start-time 60s --mean-wait 15s --html plan.html
    """
    if html and html.exists() and any(Path(each).exists() and html.samefile(each) for each in files):
        raise BadInput(f"--html would overwrite the input {html}; name another file")
    plan = _plan(_workload(files, values), values["time_zone"], values)
    if html:
        try:
            html.write_text(as_html(plan), encoding="utf-8")
        except OSError as error:
            raise BadInput(f"cannot write {html}: {error.strerror}") from None
    click.echo(to_json(plan.fields()) if output == "json" else as_text(plan))
    return 1 if plan.options and not plan.is_recommended else 0


def _workload(files: tuple[str, ...], values: dict[str, Any]) -> Workload:
    workload = Workload(values["label"])
    if files:
        workload.add_files(files)
    elif values["redis_url"]:
        with opened((), REDIS_URL.convert(values["redis_url"], None, None)) as history:
            workload.add_history(history)
    else:
        raise BadInput("name a file of past jobs, or set REDIS_URL to the controller's")
    workload.close()
    return workload


def _plan(workload: Workload, zone: ZoneInfo, values: dict[str, Any]) -> Plan:
    start_s = workload.start_s if values["start_time"] is None else values["start_time"]
    if start_s is None:
        raise BadInput("these records do not tell how long a runner takes to start; add --start-time 60s")
    given = {field: values[field] for field in Policy._fields if values[field] is not None}
    policy, limits = Policy(**given), Target(values["mean_wait"], values["p95_wait"])
    if policy.minimum > policy.maximum:
        raise BadInput("--min-runners is above --max-runners; lower it")
    if "active_for" in given and "warm" not in given:
        raise BadInput("--active-for needs --warm-while-active; add it, or leave both out to search")
    target = None if limits == (None, None) else limits
    if target and given.keys() <= {"maximum"}:
        return recommend(workload, start_s, policy.maximum, target, zone)
    try:
        return try_policy(workload, start_s, policy, target)
    except ValueError as error:
        raise BadInput(f"{error}; correct --schedule") from None
