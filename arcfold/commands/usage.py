from typing import Any

import click

from arcfold.history.options import history_options, selected
from arcfold.history.usage import GROUPINGS, Prices, show_usage
from arcfold.setting_types import PRICE


@click.command("usage")
@click.option("--by", type=click.Choice(GROUPINGS, case_sensitive=False), default="repository")
@click.option("--price-per-minute", "--price", "minute", type=PRICE, help="Of one runner.")
@click.option("--price-per-cpu-hour", "cpu", type=PRICE, help="Of one requested core.")
@click.option("--price-per-gpu-hour", "gpu", type=PRICE, help="Of one requested GPU.")
@history_options
def command(
    by: str, minute: float | None, cpu: float | None, gpu: float | None, output: str, **values: Any
) -> None:
    """Sum up jobs, minutes, requested resources, waits and idle time, by repository unless told otherwise.

    A job counts in the hour or day, in UTC, in which it ended. Prices add up. -f may be repeated.

    \b
      arcfold usage --since 30d --price-per-minute 0.004
      arcfold usage arc-runners/linux --by day -o csv
    """
    with selected(values) as selection:
        show_usage(selection, by, Prices(minute, cpu, gpu), output)
